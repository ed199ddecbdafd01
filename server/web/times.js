// Times in filters. The viewer writes them as the page prints them, in their own zone; the address and the gate get exact ones.

export const TIME_FILTERS = ["since", "until"];
const LOCAL_TIME = /^(?:(\d{4}-\d\d-\d\d)(?:[ T]+|$))?(?:(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)?)?$/;

/** @type {(date: Date) => string} */
export const dayOf = (date) => date.toLocaleDateString("sv");

/** A day, a time of today, or both, as an exact time. Any other text stays as it is. @param {string} text */
export function exactTime(text) {
  const parts = text && LOCAL_TIME.exec(text);
  if (!parts) return text;
  const [, day = dayOf(new Date()), hour = "0", minute = "00", seconds = ""] = parts;
  const date = new Date(`${day}T${hour.padStart(2, "0")}:${minute}${seconds}`);
  // `Date` would take February 30 for a day in March.
  return dayOf(date) === day ? date.toISOString() : text;
}

/** The reverse of `exactTime`. @param {string} text */
export function localTime(text) {
  const date = new Date(text);
  if (!/^\d{4}-.*T.*(Z|[+-]\d\d:\d\d)$/.test(text) || Number.isNaN(date.getTime())) return text;
  return `${dayOf(date)} ${date.toLocaleTimeString("en-GB")}${date.toISOString().slice(-5, -1).replace(".000", "")}`;
}

/** @type {(query: URLSearchParams) => URLSearchParams} */
export const withExactTimes = (query) => new URLSearchParams([...query].map(([name, value]) => [name, TIME_FILTERS.includes(name) ? exactTime(value) : value]));
