// The address holds the page, the route and every filter, so that a link shows what its sender saw.

import { button, h } from "./dom.js";

export const here = () => new URLSearchParams(location.search);

export const currentPage = () => location.pathname.slice(location.pathname.lastIndexOf("/") + 1);

/**
 * The route and these filters, as they are now, and more.
 * @param {string[]} names
 * @param {Record<string, string>} more
 */
export function queryOf(names, more = {}) {
  const kept = [...here()].filter(([name]) => name === "route" || names.includes(name));
  return new URLSearchParams([...kept, ...Object.entries(more)].filter(([, value]) => value));
}

/** @type {(page: string, query?: URLSearchParams) => string} */
export const link = (page, query = queryOf([])) => `./${page}${query.size ? `?${query}` : ""}`;

/** @param {string} address */
export function go(address) {
  history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** @type {(form: HTMLFormElement) => Record<string, string>} */
export const valuesOf = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));

/**
 * A form whose fields are the address's filters.
 * @param {Record<string, { choices?: string[], hint?: string }>} fields the first choice is the default
 * @param {string[]} kept filters that have no field
 */
export function filterForm(fields, kept = []) {
  const form = h("form", { className: "filters", role: "search" });
  const apply = () => {
    const address = link(currentPage(), queryOf(kept, valuesOf(form)));
    if (new URL(address, location.href).search !== location.search) go(address);
  };
  for (const [name, { choices, hint }] of Object.entries(fields)) {
    const field = choices
      ? h("select", { name }, ...choices.map((choice, at) => h("option", { value: at ? choice : "" }, choice)))
      : h("input", { name, placeholder: hint ?? "any", autocomplete: "off", spellcheck: false });
    const value = here().get(name) ?? "";
    field.value = value === choices?.[0] ? "" : value;
    if (!choices) field.setAttribute("list", `known-${name}`);
    form.append(h("label", "", name[0].toUpperCase() + name.slice(1), field), h("datalist", { id: `known-${name}` }));
  }
  form.append(h("button", "", "Filter"));
  if ([...Object.keys(fields), ...kept].some((name) => here().get(name))) form.append(button("Clear", () => go(link(currentPage())), "quiet"));
  form.onchange = ({ target }) => target instanceof HTMLSelectElement && apply();
  form.onsubmit = (event) => {
    event.preventDefault();
    apply();
  };
  return form;
}
