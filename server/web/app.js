// The frame around the pages: the navigation, the gate's health, the theme and the keys.

import { ask, sleep } from "./api.js";
import { contracts } from "./contracts.js";
import { button, causeOf, empty, facts, fill, h, notice, openDialog, refresh } from "./dom.js";
import { fleet } from "./fleet.js";
import { noticesOf, statusOf } from "./health.js";
import { letters } from "./letters.js";
import { overview } from "./overview.js";
import { currentPage, go, here, link, linkTo, queryOf } from "./place.js";
import { runs } from "./runs.js";
import { trace } from "./trace.js";

/** @type {Page[]} */
const PAGES = [
  { page: "", title: "Overview", build: overview },
  { page: "fleet", title: "Fleet", build: fleet, coversAllRoutes: true },
  { page: "letters", title: "Dead letters", build: letters },
  { page: "trace", title: "Trace", build: trace, coversAllRoutes: true },
  { page: "contracts", title: "Contracts", build: contracts },
  { page: "runs", title: "Runs", build: runs, coversAllRoutes: true },
];
const KEYS = {
  "1 2 3 4 5 6": "go to a page",
  "/": "filter",
  "j k": "next and previous letter",
  Enter: "open the letter",
  x: "select the letter",
  "r d": "replay or discard what is selected, or open",
  "Ctrl+Enter": "dry run, or check a drop",
  Esc: "close",
  t: "light or dark",
};
const KEPT_SAMPLES = 900;

const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const content = part("#page");
const status = part("#status");
const notices = part("#notices");
const routes = /** @type {HTMLSelectElement} */ (part("#route"));

/** @type {{ page: Page, route: string | null, view: View, leave: AbortController } | null} */
let shown = null;
/** @type {Overview | null} */
let latest = null;

function show() {
  const page = PAGES.find((one) => one.page === currentPage()) ?? PAGES[0];
  const route = here().get("route");
  if (shown?.page === page && shown.route === route && shown.view.follow?.()) return;
  if (shown?.route !== route) latest = null;
  const focused = document.activeElement;
  const isOtherPage = shown !== null && shown.page !== page;
  const leave = new AbortController();
  shown?.leave.abort();
  shown = { page, route, view: page.build(leave.signal), leave };
  fill(content, shown.view.element);
  part("h1").textContent = page.title;
  document.title = `${page.title} · Dropgate`;
  part("#route-choice").hidden = Boolean(page.coversAllRoutes);
  refresh(part("nav"), ...PAGES.map((one) => h("a", { href: link(one.page), ariaCurrent: one === page ? "page" : null }, one.title)));
  if (isOtherPage) scrollTo(0, 0);
  // The focus goes to the same field of the new form, or else to the start of the page.
  if (!focused?.isConnected) (part(`main [name="${focused?.getAttribute("name")}"]`) ?? part("h1")).focus();
  latest ? showOverview(latest) : poll();
}

async function poll() {
  const route = shown?.route;
  try {
    const now = await ask("overview", queryOf([], { after: String(latest?.samples.at(-1)?.at ?? "") }), { signal: AbortSignal.timeout(5000) });
    if (route !== shown?.route) return;
    const earlier = latest?.samples.filter((sample) => sample.at < (now.samples[0]?.at ?? Infinity)) ?? [];
    latest = { ...now, samples: [...earlier, ...now.samples].slice(-KEPT_SAMPLES) };
    showOverview(latest);
  } catch (error) {
    setStatus("No answer", "bad");
    refresh(notices, notice(`${causeOf(error)} What is shown may be out of date.`, "bad"));
    shown?.view.disconnect?.();
  }
}

/** @type {(text: string, tone: Tone) => void} */
function setStatus(text, tone) {
  if (status.textContent !== text) Object.assign(status, { textContent: text, className: `pill ${tone}` });
}

/** @param {Overview} now */
function showOverview(now) {
  const all = now.health.routes;
  refresh(routes, ...all.map((one) => h("option", { value: one.route }, one.ready ? one.route : `${one.route} (held)`)));
  routes.value = now.route ?? "";
  const covered = all.filter((one) => shown?.page.coversAllRoutes || now.route === null || one.route === now.route);
  setStatus(...statusOf(now, covered));
  refresh(notices, ...noticesOf(now, covered));
  if (now.route !== null) return shown?.view.update?.(now);
  if (shown?.leave.signal.aborted) return;
  shown?.leave.abort();
  const choices = all.map(({ route }) => linkTo(currentPage(), { route }, route));
  fill(content, h("div", "card", empty(`There is no route “${here().get("route")}”`, "This gate has:", h("div", "row", ...choices))));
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
  if (event.key === "Escape" && typing instanceof HTMLElement && !typing.matches("dialog")) typing.blur();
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
  await sleep(1000);
  if (!document.hidden) await poll();
}
