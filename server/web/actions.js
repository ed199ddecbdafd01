// The dialogs that change something. Each takes only the letters that were picked, or that its dry run counted.

import { ask } from "./api.js";
import { button, causeOf, failed, fill, h, loading, notice, openDialog } from "./dom.js";
import { count, describe } from "./format.js";

/**
 * @typedef {object} Selection
 * @property {URLSearchParams} query
 * @property {string} name
 * @property {string} [record] the record's text, if it is one letter
 */

/** @type {(selection: Selection, done: (outcome: string) => void) => void} */
export function replay({ query, name, record }, done) {
  const isOne = record !== undefined;
  const example = isOne ? "The record in the JSON form" : '[{"op": "replace", "path": "/confidence", "value": 1}]';
  const fix = h("textarea", { value: record ?? "", rows: isOne ? 16 : 4, placeholder: example, spellcheck: false });
  const contract = h("input", { placeholder: "the one that it was written under", spellcheck: false });
  const newId = h("input", { type: "checkbox" });
  const results = h("div", { className: "stack results", ariaLive: "polite" });
  const trial = button("Dry run", () => run(true));
  const send = button("Replay", () => run(false), "primary");
  const fields = [h("label", "", isOne ? "Record" : "JSON Patch for each record (optional)", fix), h("label", "", "Write anew as contract (optional)", contract)];
  fields.push(h("label", "inline", newId, "Send as a new drop, with a new drop_id (--new-id)"));
  const dialog = openDialog(`Replay ${name}`, ...fields, results, h("div", "row", h("span", "spacer"), button("Cancel", () => dialog.close(), "quiet"), trial, send));
  fix.setSelectionRange(0, 0);
  fix.scrollTop = 0;
  send.disabled = true;
  /** @type {object | undefined} */
  let counted;
  dialog.oninput = () => {
    send.disabled = true;
    fill(results);
  };
  dialog.onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && trial.click());

  /** @param {boolean} dryRun */
  async function run(dryRun) {
    const mending = fix.value.trim() && fix.value !== record ? { [isOne ? "record" : "patch"]: fix.value } : {};
    trial.disabled = send.disabled = fix.readOnly = contract.readOnly = newId.disabled = true;
    fill(results, loading(dryRun ? "Judging…" : "Replaying…"));
    try {
      const body = { ...mending, as: contract.value.trim() || null, new_id: newId.checked, ...(dryRun ? { dry_run: true } : { counted }) };
      const answer = await ask("replay", query, { body });
      const { replayed, left, events } = answer;
      counted = answer.counted;
      const outcome = `${count(replayed, "letter")} ${dryRun ? "would pass" : "replayed"}${left ? `, ${left} ${dryRun ? "would stay" : "left"}` : ""}.`;
      fill(results, notice(outcome, left || !replayed ? "warn" : "good"), ...events.map((event) => eventOf(event, !isOne)));
      send.disabled = !dryRun || !replayed;
      if (!dryRun) done(outcome);
      if (!dryRun && !left) dialog.close();
    } catch (error) {
      fill(results, notice(causeOf(error), "bad"));
    }
    trial.disabled = fix.readOnly = contract.readOnly = newId.disabled = false;
    (send.disabled ? fix : send).focus();
  }
}

/** @type {(event: Replayed["events"][number], isNamed: boolean) => Child} */
function eventOf({ origin, why, diff = [], violations = [] }, isNamed) {
  const changes = diff.flatMap(({ path, before, after }) => [
    before !== undefined && h("div", "diff mono bad", `− ${path} ${before}`),
    after !== undefined && h("div", "diff mono good", `+ ${path} ${after}`),
  ]);
  const reasons = violations.map((found) => h("div", "diff small bad", describe(found)));
  const heading = [isNamed && origin, why && `stays, as ${why}`].filter(Boolean).join(" ");
  return (why || diff.length > 0) && h("div", "", h("div", "small muted", heading), ...changes, ...reasons);
}

/** @type {typeof replay} */
export function discard({ query, name }, done) {
  const why = h("input", { required: true, maxLength: 500 });
  const results = h("div", "");
  const confirm = h("button", "danger", "Discard");
  const buttons = h("div", "row", h("span", "spacer"), button("Cancel", () => dialog.close(), "quiet"), confirm);
  const form = h("form", "stack", h("p", "muted", "A discarded letter is closed, and is kept until it is purged."), h("label", "", "Why, for the ledger", why), results, buttons);
  const dialog = openDialog(`Discard ${name}`, form);
  /** @type {object | undefined} */
  let counted;
  if (!query.has("id")) countLetters();

  async function countLetters() {
    confirm.disabled = true;
    fill(results, loading("Counting…"));
    try {
      const answer = await ask("discard", query, { body: { dry_run: true } });
      counted = answer.counted;
      confirm.textContent = `Discard ${count(answer.discarded, "letter")}`;
      confirm.disabled = !answer.discarded;
      fill(results, notice(`${count(answer.discarded, "letter")} would be discarded.`, "warn"));
    } catch (error) {
      fill(results, failed(error, countLetters));
    }
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      done(`${count((await ask("discard", query, { body: { why: why.value, counted } })).discarded, "letter")} discarded.`);
      dialog.close();
    } catch (error) {
      fill(results, notice(causeOf(error), "bad"));
      confirm.disabled = false;
    }
  };
}
