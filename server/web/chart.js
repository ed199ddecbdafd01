// A chart of curves over time.

import { MEAN_SECONDS, outagesOf, scaleFor, stretchesOf } from "./curves.js";
import { fill, h, shape } from "./dom.js";
import { clock } from "./format.js";

const HEIGHT = 150;
const LEFT = 52;
const TOP = 8;
const BOTTOM = 20;

/**
 * The legend has the latest values, or those under the pointer. The arrow keys move that too.
 * @param {string} title
 * @param {Series[]} series
 * @param {(value: number) => string} format
 * @param {number} leastTop
 */
export function chart(title, series, format, leastTop) {
  const legend = h("div", "row");
  const svg = shape("svg", { role: "img", "aria-label": title, tabindex: 0 });
  /** @type {Sample[]} */
  let samples = [];
  let end = Date.now();
  /** @type {number | null} the share of the width at which the pointer is */
  let pointer = null;

  function draw() {
    const width = svg.clientWidth;
    const start = Math.min(samples[0]?.at ?? end, end - 30_000);
    const curves = series.map((one) => stretchesOf(samples, one));
    const scale = scaleFor(curves.flat(2).map((point) => point.value), leastTop);
    const x = (/** @type {number} */ at) => LEFT + ((at - start) / (end - start)) * (width - LEFT - 2);
    const y = (/** @type {number} */ value) => TOP + (1 - scale.share(value)) * (HEIGHT - TOP - BOTTOM);
    const outages = outagesOf(samples, end);
    const parts = outages.map(([from, until]) => shape("rect", { class: "outage", x: x(from), width: Math.max(0, x(until) - x(from)), y: TOP, height: y(0) - TOP }));
    for (const level of scale.levels) {
      parts.push(shape("line", { class: "grid", x1: LEFT, x2: width, y1: y(level), y2: y(level) }));
      parts.push(shape("text", { x: LEFT - 8, y: y(level) + 4, "text-anchor": "end" }, level ? format(level) : "0"));
    }
    ["start", "middle", "end"].forEach((anchor, step) => {
      const at = start + ((end - start) * step) / 2;
      parts.push(shape("text", { x: x(at), y: HEIGHT - 3, "text-anchor": anchor }, clock(at)));
    });
    for (const [index, { tone }] of [...series.entries()].reverse()) {
      for (const points of curves[index]) {
        const curve = `M${points.map(({ at, value }) => [x(at), y(value)]).join("L")}h0`;
        parts.push(shape("path", { class: `area ${tone}`, d: `${curve}V${y(0)}H${x(points[0].at)}Z` }), shape("path", { class: `curve ${tone}`, d: curve }));
      }
    }
    const picked = pointer === null ? null : start + pointer * (end - start);
    if (picked) parts.push(shape("line", { class: "cursor", x1: x(picked), x2: x(picked), y1: TOP, y2: y(0) }));
    fill(svg, ...parts);

    const at = picked ?? end;
    const entries = series.map(({ name, tone, kind }, index) => {
      const point = curves[index].flat().findLast((point) => point.at <= at);
      const isRecent = point && at - point.at < (kind === "latency" ? 1000 * MEAN_SECONDS : 1500);
      return h("span", `legend ${tone}`, `${name} ${isRecent ? format(point.value) : "–"}`);
    });
    const notes = [outages.length > 0 && "shaded: held or away", scale.isLogarithmic && "log scale", picked !== null && `at ${clock(picked)}`];
    fill(legend, ...entries, ...notes.map((note) => note && h("span", "small muted", note)));
  }

  /** @param {number | null} share */
  function point(share) {
    pointer = share === null ? null : Math.max(0, Math.min(1, share));
    draw();
  }
  svg.onpointermove = ({ clientX }) => point((clientX - svg.getBoundingClientRect().left - LEFT) / (svg.clientWidth - LEFT));
  svg.onpointerleave = svg.onblur = () => point(null);
  svg.onkeydown = ({ key }) => {
    if (key === "ArrowLeft" || key === "ArrowRight") point((pointer ?? 1) + (key === "ArrowLeft" ? -0.02 : 0.02));
  };
  new ResizeObserver(draw).observe(svg);
  return {
    element: h("section", "card chart stack", h("div", "", h("h2", "", title), legend), svg),
    /** @param {Sample[]} all @param {number} now by the gate's clock */
    show(all, now) {
      samples = all;
      end = now;
      draw();
    },
  };
}
