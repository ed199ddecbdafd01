// The frame around the pages: the navigation, the gate's health, the theme and the keys.

import { ask } from "./api.js";
import { contracts } from "./contracts.js";
import { button, causeOf, facts, failed, fill, h, notice, openDialog, refresh } from "./dom.js";
import { letters } from "./letters.js";
import { overview } from "./overview.js";
import { currentPage, go, here, link, queryOf } from "./place.js";
import { runs } from "./runs.js";

/** @type {{ page: string, title: string, build: (signal: AbortSignal) => View }[]} */
const PAGES = [
  { page: "", title: "Overview", build: overview },
  { page: "letters", title: "Dead letters", build: letters },
  { page: "contracts", title: "Contracts", build: contracts },
  { page: "runs", title: "Runs", build: runs },
];
const KEYS = {
  "1 2 3 4": "go to a page",
  "/": "filter",
  "j k": "next and previous letter",
  Enter: "open the letter",
  x: "select the letter",
  "r d": "replay or discard what is selected, or open",
  "Ctrl+Enter": "dry run",
  Esc: "close",
  t: "light or dark",
};
const KEPT_SAMPLES = 900;

const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const main = part("main");
const status = part("#status");
const notices = part("#notices");
const routes = /** @type {HTMLSelectElement} */ (part("#route"));

/** @type {{ page: string, route: string | null, view: View, leave: AbortController } | null} */
let shown = null;
/** @type {Overview | null} */
let latest = null;

function show() {
  const { page, title, build } = PAGES.find((one) => one.page === currentPage()) ?? PAGES[0];
  const route = here().get("route");
  if (shown?.page === page && shown.route === route && shown.view.follow?.()) return;
  const isNewRoute = shown?.route !== route;
  const focused = document.activeElement?.getAttribute("name");
  const leave = new AbortController();
  shown?.leave.abort();
  shown = { page, route, view: build(leave.signal), leave };
  fill(main, shown.view.element);
  if (focused) part(`main [name="${focused}"]`)?.focus();
  document.title = `${title} · Dropgate`;
  refresh(part("nav"), ...PAGES.map((one) => h("a", { href: link(one.page), ariaCurrent: one.page === page ? "page" : null }, one.title)));
  if (isNewRoute) latest = null;
  latest ? shown.view.update?.(latest) : poll();
}

async function poll() {
  const route = shown?.route;
  try {
    const now = await ask("overview", queryOf([], { after: String(latest?.samples.at(-1)?.at ?? "") }), { signal: AbortSignal.timeout(5000) });
    if (route !== shown?.route) return;
    const earlier = latest?.samples.filter((sample) => sample.at < (now.samples[0]?.at ?? Infinity)) ?? [];
    latest = { ...now, samples: [...earlier, ...now.samples].slice(-KEPT_SAMPLES) };
    showHealth(latest);
    shown?.view.update?.(latest);
  } catch (error) {
    setStatus("No answer", "bad");
    if (!latest && shown?.page === "") fill(shown.view.element, failed(error, poll));
    else refresh(notices, notice(`${causeOf(error)} What is shown may be out of date.`, "bad"));
  }
}

/** @type {(text: string, tone: Tone) => void} */
function setStatus(text, tone) {
  if (status.textContent !== text) Object.assign(status, { textContent: text, className: `pill ${tone}` });
}

/** @param {Overview} now */
function showHealth({ route: name, health, embedded }) {
  const route = health.routes.find((one) => one.route === name);
  if (!route) return;
  refresh(routes, ...health.routes.map((one) => h("option", { value: one.route }, one.ready ? one.route : `${one.route} (held)`)));
  routes.value = name;
  if (!route.ready) setStatus("Held", "bad");
  else if (route.observes) setStatus("Observing", "accent");
  else setStatus(embedded ? "Flowing, on the embedded broker" : "Flowing", "good");
  const faults = [route, ...(route.replays ? [route.replays] : [])].flatMap(({ topic, problem, held }) => {
    const causes = [...new Set(Object.values(held))].map((cause) => {
      const partitions = Object.keys(held).filter((partition) => held[partition] === cause);
      return `${topic}/${partitions.join(", ")}: ${cause}`;
    });
    return problem ? [`${topic}: ${problem}`] : causes;
  });
  refresh(
    notices,
    ...faults.map((fault) => notice(fault, "bad")),
    health.contracts.problem && notice(`The contracts on disk are refused, and the old ones stay:\n${health.contracts.problem}`, "warn"),
    health.registry_problem && notice(`Known schemas keep flowing, but ${health.registry_problem}`, "warn"),
    route.observes && notice("This route only observes: it judges and counts, and writes nothing.", "accent"),
  );
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (dataset.theme = isDark ? "light" : "dark"));
}

function showKeys() {
  const list = facts(KEYS);
  list.querySelectorAll("dt").forEach((term) => fill(term, ...term.textContent.split(" ").flatMap((key) => [h("kbd", "", key), " "])));
  const dialog = openDialog("Keys", list, h("div", "row", h("span", "spacer"), button("Close", () => dialog.close())));
}

addEventListener("keydown", (event) => {
  const typing = document.querySelector("dialog[open], :is(input:not([type=checkbox]), textarea, select):focus");
  if (event.key === "Escape" && typing instanceof HTMLInputElement) typing.blur();
  /** @type {Record<string, () => void>} */
  const actions = {
    ...Object.fromEntries(PAGES.map(({ page }, at) => [at + 1, () => go(link(page))])),
    "/": () => part("main input")?.focus(),
    "?": showKeys,
    t: switchTheme,
    ...shown?.view.keys,
  };
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
});
addEventListener("click", (event) => {
  const target = event.target instanceof Element && event.target.closest("a");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(target.getAttribute("href") ?? "");
});
addEventListener("popstate", show);
routes.onchange = () => go(link(currentPage(), new URLSearchParams({ route: routes.value })));
[part("#theme").onclick, part("#keys").onclick] = [switchTheme, showKeys];
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

show();
for (;;) {
  await new Promise((wake) => setTimeout(wake, 1000));
  if (!document.hidden) await poll();
}
