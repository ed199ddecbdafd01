// The graph of agents, contracts and stages, on all routes and for all gates.

import { keepLoaded } from "./api.js";
import { empty, h, loading, notice, pill, shape, styled } from "./dom.js";
import { filterForm } from "./filters.js";
import { layOut } from "./fleet_layout.js";
import { count, rate, span, whole } from "./format.js";
import { linkTo, queryOf } from "./place.js";

/** The left and right sides of the five columns, in hundredths of the width. */
const COLUMNS = { agent: [0, 14], left: [18.5, 38], contract: [42.5, 57.5], right: [62, 81.5], consumer: [86, 100] };
/** Figures that are older than this get a warning. */
const OUTDATED_SECONDS = 20;
const MAX_ALERTS = 8;

/** @type {Record<Alert, { text: string, tone: Tone }>} */
const ALERTS = {
  stuck: { text: "stuck", tone: "bad" },
  failing: { text: "failing", tone: "bad" },
  held: { text: "held", tone: "bad" },
  over_budget: { text: "over budget", tone: "bad" },
  flooding: { text: "flooding", tone: "bad" },
  mostly_refused: { text: "mostly refused", tone: "warn" },
  behind: { text: "behind", tone: "warn" },
};

/** @typedef {ProducerEdge | ConsumerEdge} Edge */

/** @type {(signal: AbortSignal) => View} */
export function fleet(signal) {
  const form = filterForm({ find: { hint: "agent, contract or stage" } });
  const { element } = keepLoaded("fleet", queryOf(["find"]), signal, show, pauseAfter);
  return { element: h("div", "stack", form, element) };
}

/** The gate's first look is shown as soon as it is there. @type {(answer: Answers["fleet"]) => number} */
const pauseAfter = ({ age_seconds, problems }) => (age_seconds === null && !problems.length ? 100 : 1500);

/** @param {Answers["fleet"]} answer */
function show({ producers, consumers, left_out, problems, is_counting, is_estimated, age_seconds }) {
  const edges = [...consumers, ...producers];
  const isOutdated = age_seconds !== null && age_seconds > OUTDATED_SECONDS;
  const nothing = age_seconds === null && !problems.length ? loading("Reading the topics…") : empty("No agent or stage to show", "Those that were active in the last hour show up here.");
  const notes = [
    "Rates cover the last 30 s, and refusals at doors the last hour.",
    is_estimated && "Traffic is heavy, so the agents' figures are estimated from samples.",
    is_counting && "The letters are still being counted.",
    left_out > 0 && `${count(left_out, "quieter edge")} left out; use Find.`,
  ];
  const warnings = [...problems.map((problem) => notice(problem, "bad")), isOutdated && notice(`These figures are ${span(age_seconds)} old.`, "warn")];
  return [
    h("div", "stack gone-if-empty", ...warnings, alertsOf(edges)),
    h("section", { className: "card", ariaLabel: "The fleet" }, edges.length ? graphOf(producers, consumers, is_counting) : nothing),
    h("p", "small muted", notes.filter(Boolean).join(" ")),
  ];
}

/** @type {(edge: Edge) => string} */
const actorOf = (edge) => ("name" in edge ? edge.name : (edge.agent ?? "(no agent)"));

/** @type {(contract: string | null) => string} */
const contractOf = (contract) => contract ?? "(no contract)";

/** @type {(edge: Edge) => string} */
const titleOf = (edge) => ("name" in edge ? `${edge.contract} → ${edge.name}` : `${actorOf(edge)} → ${contractOf(edge.contract)}`);

/** The filter for exactly the letters that the edge counts. @param {Edge} edge */
function filterOf(edge) {
  if ("name" in edge) return { route: edge.route, stage: edge.name };
  const { route, agent, contract } = edge;
  return { route, agent, contract, without: ["stage", agent === null ? "agent" : "", contract === null ? "contract" : ""] };
}

/** @type {(edge: Edge) => string} */
const waitingOf = ({ lag, oldest_seconds }) => `lag ${lag === null ? "–" : whole(lag)}${oldest_seconds === null ? "" : `, oldest ${span(oldest_seconds)}`}`;

/** @param {Edge[]} edges */
function alertsOf(edges) {
  const items = edges.flatMap((edge) => {
    if (!edge.alert) return [];
    const { text, tone } = ALERTS[edge.alert];
    const members = "name" in edge && (edge.problem ?? (edge.members ? count(edge.members, "member") : "no member runs"));
    const refused = "refused_rate" in edge && edge.refused_rate > 0 && `${rate(edge.refused_rate)} refused`;
    const figures = [members, edge.rate !== null && rate(edge.rate), refused, waitingOf(edge)].filter(Boolean).join(", ");
    return [h("li", "row", pill(text, tone), h("strong", "", titleOf(edge)), h("span", "muted", figures), linkTo("letters", filterOf(edge), count(edge.letters, "open letter")))];
  });
  const more = items.length > MAX_ALERTS && h("li", "muted", `And ${items.length - MAX_ALERTS} more, marked below.`);
  return items.length > 0 && h("section", "card stack", h("h2", "", "Needs attention"), h("ul", "plain stack tight", ...items.slice(0, MAX_ALERTS), more));
}

/** @type {(element: HTMLElement, column: keyof typeof COLUMNS, row: number) => HTMLElement} */
function placed(element, column, row) {
  const [left, right] = COLUMNS[column];
  return styled(element, { left: `${left}%`, width: `${right - left}%`, row });
}

