// The runs by their endings.

import { keepLoaded } from "./api.js";
import { button, empty, h, notice, pill, table } from "./dom.js";
import { filterForm } from "./filters.js";
import { moment, span, whole } from "./format.js";
import { here, link, linkTo, queryOf } from "./place.js";

/** @type {Record<string, Tone>} */
const TONES = {
  running: "accent",
  complete: "good",
  harvest_unverified: "warn",
  protocol_failed: "bad",
  failed: "bad",
  timed_out: "warn",
  killed: "bad",
  infra_failed: "bad",
  cancelled: "",
  refused: "warn",
  lost: "other",
};
const USUAL_PERIOD = "24h";
const FIELDS = { agent: {}, run: {}, since: { hint: "2h, a date, or all", initial: USUAL_PERIOD }, until: { hint: "now" } };
const FILTERS = Object.keys(FIELDS);
/** @type {[Child, string][]} */
const COLUMNS = [["Ending", "w-medium"], ["Agent and run", ""], ["Reason", ""], ["Started", "w-narrow number"], ["Took", "w-narrow number"]];

/** @type {(signal: AbortSignal) => View} */
export function runs(signal) {
  const since = here().get("since") ?? USUAL_PERIOD;
  const query = queryOf([...FILTERS, "ending"], { since: since === "all" ? "" : since });
  const { element, reload } = keepLoaded("runs", query, signal, ({ counts, total, runs, problems }) => {
    function showOlder() {
      query.set("limit", String(runs.length + 200));
      reload();
    }
    const allTime = since !== "all" && h("a", { href: link("runs", queryOf([...FILTERS, "ending"], { since: "all" })) }, "Show runs of any age");
    const nothing = empty("No run matches", allTime, h("span", "", "Start an agent with ", h("code", "", "dropgate run"), ", and its ending shows up here."));
    const more = total > runs.length ? [`The latest ${whole(runs.length)} of ${whole(total)}.`, button("Show older", showOlder)] : [allTime];
    return [
      h("div", "stack gone-if-empty", ...problems.map((problem) => notice(problem, "warn"))),
      h("div", "tiles many gone-if-empty", ...tilesOf(counts)),
      h("section", "card flush", total ? table("runs", COLUMNS, h("tbody", "", ...runs.map(row))) : nothing),
      total > 0 && h("div", "row small muted", ...more),
    ];
  });
  return { element: h("div", "stack", filterForm(FIELDS, ["ending"]), element) };
}

/** A tile adds its ending to the filter, or takes it out. @param {Record<string, number>} counts */
function tilesOf(counts) {
  const chosen = here().getAll("ending");
  return Object.keys(TONES)
    .filter((ending) => counts[ending] || chosen.includes(ending))
    .map((ending) => {
      const isChosen = chosen.includes(ending);
      const href = link("runs", queryOf(FILTERS, { ending: isChosen ? chosen.filter((other) => other !== ending) : [...chosen, ending] }));
      return h("a", { className: `card tile ${TONES[ending]}`, href, ariaCurrent: isChosen ? "true" : null }, h("h2", "", ending), h("strong", "", whole(counts[ending] ?? 0)));
    });
}

/** @param {Run} run */
function row({ ending, agent, run_id, attempt, host, reason, started_at, ended_at }) {
  const trace = Object.assign(linkTo("trace", { run: run_id }, run_id), { title: "Its drops and letters, on every route" });
  return h(
    "tr",
    "",
    h("td", "", pill(ending, TONES[ending])),
    h("td", "", h("span", "clip", agent), h("span", "clip small muted", trace, attempt > 1 && `, attempt ${attempt}`, host && ` on ${host}`)),
    h("td", "wrap", reason),
    h("td", "number small muted labelled", moment(started_at)),
    h("td", "number small muted labelled", ended_at && span((Date.parse(ended_at) - Date.parse(started_at)) / 1000)),
  );
}
