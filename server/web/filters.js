// The form of a page's filters, which are in the address.

import { button, h } from "./dom.js";
import { currentPage, go, here, link, queryOf } from "./place.js";
import { exactTime, localTime, TIME_FILTERS } from "./times.js";

/** @typedef {{ label?: string, choices?: string[], hint?: string, initial?: string }} Field the first choice is the default */

/** @type {(form: HTMLFormElement) => Record<string, string>} */
export const valuesOf = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));

/** @type {(name: string, field: Field) => HTMLElement[]} */
function fieldOf(name, { label = name[0].toUpperCase() + name.slice(1), choices, hint = "any", initial = "" }) {
  const value = here().get(name) ?? initial;
  if (choices) {
    const select = h("select", { name }, ...choices.map((choice, at) => h("option", { value: at ? choice : "" }, choice)));
    select.value = value === choices[0] ? "" : value;
    return [h("label", "", label, select)];
  }
  const isTime = TIME_FILTERS.includes(name);
  const input = h("input", { name, value: isTime ? localTime(value) : value, placeholder: hint, autocomplete: "off", spellcheck: false });
  input.setAttribute("list", `known-${name}`);
  return [h("label", isTime ? "wide" : "", label, input), h("datalist", { id: `known-${name}` })];
}

/** A filter that applies although no field shows it. A click removes it. @param {string} name @param {string} value */
function chip(name, value) {
  const rest = here();
  rest.delete(name, value);
  return h("a", { className: "pill accent", href: link(currentPage(), rest), ariaLabel: `Remove the filter ${name} ${value}` }, `${name} ${value} ×`);
}

/**
 * @param {Record<string, Field>} fields
 * @param {string[]} kept filters that have no field
 * @param {string} action the button's text
 */
export function filterForm(fields, kept = [], action = "Filter") {
  const names = Object.keys(fields);
  const form = h("form", { className: "filters", role: "search" }, ...Object.entries(fields).flatMap(([name, field]) => fieldOf(name, field)));
  form.append(h("button", "", action));
  if ([...names, ...kept].some((name) => here().get(name))) form.append(button("Clear", () => go(link(currentPage())), "quiet"));
  // A field shows only the first of its values.
  const unshown = [...kept, ...names].flatMap((name) => here().getAll(name).slice(kept.includes(name) ? 0 : 1).map((value) => chip(name, value)));
  form.append(...unshown);

  function apply() {
    const typed = Object.entries(valuesOf(form)).map(([name, value]) => {
      const first = TIME_FILTERS.includes(name) ? exactTime(value) : value;
      return [name, [first, ...here().getAll(name).slice(1)]];
    });
    const address = link(currentPage(), queryOf(kept, Object.fromEntries(typed)));
    if (new URL(address, location.href).search !== location.search) go(address);
  }
  form.onchange = ({ target }) => target instanceof HTMLSelectElement && apply();
  form.onsubmit = (event) => {
    event.preventDefault();
    apply();
  };
  return form;
}