/** @type {(edge: Edge) => Tone} */
const toneOf = ({ alert }) => (alert ? ALERTS[alert].tone : "");

/** An edge's figures. @type {(edge: Edge, arrow: string, isCounting: boolean) => HTMLElement} */
function labelOf(edge, arrow, isCounting) {
  const isProducer = "refused_rate" in edge;
  const letters = edge.letters > 0 ? linkTo("letters", filterOf(edge), count(edge.letters, "letter")) : h("span", "muted", isCounting ? "counting…" : "no letters");
  const refused = [isProducer && edge.refused_rate > 0 && `${rate(edge.refused_rate)} refused`, isProducer && edge.door_refusals > 0 && `${whole(edge.door_refusals)} at doors`];
  const refusals = refused.filter(Boolean).join(", ");
  return h(
    "li",
    { className: `edge ${toneOf(edge)}`, title: titleOf(edge) },
    h("span", "title", titleOf(edge), edge.alert && " ", edge.alert && pill(ALERTS[edge.alert].text, toneOf(edge))),
    h("span", "figures", h("strong", "", h("span", { className: "arrow", ariaHidden: "true" }, arrow), edge.rate === null ? "–" : rate(edge.rate)), h("span", "muted", waitingOf(edge))),
    h("span", "figures", letters, h("span", "refusals", refusals)),
  );
}

/** A line through these points, in the direction in which drops flow. @type {(edge: Edge, points: [number, number][]) => SVGElement} */
function lineOf(edge, points) {
  const steps = points.slice(1).map(([x, y], at) => {
    const [fromX, fromY] = points[at];
    const middle = (fromX + x) / 2;
    return `C${middle},${fromY} ${middle},${y} ${x},${y}`;
  });
  const width = Math.min(8, 1.5 + Math.log10(1 + (edge.rate ?? 0)) * 1.2);
  return shape("path", { class: `${toneOf(edge) || (edge.rate ? "accent" : "")} ${edge.rate ? "active" : ""}`, "stroke-width": width.toFixed(1), d: `M${points[0]}${steps.join("")}` });
}

/** An agent, a stage or a reader. @type {(edges: Edge[]) => HTMLElement} */
function actorNode(edges) {
  const consumer = edges.find((edge) => "name" in edge);
  const alerted = Object.keys(ALERTS).flatMap((alert) => edges.filter((edge) => edge.alert === alert))[0];
  const state = consumer && `${consumer.kind}, ${consumer.members ? count(consumer.members, "member") : consumer.state}`;
  const detail = alerted?.alert ? linkTo("letters", filterOf(alerted), pill(ALERTS[alerted.alert].text, toneOf(alerted))) : (state ?? "agent");
  const name = actorOf(edges[0]);
  return h("div", { className: `node actor ${alerted ? toneOf(alerted) : ""}`, title: name }, h("strong", "clip", name), h("span", "clip small muted", detail));
}

/** @type {(producers: ProducerEdge[], consumers: ConsumerEdge[], isCounting: boolean) => HTMLElement} */
function graphOf(producers, consumers, isCounting) {
  const { contracts, agentRows, consumerRows, rows } = layOut(producers, consumers);
  const { agent, left, contract: middle, right, consumer } = COLUMNS;
  /** @type {SVGElement[]} */
  const lines = [];
  const bands = contracts.map(({ route, contract, row, fromAgents, fromConsumers, toConsumers }) => {
    /** @type {(name: string | null, edgeRow: number) => [number, number][]} */
    const toRight = (name, edgeRow) => [[middle[1], row], [right[0], edgeRow], [right[1], edgeRow], [consumer[0], consumerRows.get(name) ?? 0]];
    for (const end of fromAgents) lines.push(lineOf(end.edge, [[agent[1], agentRows.get(end.name) ?? 0], [left[0], end.row], [left[1], end.row], [middle[0], row]]));
    for (const end of fromConsumers) lines.push(lineOf(end.edge, toRight(end.name, end.row).reverse()));
    for (const end of toConsumers) lines.push(lineOf(end.edge, toRight(end.name, end.row)));
    const name = contract === null ? contractOf(contract) : linkTo("contracts", { route, name: contract }, contract);
    const node = h("div", { className: "node contract", title: contractOf(contract) }, h("strong", "clip", name), h("span", "clip small muted", `on ${route}`));
    const labels = [
      ...fromAgents.map((end) => placed(labelOf(end.edge, "→ ", isCounting), "left", end.row)),
      ...fromConsumers.map((end) => placed(labelOf(end.edge, "← ", isCounting), "right", end.row)),
      ...toConsumers.map((end) => placed(labelOf(end.edge, "→ ", isCounting), "right", end.row)),
    ];
    return h("div", "band", placed(node, "contract", row), h("ul", "plain", ...labels));
  });
  const byActor = Map.groupBy([...consumers, ...producers], (edge) => ("name" in edge ? edge.name : edge.agent));
  const actors = [
    ...[...agentRows].map(([name, row]) => placed(actorNode(byActor.get(name) ?? []), "agent", row)),
    ...[...consumerRows].map(([name, row]) => placed(actorNode(byActor.get(name) ?? []), "consumer", row)),
  ];
  const svg = shape("svg", { viewBox: `0 -0.5 100 ${rows}`, preserveAspectRatio: "none", "aria-hidden": "true" }, ...lines);
  const headings = h("div", "headings small muted", h("span", "", "Agents"), h("span", "", "Contracts"), h("span", "", "Stages and readers"));
  return h("div", "", headings, styled(h("div", "graph", svg, ...bands, ...actors), { rows }));
}
