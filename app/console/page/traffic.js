// Sums of traffic: tiles, the timeline and the top destinations.
import {get} from "./api.js";
import {address, el, empty, meter, table, tile} from "./dom.js";
import {bytes, clock, count, day, duration, iso, moment} from "./format.js";

const widths = [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400]
  .map((seconds) => seconds * 1000);
const mostBuckets = 100;

/**
 * Whole buckets that cover those times.
 * @param {number} from
 * @param {number} to
 * @returns {Span}
 */
export function spanOf(from, to) {
  const length = Math.max(to - from, 30000);
  const width = widths.find((each) => length / each <= mostBuckets) ||
    Math.ceil(length / mostBuckets / 86400000) * 86400000;
  const until = (Math.floor(to / width) + 1) * width;
  return {since: Math.floor((to - length) / width) * width, until, width};
}

/**
 * @param {Span} span
 * @param {Record<string, string>} filter
 * @param {AbortSignal} signal
 * @returns {Promise<Traffic>}
 */
export function getTraffic(span, filter, signal) {
  return get("traffic", {since: iso(span.since), until: iso(span.until),
    width: String(span.width / 1000), limit: "10", ...filter}, signal);
}

/** @param {string[]} terms */
function searchFor(...terms) {
  return address("search", {q: terms.filter(Boolean).join(" ")});
}

/**
 * @param {Totals} totals
 * @param {string} scope search terms for what they sum
 */
export function trafficTiles(totals, scope) {
  return [
    tile("Allowed", count(totals.allowed), "allowed", searchFor("decision:allow", scope)),
    tile("Denied", count(totals.denied), "denied", searchFor("decision:deny", scope)),
    tile("Evasion attempts", count(totals.evasions), totals.evasions > 0 ? "evasion alarm" : "evasion",
      searchFor("reason:evasion", scope)),
    tile("Uploaded", bytes(totals.bytes_out)),
    tile("Downloaded", bytes(totals.bytes_in)),
  ];
}

/**
 * @param {string} tone
 * @param {number} value
 * @param {number} top
 */
function bar(tone, value, top) {
  if (value === 0) return null;
  const element = el("i", tone);
  element.style.height = `${(100 * value / top).toFixed(1)}%`;
  return element;
}

/**
 * The least round number that is not below any of these.
 * @param {number[]} values
 */
function scaleFor(values) {
  const most = Math.max(1, ...values);
  const step = Math.max(1, 10 ** Math.floor(Math.log10(most)) / 2);
  return Math.ceil(Math.ceil(most / step) * step);
}

/** @param {KeyboardEvent} event */
function moveAlong(event) {
  const step = {ArrowLeft: -1, ArrowRight: 1}[event.key];
  if (!step) return;
  const links = [.../** @type {HTMLElement} */ (event.currentTarget).querySelectorAll("a")];
  const next = links[links.findIndex((link) => link === event.target) + step];
  if (next) next.focus();
}

/**
 * Denials hang below the axis on a scale of their own, or a few would be lost among the allowed.
 * @param {Bucket[]} buckets
 * @param {Span} span
 * @param {string} scope
 */
export function timeline(buckets, span, scope) {
  if (buckets.length === 0) return empty("No traffic in this period.");
  const byStart = new Map(buckets.map((bucket) => [bucket.start, bucket]));
  const up = scaleFor(buckets.map((bucket) => bucket.allowed));
  const down = scaleFor(buckets.map((bucket) => Math.max(bucket.denied, bucket.evasions)));
  const total = (span.until - span.since) / span.width;
  const columns = Array.from({length: total}, (_, at) => {
    const start = span.since + at * span.width;
    const bucket = byStart.get(start);
    if (!bucket) return el("span", "");
    return el("a", {
      href: searchFor(`since:${iso(start)}`, `until:${iso(start + span.width)}`, scope),
      "data-key": String(start), tabindex: bucket === buckets[buckets.length - 1] ? "0" : "-1",
    },
    el("span", "up", bar("allowed", bucket.allowed, up)),
    el("span", "down", bar("evasion", bucket.evasions, down),
      bar("denied", Math.max(0, bucket.denied - bucket.evasions), down)),
    el("span", at < total / 2 ? "tip" : "tip before",
      el("b", "", `${moment(start)} + ${duration(span.width).replace(/ 0\w$/, "")}`),
      el("span", "allowed", `${count(bucket.allowed)} allowed`),
      el("span", "denied", `${count(bucket.denied)} denied`),
      el("span", "evasion", `${count(bucket.evasions)} evasions`),
      el("span", "", `${bytes(bucket.bytes_out)} uploaded`)));
  });
  const plot = el("div", "plot", ...columns);
  plot.addEventListener("keydown", moveAlong);
  const length = span.until - span.since;
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) => {
    const time = span.since + Math.round(share * total) * span.width;
    const hour = span.width < 60000 ? clock(time) : clock(time).slice(0, 5);
    return el("span", "", length > 12 * 3600000 ? `${day(time)} ${hour}` : hour);
  });
  return el("div", "timeline",
    el("div", "scale", el("span", "", count(up)), el("span", "", "0"), el("span", "", count(down))),
    plot, el("div", "ticks", ...ticks));
}

export function legend() {
  return el("p", "legend", el("span", "allowed", "Allowed"), el("span", "denied", "Denied"),
    el("span", "evasion", "Evasion"));
}

/**
 * @param {Destination[]} destinations
 * @param {string} scope
 */
export function destinationTable(destinations, scope) {
  if (destinations.length === 0) return empty("No destinations in this period.");
  const rows = destinations.map(({host, allowed, denied, bytes_out: out}) => el("tr", "",
    el("td", "", host
      ? el("a", {class: "host", href: searchFor(`host:${host}`, scope), title: host, "data-key": host,
        "data-item": "host"}, host)
      : el("span", "quiet", "no host")),
    el("td", "share", meter(out / destinations[0].bytes_out)),
    el("td", "number", bytes(out)),
    el("td", "number quiet", count(allowed + denied))));
  return table("destinations",
    [["Host", ""], ["", "share"], ["Out", "number size"], ["Flows", "number size"]],
    el("tbody", "", ...rows));
}
