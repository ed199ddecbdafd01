import { keepLoaded } from "./api.js";
import { empty, h, pill, table } from "./dom.js";
import { moment, span, whole } from "./format.js";
import { filterForm, here, link, queryOf } from "./place.js";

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
const FIELDS = { agent: {}, run: {}, since: { hint: "24h" } };
const FILTERS = Object.keys(FIELDS);

/** @type {(signal: AbortSignal) => View} */
export function runs(signal) {
  const body = h("div", "stack");
  const chosen = here().get("ending");
  keepLoaded(body, "runs", queryOf([...FILTERS, "ending"]), signal, ({ counts, total, runs }) => {
    const endings = Object.keys(TONES).filter((ending) => counts[ending]);
    const tiles = endings.map((ending) => {
      const href = link("runs", queryOf(FILTERS, { ending: ending === chosen ? "" : ending }));
      const properties = { className: `card tile ${TONES[ending]}`, href, ariaCurrent: ending === chosen ? "true" : null };
      return h("a", properties, h("h3", "", ending), h("strong", "", whole(counts[ending])));
    });
    const columns = /** @type {[Child, string][]} */ ([["Ending", "w-medium"], ["Agent and run", ""], ["Reason", ""], ["Started", "w-narrow number"], ["Took", "w-narrow number"]]);
    const nothing = empty("No runs in this time", h("span", "", "Start an agent with ", h("code", "", "dropgate run -- COMMAND"), ", and its ending shows up here."));
    return [
      tiles.length > 0 && h("div", "tiles many", ...tiles),
      h("section", "card flush", total ? table("runs", columns, h("tbody", "", ...runs.map(row))) : nothing),
      total > runs.length && h("p", "small muted", `The latest ${runs.length} of ${whole(total)}.`),
    ];
  });
  return { element: h("div", "stack", filterForm(FIELDS, ["ending"]), body) };
}

/** @param {Run} run */
function row({ ending, agent, run_id, attempt, host, reason, started_at, ended_at }) {
  const letters = h("a", { href: link("letters", queryOf([], { run: run_id, state: "all" })), title: "Its dead letters" }, run_id);
  return h(
    "tr",
    "",
    h("td", "", pill(ending, TONES[ending])),
    h("td", "", h("span", "clip", agent), h("span", "clip small muted", letters, attempt > 1 && `, attempt ${attempt}`, host && ` on ${host}`)),
    h("td", "diff", reason),
    h("td", "number small muted", moment(started_at)),
    h("td", "number small muted", ended_at && span((Date.parse(ended_at) - Date.parse(started_at)) / 1000)),
  );
}
