// The dialog of a replay. It sends only the letters that its dry run has counted.

import { startTask } from "./api.js";
import { button, causeOf, fill, h, notice, openDialog } from "./dom.js";
import { changeLines, count, describe, whole } from "./format.js";
import { causesOf, markedEditor } from "./record.js";
import { closedMeanwhile } from "./selection.js";

/** Edits that have not been sent, by their selection. They may hold revealed values, so they stay in memory. @type {Map<string, string>} */
const drafts = new Map();

/** @type {(selection: LetterSelection, report: (outcome: Outcome) => void) => void} */
export function replay(selection, report) {
  const { query, name, letter } = selection;
  const original = letter?.lines?.map((line) => line.text).join("\n") ?? "";
  const draftKey = `${query.get("route")} ${query.get("reveal")} ${letter ? name : "patch"}`;
  const editor = letter && markedEditor("Record", letter.lines ?? []);
  const fix = editor?.input ?? h("textarea", { rows: 4, placeholder: '[{"op": "replace", "path": "/confidence", "value": 1}]', spellcheck: false });
  const contract = h("input", { placeholder: "the one that it was written under", spellcheck: false });
  const newId = h("input", { type: "checkbox" });
  const reveal = h("input", { type: "checkbox", checked: query.has("reveal") });
  const results = h("div", { className: "stack results", ariaLive: "polite", tabIndex: 0, role: "group", ariaLabel: "Results" });
  const trial = button("Dry run", () => run(true));
  const send = button("Replay", () => run(false), "primary");
  const cancel = button("Cancel", () => (running && !running.isDryRun ? stop() : dialog.close()), "quiet");
  const fields = h(
    "fieldset",
    "stack",
    editor?.element ?? h("label", "", "JSON Patch for each record (optional)", fix),
    h("label", "", "Write anew as contract (optional)", contract),
    h("div", "row", h("label", "inline", newId, "Send as a new drop, with a new drop_id"), h("label", "inline", reveal, "Reveal sensitive fields to the fix and its dry run")),
  );
  const causes = letter && h("div", "stack tight", ...causesOf(letter).slice(0, 3));
  const dialog = openDialog(`Replay ${name}`, causes, fields, results, h("div", "row footer", h("span", "spacer"), cancel, trial, send));
  /** @type {{ stop: () => void, isDryRun: boolean } | null} */
  let running = null;
  /** @type {Replayed | null} */
  let lastDryRun = null;

  /** @param {string} text */
  function showFix(text) {
    editor ? editor.show(text) : (fix.value = text);
    send.disabled = true;
    fill(results, text !== original && h("div", "row", h("span", "muted", "Your earlier edit was kept."), button("Start over", () => showFix(original), "quiet")));
  }
  showFix(drafts.get(draftKey) ?? original);

  function stop() {
    running?.stop();
    cancel.textContent = "Stopping…";
  }
  dialog.oninput = () => {
    send.disabled = true;
    fill(results);
  };
  dialog.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) trial.click();
  };
  dialog.addEventListener("close", () => {
    stop();
    fix.value === original ? drafts.delete(draftKey) : drafts.set(draftKey, fix.value);
  });

  /** @param {boolean} isDryRun */
  async function run(isDryRun) {
    const mending = fix.value.trim() && fix.value !== original ? { [letter ? "record" : "patch"]: fix.value } : {};
    const body = { ...mending, as: contract.value.trim() || null, new_id: newId.checked, ...(isDryRun ? { dry_run: true } : { counted: lastDryRun?.counted }) };
    const asked = new URLSearchParams(query);
    asked.set("reveal", reveal.checked ? "1" : "");
    const task = startTask("replay", asked, { body });
    running = { stop: task.stop, isDryRun };
    cancel.focus();
    trial.disabled = send.disabled = fields.disabled = true;
    fill(results, h("p", "muted", isDryRun ? "Judging…" : "Replaying…"), task.progress);
    try {
      const answer = await task.answer;
      await (isDryRun ? showDryRun(answer) : showReplay(answer));
    } catch (error) {
      fill(results, notice(causeOf(error), "bad"));
      if (!isDryRun && !dialog.open) report({ text: causeOf(error), tone: "bad" });
    }
    running = null;
    cancel.textContent = "Cancel";
    trial.disabled = fields.disabled = false;
    (send.disabled ? fix : send).focus({ preventScroll: true });
  }

  /** @param {Replayed} answer */
  async function showDryRun(answer) {
    const { replayed, left, events } = answer;
    const missing = (selection.size ?? 0) - replayed - left;
    const closed = missing > 0 && (await closedMeanwhile(selection, missing));
    const outcome = `${count(replayed, "letter")} would pass${left ? `, ${whole(left)} would stay` : ""}.`;
    const summary = replayed + left > 0 ? notice(outcome, left ? "warn" : "good") : !closed && notice("No open letter is left to replay.", "warn");
    fill(results, closed && notice(closed, "warn"), summary, ...events.map((event) => eventOf(event, !letter)));
    lastDryRun = answer;
    send.disabled = !replayed || answer.is_stopped;
  }

  /** @param {Replayed} answer */
  async function showReplay({ replayed, left, events, is_stopped }) {
    const expected = lastDryRun?.replayed ?? 0;
    const missing = expected - replayed - left;
    const sent = replayed ? `${count(replayed, "letter")} replayed` : "Nothing was replayed";
    let text = `${sent}${left ? `, ${whole(left)} left` : ""}.`;
    if (is_stopped) text = `Stopped. ${sent}; ${whole(expected - replayed)} not sent.`;
    else if (missing > 0) text += ` ${await closedMeanwhile(selection, missing)}`;
    else if (cancel.textContent !== "Cancel") text = `It had finished before it could be stopped. ${text}`;
    const tone = replayed === expected ? "good" : "warn";
    report({ text, tone });
    fill(results, notice(text, tone), ...events.map((event) => eventOf(event, !letter)));
    if (tone === "good") fix.value = original;
    if (!left) dialog.close();
  }
}

/** @type {(event: Replayed["events"][number], isNamed: boolean) => Child} */
function eventOf({ origin, why, diff = [], violations = [] }, isNamed) {
  const changes = diff.flatMap((change) => changeLines(change.path, change));
  const reasons = violations.map((found) => h("div", "diff small bad", describe(found)));
  const heading = [isNamed && origin, why && `stays, as ${why}`].filter(Boolean).join(" ");
  return (why || diff.length > 0) && h("div", "", h("div", "small muted", heading), ...changes, ...reasons);
}
