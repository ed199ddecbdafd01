import { chart } from "./chart.js";
import { empty, h, loading, refresh } from "./dom.js";
import { compact, span, whole } from "./format.js";
import { link, queryOf } from "./place.js";

/** @type {Facet[]} */
const FACETS = ["reason", "rule", "agent"];
const BARS = 7;

/** @returns {View} */
export function overview() {
  const charts = [
    chart(
      "Records a second",
      [
        { key: "accepted", name: "accepted", tone: "good" },
        { key: "refused", name: "refused", tone: "bad" },
        { key: "door", name: "at doors", tone: "warn" },
      ],
      compact,
      2,
    ),
    chart("Lag", [{ key: "lag", name: "offsets waiting", tone: "accent" }], compact, 10),
    chart(
      "Staging to sink",
      [
        { key: "p99", name: "99th percentile", tone: "other" },
        { key: "median", name: "median", tone: "accent" },
      ],
      span,
      0.02,
    ),
  ];
  const tiles = h("div", "tiles");
  const lists = h("div", "columns");
  const footer = h("p", "small muted");
  const element = h("div", "", loading("Asking the gate…"));
  return {
    element,
    update(now) {
      const route = now.health.routes.find((one) => one.route === now.route);
      if (!tiles.isConnected) {
        element.className = "stack roomy";
        element.replaceChildren(tiles, h("div", "columns", ...charts.map((one) => one.element)), lists, footer);
      }
      charts.forEach((one) => one.show(now.samples));
      refresh(tiles, ...tilesOf(now, route));
      refresh(lists, ...(route?.observes ? [] : FACETS.map((facet) => barsOf(now, facet))));
      footer.textContent = `Rates, lag and latency are those of the gate ${now.health.gate}; letters are the whole route's. Contracts ${now.health.contracts.hash}.`;
    },
  };
}

/** @type {(now: Overview, route?: RouteHealth) => HTMLElement[]} */
function tilesOf({ samples, letters }, route) {
  const recent = samples.slice(-10);
  const [accepted, refused] = /** @type {const} */ (["accepted", "refused"]).map(
    (key) => recent.reduce((sum, sample) => sum + sample[key], 0) / (recent.length || 1),
  );
  /** @type {(name: string, value: string, more: string) => Child[]} */
  const parts = (name, value, more) => [h("h3", "", name), h("strong", "", value), h("span", "small muted", more)];
  const share = refused ? `${compact((100 * refused) / (accepted + refused))}% of all` : "none in the last 10 s";
  const waiting = route?.lag_seconds ? `the oldest has waited ${span(route.lag_seconds)}` : "offsets waiting in staging";
  const open = letters ? whole(letters.open) : "–";
  return [
    h("div", "card tile good", ...parts(route?.observes ? "Would be accepted" : "Accepted", `${compact(accepted)}/s`, "over the last 10 s")),
    h("div", `card tile ${refused ? "bad" : ""}`, ...parts(route?.observes ? "Would be refused" : "Refused", `${compact(refused)}/s`, share)),
    h("div", "card tile accent", ...parts("Lag", whole(samples.at(-1)?.lag ?? 0), waiting)),
    h("a", { className: `card tile ${letters?.open ? "warn" : ""}`, href: link("letters") }, ...parts("Open dead letters", open, "not replayed, discarded or superseded")),
  ];
}

/** @type {(now: Overview, facet: Facet) => HTMLElement} */
function barsOf({ letters, letters_problem }, facet) {
  const counts = letters?.facets[facet].filter(([name]) => name.trim()).slice(0, BARS) ?? [];
  const bars = counts.map(([name, number]) => {
    const bar = h("a", { href: link("letters", queryOf([], { [facet]: name })), title: name }, h("span", "clip mono", name), whole(number));
    bar.style.setProperty("--share", `${(100 * number) / counts[0][1]}%`);
    return bar;
  });
  let body = h("div", "bars", ...bars);
  if (letters_problem) body = h("div", "state bad", h("strong", "", "Not counted"), letters_problem);
  else if (!letters) body = h("div", "", loading("Counting…"));
  else if (!bars.length) body = h("div", "", empty("None", letters.open ? `No open letter names its ${facet}.` : "No dead letter is open."));
  return h("section", "card stack", h("h2", "", `Open refusals by ${facet}`), body);
}
