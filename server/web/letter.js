// One dead letter, with its offending fields marked.

import { ask, BadRequest } from "./api.js";
import { discard, reopen } from "./discard.js";
import { button, facts, failed, fill, h, loading, notice, pill } from "./dom.js";
import { changeLines, count, moment } from "./format.js";
import { here, linkTo, queryOf } from "./place.js";
import { causesOf, cut, recordBox, scrollToMark } from "./record.js";
import { replay } from "./replay.js";
import { named } from "./selection.js";

/** @type {Record<Letter["state"], Tone>} */
export const STATE_TONES = { open: "warn", superseded: "good", replayed: "good", discarded: "" };

/** The open letter is asked for again this often, since another operator may close it. */
const RELOAD_MILLIS = 4000;
const MASK = "<masked";

/**
 * Shows the letter that the address names.
 * @param {AbortSignal} signal
 * @param {() => void} close
 * @param {(outcome: Outcome) => void} report
 */
export function letterPanel(signal, close, report) {
  const heading = h("h2", { className: "mono wrap", tabIndex: -1 });
  const state = h("span", "");
  const body = h("div", "stack");
  const title = h("div", "row", heading, state, h("span", "spacer"), button("Close", close, "quiet"));
  const element = h("section", { className: "card stack letter", ariaLabel: "The letter" }, title, body);
  /** @type {Letter | null} */
  let letter = null;
  let round = 0;
  // Revealing is never in the address, so no link can do it.
  let isRevealed = false;
  let timer = 0;

  /** @type {(letter: Letter) => URLSearchParams} */
  const queryFor = (letter) => new URLSearchParams([...named([letter]), ...(isRevealed ? [["reveal", "1"]] : [])]);

  /** @param {typeof replay} action */
  const act = (action) => () => {
    if (letter?.state === "open") action({ query: queryFor(letter), name: letter.origin, size: 1, letter }, report);
  };

  function toggleReveal() {
    isRevealed = !isRevealed;
    letter = null;
    reload();
  }

  /** @param {Letter} shown */
  function draw(shown) {
    const isOpen = shown.state === "open";
    const texts = [shown.key, shown.error, ...shown.headers.map((header) => header.value), ...(shown.lines ?? []).map((line) => line.text)];
    const hasSecrets = isRevealed || shown.undecoded || texts.some((text) => text?.includes(MASK));
    const actions = [
      isOpen && button("Edit and replay…", act(replay), "primary"),
      isOpen && button("Discard…", act(discard), "danger"),
      shown.state === "discarded" && button("Reopen", () => reopen(named([shown]), report)),
      hasSecrets && button(isRevealed ? "Mask" : "Reveal", toggleReveal),
      linkTo("trace", { id: shown.origin }, "Trace"),
    ];
    const causes = shown.violations?.length ? causesOf(shown) : [notice(shown.undecoded ?? "No gate wrote this record.", "bad")];
    const record = recordBox(shown);
    const hadFocus = body.contains(document.activeElement);
    fill(state, pill(shown.state, STATE_TONES[shown.state]));
    fill(body, closingOf(shown, queryFor(shown), signal), h("div", "row", ...actions), ...causes, errorOf(shown), record, factsOf(shown));
    scrollToMark(record);
    if (hadFocus) heading.focus({ preventScroll: true });
  }

  /** Draws the letter again only if it has changed. */
  async function reload() {
    const mine = ++round;
    clearTimeout(timer);
    if (!here().has("id") || signal.aborted) return;
    try {
      const found = await ask("letter", queryOf(["id", "at"], { reveal: isRevealed ? "1" : "" }), { signal });
      if (mine !== round) return;
      const hasChanged = JSON.stringify(found) !== JSON.stringify(letter);
      letter = found;
      if (hasChanged) draw(found);
    } catch (error) {
      if (mine !== round) return;
      if (error instanceof BadRequest) letter = null;
      if (!letter) fill(body, failed(error, reload));
      if (error instanceof BadRequest) return;
    }
    timer = setTimeout(reload, RELOAD_MILLIS);
  }

  /** Shows the letter that the address names now. */
  function follow() {
    const id = here().get("id");
    letter = null;
    isRevealed = false;
    element.hidden = !id;
    heading.textContent = id;
    fill(state);
    fill(body, loading("Loading the letter…"));
    reload();
  }

  follow();
  return { element, heading, follow, reload, replay: act(replay), discard: act(discard) };
}

/** Who closed it, when and why, and what a replay changed. @type {(letter: Letter, query: URLSearchParams, signal: AbortSignal) => Child} */
function closingOf({ state, closed, superseded_by }, query, signal) {
  if (superseded_by) return h("div", "notice good", "Its drop has since been accepted as ", linkTo("trace", { id: superseded_by }, superseded_by), ".");
  if (!closed) return null;
  const fix = h("div", "");
  const verb = state === "discarded" ? "Discarded" : `Replayed ${closed.fix ? "with a fix" : "unchanged"}`;
  if (closed.fix) {
    const unknown = () => fill(fix, h("span", "small muted", "The record that was sent was not found, so the fix cannot be shown. The ledger has its hash: "), h("code", "wrap", closed.fix));
    const showFix = (/** @type {Answers["fix"]} */ { diff }) => (diff ? fill(fix, ...diff.flatMap((change) => changeLines(change.path, change)), !diff.length && "The fix left this record as it was.") : unknown());
    fill(fix, h("span", "small muted", "Looking for the record that was sent…"));
    ask("fix", query, { signal }).then(showFix, unknown);
  }
  const sentence = [`${verb}${closed.as ? ` as ${closed.as}` : ""} by ${closed.who} at `, moment(closed.at), closed.why ? `: ${closed.why}` : "."];
  return h("div", `notice ${STATE_TONES[state]}`, ...sentence, fix);
}

/** @param {Letter} letter */
function errorOf({ error }) {
  if (!error) return null;
  return error.startsWith(MASK) ? h("p", "small muted", "The handler's error may quote the record. Reveal shows it.") : h("pre", "wrap", cut(error));
}

/** @param {Letter} letter */
function factsOf(letter) {
  /** @type {(name: string, value?: string | null) => Child} */
  const filtering = (name, value) => value && linkTo("letters", { [name]: value }, value);
  /** @type {(text?: string | null, base64?: string) => string} */
  const bytes = (text, base64) => cut(base64 === undefined ? JSON.stringify(text) : `base64 ${base64}`);
  const headers = letter.headers.slice(0, 100).map((one) => h("div", "mono", `${bytes(one.name, one.name_base64)}: ${bytes(one.value, one.value_base64)}`));
  const contract = letter.contract && `${letter.contract}.v${letter.version}`;
  return facts({
    Stage: letter.stage && h("span", "", filtering("stage", letter.stage.name), `, after ${count(letter.stage.attempts, "attempt")}`),
    Contract: contract && linkTo("contracts", { name: contract }, contract),
    Agent: filtering("agent", letter.agent),
    Run: letter.run_id && linkTo("trace", { run: letter.run_id }, letter.run_id),
    Staged: letter.staged_at && moment(letter.staged_at),
    Replays: letter.replays ? `${letter.replays}, first as ${letter.first_origin}` : null,
    "Mended by": letter.mended_by?.join(", then ") ?? null,
    Key: h("span", "mono", bytes(letter.key, letter.key_base64)),
    Headers: headers.length > 0 && h("div", "", ...headers),
  });
}
