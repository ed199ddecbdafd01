import { type Contracts, versions } from "./contracts.js";
import { type Violation, encode } from "./door.js";

/** A drop as a handler gets it. A long past 2^53 is a bigint. */
export interface Drop<Name extends keyof Contracts> {
  body: Contracts[Name]["body"];
  stamp: Contracts[Name]["stamp"];
  /** Its place in staging. */
  origin: string | null;
  /** Its Kafka key, if that is text. */
  key: string | null;
  /** The W3C trace context that its producer was in. */
  traceparent: string | null;
}

export interface OutputOptions {
  /** These two replace the input's. */
  key?: string;
  traceparent?: string;
  /** Needed only if several routes list the contract. */
  route?: string;
}

/** The outputs of one run of a handler. They are published together if it returns, and otherwise not at all. */
export interface Outputs {
  /** The stage judges it once the handler has returned. A refusal fails the attempt. */
  publish<Name extends keyof Contracts>(contract: Name, body: Contracts[Name]["body"], options?: OutputOptions): void;
  /** From 1. */
  readonly attempt: number;
  /** What was wrong with the output that failed the last attempt. */
  readonly violations: readonly Violation[];
  /** Aborts when the stage no longer waits for this run. */
  readonly signal: AbortSignal;
}

/** A handler's request to run again after so many seconds. It uses no attempt. */
export class RetryLater extends Error {
  readonly seconds: number;

  constructor(seconds: number) {
    super(`the handler asks to run again in ${seconds} s`);
    this.name = "RetryLater";
    this.seconds = seconds;
  }
}

export type Handler<Name extends keyof Contracts> = (drop: Drop<Name>, out: Outputs) => void | Promise<void>;

interface Posted {
  contract: string;
  attempt: number;
  violations: Violation[];
  origin: string | null;
  key: string | null;
  body: unknown;
  stamp: unknown;
}

/** The answer to `dropgate stage --post`, for any server that speaks `Request` and `Response`. */
export function stageHandler<Name extends keyof Contracts>(
  contract: Name,
  handler: Handler<Name>,
): (request: Request) => Promise<Response> {
  return async (request) => {
    // A page in a browser cannot send this type to another site unasked.
    if (request.method !== "POST" || request.headers.get("content-type") !== "application/json") {
      return new Response("this takes drops from `dropgate stage --post`", { status: 415 });
    }
    const outputs: unknown[] = [];
    let hasEnded = false;
    try {
      const posted = parse(await request.text()) as Posted;
      if (posted.contract !== withVersion(contract)) {
        throw new Error(`this handler takes ${withVersion(contract)}, and the stage posts ${posted.contract}`);
      }
      const { attempt, violations, body, stamp, origin, key } = posted;
      const drop = { body, stamp, origin, key, traceparent: request.headers.get("traceparent") };
      const publish: Outputs["publish"] = (name, output, options) => {
        if (hasEnded) throw new Error("the handler has ended, so it can publish nothing more");
        outputs.push({ ...options, contract: withVersion(name), body: structuredClone(output) });
      };
      await handler(drop as Drop<Name>, { publish, attempt, violations, signal: request.signal });
      return new Response(encode({ outputs }), { headers: { "content-type": "application/json" } });
    } catch (error) {
      if (error instanceof RetryLater) {
        return new Response(null, { status: 503, headers: { "retry-after": String(error.seconds) } });
      }
      const text = error instanceof Error ? (error.stack ?? String(error)) : String(error);
      return new Response(text, { status: isTransient(error) ? 502 : 500 });
    } finally {
      hasEnded = true;
    }
  };
}

/** The parts of Node's request and response that `stageListener` uses. */
interface NodeRequest extends AsyncIterable<Uint8Array> {
  method?: string | undefined;
  headers: { [name: string]: string | string[] | undefined };
}

interface NodeResponse {
  writeHead(status: number, headers: { [name: string]: string }): unknown;
  end(body: string): unknown;
  on(event: "close", listener: () => void): unknown;
  destroy(): unknown;
}

/** The same for `createServer` of `node:http`. */
export function stageListener<Name extends keyof Contracts>(
  contract: Name,
  handler: Handler<Name>,
): (request: NodeRequest, response: NodeResponse) => void {
  const handle = stageHandler(contract, handler);
  async function answer(request: NodeRequest, response: NodeResponse): Promise<void> {
    const abort = new AbortController();
    response.on("close", () => abort.abort());
    const decoder = new TextDecoder();
    let text = "";
    for await (const chunk of request) text += decoder.decode(chunk, { stream: true });
    const headers = new Headers();
    for (const name of ["content-type", "traceparent"]) {
      const value = request.headers[name];
      if (typeof value === "string") headers.set(name, value);
    }
    const init = request.method === "POST" ? { method: "POST", body: text } : {};
    const answered = await handle(new Request("http://localhost/", { ...init, headers, signal: abort.signal }));
    const answerHeaders: { [name: string]: string } = {};
    answered.headers.forEach((value, name) => (answerHeaders[name] = value));
    response.writeHead(answered.status, answerHeaders);
    response.end(await answered.text());
  }
  // The stage may close the connection at any time, which must not end the process.
  return (request, response) => void answer(request, response).catch(() => response.destroy());
}

/** Whether the error, or one of its causes, says that a service was away or overloaded. */
function isTransient(error: unknown, depth = 0): boolean {
  const { status, code, name, cause } = Object(error) as { status?: unknown; code?: unknown; name?: unknown; cause?: unknown };
  if (typeof status === "number" && (status === 429 || status >= 500)) return true;
  if (name === "TimeoutError" || /^(ECONN|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|UND_ERR_)/.test(String(code))) return true;
  return cause !== undefined && depth < 8 && isTransient(cause, depth + 1);
}

function withVersion(contract: string): string {
  const version = versions.find(([name]) => name === contract)?.[1];
  return version === undefined ? contract : `${contract}.v${version}`;
}

/** `JSON.parse` alone would round a long. */
function parse(text: string): unknown {
  return JSON.parse(text, (_key: string, value: unknown, context?: { source?: string }) => {
    const isRounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "");
    return isRounded ? BigInt(context?.source ?? 0) : value;
  });
}
