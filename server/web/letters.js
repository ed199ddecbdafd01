// The list of the letters of gates and stages, with one of them open beside it.

import { ask, BadRequest, RETRY_MILLIS, sleep } from "./api.js";
import { discard } from "./discard.js";
import { button, empty, failed, fill, h, loading, pill, refresh, table } from "./dom.js";
import { filterForm, valuesOf } from "./filters.js";
import { count, moment, placesOf } from "./format.js";
import { letterPanel, STATE_TONES } from "./letter.js";
import { go, here, link, linkTo, queryOf } from "./place.js";
import { replay } from "./replay.js";
import { named, positionOf } from "./selection.js";

const FIELDS = {
  reason: {},
  rule: {},
  contract: {},
  agent: {},
  stage: {},
  run: {},
  since: { hint: "2h, or a date" },
  until: { hint: "now" },
  state: { choices: ["open", "superseded", "replayed", "discarded", "all"] },
};
/** The filters that only links set. */
const WITHOUT_FIELD = ["on", "without"];
const FILTERS = [...Object.keys(FIELDS), ...WITHOUT_FIELD];
const PAGE = 50;

/** @typedef {{ letter: Letter, element: HTMLElement, link: HTMLAnchorElement, checkbox: HTMLInputElement }} Row */

/** @type {(query: URLSearchParams, cursor: object) => URLSearchParams} */
const before = (query, cursor) => new URLSearchParams([...query, ["before", JSON.stringify(cursor)]]);

/** @type {(letter: Letter | null) => string} */
const addressOf = (letter) => link("letters", queryOf(FILTERS, letter ? { id: letter.origin, at: positionOf(letter) } : {}));

/** @type {(letter: Letter) => Row} */
function rowOf(letter) {
  const { origin, state, reason, violations = [], stage, contract, version, agent, staged_at, closed } = letter;
  const [first] = violations;
  const stateTag = state !== "open" && pill(closed?.fix ? `${state} with a fix` : state, STATE_TONES[state]);
  const subject = stage ? `in ${stage.name}` : (first?.rule ?? (first && placesOf(first)));
  const more = violations.length > 1 && h("span", "small muted", ` +${violations.length - 1}`);
  const cause = h("a", { href: addressOf(letter), className: "clip" }, stateTag, stateTag && " ", pill(reason ?? "not from a gate", stage ? "other" : "bad"), " ", h("span", "mono", subject), more);
  const checkbox = h("input", { type: "checkbox", ariaLabel: `Select ${origin}`, disabled: state !== "open" });
  const element = h(
    "tr",
    { onclick: ({ target }) => void (target instanceof Element && !target.closest("a, input") && cause.click()) },
    h("td", "", checkbox),
    h("td", "", cause, h("span", "clip small muted", first?.message ?? origin)),
    h("td", "", h("span", "clip", contract ? `${contract}.v${version}` : "–"), h("span", "clip small muted", agent)),
    h("td", "number small muted", staged_at && moment(staged_at)),
  );
  return { letter, element, link: cause, checkbox };
}

