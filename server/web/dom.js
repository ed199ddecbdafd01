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

let isPointerDown = false;
/** @type {Map<HTMLElement, Child[]>} */
const postponed = new Map();
addEventListener("pointerdown", ({ target }) => (isPointerDown = target instanceof Element && target.closest("a, button, summary") !== null));
for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(name, () => setTimeout(releasePointer));

function releasePointer() {
  isPointerDown = false;
  postponed.forEach((children, element) => refresh(element, ...children));
}

/**
 * Makes an element show these children by changing only what differs. The focus and selected text stay, and nothing moves during a click.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function refresh(element, ...children) {
  if (isPointerDown) return void postponed.set(element, children);
  postponed.delete(element);
  const focused = document.activeElement;
  const address = focused instanceof HTMLAnchorElement && element.contains(focused) ? focused.href : null;
  patchChildren(element, h("div", "", ...children));
  const isFocusKept = focused?.isConnected && focused instanceof HTMLAnchorElement && focused.href === address;
  if (address && !isFocusKept) [...element.querySelectorAll("a")].find((link) => link.href === address)?.focus({ preventScroll: true });
}

/** @type {(shown: Element, wanted: Element) => void} */
function patchChildren(shown, wanted) {
  const old = [...shown.childNodes];
  const next = [...wanted.childNodes];
  old.slice(next.length).forEach((node) => node.remove());
  next.forEach((node, at) => (old[at] ? patch(old[at], node) : shown.append(node)));
}

/** @type {(shown: ChildNode, wanted: ChildNode) => void} */
function patch(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName) return shown.replaceWith(wanted);
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // It is the viewer who opens and closes a <details>.
    if (name === "open" || shown.getAttribute(name) === value) continue;
    // The page's policy forbids setting a style as an attribute.
    if (name === "style" && shown instanceof HTMLElement) shown.style.cssText = value ?? "";
    else if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  if (shown instanceof HTMLElement && wanted instanceof HTMLElement) shown.onclick = wanted.onclick;
  patchChildren(shown, wanted);
}

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: Child[]) => SVGElement} */
export function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return fill(element, ...children);
}

/**
 * Sets custom properties, which the style sheet turns into sizes and positions.
 * @template {HTMLElement} E
 * @param {E} element
 * @param {Record<string, string | number>} properties
 */
export function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(`--${name}`, String(value));
  return element;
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
 * On a phone each row becomes a block, in which a cell of the class `labelled` repeats its heading.
 * @param {string} kind
 * @param {[Child, string][]} columns each heading with its class names
 * @param {HTMLTableSectionElement} body
 */
export function table(kind, columns, body) {
  const headings = columns.map(([heading, className]) => h("th", { className, scope: "col" }, heading));
  for (const row of body.rows) [...row.cells].forEach((cell, at) => (cell.dataset.label = headings[at].textContent));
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
