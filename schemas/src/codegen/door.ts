import { type Contracts, versions } from "./contracts.js";

export interface Violation {
  code: string;
  /** A JSON Pointer into the drop. */
  path: string;
  rule?: string;
  /** The JSON Pointers of the fields that the rule read. */
  fields?: string[];
  message: string;
}

/** What became of a drop. `retry_safe` says whether sending it again can help and cannot double it. */
export type Outcome = { retry_safe: boolean; drop_id: string | null } & (
  | { outcome: "accepted"; origin: string; warnings: string[]; duplicate: boolean }
  | { outcome: "refused"; by: "door" | "gate"; origin: string | null; violations: Violation[] }
  | { outcome: "pending"; origin: string; receipt: string }
  | { outcome: "unavailable"; cause: string }
  | { outcome: "unknown"; cause: string; receipt?: string }
  | { outcome: "cancelled"; receipt?: string }
);

export interface DoorOptions {
  /** The gate's HTTP address, such as `http://127.0.0.1:9470`. */
  url: string;
  agent: string;
  /**
   * Idempotency keys count within one run. Unless it is given, it is that of `dropgate run` or a new one, and either
   * way the keys count for this door alone.
   */
  runId?: string;
  attempt?: number;
  /** The gate's `http.producer_token`. */
  token?: string;
}

export interface WaitOptions {
  /** How long to wait for the verdict: 30 s unless given, and at most 5 minutes. */
  waitMs?: number;
  /** Ends the wait as `cancelled`. The drop may still arrive. */
  signal?: AbortSignal;
}

export interface PublishOptions<Stamp> extends WaitOptions {
  /** A repeat under this key is accepted as a `duplicate` if its body is equal, and else refused as `key_reused`. */
  idempotencyKey?: string;
  /** The Kafka key; the `drop_id` unless given. */
  key?: string;
  /** Needed only if several routes list the contract. */
  route?: string;
  /** A whole stamp, in place of the one that the door would make. */
  stamp?: Stamp;
  /** The W3C trace context, which readers get with the drop. */
  traceparent?: string;
}

/** The request itself was wrong, such as by a bad token or a contract that the gate does not admit. */
export class DoorError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.name = "DoorError";
    this.status = status;
  }
}

/** A client for a gate's HTTP door. */
export class Door {
  readonly runId: string;
  readonly #options: DoorOptions;
  /** Keeps its idempotency keys apart from those of the other doors that took the id of `dropgate run`. */
  readonly #keyPrefix: string;

  constructor(options: DoorOptions) {
    if (!/^https?:\/\//i.test(options.url)) throw new TypeError("the gate's url must start with http:// or https://");
    const env = (globalThis as { process?: { env: Record<string, string | undefined> } }).process?.env ?? {};
    const attempt = env["DROPGATE_RUN_ID"] ? Number(env["DROPGATE_ATTEMPT"]) : 0;
    this.runId = options.runId ?? (env["DROPGATE_RUN_ID"] || crypto.randomUUID());
    this.#keyPrefix = options.runId == null && env["DROPGATE_RUN_ID"] ? `${crypto.randomUUID()}/` : "";
    this.#options = attempt ? { attempt, ...options } : options;
  }

  async publish<Name extends keyof Contracts>(
    contract: Name,
    body: Contracts[Name]["body"],
    options: PublishOptions<Contracts[Name]["stamp"]> = {},
  ): Promise<Outcome> {
    const { stamp } = options;
    return this.#post(contract, encode(stamp === undefined ? body : { ...body, stamp }), options);
  }

  /** Publishes a model's answer to the contract's strict schema: its JSON text, or the arguments of its tool call. */
  async publishStrict(
    contract: keyof Contracts,
    answer: string | object,
    options: Omit<PublishOptions<never>, "stamp"> = {},
  ): Promise<Outcome> {
    return this.#post(contract, typeof answer === "string" ? answer : encode(answer), options, "true");
  }

  async #post(contract: string, text: string, options: PublishOptions<unknown>, strict?: "true"): Promise<Outcome> {
    const { agent, attempt } = this.#options;
    const { idempotencyKey, key, route, stamp } = options;
    const version = versions.find(([name]) => name === contract)?.[1];
    const path = `drops/${contract}${version === undefined ? "" : `.v${version}`}`;
    // An empty key stays empty, for the gate to refuse.
    const idempotency_key = idempotencyKey && this.#keyPrefix + idempotencyKey;
    const query = { agent, run_id: this.runId, attempt, idempotency_key, key, route, strict };
    const isRepeatable = idempotencyKey !== undefined || stamp !== undefined;
    return this.#call(path, query, text, options, isRepeatable);
  }

