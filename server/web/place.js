// The address holds the page, the route and every filter, so that a link shows what its sender saw.

import { h } from "./dom.js";
import { whole } from "./format.js";

/** @typedef {Record<string, string | string[] | null | undefined>} Parameters empty values are left out */

export const here = () => new URLSearchParams(location.search);

export const currentPage = () => location.pathname.slice(location.pathname.lastIndexOf("/") + 1);

/**
 * The route and these filters, as they are now. `more` adds to them, or replaces them.
 * @param {string[]} names
 * @param {Parameters} more
 */
export function queryOf(names, more = {}) {
  const kept = [...here()].filter(([name]) => (name === "route" || names.includes(name)) && !Object.hasOwn(more, name));
  const added = Object.entries(more).flatMap(([name, values]) => [values].flat().map((value) => [name, value ?? ""]));
  return new URLSearchParams([...kept, ...added].filter(([, value]) => value));
}

/** @type {(page: string, query?: URLSearchParams) => string} */
export const link = (page, query = queryOf([])) => `./${page}${query.size ? `?${query}` : ""}`;

/** @type {(page: string, parameters: Parameters, ...children: Child[]) => HTMLAnchorElement} */
export const linkTo = (page, parameters, ...children) => h("a", { href: link(page, queryOf([], parameters)) }, ...children);

/** A number of open letters, which leads to exactly those. @param {number} number @param {Parameters} filter */
export const lettersLink = (number, filter) => (number ? linkTo("letters", filter, whole(number)) : h("span", "muted", "0"));

/** @param {string} address */
export function go(address) {
  history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}
