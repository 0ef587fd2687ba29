// Records as the rows of a table, and one record in full.
import {explain, get} from "./api.js";
import {address, arrange, button, el, facts, fill, part, pill, table, toast} from "./dom.js";
import {authority, bytes, clock, counted, duration, moment} from "./format.js";

/** @type {Set<string>} the reason codes of that kind, which main.js gets from the console */
export const evasions = new Set();
const promptTones = new Map([["asked", "asked"], ["once", "allowed"], ["session", "allowed"],
  ["always", "allowed"]]);
const searchable = new Map([["session", "session"], ["session_id", "session"], ["host", "host"],
  ["other_name", "host"], ["via", "host"], ["address", "address"], ["reason", "reason"],
  ["credential", "credential"]]);

/**
 * @param {string | undefined} line
 * @returns {Fields}
 */
export function fieldsOf(line) {
  if (!line) return {};
  try {
    return Object.fromEntries(Object.entries(JSON.parse(line)).map(
      ([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)]));
  } catch (error) {
    return {event: "unreadable", detail: line};
  }
}

/**
 * @param {Fields} record
 * @param {Fields} last of its flow
 */
function verdict(record, last) {
  const reason = last.reason || record.reason || "";
  if (evasions.has(reason)) return pill("evasion", reason);
  if (record.decision === "deny") return pill("denied", reason);
  if (record.decision && last.reason) return pill("denied", last.reason);
  if (record.decision) return pill("allowed", reason);
  if (record.event === "prompt") {
    return pill(promptTones.get(record.outcome || "") || "denied", `prompt: ${record.outcome}`);
  }
  const state = record.reason || record.state || record.action;
  return pill(record.reason ? "denied" : "", state ? `${record.event}: ${state}` : `${record.event}`);
}

/** @param {Fields} record */
function summary(record) {
  if (record.event === "policy") return `number ${record.policy}, unlisted: ${record.unlisted}`;
  if (record.event === "checkpoint") return `signs up to record ${record.signed_seq}`;
  if (record.event === "quota") return `${record.refused} refused`;
  return [record.credential, record.program, record.cause, record.outcome, record.next, record.detail]
    .filter(Boolean).join(" · ");
}

/** @param {Fields} close */
function spending(close) {
  const tokens = [close.tokens_in, close.tokens_out, close.tokens_cached, close.tokens_cache_write]
    .reduce((sum, each) => sum + (Number(each) || 0), 0);
  const about = close.tokens_estimated === "true" ? "about " : "";
  return [tokens > 0 && el("span", "tag", about + counted(tokens, "token")),
    close.model && el("span", "tag", close.model)];
}

/**
 * @param {Fields} record
 * @param {Fields} first of its flow
 * @param {Fields} last of its flow
 */
function subject(record, first, last) {
  const {host, port, method, path, via, other_name: other} = record.host ? record : first;
  if (!host) return [el("span", "quiet", summary(record)), ...spending(last)];
  return [
    via && el("span", {class: "tag via", title: "Reached through the model's provider"}, `via ${via}`),
    method && el("span", "method", method),
    el("span", "host", authority(host, port)),
    other && el("span", "other", ` → ${other} `),
    path && el("span", "quiet", path),
    record.by && el("span", "quiet", ` by ${record.by}`),
    ...spending(last),
  ];
}

/** @param {string | undefined} value */
function size(value) {
  return value && bytes(Number(value));
}

/** @typedef {"time" | "age" | "verdict" | "session" | "subject" | "status" | "out" | "in"} Column */

/** @type {Record<Column, [string, string]>} */
const titles = {
  time: ["Time", "time"], age: ["Open for", "time"], verdict: ["Outcome", "verdict"],
  session: ["Session", "session"], subject: ["Destination", "subject"],
  status: ["Status", "number status"], out: ["Out", "number size"], in: ["In", "number size"],
};

/**
 * @param {Row} row
 * @param {Column[]} columns
 */
