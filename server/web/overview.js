// One route: its rates, lag and latency, and what is refused.

import { chart } from "./chart.js";
import { MEAN_SECONDS } from "./curves.js";
import { empty, h, loading, refresh, styled } from "./dom.js";
import { compact, count, rate, span, whole } from "./format.js";
import { link, queryOf } from "./place.js";

const BARS = 7;

/** @returns {View} */
export function overview() {
  const charts = [
    chart("Accepted a second", [{ key: "accepted", name: "accepted", tone: "good", kind: "rate" }], compact, 2),
    chart(
      "Refused a second",
      [
        { key: "refused", name: "at the gate", tone: "bad", kind: "rate" },
        { key: "door", name: "at doors", tone: "warn", kind: "rate" },
      ],
      compact,
      2,
    ),
    chart("Lag", [{ key: "lag", name: "offsets waiting", tone: "accent", kind: "level" }], compact, 10),
    chart(
      "Staging to sink",
      [
        { key: "p99", name: "99th percentile", tone: "other", kind: "latency" },
        { key: "median", name: "median", tone: "accent", kind: "latency" },
      ],
      span,
      0.02,
    ),
  ];
  const tiles = h("div", "tiles");
  const lists = h("div", "stack roomy");
  const footer = h("p", "small muted");
  const element = h("div", "", loading("Asking the gate…"));
  /** @type {{ overview: Overview, receivedAt: number } | null} */
  let last = null;

  /** @param {boolean} isConnected */
  function draw(isConnected) {
    if (!last) return;
    const { overview, receivedAt } = last;
    const route = overview.health.routes.find((one) => one.route === overview.route);
    const end = (overview.samples.at(-1)?.at ?? Date.now()) + (isConnected ? 0 : performance.now() - receivedAt);
    charts.forEach((one) => one.show(overview.samples, end));
    refresh(tiles, ...tilesOf(overview, route, isConnected ? overview.samples : []));
    refresh(lists, ...listsOf(overview, route));
    footer.textContent = `Rates and latency are those of the gate ${overview.health.gate}. Lag, letters and refusals at doors are the whole route's. Contracts ${overview.health.contracts.hash}.`;
  }

  return {
    element,
    update(overview) {
      if (!last) {
        element.className = "stack roomy";
        element.replaceChildren(tiles, h("div", "charts", ...charts.map((one) => one.element)), lists, footer);
      }
      last = { overview, receivedAt: performance.now() };
      draw(true);
    },
    disconnect: () => draw(false),
  };
}

/** @type {(now: Overview, route: RouteHealth | undefined, samples: Sample[]) => HTMLElement[]} */
function tilesOf({ letters, doors }, route, samples) {
  const latest = samples.at(-1);
  const recent = samples.filter((sample) => latest && sample.at > latest.at - 1000 * MEAN_SECONDS);
  const mean = (/** @type {"accepted" | "refused"} */ key) => recent.reduce((sum, sample) => sum + sample[key], 0) / recent.length;
  const accepted = mean("accepted");
  const refused = mean("refused");
  /** @type {(name: string, value: string, more: string) => Child[]} */
  const parts = (name, value, more) => [h("h2", "", name), h("strong", "", value), h("span", "small muted", more)];
  /** @type {(value: number | null | undefined, format: (value: number) => string) => string} */
  const known = (value, format) => (typeof value === "number" && !Number.isNaN(value) ? format(value) : "–");
  const period = `over the last ${MEAN_SECONDS} s`;
  const share = refused ? `${compact((100 * refused) / (accepted + refused))}% of all` : period;
  const waiting = route?.lag_seconds ? `the oldest has waited ${span(route.lag_seconds)}` : "offsets waiting in staging";
  return [
    h("div", "card tile good", ...parts(route?.observes ? "Would be accepted" : "Accepted", known(accepted, rate), period)),
    h("div", `card tile ${refused ? "bad" : ""}`, ...parts(route?.observes ? "Would be refused" : "Refused at the gate", known(refused, rate), share)),
    h("a", { className: `card tile ${doors?.total ? "warn" : ""}`, href: link("contracts") }, ...parts("Refused at doors", known(doors?.total, whole), "in the last hour")),
    h("div", "card tile accent", ...parts("Lag", known(latest?.lag, whole), typeof latest?.lag === "number" ? waiting : "not known at the moment")),
    h("a", { className: `card tile ${letters?.total ? "warn" : ""}`, href: link("letters") }, ...parts("Open dead letters", known(letters?.total, whole), "of gates and stages")),
  ];
}

/** @type {(now: Overview, route?: RouteHealth) => HTMLElement[]} */
function listsOf({ letters = {}, doors = {} }, route) {
  /** @type {Facet[]} */
  const facets = letters.facets?.stage.named.length ? ["reason", "rule", "agent", "stage"] : ["reason", "rule", "agent"];
  const ofLetters = route?.observes ? [] : facets.map((facet) => barsOf(`Open letters by ${facet}`, letters, facet, true));
  /** @type {Facet[]} */
  const atDoors = doors.total || doors.problem ? ["reason", "rule", "agent"] : [];
  const ofDoors = atDoors.map((facet) => barsOf(`Refused at doors by ${facet}`, doors, facet, false));
  return [ofLetters, ofDoors].map((cards) => h("div", "columns gone-if-empty", ...cards));
}

/** Refusals at doors leave no letters to link to. @type {(title: string, refusals: Refusals, facet: Facet, hasLetters: boolean) => HTMLElement} */
function barsOf(title, { total, facets, problem }, facet, hasLetters) {
  const card = (/** @type {Child[]} */ ...children) => h("section", "card stack", h("h2", "", title), ...children);
  if (problem) return card(h("div", "state bad", h("strong", "", "Not counted"), problem));
  if (!facets) return card(loading("Counting…"));
  const { named, without, uncounted, more_names } = facets[facet];
  const unnamed = facet === "agent" || facet === "reason" ? without : 0;
  const longest = Math.max(named[0]?.[1] ?? 0, unnamed, uncounted);

  /** @type {(name: string, number: number, filter?: Record<string, string>) => HTMLElement} */
  function bar(name, number, filter) {
    const parts = [h("span", "clip mono", name), whole(number)];
    const element = hasLetters && filter ? h("a", { href: link("letters", queryOf([], filter)), title: name }, ...parts) : h("div", { title: name }, ...parts);
    return styled(element, { share: `${(100 * number) / longest}%` });
  }
  const bars = named.map(([name, number]) => bar(name, number, { [facet]: name }));
  // There are only some twenty reasons.
  const rest = facet === "reason" ? [] : bars.splice(BARS);
  if (unnamed) bars.push(bar(`(no ${facet})`, unnamed, { without: facet }));
  if (uncounted) bars.push(bar("(not counted by name)", uncounted));
  if (!bars.length) return card(empty("None", total ? `None of them names a ${facet}.` : "No dead letter is open."));
  const others = more_names > 0 && h("p", "small muted", `And ${count(more_names, "name")} with fewer.`);
  const more = rest.length > 0 && h("details", "", h("summary", "small", `${whole(rest.length + more_names)} more`), h("div", "bars", ...rest), others);
  return card(h("div", "bars", ...bars), more);
}
