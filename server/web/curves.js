// From samples to the points of a curve, and the scale that they are drawn to. Nothing here touches the page.

/** Samples come every second. A longer step means that the gate was away. */
const MAX_STEP_MILLIS = 3500;
/** Commits come in bursts, so a rate is the mean of this many seconds. */
export const MEAN_SECONDS = 10;
/** A curve joins values that are at most this far apart. */
const MAX_BRIDGE_MILLIS = 60_000;
/** The scale is logarithmic if the peak is this many times the median. */
const SPIKE_FACTOR = 10;

/** @typedef {{ at: number, value: number }} Point */

/** The runs of samples between the times at which the gate was away. @param {Sample[]} samples */
function unbrokenRuns(samples) {
  /** @type {Sample[][]} */
  const runs = [];
  samples.forEach((sample, at) => (at > 0 && sample.at - samples[at - 1].at <= MAX_STEP_MILLIS ? runs.at(-1)?.push(sample) : runs.push([sample])));
  return runs;
}

/**
 * The stretches of one curve. It breaks where the gate was away, and where it was held and has no value.
 * @param {Sample[]} samples
 * @param {Series} series
 * @returns {Point[][]}
 */
export function stretchesOf(samples, { key, kind }) {
  const stretches = unbrokenRuns(samples).flatMap((run) => {
    /** @type {Point[][]} */
    const own = [[]];
    for (const { at, is_held, [key]: value } of run) {
      const last = own.at(-1)?.at(-1);
      const isUnknown = value === null ? kind === "level" || is_held : kind === "rate" && is_held && value === 0;
      if (isUnknown || (last && at - last.at > MAX_BRIDGE_MILLIS)) own.push([]);
      if (value !== null && !isUnknown) own.at(-1)?.push({ at, value });
    }
    return own.filter((stretch) => stretch.length);
  });
  return kind === "rate" ? stretches.map(withMeans) : stretches;
}

/** @param {Point[]} points */
function withMeans(points) {
  return points.map(({ at }, index) => {
    const recent = points.slice(Math.max(0, index + 1 - MEAN_SECONDS), index + 1);
    return { at, value: recent.reduce((sum, point) => sum + point.value, 0) / recent.length };
  });
}

/** The periods in which the gate was held or away, each as its start and its end. @param {Sample[]} samples @param {number} end */
export function outagesOf(samples, end) {
  /** @type {[number, number][]} */
  const outages = [];
  samples.forEach(({ at, is_held }, index) => {
    const next = samples[index + 1]?.at ?? end;
    const last = outages.at(-1);
    if (!is_held && next - at <= MAX_STEP_MILLIS) return;
    if (last?.[1] === at) last[1] = next;
    else outages.push([at, next]);
  });
  return outages;
}

/**
 * A scale that fits the values: `share` gives a value's height from 0 to 1, and `levels` are for the grid.
 * @param {number[]} values
 * @param {number} leastTop
 */
export function scaleFor(values, leastTop) {
  const sorted = values.filter((value) => value > 0).sort((a, b) => a - b);
  const peak = Math.max(leastTop, sorted.at(-1) ?? 0);
  const usual = Math.max(leastTop, sorted[sorted.length >> 1] ?? 0);
  const unit = 10 ** Math.floor(Math.log10(peak));
  // Half of it is round too.
  const top = unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= peak) ?? 10);
  if (peak < SPIKE_FACTOR * usual) return { isLogarithmic: false, levels: [0, top / 2, top], share: (/** @type {number} */ value) => value / top };
  const middle = 10 ** Math.round(Math.log10(usual));
  const height = (/** @type {number} */ value) => Math.log1p((10 * value) / middle);
  return { isLogarithmic: true, levels: [0, middle, top], share: (/** @type {number} */ value) => height(value) / height(top) };
}
