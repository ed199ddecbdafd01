// Requests to the gate.

import { causeOf, failed, h, loading, notice, refresh } from "./dom.js";
import { clock } from "./format.js";
import { withExactTimes } from "./times.js";

/** After this long without an answer, the page says that what it shows is getting old. */
const SLOW_MILLIS = 3000;
const MAX_PAUSE_MILLIS = 10_000;
export const RETRY_MILLIS = 2000;

/** @type {(millis: number) => Promise<void>} */
export const sleep = (millis) => new Promise((wake) => setTimeout(wake, millis));

/** The gate has refused the request itself, so it is no use to send it again. */
export class BadRequest extends Error {}

/**
 * Asks the gate. With a body, it is a POST.
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {URLSearchParams} query
 * @param {{ body?: object, signal?: AbortSignal }} options
 * @returns {Promise<Answers[Name]>}
 */
export async function ask(name, query, { body, signal } = {}) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  // `location`, unlike the page's own address, never has a user and a password, which fetch refuses.
  const address = new URL(`api/${name}?${withExactTimes(query)}`, location.origin + location.pathname);
  const response = await fetch(address, { ...post, signal }).catch(() => {
    throw new Error(body ? "The gate did not answer. It is safe to try again: nothing is done twice." : "The gate does not answer.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const cause = answer?.error ?? `The gate answered ${response.status}.`;
  throw response.status === 400 || response.status === 404 ? new BadRequest(cause) : new Error(cause);
}

/**
 * A request that takes long. It can be stopped, and tells how far it has read.
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {URLSearchParams} query
 * @param {{ body?: object, signal?: AbortSignal }} options
 */
export function startTask(name, query, options) {
  const id = crypto.getRandomValues(new Uint32Array(3)).join("-");
  const about = new URLSearchParams({ of: id });
  const bar = h("progress", { ariaLabel: "Progress" });
  const text = h("span", "small muted");
  let isRunning = true;
  const answer = ask(name, new URLSearchParams([...query, ["task", id]]), options).finally(() => (isRunning = false));

  async function followProgress() {
    while (isRunning) {
      await sleep(300);
      const progress = isRunning && (await ask("progress", about).catch(() => null));
      if (!progress || !progress.topic) continue;
      bar.value = progress.share;
      text.textContent = `Reading ${progress.topic}: ${Math.floor(100 * progress.share)}%`;
    }
  }
  followProgress();
  // If the gate is away, the task's own answer says so.
  const stop = () => void ask("stop", about, { body: {} }).catch(() => {});
  return { answer, stop, progress: h("div", "progress", bar, text) };
}

/**
 * An element that shows an answer, and a fresh one every few seconds, until `signal` ends that.
 * It keeps the last answer through a failure, says how old that is, and recovers by itself.
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {URLSearchParams} query it may be changed, before a call of `reload`
 * @param {AbortSignal} signal
 * @param {(answer: Answers[Name]) => Child[]} show
 * @param {(answer: Answers[Name]) => number} pauseAfter in milliseconds
 */
export function keepLoaded(name, query, signal, show, pauseAfter = () => 2000) {
  const warning = h("div", "gone-if-empty");
  const body = h("div", "stack", loading(`Loading ${name}…`));
  /** @type {number | null} */
  let answeredAt = null;
  let wake = Promise.withResolvers();
  const reload = () => wake.resolve(null);

  /** @type {(cause: string, tone: Tone) => void} */
  function warn(cause, tone) {
    if (answeredAt) refresh(warning, notice(`${cause} This is how it was at ${clock(answeredAt)}.`, tone));
  }

  /** Returns the pause before the next request. */
  async function load() {
    const began = performance.now();
    const slow = setTimeout(() => warn("The gate is slow to answer.", "warn"), SLOW_MILLIS);
    try {
      const answer = await ask(name, query, { signal });
      refresh(body, ...show(answer));
      refresh(warning);
      answeredAt = Date.now();
      // An answer that costs the gate much is asked for less often.
      return Math.min(Math.max(pauseAfter(answer), performance.now() - began), MAX_PAUSE_MILLIS);
    } catch (error) {
      if (answeredAt) warn(causeOf(error).replace(/\.?$/, "."), "bad");
      else refresh(body, failed(error, reload));
      return error instanceof BadRequest ? MAX_PAUSE_MILLIS : RETRY_MILLIS;
    } finally {
      clearTimeout(slow);
    }
  }

  async function loadUntilLeft() {
    while (!signal.aborted) {
      wake = Promise.withResolvers();
      await Promise.race([wake.promise, sleep(document.hidden && answeredAt ? MAX_PAUSE_MILLIS : await load())]);
    }
  }
  document.addEventListener("visibilitychange", reload, { signal });
  loadUntilLeft();
  return { element: h("div", "stack", warning, body), reload };
}
