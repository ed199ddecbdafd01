import { fill, h } from "./dom.js";
import { clock } from "./format.js";

const HEIGHT = 170;
const LEFT = 52;
const TOP = 8;
const BOTTOM = 20;

/** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => SVGElement} */
function shape(tag, attributes, text) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return fill(element, text);
}

/** A round number at or above `value`, whose half is round too. @param {number} value */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/**
 * Curves over time. The legend has the latest values, or those under the pointer.
 * @param {string} title
 * @param {{ key: Exclude<keyof Sample, "at">, name: string, tone: Tone }[]} series
 * @param {(value: number) => string} format
 * @param {number} leastTop
 */
export function chart(title, series, format, leastTop) {
  const legend = h("div", "row");
  const svg = shape("svg", { role: "img", "aria-label": title });
  /** @type {Sample[]} */
  let samples = [];
  /** @type {number | null} */
  let pointer = null;

  function draw() {
    const width = svg.clientWidth;
    const latest = samples.at(-1);
    const end = latest?.at ?? Date.now();
    const start = Math.min(samples[0]?.at ?? end, end - 30_000);
    const top = roundUp(Math.max(leastTop, ...series.flatMap(({ key }) => samples.map((sample) => sample[key] ?? 0))));
    const x = (/** @type {number} */ at) => LEFT + ((at - start) / (end - start)) * (width - LEFT - 2);
    const y = (/** @type {number} */ value) => TOP + (1 - value / top) * (HEIGHT - TOP - BOTTOM);
    const parts = [0, top / 2, top].flatMap((level) => [
      shape("line", { class: "grid", x1: LEFT, x2: width, y1: y(level), y2: y(level) }),
      shape("text", { x: LEFT - 8, y: y(level) + 4, "text-anchor": "end" }, level ? format(level) : "0"),
    ]);
    ["start", "middle", "end"].forEach((anchor, step) => {
      const at = start + ((end - start) * step) / 2;
      parts.push(shape("text", { x: x(at), y: HEIGHT - 3, "text-anchor": anchor }, clock(at)));
    });
    for (const { key, tone } of series.toReversed()) {
      // A second without a value breaks the curve.
      /** @type {number[][][]} */
      const stretches = [[]];
      for (const { at, [key]: value } of samples) value === null ? stretches.push([]) : stretches.at(-1)?.push([x(at), y(value)]);
      for (const points of stretches.filter((stretch) => stretch.length)) {
        const curve = `M${points.join("L")}h0`;
        parts.push(shape("path", { class: `area ${tone}`, d: `${curve}V${y(0)}H${points[0][0]}Z` }), shape("path", { class: `curve ${tone}`, d: curve }));
      }
    }
    const under = pointer;
    const picked = under === null ? undefined : samples.find((sample) => x(sample.at) >= under);
    if (picked) parts.push(shape("line", { class: "cursor", x1: x(picked.at), x2: x(picked.at), y1: TOP, y2: y(0) }));
    fill(svg, ...parts);
    const entries = series.map(({ key, name, tone }) => {
      const value = (picked ?? latest)?.[key] ?? null;
      return h("span", `legend ${tone}`, `${name} ${value === null ? "–" : format(value)}`);
    });
    fill(legend, ...entries, picked && h("span", "small muted", `at ${clock(picked.at)}`));
  }

  svg.onpointermove = svg.onpointerleave = (event) => {
    pointer = event.type === "pointermove" ? event.clientX - svg.getBoundingClientRect().left : null;
    draw();
  };
  new ResizeObserver(draw).observe(svg);
  return {
    element: h("section", "card chart stack", h("div", "", h("h2", "", title), legend), svg),
    show(/** @type {Sample[]} */ all) {
      samples = all;
      draw();
    },
  };
}
