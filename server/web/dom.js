// Elements are only ever built from nodes and text, so nothing in a record can become markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties or just the class names
 * @param {Child[]} children
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  return fill(element, ...children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  return element;
}

/**
 * Fills an element only if what it shows has changed, and gives the focus back to the link that had it.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function refresh(element, ...children) {
  const next = fill(/** @type {HTMLElement} */ (element.cloneNode()), ...children);
  if (next.isEqualNode(element)) return;
  const focused = [...element.querySelectorAll("a")].find((link) => link === document.activeElement);
  element.replaceChildren(...next.childNodes);
  [...element.querySelectorAll("a")].find((link) => link.href === focused?.href)?.focus();
}

/** @type {(text: string, tone?: Tone) => HTMLElement} */
export const pill = (text, tone = "") => h("span", `pill ${tone}`, text);

/** @type {(text: string, tone: Tone) => HTMLElement} */
export const notice = (text, tone) => h("div", { className: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, text);

/** @type {(text: string, action: () => void, kind?: string) => HTMLButtonElement} */
export const button = (text, action, kind = "") => h("button", { type: "button", className: kind, onclick: action }, text);

/** @type {(what: string) => HTMLElement} */
export const loading = (what) => h("div", { className: "state", role: "status" }, h("span", "spinner"), what);

/** @type {(title: string, ...more: Child[]) => HTMLElement} */
export const empty = (title, ...more) => h("div", "state", h("strong", "", title), ...more);

/** @type {(error: unknown) => string} */
export const causeOf = (error) => (error instanceof Error ? error.message : String(error));

/** @type {(error: unknown, retry: () => void) => HTMLElement} */
export const failed = (error, retry) =>
  h("div", { className: "state bad", role: "alert" }, h("strong", "", "That did not load"), causeOf(error), button("Try again", retry));

/**
 * @param {string} kind
 * @param {[Child, string][]} columns each heading with its class names
 * @param {HTMLTableSectionElement} body
 */
export function table(kind, columns, body) {
  const headings = columns.map(([heading, className]) => h("th", { className, scope: "col" }, heading));
  return h("table", kind, h("thead", "", h("tr", "", ...headings)), body);
}

/** @param {Record<string, Child>} entries those without a value are left out */
export function facts(entries) {
  return h("dl", "", ...Object.entries(entries).flatMap(([name, value]) => (value ? [h("dt", "", name), h("dd", "", value)] : [])));
}

/**
 * Escape closes it, and the focus returns to where it was. Back closes it too, since it is about the page behind it.
 * @param {string} title
 * @param {Child[]} children
 */
export function openDialog(title, ...children) {
  const dialog = h("dialog", { ariaLabel: title }, h("div", "stack", h("h2", "", title), ...children));
  const close = () => dialog.close();
  addEventListener("popstate", close);
  dialog.addEventListener("close", () => {
    removeEventListener("popstate", close);
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
