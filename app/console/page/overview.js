import {get, poll} from "./api.js";
import {address, card, el, fill, heading} from "./dom.js";
import {counted, iso, moment} from "./format.js";
import {questionList} from "./questions.js";
import {recordTable} from "./records.js";
import {destinationTable, getTraffic, legend, spanOf, timeline, trafficTiles} from "./traffic.js";

const hour = 3600000;
const periods = new Map([["15m", hour / 4], ["1h", hour], ["24h", 24 * hour], ["7d", 168 * hour],
  ["30d", 720 * hour], ["All", Infinity]]);

/** @param {Visit} visit */
export function overviewView({about, params, signal}) {
  const asked = params.get("period") || sessionStorage.getItem("period") || "";
  const period = periods.has(asked) ? asked : (about.live ? "1h" : "All");
  sessionStorage.setItem("period", period);
  const note = el("span", "", "Reading the log…");
  const tiles = el("div", "tiles");
  const chart = el("div", "");
  const top = el("div", "");
  const denials = recordTable("Nothing was denied in this period.", ["time", "verdict", "subject"]);
  poll(signal, 2000, async () => {
    /** @type {Extent} */
    const extent = await get("extent", {}, signal);
    // A copied log's periods end where it does.
    const end = about.live ? Date.now() : extent.last || Date.now();
    const length = Number(periods.get(period));
    const span = spanOf(length === Infinity ? extent.first || end : end - length, end);
    const scope = period === "All" ? "" : `since:${iso(span.since)}`;
    const traffic = await getTraffic(span, {}, signal);
    /** @type {RowPage} */
    const denied = await get("records", {decision: "deny", since: iso(span.since), limit: "10"}, signal);
    fill(note, `${counted(extent.records, "record")} in the log`,
      extent.first !== null && `, from ${moment(extent.first)} to ${moment(Number(extent.last))}`,
      extent.unreadable_lines > 0 &&
        el("a", {href: "#chain"}, ` · ${counted(extent.unreadable_lines, "unreadable line")}`));
    fill(tiles, ...trafficTiles(traffic.totals, scope));
    fill(chart, timeline(traffic.timeline, span, ""));
    fill(top, destinationTable(traffic.destinations, scope));
    denials.show(denied.rows);
  });
  const choices = [...periods.keys()].map((name) => el("a",
    {href: address("overview", {period: name}), "aria-current": name === period ? "true" : ""}, name));
  return [
    heading("Overview", note, el("nav", {class: "segments", "aria-label": "Period"}, ...choices)),
    questionList(signal),
    tiles,
    card("Traffic", legend(), chart),
    el("div", "halves",
      card("Top destinations by upload", null, top),
      card("Latest denials", el("a", {href: address("search", {q: "decision:deny"})}, "See all"),
        denials.element)),
  ];
}
