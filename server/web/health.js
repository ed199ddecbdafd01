// The gate's health, in the words of the header and of the notices above each page.

import { notice } from "./dom.js";

/** @type {(now: Overview, routes: RouteHealth[]) => [string, Tone]} */
export function statusOf({ embedded }, routes) {
  if (routes.some((route) => !route.ready)) return ["Held", "bad"];
  if (routes.every((route) => route.observes)) return ["Observing", "accent"];
  return [embedded ? "Flowing, on the embedded broker" : "Flowing", "good"];
}

/** @param {LaneHealth} lane */
function faultsOf({ topic, problem, held }) {
  if (problem) return [`${topic}: ${problem}`];
  const byCause = Map.groupBy(Object.keys(held), (partition) => held[partition]);
  return [...byCause].map(([cause, partitions]) => `${topic}/${partitions.join(", ")}: ${cause}`);
}

const MAX_FAULTS = 5;

/** @type {(now: Overview, routes: RouteHealth[]) => Child[]} */
export function noticesOf({ health }, routes) {
  const faults = routes.flatMap((route) => (route.replays ? [route, route.replays] : [route])).flatMap(faultsOf);
  return [
    ...faults.slice(0, MAX_FAULTS).map((fault) => notice(fault, "bad")),
    faults.length > MAX_FAULTS && notice(`And ${faults.length - MAX_FAULTS} more. Each route's Overview has its own.`, "bad"),
    health.contracts.problem && notice(`The contracts on disk are refused, and the old ones stay:\n${health.contracts.problem}`, "warn"),
    health.registry_problem && notice(`Known schemas keep flowing, but ${health.registry_problem}`, "warn"),
    routes.every((route) => route.observes) && notice("This route only observes: it judges and counts, and writes nothing.", "accent"),
  ];
}