function rowElement(row, columns) {
  const record = fieldsOf(row.line);
  const last = record.decision ? fieldsOf(row.last) : record;
  const time = Date.parse(record.time || "");
  /** @type {Record<Column, Child[]>} */
  const cells = {
    time: [moment(time)],
    age: [el("span", {"data-since": String(time)}, duration(Date.now() - time))],
    verdict: [verdict(record, last)],
    session: [record.session],
    subject: subject(record, fieldsOf(row.first), last),
    status: [last.status],
    out: [size(last.bytes_out)],
    in: [size(last.bytes_in)],
  };
  const element = el("tr", {"data-item": "row", tabindex: "-1"},
    ...columns.map((column) => el("td", titles[column][1], ...cells[column])));
  element.addEventListener("click", () => showRecord(row));
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    showRecord(row);
  });
  return element;
}

/**
 * @param {string} nothing what to say in place of an empty table
 * @param {Column[]} [columns]
 */
export function recordTable(nothing, columns = ["time", "verdict", "session", "subject", "status", "out", "in"]) {
  const body = el("tbody", "");
  const whole = table("records", columns.map((column) => titles[column]), body);
  const none = el("p", "empty", nothing);
  const element = el("div", "scrolls");
  /** @type {Map<string, HTMLElement>} */
  let shown = new Map();
  /** @param {Row[]} rows */
  function show(rows) {
    const focused = [...body.children].findIndex((row) => row === document.activeElement);
    shown = new Map(rows.map((row) => {
      const key = row.line + row.last;
      return [key, shown.get(key) || rowElement(row, columns)];
    }));
    const elements = [...shown.values()];
    elements.forEach((row, at) => { row.tabIndex = at === 0 ? 0 : -1; });
    arrange(body, elements);
    whole.classList.toggle("dated", rows.some(
      (row) => moment(Date.parse(fieldsOf(row.line).time || "")).includes(" ")));
    arrange(element, [rows.length > 0 ? whole : none]);
    if (elements[focused] && document.activeElement === document.body) elements[focused].focus();
  }
  return {element, show};
}

/**
 * @param {string} key
 * @param {string} value
 */
function fieldValue(key, value) {
  const filter = searchable.get(key);
  if (!filter) return value;
  const terms = value.split(key === "credential" ? "," : "\n").map((one) => `${filter}:${one}`);
  return el("a", {href: address("search", {q: terms.join(" ")})}, value);
}

/** @param {string} line */
function recordSection(line) {
  const record = fieldsOf(line);
  const copy = button("", () => navigator.clipboard.writeText(line).then(
    () => fill(copy, "Copied"), () => fill(copy, "Not allowed")), "Copy JSON");
  const chained = ["v", "stream", "seq", "prev", "event"];
  const shown = Object.entries(record).filter(([key]) => !chained.includes(key));
  return el("section", "",
    el("header", "", el("h3", "", record.event), el("span", "quiet",
      `${clock(Date.parse(record.time || ""))} · record ${record.seq} of stream ${record.stream}`), copy),
    facts(shown.map(([key, value]) => [key, fieldValue(key, value || "")])),
    el("details", "", el("summary", "", "As the log has it"), el("pre", "", line)));
}

/** @param {Row} row */
async function showRecord(row) {
  const dialog = /** @type {HTMLDialogElement} */ (part("#record"));
  const record = fieldsOf(row.line);
  const sections = el("div", "", recordSection(row.line));
  const detail = record.detail || fieldsOf(row.last).detail;
  const last = record.decision ? fieldsOf(row.last) : record;
  dialog.replaceChildren(el("div", "sheet",
    el("header", "", verdict(record, last),
      button("", () => dialog.close(), "Close ", el("kbd", "", "Esc"))),
    el("h2", "", ...subject(record, fieldsOf(row.first), last)),
    detail && el("p", "detail", detail), sections));
  if (!dialog.open) dialog.showModal();
  if (!record.id) return;
  try {
    /** @type {string[]} */
    const lines = await get("flow", {id: record.id});
    if (lines.length > 1 && lines.includes(row.line)) fill(sections, ...lines.map(recordSection));
  } catch (error) {
    toast(explain(error));
  }
}
