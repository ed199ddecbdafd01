// The dialog of a discard, and taking one back. Each takes only the letters that were picked or counted.

import { ask, startTask } from "./api.js";
import { button, causeOf, failed, fill, h, notice, openDialog } from "./dom.js";
import { count } from "./format.js";
import { closedMeanwhile } from "./selection.js";

/** @type {(selection: LetterSelection, report: (outcome: Outcome) => void) => void} */
export function discard(selection, report) {
  const { query, name } = selection;
  const why = h("input", { required: true, maxLength: 500 });
  const results = h("div", "");
  const confirm = h("button", "danger", "Discard");
  const buttons = h("div", "row", h("span", "spacer"), button("Cancel", () => dialog.close(), "quiet"), confirm);
  const about = h("p", "muted", "A discarded letter is closed. It can be reopened until it is purged.");
  const form = h("form", "stack", about, h("label", "", "Why, for the ledger", why), results, buttons);
  const dialog = openDialog(`Discard ${name}`, form);
  /** @type {object | undefined} */
  let counted;
  let expected = selection.size ?? 0;
  if (!selection.size) countLetters();

  /** @param {object} body */
  function run(body) {
    const task = startTask("discard", query, { body });
    confirm.disabled = true;
    fill(results, task.progress);
    dialog.addEventListener("close", task.stop);
    return task.answer.finally(() => dialog.removeEventListener("close", task.stop));
  }

  async function countLetters() {
    try {
      ({ counted, discarded: expected } = await run({ dry_run: true }));
      confirm.textContent = `Discard ${count(expected, "letter")}`;
      confirm.disabled = !expected;
      fill(results, notice(`${count(expected, "letter")} would be discarded.`, "warn"));
    } catch (error) {
      fill(results, failed(error, countLetters));
    }
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      const { discarded } = await run({ why: why.value, counted });
      const done = discarded ? `${count(discarded, "letter")} discarded.` : "Nothing was discarded.";
      // Undo is not offered where it would also take back another operator's discard.
      if (discarded === expected) report({ text: done, tone: "good", undo: () => reopen(query, report, counted) });
      else report({ text: `${done} ${await closedMeanwhile(selection, expected - discarded)}`, tone: "warn" });
      dialog.close();
    } catch (error) {
      if (!dialog.open) report({ text: causeOf(error), tone: "warn" });
      fill(results, notice(causeOf(error), "bad"));
      confirm.disabled = false;
    }
  };
}

/** @type {(query: URLSearchParams, report: (outcome: Outcome) => void, counted?: object) => Promise<void>} */
export async function reopen(query, report, counted) {
  try {
    const { reopened } = await ask("reopen", query, { body: { counted } });
    report(reopened ? { text: `${count(reopened, "letter")} reopened.`, tone: "good" } : { text: "Nothing was reopened: it is no longer discarded, or has been purged.", tone: "warn" });
  } catch (error) {
    report({ text: causeOf(error), tone: "bad" });
  }
}
