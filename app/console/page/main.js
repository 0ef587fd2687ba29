// Chooses the view from the address, and handles the keys that work everywhere.
import {explain, get, poll, takeToken} from "./api.js";
import {chainView, getChain} from "./chain.js";
import {el, fill, part} from "./dom.js";
import {flowsView} from "./flows.js";
import {duration} from "./format.js";
import {overviewView} from "./overview.js";
import {followQuestions, questionsView} from "./questions.js";
import {evasions} from "./records.js";
import {searchView} from "./search.js";
import {sessionsView} from "./sessions.js";

/** @type {Map<string, (visit: Visit) => HTMLElement[]>} */
const views = new Map(Object.entries({overview: overviewView, questions: questionsView, flows: flowsView,
  sessions: sessionsView, search: searchView, chain: chainView}));
const darkSystem = matchMedia("(prefers-color-scheme: dark)");
const dialogs = [...document.querySelectorAll("dialog")];
let leaving = new AbortController();

/** @param {About} about */
function showView(about) {
  const [asked, query] = location.hash.slice(1).split("?");
  const name = views.has(asked) ? asked : "overview";
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of dialogs) dialog.close();
  for (const link of document.querySelectorAll("aside nav a")) {
    link.setAttribute("aria-current", link.getAttribute("href") === `#${name}` ? "page" : "false");
  }
  const view = views.get(name) || overviewView;
  const params = new URLSearchParams(query);
  part("main").replaceChildren(...view({about, params, signal: leaving.signal}));
  part(name === "search" && !params.get("q") ? "#query" : "main").focus({preventScroll: true});
  scrollTo(0, 0);
}

function applyTheme() {
  document.documentElement.dataset.theme =
    localStorage.getItem("theme") || (darkSystem.matches ? "dark" : "light");
}

function switchTheme() {
  const dark = document.documentElement.dataset.theme !== "dark";
  if (dark === darkSystem.matches) localStorage.removeItem("theme");
  else localStorage.setItem("theme", dark ? "dark" : "light");
  applyTheme();
}

function showKeys() {
  /** @type {HTMLDialogElement} */ (part("#keys")).showModal();
}

/** @param {number} step */
function moveFocus(step) {
  const items = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("main [data-item]")]);
  const at = items.findIndex((item) => item.contains(document.activeElement));
  const next = items[at < 0 ? 0 : at + step];
  if (next) next.focus();
}

function startSearch() {
  if (location.hash.startsWith("#search")) part("#query").focus();
  else location.hash = "#search";
}

/** @param {KeyboardEvent} event */
function actionFor({key, target}) {
  if (target instanceof HTMLInputElement) {
    if (key === "Escape") return () => part("main").focus();
    return key === "ArrowDown" ? () => moveFocus(1) : undefined;
  }
  const onItem = target instanceof Element && target.closest("[data-item]");
  if (key === "j" || (onItem && key === "ArrowDown")) return () => moveFocus(1);
  if (key === "k" || (onItem && key === "ArrowUp")) return () => moveFocus(-1);
  const view = [...views.keys()][Number(key) - 1];
  if (view) return () => { location.hash = `#${view}`; };
  return new Map([["/", startSearch], ["t", switchTheme], ["?", showKeys]]).get(key);
}

/** @param {KeyboardEvent} event */
function takeKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || dialogs.some((dialog) => dialog.open)) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
}

function tick() {
  for (const element of document.querySelectorAll("span[data-since], span[data-until]")) {
    const {since, until} = /** @type {HTMLElement} */ (element).dataset;
    element.textContent = duration(since ? Date.now() - Number(since) : Number(until) - Date.now());
  }
}

async function start() {
  takeToken();
  // The address of a console that was started anew may be pasted into this tab.
  addEventListener("hashchange", () => takeToken() && location.reload());
  applyTheme();
  darkSystem.addEventListener("change", applyTheme);
  part("#theme").addEventListener("click", switchTheme);
  part("#show-keys").addEventListener("click", showKeys);
  for (const dialog of dialogs) {
    dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  }
  /** @type {About} */
  const about = await get("about", {});
  for (const code of about.evasions) evasions.add(code);
  if (about.live) followQuestions();
  else fill(part("#presence"), "Only reading a log");
  addEventListener("hashchange", () => showView(about));
  addEventListener("keydown", takeKey);
  setInterval(tick, 1000);
  poll(new AbortController().signal, 3000, async () => { await getChain(); });
  showView(about);
}

start().catch((error) => fill(part("main"), el("section", "card judgement denied",
  el("h2", "", "The console is locked or out of reach"), el("p", "", explain(error)))));
