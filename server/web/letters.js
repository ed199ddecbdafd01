// The list of dead letters, with one of them open beside it.

import { discard, replay } from "./actions.js";
import { ask } from "./api.js";
import { button, empty, failed, fill, h, loading, notice, pill, refresh, table } from "./dom.js";
import { count, moment } from "./format.js";
import { letterPanel, named, STATE_TONES } from "./letter.js";
import { filterForm, go, here, link, queryOf, valuesOf } from "./place.js";

const FIELDS = {
  reason: {},
  rule: {},
  contract: {},
  agent: {},
  run: {},
  since: { hint: "2h, or a date" },
  until: { hint: "now" },
  state: { choices: ["open", "superseded", "replayed", "discarded", "all"] },
};
const FILTERS = Object.keys(FIELDS);
const PAGE = 50;

/** @type {(query: URLSearchParams, places: string[]) => URLSearchParams} */
const before = (query, places) => new URLSearchParams([...query, ...places.map((place) => ["before", place])]);

/** @type {(signal: AbortSignal) => View} */
export function letters(signal) {
  const filter = queryOf(FILTERS);
  const form = filterForm(FIELDS);
  const rows = h("tbody", "");
  const foot = h("div", "");
  const bar = h("div", "row bar");
  const said = h("div", { hidden: true });
  /** @type {Map<HTMLTableRowElement, Letter>} */
  const shown = new Map();
  const chosen = () => [...shown].filter(([row]) => row.querySelector("input")?.checked).map(([, letter]) => letter);
  const all = h("input", { type: "checkbox", ariaLabel: "Select all that are shown" });
  const list = table("letters", [[all, "w-check"], ["Refusal", ""], ["Contract and agent", "w-wide"], ["Staged", "w-narrow number"]], rows);
  let round = 0;
  // The filter with its times as they were when the list was loaded, and where the topic ended then.
  let pinned = filter;
  /** @type {string[]} */
  let ends = [];
  const applied = valuesOf(form);

  /** @param {string} outcome */
  function afterChange(outcome) {
    fill(said, notice(outcome, "good")).hidden = false;
    panel.reload();
    load(null);
  }
  const panel = letterPanel(signal, () => open(null), afterChange);

  /** @type {(letter: Letter | null) => string} */
  const addressOf = (letter) => link("letters", queryOf(FILTERS, letter ? { id: letter.origin, at: `${letter.partition}:${letter.offset}` } : {}));
  /** @param {Letter | null} letter */
  const open = (letter) => go(addressOf(letter));

  /** @param {Letter} letter */
  function addRow(letter) {
    const first = letter.violations?.[0];
    const more = (letter.violations?.length ?? 0) - 1;
    const cause = h("a", { href: addressOf(letter), className: "clip" }, pill(letter.reason ?? "not from a gate", "bad"), " ", h("span", "mono", first?.rule ?? first?.path ?? ""));
    if (more > 0) cause.append(h("span", "small muted", ` +${more}`));
    if (letter.state !== "open") cause.prepend(pill(letter.state, STATE_TONES[letter.state]), " ");
    const row = h(
      "tr",
      { onclick: ({ target }) => void (target instanceof Element && !target.closest("a, input") && cause.click()) },
      h("td", "", h("input", { type: "checkbox", ariaLabel: `Select ${letter.origin}`, disabled: letter.state !== "open" })),
      h("td", "", cause, h("span", "clip small muted", first?.message ?? letter.origin)),
      h("td", "", h("span", "clip", letter.contract ? `${letter.contract}.v${letter.version}` : "–"), h("span", "clip small muted", letter.agent)),
      h("td", "number small muted", letter.staged_at && moment(letter.staged_at)),
    );
    shown.set(rows.appendChild(row), letter);
  }

  /** @param {string[] | null} cursor null starts again at the newest */
  async function load(cursor) {
    const mine = ++round;
    if (!cursor) {
      shown.clear();
      fill(rows);
    }
    try {
      // A rare match takes several requests, each of which searches for a moment.
      const wanted = shown.size + PAGE;
      do {
        showBar();
        fill(foot, loading(cursor ? "Searching older letters…" : "Loading letters…"));
        const page = await ask("letters", cursor ? before(pinned, cursor) : filter, { signal });
        if (mine !== round) return;
        if (!cursor) {
          pinned = new URLSearchParams(filter);
          for (const [name, time] of Object.entries(page.times)) if (time) pinned.set(name, time);
          ends = page.ends;
        }
        page.letters.forEach(addRow);
        cursor = page.next;
      } while (cursor && shown.size < wanted);
      const nothing = FILTERS.some((name) => filter.has(name))
        ? empty("No letter matches", h("a", { href: link("letters") }, "Clear the filters"))
        : empty("No open dead letters", "What the gate refuses shows up here, with the reason.");
      fill(foot, cursor ? h("div", "state", button("Show older", () => load(cursor))) : !shown.size && nothing);
    } catch (error) {
      if (mine === round) fill(foot, failed(error, () => load(cursor)));
    }
    showBar();
  }

  /** What the bar's buttons act on. A letter that was refused after the list was loaded is never among it. */
  function selection() {
    const picked = chosen();
    if (picked.length) return { query: named(picked), name: count(picked.length, "letter") };
    const query = before(pinned, ends);
    query.delete("state");
    const terms = [...filter].filter(([name]) => name !== "route" && name !== "state").map(([name, value]) => `${name} ${value}`);
    return { query, name: terms.length ? `all open letters with ${terms.join(", ")}` : "all open letters" };
  }

  function showBar() {
    const picked = chosen().length;
    const hasOpen = [...shown.values()].some((letter) => letter.state === "open");
    list.hidden = !shown.size;
    all.checked = picked > 0 && picked === rows.querySelectorAll("input:enabled").length;
    shown.forEach((letter, row) => row.classList.toggle("current", letter.origin === here().get("id")));
    const isUnapplied = String(new URLSearchParams(valuesOf(form))) !== String(new URLSearchParams(applied));
    const listed = isUnapplied ? "Press Filter to apply what you typed" : `${count(shown.size, "letter")}, newest first`;
    summary.textContent = picked ? `${picked} selected` : listed;
    replayAll.disabled = discardAll.disabled = isUnapplied && !picked;
    [replayAll.textContent, discardAll.textContent] = picked ? ["Replay selected…", "Discard selected…"] : ["Replay all…", "Discard all…"];
    replayAll.hidden = discardAll.hidden = !hasOpen;
  }
  const summary = h("span", "muted spacer");
  const replayAll = button("", () => replay(selection(), afterChange));
  const discardAll = button("", () => discard(selection(), afterChange), "danger");
  fill(bar, summary, button("Refresh", () => load(null), "quiet"), replayAll, discardAll);
  rows.onchange = form.oninput = showBar;
  all.onchange = () => {
    for (const box of rows.querySelectorAll("input")) box.checked = all.checked && !box.disabled;
    showBar();
  };

  /** @param {number} step */
  function move(step) {
    const links = [...rows.querySelectorAll("a")];
    const from = links.findIndex((one) => one.closest("tr")?.matches(rows.matches(":focus-within") ? ":focus-within" : ".current"));
    const next = links[Math.max(0, Math.min(links.length - 1, from + step))];
    next?.focus();
    if (here().has("id")) next?.click();
  }

  load(null);
  return {
    element: h("div", "stack", form, said, h("div", "split", h("section", "card flush", bar, list, foot), panel.element)),
    follow() {
      if (String(queryOf(FILTERS)) !== String(filter)) return false;
      panel.reload();
      showBar();
      return true;
    },
    update(now) {
      for (const [facet, counts] of Object.entries(now.letters?.facets ?? {})) {
        const known = document.getElementById(`known-${facet}`);
        if (known && !form.matches(":focus-within")) refresh(known, ...counts.map(([value]) => h("option", { value })));
      }
    },
    keys: {
      j: () => move(1),
      k: () => move(-1),
      x: () => /** @type {HTMLElement | null} */ (rows.querySelector("tr:focus-within input"))?.click(),
      r: () => (chosen().length ? replayAll.click() : panel.replay()),
      d: () => (chosen().length ? discardAll.click() : panel.discard()),
      Escape: () => here().has("id") && open(null),
    },
  };
}
