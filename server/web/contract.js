// One version of a contract: its rules with their hits, its fields, what it has changed, and a box in which to try a drop.

import { ask, keepLoaded } from "./api.js";
import { causeOf, fill, h, notice, pill, table } from "./dom.js";
import { changeLines, count, describe, shortName, whole } from "./format.js";
import { lettersLink, link, linkTo, queryOf } from "./place.js";

const NUMBER = "w-narrow number";
/** A longer list of changes starts folded. */
const FEW_CHANGES = 10;

/** @type {(counts: CountsState) => HTMLElement} */
export const countNotices = ({ problems }) => h("div", "stack gone-if-empty", ...problems.map((problem) => notice(`Not counted: ${problem}`, "bad")));

/** @type {(letters: number, filter: import("./place.js").Parameters, counts: CountsState) => HTMLElement} */
export const lettersCell = (letters, filter, { has_letters }) => h("td", "number labelled", has_letters ? lettersLink(letters, filter) : "–");

/** @type {(signal: AbortSignal) => View} */
export function contract(signal) {
  const trial = trialBox();
  const { element } = keepLoaded("contract", queryOf(["name"]), signal, (version) => {
    trial.offer(version);
    return [countNotices(version.counts), headingOf(version), checksOf(version), ...version.records.map(fieldsOf)];
  });
  return { element: h("div", "stack", h("div", "", linkTo("contracts", {}, "← All contracts")), h("div", "beside", element, trial.element)) };
}

/** @param {ContractVersion} shown */
function headingOf(shown) {
  const { name, version, versions, retired, stamped, reply, records } = shown;
  const tabs = versions.map((other) => {
    const href = link("contracts", queryOf([], { name: `${name}.v${other.version}` }));
    const tab = h("a", { href, className: "tab", ariaCurrent: other.version === version ? "true" : null }, `v${other.version}${other.retired ? " (retired)" : ""}`);
    return h("span", "", tab, other.letters > 0 && linkTo("letters", { contract: `${name}.v${other.version}` }, h("span", "small", count(other.letters, "open letter"))));
  });
  const tags = [retired && pill("retired"), !stamped && pill("no stamp"), reply && pill(`answered by ${reply}`, "accent")];
  return h("section", "card stack", h("div", "row", h("h2", "large wrap", `${name}.v${version}`), ...tags), records[0]?.doc && h("p", "muted", records[0].doc), h("div", "row versions", ...tabs), changesOf(shown));
}

/** @param {ContractVersion} shown */
function checksOf({ name, version, checks, counts }) {
  const rows = checks.map(({ code, rule, stated, record, shares_name, letters, door_refusals, at_this_gate }) => {
    const filter = { contract: `${name}.v${version}`, reason: code, rule, on: shares_name ? record : null };
    const isWarning = stated?.mode === "warn";
    // Warnings, and what an observing gate would refuse, leave no letters.
    const hasOwnCount = isWarning || (stated && counts.observes);
    const ownCount = hasOwnCount && `${count(at_this_gate, isWarning ? "warning" : "refusal")} at this gate, for all versions${shares_name ? " and all rules of this name" : ""}`;
    const about = stated ? [h("code", "wrap", stated.check), h("div", "small muted", `on ${shortName(record ?? "")}`)] : [h("span", "small muted", code ? "one of Dropgate's own checks" : "a rule that has been removed")];
    return h(
      "tr",
      "",
      h("td", "", h("span", "mono wrap", rule ?? code), isWarning && " ", isWarning && pill("warns", "warn"), h("div", "small muted wrap", stated?.message), h("div", "small muted", ownCount)),
      h("td", "", ...about),
      lettersCell(letters, filter, counts),
      h("td", `number labelled ${door_refusals ? "" : "muted"}`, whole(door_refusals)),
    );
  });
  const list = table("rules", [["Rule or reason", ""], ["Check", ""], ["Open letters", NUMBER], ["At doors", NUMBER]], h("tbody", "", ...rows));
  return h("section", "card flush", h("h2", "bar", "Rules and refusals"), rows.length ? list : h("p", "bar muted", "It has no rules, and no drop of it is refused."));
}

/** @param {ContractVersion} shown */
function changesOf({ version, changes: since }) {
  if (!since) return null;
  const lines = since.changes.flatMap((change) => changeLines(`${change.place}:`, change));
  const breaks = since.breaks.map(({ direction, path, message }) => {
    const [reader, writer] = direction === "backward" ? [version, since.since] : [since.since, version];
    return notice(`Readers of v${reader} cannot read v${writer} at ${path || "the root"}: ${message}`, "warn");
  });
  const verdict = breaks.length ? breaks : [h("p", "muted", "Readers of either version can read the other.")];
  const summary = h("summary", "", `${count(since.changes.length, "change")} since v${since.since}`);
  return h("details", { open: since.changes.length <= FEW_CHANGES }, summary, h("div", "stack", h("div", "", ...lines), ...verdict));
}

/** @param {RecordOutline} record */
function fieldsOf({ name, doc, fields }) {
  const rows = fields.map((field) =>
    h(
      "tr",
      "",
      h("td", "", h("span", "mono wrap", field.name), field.sensitive && " ", field.sensitive && pill("sensitive", "other"), h("div", "small muted wrap", field.doc)),
      h("td", "mono wrap", field.type),
      h("td", "mono wrap labelled", field.default ?? h("span", "muted", "required")),
      h("td", "mono wrap labelled", ...field.constraints.map((constraint) => h("div", "", constraint))),
    ),
  );
  const heading = h("div", "bar", h("h2", { className: "wrap", title: name }, shortName(name)), doc && h("p", "small muted wrap", doc));
  return h("section", "card flush", heading, table("fields", [["Field", ""], ["Type", ""], ["Default", "w-medium"], ["Constraints", "w-medium"]], h("tbody", "", ...rows)));
}

function trialBox() {
  const record = h("textarea", { rows: 18, spellcheck: false });
  const results = h("div", { className: "stack", ariaLive: "polite" });
  const form = h("form", "stack", h("label", "", "A drop in the JSON form. Nothing is sent.", record), h("div", "row", h("button", "primary", "Check")), results);
  const element = h("section", { className: "card stack trial", hidden: true }, h("h2", "", "Try a drop"), form);
  let name = "";

  form.onsubmit = async (event) => {
    event.preventDefault();
    const text = record.value;
    try {
      const { violations, warnings } = await ask("check", queryOf([], { name }), { body: { record: text } });
      if (text !== record.value) return;
      const findings = [...violations.map((found) => notice(describe(found), "bad")), ...warnings.map((found) => notice(`Warning: ${describe(found)}`, "warn"))];
      fill(results, !violations.length && notice(`It passes as ${name}.`, "good"), ...findings);
    } catch (error) {
      fill(results, notice(causeOf(error), "bad"));
    }
  };
  record.oninput = () => fill(results);
  record.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  return {
    element,
    /** @param {ContractVersion} version */
    offer(version) {
      if (!name) record.value = version.blank ?? "";
      name = `${version.name}.v${version.version}`;
      element.hidden = false;
    },
  };
}
