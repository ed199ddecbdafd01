import { keepLoaded } from "./api.js";
import { empty, h, pill, table } from "./dom.js";
import { whole } from "./format.js";
import { filterForm, here, link, queryOf } from "./place.js";

const SHOWN = 100;

/** @type {(signal: AbortSignal) => View} */
export function contracts(signal) {
  const body = h("div", "stack");
  const wanted = here().get("contract") ?? "";
  keepLoaded(body, "contracts", queryOf([]), signal, ({ contracts, hits }) => {
    const matching = contracts.filter(({ name, version }) => `${name}.v${version}`.includes(wanted));
    matching.sort((a, b) => Number(a.retired) - Number(b.retired));
    if (!matching.length) return [h("div", "card", empty("No contract matches"))];
    const more = matching.length > SHOWN ? `The first ${SHOWN} of ${whole(matching.length)}. ` : "";
    const cards = matching.slice(0, SHOWN).map((contract) => card(contract, hits.filter(([hit]) => hit.contract === contract.name)));
    return [...cards, h("p", "small muted", `${more}Counts are this gate's, since its start. A rule's count covers all versions of its contract.`)];
  });
  return { element: h("div", "stack", filterForm({ contract: { hint: "part of a name" } }), body) };
}

/** @type {(contract: Contract, hits: [Hit, number][]) => HTMLElement} */
function card({ name, version, retired, stamped, reply, doc, records, rules }, hits) {
  /** @type {(place: Hit["place"], filter: Record<string, string>) => HTMLElement} */
  function cell(place, filter) {
    const own = hits.filter(([hit]) => hit.place === place && (filter.rule ? hit.rule === filter.rule : !hit.rule && hit.code === filter.reason));
    const total = own.reduce((sum, [, number]) => sum + number, 0);
    const letters = link("letters", queryOf([], { contract: name, ...filter }));
    return h("td", total ? "number" : "number muted", total && place === "gate" ? h("a", { href: letters }, whole(total)) : whole(total));
  }
  /** @type {(filter: Record<string, string>) => HTMLElement[]} */
  const counts = (filter) => /** @type {const} */ (["gate", "door", "warning"]).map((place) => cell(place, filter));
  const codes = [...new Set(hits.filter(([hit]) => !hit.rule).map(([hit]) => hit.code))];
  const rows = [
    ...rules.map((rule) =>
      h(
        "tr",
        "",
        h("td", "", h("span", "mono", rule.name), rule.mode === "warn" && " ", rule.mode === "warn" && pill("warn", "warn"), h("div", "small muted", rule.message)),
        h("td", "", h("code", "", rule.check), h("div", "small muted", `on ${rule.record}`)),
        ...counts({ rule: rule.name }),
      ),
    ),
    ...codes.map((code) => h("tr", "", h("td", "mono", code), h("td", "small muted", "one of the gate's own checks"), ...counts({ reason: code }))),
  ];
  const heading = h(
    "div",
    "bar",
    h(
      "div",
      "row",
      h("h2", "", `${name}.v${version}`),
      retired && pill("retired"),
      !stamped && pill("no stamp"),
      reply && pill(`answered by ${reply}`, "accent"),
      h("span", "spacer"),
      pill(`${whole(records.accepted)} accepted`, records.accepted ? "good" : ""),
      pill(`${whole(records.refused)} refused`, records.refused ? "bad" : ""),
    ),
    doc && h("p", "small muted", doc),
  );
  const number = "w-narrow number";
  const checks = table("rules", [["Rule", ""], ["Check", ""], ["At the gate", number], ["At doors", number], ["Warnings", number]], h("tbody", "", ...rows));
  return h("section", { className: "card flush", ariaLabel: `${name}.v${version}` }, heading, !retired && rows.length > 0 && checks);
}