  /** Waits again for a drop whose outcome may still change. Any other outcome is given back as it is. */
  async wait(earlier: Outcome, options: WaitOptions = {}): Promise<Outcome> {
    if (!("receipt" in earlier) || earlier.receipt === undefined) return earlier;
    const { receipt, drop_id, retry_safe } = earlier;
    const later = await this.#call(`receipts/${encodeURIComponent(receipt)}`, {}, null, options, retry_safe);
    // A wait that was cut short can be taken up again.
    return later.outcome === "cancelled" || later.outcome === "unknown" ? { receipt, ...later, drop_id } : later;
  }

  async #call(
    path: string,
    query: { [name: string]: string | number | undefined },
    body: string | null,
    { waitMs = 30_000, signal, traceparent }: WaitOptions & { traceparent?: string },
    retry_safe: boolean,
  ): Promise<Outcome> {
    const { token } = this.#options;
    const url = new URL(`${this.#options.url.replace(/\/+$/, "")}/v1/${path}`);
    for (const [name, value] of Object.entries({ ...query, wait: `${Math.ceil(waitMs)}ms` })) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    const headers = new Headers({ "content-type": "application/json" });
    if (traceparent !== undefined) headers.set("traceparent", traceparent);
    if (token !== undefined) headers.set("authorization", `Bearer ${token}`);
    // The gate answers when the wait is over, so a longer silence is a fault.
    const patience = AbortSignal.timeout(Math.ceil(waitMs) + 30_000);
    const request = { method: body === null ? "GET" : "POST", headers, body };
    let status: number;
    let text: string;
    try {
      const response = await fetch(url, { ...request, signal: signal ? AbortSignal.any([signal, patience]) : patience });
      status = response.status;
      text = await response.text();
    } catch (error) {
      if (signal?.aborted) return { outcome: "cancelled", retry_safe, drop_id: null };
      const { cause = error } = error as { cause?: unknown };
      const neverLeft = body !== null && ["ECONNREFUSED", "ENOTFOUND"].includes((cause as { code?: string }).code ?? "");
      return neverLeft
        ? { outcome: "unavailable", cause: String(cause), retry_safe: true, drop_id: null }
        : { outcome: "unknown", cause: String(cause), retry_safe, drop_id: null };
    }
    const answer = decode(text);
    if ("outcome" in answer) return answer;
    // A proxy's answer says nothing of what the gate did.
    if (status < 400 || status >= 500) return { outcome: "unknown", cause: `HTTP ${status}`, retry_safe, drop_id: null };
    throw new DoorError(status, answer.error ?? `HTTP ${status} from ${url.origin}${url.pathname}`);
  }
}

function decode(text: string): Outcome | { error?: string } {
  try {
    return Object(JSON.parse(text));
  } catch {
    return {};
  }
}

/** `JSON.stringify` would refuse a bigint, write null for NaN, and drop the sign of zero. */
export function encode(value: unknown): string {
  if (typeof value === "bigint") return value.toString();
  if (Object.is(value, -0)) return "-0.0";
  if (typeof value === "number" && !Number.isFinite(value)) return `"${value}"`;
  if (Array.isArray(value)) return `[${Array.from(value, encode).join(",")}]`;
  if (typeof value !== "object" || value === null || value instanceof Date) return JSON.stringify(value ?? null);
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  const present = entries.filter(([, inner]) => inner !== undefined);
  return `{${present.map(([key, inner]) => `${JSON.stringify(key)}:${encode(inner)}`).join(",")}}`;
}
