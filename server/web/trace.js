// All that came of some drops and all that led to them, as a tree on a time line.

import { BadRequest, RETRY_MILLIS, sleep, startTask } from "./api.js";
import { button, empty, failed, fill, h, notice, pill, styled } from "./dom.js";
import { filterForm } from "./filters.js";
import { count, describe, moment, span } from "./format.js";
import { linkTo, queryOf } from "./place.js";

const FIELDS = {
  run: { hint: "a run_id" },
  drop: { hint: "a drop_id" },
  stamp: { label: "Stamp field", hint: "document_id=doc-7" },
  id: { label: "Origin or letter", hint: "drops.staging/3/17" },
  since: { hint: "the beginning" },
};
/** Deeper levels are not indented further. */
const MAX_INDENT = 12;

/** @type {(signal: AbortSignal) => View} */
export function trace(signal) {
  const query = queryOf(Object.keys(FIELDS));
  const body = h("section", { className: "card stack", ariaLabel: "The trace" });
  let round = 0;

  async function read() {
    const mine = ++round;
    const stopped = new AbortController();
    const task = startTask("trace", query, { signal: AbortSignal.any([signal, stopped.signal]) });
    const stop = () => {
      task.stop();
      stopped.abort();
    };
    fill(body, h("div", { className: "state", role: "status" }, "Reading the sinks and the letters…", task.progress, button("Stop", stop)));
    try {
      fill(body, ...treeOf(await task.answer, read));
    } catch (error) {
      if (stopped.signal.aborted) return void fill(body, empty("Stopped", "A time in Since makes it shorter.", button("Start again", read)));
      fill(body, failed(error, read));
      if (error instanceof BadRequest) return;
      await sleep(RETRY_MILLIS);
      if (mine === round && !signal.aborted) read();
    }
  }

  if (["run", "drop", "stamp", "id"].some((name) => query.has(name))) read();
  else fill(body, empty("Follow a drop through the fleet", "Give a run, a drop or a field of the stamp. You get what led to it and what came of it, on every route."));
  return { element: h("div", "stack", filterForm(FIELDS, [], "Trace"), body) };
}

/** @type {(trace: Answers["trace"], readAgain: () => void) => Child[]} */
function treeOf({ nodes, is_cut }, readAgain) {
  const again = button("Read again", readAgain, "quiet");
  if (!nodes.length) return [empty("No drop matches", "A sensitive field of the stamp never matches, and a drop that still waits in staging is not shown.", again)];
  const times = new Map(nodes.map((node) => [node.id, Date.parse(node.at)]));
  const start = Math.min(...times.values());
  const length = Math.max(...times.values()) - start;
  const share = (/** @type {number} */ time) => `${length ? (100 * (time - start)) / length : 0}%`;
  const rows = nodes.map((node) => {
    const at = Date.parse(node.at);
    const parentAt = Math.min(at, times.get(node.parent ?? "") ?? at);
    const { label, tone, text } = wordsFor(node);
    const offset = h("span", "small muted", `+${span((at - start) / 1000)}`);
    const track = styled(h("div", `track ${tone}`, h("span", "step")), { from: share(parentAt), to: share(at) });
    const what = h("div", "what", h("div", "", pill(label, tone), " ", text), h("div", "row small muted", ...linksOf(node)));
    return styled(h("li", { className: node.matches ? "matches" : "", ariaLevel: String(node.level + 1) }, what, track, offset), { level: Math.min(node.level, MAX_INDENT) });
  });
  const heading = h("h2", "spacer", `${count(nodes.length, "record")} in ${span(length / 1000)}, from `, moment(new Date(start).toISOString()));
  return [h("div", "row", heading, again), is_cut && notice("There is more than this. Narrow the search, or give a time in Since.", "warn"), h("ol", "plain trace", ...rows)];
}

/** @type {(node: TraceNode) => { label: string, tone: Tone, text: string }} */
function wordsFor({ kind, contract, agent, replays, stage, violation, record }) {
  const drop = `${contract ?? "A record"}${agent ? ` from ${agent}` : ""}`;
  const cause = violation ? `: ${describe(violation)}` : "";
  if (kind === "drop") return { label: replays ? "replayed" : "accepted", tone: "good", text: drop };
  if (kind === "refused") return { label: "refused", tone: "bad", text: drop + cause };
  if (kind === "set_aside") return { label: "set aside", tone: "bad", text: `by ${stage}${cause}` };
  if (record?.violations) return { label: "refused at the door", tone: "warn", text: `${record.contract} from ${agent}: ${record.violations.map(describe).join("; ")}` };
  return { label: "run", tone: "other", text: record?.ending ? `${agent} ended as ${record.ending}` : `${agent} started` };
}

/** @type {(node: TraceNode) => Child[]} */
function linksOf({ kind, id, route, run_id, at, closed }) {
  const isLetter = kind === "refused" || kind === "set_aside";
  return [
    moment(at),
    isLetter ? linkTo("letters", { route, id }, `letter ${id}`) : kind === "drop" && linkTo("trace", { id }, id),
    run_id && linkTo("trace", { run: run_id }, `run ${run_id}`),
    closed && h("span", "", `${closed.action} by ${closed.who}`),
  ];
}
