// A record's lines with the offending ones marked, to read or to edit.

import { fill, h } from "./dom.js";
import { count, describe } from "./format.js";

/** A page cannot lay out megabytes. Marked lines are always shown. */
const MAX_LINES = 2000;
const MAX_LINE_LENGTH = 5000;

/** @type {(text: string) => string} */
export const cut = (text) => (text.length > MAX_LINE_LENGTH ? `${text.slice(0, MAX_LINE_LENGTH)}… (${count(text.length, "character")})` : text);

/** Each violation, with the text of its rule. @param {Letter} letter */
export function causesOf({ violations = [], checks = [] }) {
  return violations.map((found, at) => h("div", "notice bad", describe(found), checks[at] && h("code", "block", checks[at])));
}

/** Scrolls a box, but not the page, to its first mark. @param {HTMLElement} box */
export function scrollToMark(box) {
  const mark = box.querySelector(".marked");
  if (mark) box.scrollTop += mark.getBoundingClientRect().top - box.getBoundingClientRect().top - Math.min(60, box.clientHeight / 3);
}

/** @param {Letter} letter */
export function recordBox({ lines, hex }) {
  const box = h("pre", { className: "record", tabIndex: 0, role: "group", ariaLabel: "The record" });
  if (!lines) {
    const bytes = hex === undefined ? "The value does not decode. Reveal shows it as it is." : cut(hex.replace(/../g, "$& ")) || "The value is empty.";
    return fill(box, h("div", hex ? "" : "muted", bytes));
  }
  const parts = lines.flatMap(({ text, violations }, at) => {
    if (at >= MAX_LINES && !violations.length) return [];
    const [, indent = "", name = "", rest = ""] = /^( *)("(?:[^"\\]|\\.)*"(?=: ))?(.*)$/s.exec(cut(text)) ?? [];
    const reasons = violations.map((found) => h("div", "why", `${indent}▲ ${found.rule ?? found.code}: ${found.message}`));
    return [h("div", violations.length ? "marked" : "", indent, h("span", "name", name), rest), ...reasons];
  });
  return fill(box, ...parts, lines.length > MAX_LINES && h("div", "muted", `… of ${count(lines.length, "line")}`));
}

/**
 * A text area, with a copy of its text behind it that carries the marks.
 * @param {string} label
 * @param {Line[]} lines
 */
export function markedEditor(label, lines) {
  const input = h("textarea", { spellcheck: false, ariaLabel: label });
  const backdrop = h("pre", { ariaHidden: "true" });
  const element = h("div", "editor", h("div", "", backdrop, input));
  const markedTexts = new Set(lines.filter((line) => line.violations.length).map((line) => line.text));

  function drawMarks() {
    const texts = input.value.split("\n");
    // Once lines are added or removed, a marked one is known by its text.
    const isMarked = (/** @type {number} */ at) => (texts.length === lines.length ? lines[at].violations.length > 0 : markedTexts.has(texts[at]));
    fill(backdrop);
    let plain = "";
    for (const [at, text] of texts.entries()) {
      if (isMarked(at)) backdrop.append(plain, h("div", "marked", `${text}\n`));
      plain = isMarked(at) ? "" : `${plain}${text}\n`;
    }
    backdrop.append(plain);
  }
  input.addEventListener("input", drawMarks);

  return {
    element,
    input,
    /** Shows a text, with the cursor at the end of its first marked value. @param {string} text */
    show(text) {
      input.value = text;
      drawMarks();
      const marked = backdrop.querySelector(".marked");
      const end = marked ? (marked.previousSibling?.textContent ?? "").length + marked.textContent.replace(/,?\n$/, "").length : 0;
      input.setSelectionRange(end, end);
      input.focus({ preventScroll: true });
      scrollToMark(element);
    },
  };
}