/** @type {(signal: AbortSignal) => View} */
export function letters(signal) {
  const filter = queryOf(FILTERS);
  const form = filterForm(FIELDS, WITHOUT_FIELD);
  const applied = JSON.stringify(valuesOf(form));
  const body = h("tbody", "");
  const foot = h("div", "");
  const toast = h("div", { className: "toast", role: "status" });
  const all = h("input", { type: "checkbox", ariaLabel: "Select all that are shown" });
  const list = table("letters", [[h("label", "inline", all, h("span", "unseen", "Selected")), "w-check"], ["Refusal", ""], ["Contract and agent", "w-wide"], ["Staged", "w-narrow number"]], body);
  const summary = h("span", "muted spacer");
  const replayAll = button("", () => replay(selection(), report));
  const discardAll = button("", () => discard(selection(), report), "danger");
  const bar = h("div", "row bar", summary, button("Refresh", () => load(null), "quiet"), replayAll, discardAll);
  const panel = letterPanel(signal, () => go(addressOf(null)), report);
  /** @type {Row[]} */
  let rows = [];
  /** The index of the row that the keys act on, or -1. It alone is in the order of Tab. */
  let current = -1;
  /** Whether the letter at `current` has taken the place of one that was closed, so that `j` stays on it. */
  let isCurrentNew = false;
  let round = 0;
  /** The filter with its times as they were when the list was loaded, and where the topics ended then. */
  let pinned = { query: filter, ends: {} };

  /** @param {Outcome} outcome */
  function report({ text, tone, undo }) {
    fill(toast, h("div", `notice row ${tone}`, h("span", "spacer", text), undo && button("Undo", undo), button("Dismiss", () => fill(toast), "quiet")));
    panel.reload();
    load(null);
  }

  /** Replaces the rows, and keeps the place in the list. @param {Row[]} next */
  function showRows(next) {
    const indexOf = (/** @type {string | null} */ origin) => next.findIndex((row) => row.letter.origin === origin);
    const successor = current < 0 ? undefined : rows.slice(current).find((row) => indexOf(row.letter.origin) >= 0);
    const hadFocus = list.contains(document.activeElement);
    isCurrentNew ||= current >= 0 && successor !== rows[current];
    current = successor ? indexOf(successor.letter.origin) : current < 0 ? indexOf(here().get("id")) : next.length - 1;
    rows = next;
    fill(body, ...rows.map((row) => row.element));
    if (hadFocus) rows[current]?.link.focus({ preventScroll: true });
  }

  /** @param {object | null} from null starts again at the newest, and loads as many as there were */
  async function load(from) {
    const mine = ++round;
    const wanted = from ? rows.length + PAGE : Math.max(PAGE, rows.length);
    // The old rows stay until all of the new are there, so the page does not jump.
    const isReplacing = !from && rows.length > 0;
    const loaded = from ? [...rows] : [];
    let cursor = from;
    let pins = pinned;
    try {
      // A rare match takes several requests, each of which searches for a moment.
      do {
        if (!isReplacing) fill(foot, loading(cursor ? "Searching older letters…" : "Loading letters…"));
        const page = await ask("letters", cursor ? before(pins.query, cursor) : filter, { signal });
        if (mine !== round) return;
        if (!cursor) pins = { query: queryOf(FILTERS, page.times), ends: page.ends };
        loaded.push(...page.letters.map(rowOf));
        cursor = page.next;
        if (isReplacing && cursor && loaded.length < wanted) continue;
        pinned = pins;
        showRows([...loaded]);
        showBar();
      } while (cursor && loaded.length < wanted);
      const nothing = FILTERS.some((name) => filter.has(name))
        ? empty("No letter matches", linkTo("letters", {}, "Clear the filters"))
        : empty("No open dead letters", "What a gate refuses or a stage sets aside shows up here, with the reason.");
      fill(foot, cursor ? h("div", "state", button("Show older", () => load(cursor))) : !rows.length && nothing);
    } catch (error) {
      const retry = () => load(isReplacing ? null : cursor);
      if (mine === round) fill(foot, failed(error, retry));
      if (error instanceof BadRequest) return;
      await sleep(RETRY_MILLIS);
      if (mine === round && !signal.aborted) retry();
    }
  }

  const chosen = () => rows.filter((row) => row.checkbox.checked).map((row) => row.letter);

  /** What the bar's buttons act on. A letter that was refused after the list was loaded is never among it. @returns {LetterSelection} */
  function selection() {
    const picked = chosen();
    if (picked.length) return { query: named(picked), name: count(picked.length, "letter"), size: picked.length };
    const query = before(pinned.query, pinned.ends);
    query.delete("state");
    const terms = [...filter].filter(([name]) => name !== "route" && name !== "state").map(([name, value]) => `${name} ${value}`);
    return { query, name: terms.length ? `all open letters with ${terms.join(", ")}` : "all open letters" };
  }

  function showBar() {
    const picked = chosen().length;
    const open = rows.filter((row) => row.letter.state === "open").length;
    list.hidden = !rows.length;
    all.checked = picked > 0 && picked === open;
    rows.forEach(({ letter, element, link, checkbox }, at) => {
      element.classList.toggle("current", letter.origin === here().get("id"));
      link.tabIndex = checkbox.tabIndex = at === Math.max(current, 0) ? 0 : -1;
    });
    const isUnapplied = JSON.stringify(valuesOf(form)) !== applied;
    const listed = isUnapplied ? "Press Filter to apply what you typed" : `${count(rows.length, "letter")}, newest first`;
    summary.textContent = picked ? `${picked} selected` : listed;
    replayAll.disabled = discardAll.disabled = isUnapplied && !picked;
    replayAll.textContent = picked ? "Replay selected…" : "Replay all…";
    discardAll.textContent = picked ? "Discard selected…" : "Discard all…";
    replayAll.hidden = discardAll.hidden = !open;
  }

  /** @param {number} step */
  function move(step) {
    if (!rows.length) return;
    current = Math.max(0, Math.min(rows.length - 1, current + (isCurrentNew && step > 0 ? 0 : step)));
    isCurrentNew = false;
    showBar();
    if (!here().has("id")) return rows[current].link.focus();
    rows[current].element.scrollIntoView({ block: "nearest" });
    go(addressOf(rows[current].letter));
  }

  body.onchange = form.oninput = showBar;
  all.onchange = () => {
    for (const { checkbox } of rows) checkbox.checked = all.checked && !checkbox.disabled;
    showBar();
  };
  body.addEventListener("focusin", ({ target }) => {
    const focused = rows.findIndex((row) => target instanceof Node && row.element.contains(target));
    isCurrentNew &&= focused === current;
    current = focused;
  });
  body.onkeydown = (event) => {
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    move(event.key === "ArrowDown" ? 1 : -1);
  };

  showBar();
  load(null);
  return {
    element: h("div", "stack letters-page", form, h("div", "split", h("section", { className: "card flush", ariaLabel: "The letters" }, bar, list, foot), panel.element), toast),
    follow() {
      if (String(queryOf(FILTERS)) !== String(filter)) return false;
      const opened = rows.findIndex((row) => row.letter.origin === here().get("id"));
      if (opened >= 0) [current, isCurrentNew] = [opened, false];
      panel.follow();
      showBar();
      (here().has("id") ? panel.heading : rows[current]?.link)?.focus();
      return true;
    },
    update(now) {
      for (const [facet, { named }] of Object.entries(now.letters?.facets ?? {})) {
        const known = document.getElementById(`known-${facet}`);
        if (known && !form.matches(":focus-within")) refresh(known, ...named.map(([value]) => h("option", { value })));
      }
    },
    keys: {
      j: () => move(1),
      k: () => move(-1),
      x: () => rows[current]?.checkbox.click(),
      r: () => (chosen().length ? replayAll.click() : panel.replay()),
      d: () => (chosen().length ? discardAll.click() : panel.discard()),
      Escape: () => (here().has("id") ? go(addressOf(null)) : fill(toast)),
    },
  };
}
