import { failed, fill, loading, refresh } from "./dom.js";

/**
 * Asks the gate. With a body, it is a change.
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {URLSearchParams} query
 * @param {{ body?: object, signal?: AbortSignal }} options
 * @returns {Promise<Answers[Name]>}
 */
export async function ask(name, query, { body, signal } = {}) {
  const change = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  // `location`, unlike the page's own address, never has a user and a password, which fetch refuses.
  const address = new URL(`api/${name}?${query}`, location.origin + location.pathname);
  const response = await fetch(address, { ...change, signal }).catch(() => {
    throw new Error(body ? "The gate did not answer. The ledger knows what was done, so it is safe to try again." : "The gate does not answer.");
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.error ?? `The gate answered ${response.status}.`);
  return answer;
}

/**
 * Shows an answer in `element`, and a fresh one every few seconds, until `signal` ends that.
 * @template {keyof Answers} Name
 * @param {HTMLElement} element
 * @param {Name} name
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @param {(answer: Answers[Name]) => Child[]} show
 */
export async function keepLoaded(element, name, query, signal, show) {
  fill(element, loading(`Loading ${name}…`));
  try {
    while (!signal.aborted) {
      const began = performance.now();
      if (!document.hidden) refresh(element, ...show(await ask(name, query, { signal })));
      // An answer that costs the gate much is asked for less often.
      await new Promise((wake) => setTimeout(wake, 3000 + 10 * (performance.now() - began)));
    }
  } catch (error) {
    fill(element, failed(error, () => keepLoaded(element, name, query, signal, show)));
  }
}
