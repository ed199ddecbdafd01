import { h } from "./dom.js";
import { dayOf } from "./times.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {(number: number) => string} */
export const whole = (number) => number.toLocaleString("en");

/** @type {(number: number) => string} */
export const compact = (number) => COMPACT.format(number < 100 ? Math.round(number * 10) / 10 : number);

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(perSecond: number) => string} */
export const rate = (perSecond) => (perSecond > 0 && perSecond < 0.1 ? "<0.1/s" : `${compact(perSecond)}/s`);

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 1) return `${compact(seconds * 1000)} ms`;
  if (seconds < 120) return `${compact(seconds)} s`;
  if (seconds < 7200) return `${compact(seconds / 60)} min`;
  return seconds < 172800 ? `${compact(seconds / 3600)} h` : `${compact(seconds / 86400)} d`;
}

/** @type {(time: number | string) => string} */
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/**
 * In the viewer's zone, with the day unless it is today.
 * @param {string} time
 */
export function moment(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${dayOf(date)} `;
  return h("time", { dateTime: time, title: time }, day + clock(time));
}

/** The fields that its rule read, or else its path. @param {Violation} found */
export const placesOf = (found) => (found.fields?.length ? found.fields.join(", ") : found.path);

/** @type {(found: Violation) => string} */
export const describe = (found) => `${found.rule ?? found.code}${placesOf(found) && ` at ${placesOf(found)}`}: ${found.message}`;

/** @type {(fullName: string) => string} */
export const shortName = (fullName) => fullName.slice(fullName.lastIndexOf(".") + 1);

/** The lines of a change: the old value, and the new. @param {string} place @param {{ before?: string | null, after?: string | null }} values */
export function changeLines(place, { before = null, after = null }) {
  return [before !== null && h("div", "diff mono bad", `− ${place} ${before}`), after !== null && h("div", "diff mono good", `+ ${place} ${after}`)];
}
