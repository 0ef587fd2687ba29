import {get, poll} from "./api.js";
import {button, card, el, fill, heading} from "./dom.js";
import {count} from "./format.js";
import {recordTable} from "./records.js";

const mostOpenFlows = 200;

/** @param {Visit} visit */
export function flowsView({signal}) {
  const open = recordTable("No flow is open.", ["age", "verdict", "session", "subject", "out", "in"]);
  const latest = recordTable("No flow has been decided yet.");
  const openCount = el("span", "quiet");
  let paused = false;
  const toggle = button("", () => {
    paused = !paused;
    fill(toggle, paused ? "Resume" : "Pause");
  }, "Pause");
  poll(signal, 1000, async () => {
    if (paused) return;
    /** @type {Row[]} */
    const rows = await get("open-flows", {limit: String(mostOpenFlows)}, signal);
    /** @type {RowPage} */
    const page = await get("records", [["event", "request"], ["event", "tunnel"]], signal);
    open.show(rows);
    latest.show(page.rows);
    fill(openCount, rows.length === mostOpenFlows ? `the newest ${mostOpenFlows}` : count(rows.length));
  });
  open.element.classList.add("short");
  return [
    heading("Live flows", "Each request and tunnel as it is decided. An open flow reports its bytes once a minute.",
      toggle),
    card("Open now", openCount, open.element),
    card("Latest", null, latest.element),
  ];
}
