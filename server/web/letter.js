// One dead letter, with its offending fields marked.

import { discard, replay } from "./actions.js";
import { ask } from "./api.js";
import { button, facts, failed, fill, h, loading, notice, pill } from "./dom.js";
import { count, describe, moment } from "./format.js";
import { here, link, queryOf } from "./place.js";

/** @type {Record<Letter["state"], Tone>} */
export const STATE_TONES = { open: "warn", superseded: "good", replayed: "good", discarded: "" };

/** A page cannot lay out megabytes. Marked lines are always shown. */
const MAX_LINES = 2000;
const MAX_LINE_LENGTH = 5000;

/**
 * The query for these letters, with where each lies, which spares the gate a search.
 * @param {Letter[]} letters
 */
export function named(letters) {
  return new URLSearchParams([...queryOf([]), ...letters.flatMap(({ origin, partition, offset }) => [["id", origin], ["at", `${partition}:${offset}`]])]);
}

/**
 * Shows the letter that the address names.
 * @param {AbortSignal} signal
 * @param {() => void} close
 * @param {(outcome: string) => void} afterChange
 */
export function letterPanel(signal, close, afterChange) {
  const element = h("aside", { className: "card stack", ariaLabel: "The letter" });
  /** @type {Letter | null} */
  let letter = null;
  let round = 0;
  let isRevealed = false;

  /** @param {typeof replay} action */
  const act = (action) => () => {
    if (letter?.state !== "open") return;
    const query = named([letter]);
    if (isRevealed) query.set("reveal", "1");
    action({ query, name: letter.origin, record: letter.lines?.map((line) => line.text).join("\n") ?? "" }, afterChange);
  };

  // Revealing is never in the address, so no link can do it.
  async function reload(reveal = false) {
    const mine = ++round;
    const id = here().get("id");
    [letter, isRevealed, element.hidden] = [null, reveal, !id];
    if (!id) return;
    const title = h("div", "row", h("h2", "mono", id), h("span", "spacer"), button("Close", close, "quiet"));
    fill(element, title, loading("Loading the letter…"));
    try {
      const found = await ask("letter", queryOf(["id", "at"], { reveal: reveal ? "1" : "" }), { signal });
      if (mine !== round) return;
      letter = found;
      title.firstChild?.after(pill(found.state, STATE_TONES[found.state]));
      const isOpen = found.state === "open";
      const texts = [found.key, ...found.headers.map((header) => header.value), ...(found.lines ?? []).map((line) => line.text)];
      const hasSecrets = reveal || found.undecoded !== undefined || texts.some((text) => text?.includes("<masked"));
      const actions = [
        isOpen && button("Edit and replay…", act(replay), "primary"),
        isOpen && button("Discard…", act(discard), "danger"),
        hasSecrets && button(reveal ? "Mask" : "Reveal", () => reload(!reveal)),
      ];
      fill(element, title, actions.some(Boolean) && h("div", "row", ...actions), ...recordOf(found), factsOf(found));
    } catch (error) {
      if (mine === round) fill(element, title, failed(error, () => reload(reveal)));
    }
  }

  reload();
  return { element, reload, replay: act(replay), discard: act(discard) };
}

/** @type {(text: string) => string} */
const cut = (text) => (text.length > MAX_LINE_LENGTH ? `${text.slice(0, MAX_LINE_LENGTH)}… (${count(text.length, "character")})` : text);

/** @type {(letter: Letter) => Child[]} */
function recordOf({ lines, violations = [], undecoded, hex }) {
  if (!lines) {
    const causes = violations.length ? violations.map(describe) : [undecoded ?? ""];
    const bytes = hex === undefined ? "The value has no JSON form. Reveal shows its bytes." : cut(hex.replace(/../g, "$& ")) || "The value is empty.";
    return [...causes.map((cause) => notice(cause, "bad")), h("pre", "record", h("div", hex ? "" : "muted", bytes))];
  }
  const parts = lines.flatMap(({ text, violations: own }, at) => {
    if (at >= MAX_LINES && !own.length) return [];
    const [, indent = "", name = "", rest = ""] = /^( *)("(?:[^"\\]|\\.)*"(?=: ))?(.*)$/s.exec(cut(text)) ?? [];
    const reasons = own.map((found) => h("div", "why", `${indent}▲ ${found.rule ?? found.code}: ${found.message}`));
    return [h("div", own.length ? "marked" : "", indent, h("span", "name", name), rest), ...reasons];
  });
  // A marked line may be far down.
  const isFarDown = lines.slice(20).some((line) => line.violations.length);
  const causes = isFarDown ? violations.map((found) => notice(describe(found), "bad")) : [];
  return [...causes, h("pre", "record", ...parts, lines.length > MAX_LINES && h("div", "muted", `… of ${count(lines.length, "line")}`))];
}

/** @param {Letter} letter */
function factsOf(letter) {
  /** @type {(name: string, value?: string | null) => Child} */
  const filtering = (name, value) => value && h("a", { href: link("letters", queryOf([], { [name]: value })) }, value);
  /** @type {(text?: string | null, base64?: string) => string} */
  const bytes = (text, base64) => cut(base64 === undefined ? JSON.stringify(text) : `base64 ${base64}`);
  const headers = letter.headers.slice(0, 100).map((one) => h("div", "mono", `${bytes(one.name, one.name_base64)}: ${bytes(one.value, one.value_base64)}`));
  const { closed } = letter;
  return facts({
    Contract: letter.contract && h("span", "", filtering("contract", letter.contract), `.v${letter.version}`),
    Agent: filtering("agent", letter.agent),
    Run: filtering("run", letter.run_id),
    Staged: letter.staged_at && moment(letter.staged_at),
    Replays: letter.replays ? `${letter.replays}, first as ${letter.first_origin}` : null,
    "Mended by": letter.mended_by?.join(", then ") ?? null,
    "Superseded by": letter.superseded_by ?? null,
    Closed: closed && h("span", "", moment(closed.at), ` by ${closed.who}`, closed.why && `: ${closed.why}`),
    Key: h("span", "mono", bytes(letter.key, letter.key_base64)),
    Headers: headers.length > 0 && h("div", "", ...headers),
  });
}
