import {explain, get} from "./api.js";
import {address, button, el, fill, heading} from "./dom.js";
import {counted, iso} from "./format.js";
import {recordTable} from "./records.js";

const filters = ["session", "label", "event", "host", "address", "decision", "reason", "credential", "path",
  "since", "until"];
const shortcuts = [["Denied", "decision:deny"], ["Evasion attempts", "reason:evasion"],
  ["Failures", "reason:failure"], ["Questions", "event:prompt"], ["Credentials", "event:credential"],
  ["Last hour", "since:1h"]];
const units = new Map([["s", 1000], ["m", 60000], ["h", 3600000], ["d", 86400000]]);
const typingTime = 150;

/** @param {string} text */
function wordsOf(text) {
  return text.split(/\s+/).filter(Boolean);
}

/**
 * @param {string} text `FILTER:VALUE` terms, and other text to look for
 * @returns {string[][]}
 */
function queryOf(text) {
  const query = [];
  const rest = [];
  for (const word of wordsOf(text)) {
    const [, key, value] = /^(\w+):(.*)$/.exec(word) || [];
    if (!filters.includes(key)) {
      rest.push(word);
    } else if (value) {
      const age = (key === "since" || key === "until") && /^(\d{1,5})([smhd])$/.exec(value);
      query.push([key, age ? iso(Date.now() - Number(age[1]) * Number(units.get(age[2]))) : value]);
    }
  }
  return [...query, ["text", rest.join(" ")]];
}

/** @param {Visit} visit */
export function searchView({params, signal}) {
  const box = el("input", {type: "search", id: "query", "aria-label": "Search", autocomplete: "off",
    spellcheck: "false",
    placeholder: "Part of a host, reason, session or /path, or a filter such as host:*.example.com"});
  box.value = params.get("q") || "";
  const results = recordTable("No record matches.");
  const status = el("span", {class: "quiet", role: "status"});
  const more = button("", () => load(), "Show older");
  /** @type {Row[]} */
  let rows = [];
  let next = "";
  /** @type {string[][]} */
  let query = [];
  let running = new AbortController();
  let timer = 0;

  /** @param {RowPage} page */
  function append(page) {
    rows = [...rows, ...page.rows];
    next = page.next;
    fill(status, next ? `The newest ${counted(rows.length, "record")}` : counted(rows.length, "record"));
  }

  async function load() {
    running.abort();
    const own = running = new AbortController();
    results.element.setAttribute("aria-busy", "true");
    try {
      append(await get("records", [...query, ["after", next]], own.signal));
    } catch (error) {
      if (own.signal.aborted) return;
      fill(status, el("span", "evasion", explain(error)));
    }
    results.show(rows);
    results.element.removeAttribute("aria-busy");
    more.hidden = !next;
  }

  const chips = shortcuts.map(([label, term]) => button("chip", () => {
    const words = wordsOf(box.value);
    box.value = (words.includes(term) ? words.filter((word) => word !== term) : [...words, term]).join(" ");
    search();
  }, label));

  function search() {
    clearTimeout(timer);
    history.replaceState(null, "", address("search", {q: box.value}));
    chips.forEach((chip, at) =>
      chip.setAttribute("aria-pressed", String(wordsOf(box.value).includes(shortcuts[at][1]))));
    [query, rows, next] = [queryOf(box.value), [], ""];
    more.hidden = true;
    load();
  }

  box.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, typingTime);
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter") search();
  });
  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    running.abort();
  });
  search();
  return [
    heading("Search", `Filters: ${filters.map((name) => `${name}:`).join(" ")}`),
    box,
    el("div", "chips", ...chips, status),
    el("section", "card", results.element),
    el("div", "centred", more),
  ];
}
