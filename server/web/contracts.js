// A route's contracts, those with the most refusals first.

import { keepLoaded } from "./api.js";
import { contract, countNotices, lettersCell } from "./contract.js";
import { button, empty, h, pill, table } from "./dom.js";
import { filterForm } from "./filters.js";
import { whole } from "./format.js";
import { here, linkTo, queryOf } from "./place.js";

const NUMBER = "w-narrow number";
/** @type {[Child, string][]} */
const COLUMNS = [["Contract", ""], ["Open letters", NUMBER], ["At doors", NUMBER], ["Warnings", NUMBER], ["Refused", NUMBER], ["Accepted", NUMBER]];

/** @type {(signal: AbortSignal) => View} */
export function contracts(signal) {
  if (here().has("name")) return contract(signal);
  const query = queryOf(["find"]);
  const { element, reload } = keepLoaded("contracts", query, signal, ({ rows, total, counts }) => {
    function showMore() {
      query.set("limit", String(2 * rows.length));
      reload();
    }
    const list = total ? table("", COLUMNS, h("tbody", "", ...rows.map((row) => rowOf(row, counts)))) : empty("No contract matches");
    return [
      countNotices(counts),
      h("section", "card flush", list, total > rows.length && h("div", "state", `The first ${whole(rows.length)} of ${whole(total)}.`, button("Show more", showMore))),
      h("p", "small muted", "Open letters and the last hour's refusals at doors are the whole route's. The other counts are this gate's, since its start."),
    ];
  });
  return { element: h("div", "stack", filterForm({ find: { hint: "part of a name" } }), element) };
}

/** @type {(row: ContractRow, counts: CountsState) => HTMLElement} */
function rowOf({ name, doc, versions, letters, door_refusals, warnings, refused, accepted }, counts) {
  const title = name !== null && versions.length ? linkTo("contracts", { name }, name) : (name ?? "(no contract)");
  const tags = versions.map(([version, isRetired]) => pill(isRetired ? `v${version} retired` : `v${version}`, isRetired ? "" : "accent"));
  const about = name === null ? "Records that match no contract." : versions.length ? doc : "This route has no such contract.";
  return h(
    "tr",
    "",
    h("td", "", h("div", "row", h("strong", "wrap", title), ...tags), h("div", "small muted wrap", about)),
    lettersCell(letters, name === null ? { without: "contract" } : { contract: name }, counts),
    ...[door_refusals, warnings, refused, accepted].map((number) => h("td", `number labelled ${number ? "" : "muted"}`, whole(number))),
  );
}
