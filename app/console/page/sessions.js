import {get, poll, Refusal} from "./api.js";
import {address, card, el, empty, facts, fill, heading, meter, pill, table} from "./dom.js";
import {bytes, count, duration, moment} from "./format.js";
import {fieldsOf} from "./records.js";
import {destinationTable, getTraffic, legend, spanOf, timeline, trafficTiles} from "./traffic.js";

const mostSessions = 1000;

/**
 * @param {Visit} visit
 * @returns {Promise<LiveSessions>}
 */
async function getLiveSessions({about, signal}) {
  return about.live ? get("live-sessions", {}, signal) : {sessions: [], failures: []};
}

/**
 * @param {LoggedSession} session
 * @param {LiveSessions} live
 */
function statePill(session, live) {
  const state = live.sessions.find(({id}) => id === session.id)?.state;
  if (state === "frozen" || state === "failed") return pill("asked", state);
  if (session.live) return pill("allowed", "running");
  return pill("", session.ended === null ? "no end logged" : "ended");
}

/** @param {LoggedSession} session */
function labelTags(session) {
  return Object.entries(session.labels).map(([key, value]) => el("span", "tag", `${key}=${value}`));
}

/**
 * @param {LoggedSession} session
 * @param {LiveSessions} live
 */
function sessionRow(session, live) {
  return el("tr", "",
    el("td", "", el("a", {class: "host covers", href: address("sessions", {id: session.id}),
      "data-key": session.id, "data-item": "session"}, session.name),
    session.details.program && el("span", "quiet", ` ${session.details.program}`), ...labelTags(session)),
    el("td", "", statePill(session, live)),
    el("td", "time", moment(session.started)),
    el("td", "number", count(session.allowed)),
    el("td", session.denied > 0 ? "number denied" : "number quiet", count(session.denied)),
    el("td", session.evasions > 0 ? "number evasion" : "number quiet", count(session.evasions)),
    el("td", "number", bytes(session.bytes_out)));
}

/** @param {Visit} visit */
function sessionList(visit) {
  const list = el("div", "scrolls");
  const note = el("span", "");
  poll(visit.signal, 3000, async () => {
    /** @type {LoggedSession[]} */
    const sessions = await get("sessions", {limit: String(mostSessions)}, visit.signal);
    const live = await getLiveSessions(visit);
    const running = sessions.filter((session) => session.live);
    const rows = [...running, ...sessions.filter((session) => !session.live)]
      .map((session) => sessionRow(session, live));
    fill(note, `${count(running.length)} running, of `,
      sessions.length === mostSessions ? `the latest ${count(mostSessions)}` : `${count(sessions.length)} in the log`,
      ...live.failures.map((failure) => el("span", "evasion", ` · ${failure}`)));
    fill(list, rows.length === 0 ? empty("No session yet. Start one with postern run.") : table("sessions",
      [["Session", ""], ["State", "state"], ["Started", "time"], ["Allowed", "number size"],
        ["Denied", "number size"], ["Evasions", "number size"], ["Uploaded", "number size"]],
      el("tbody", "", ...rows)));
  });
  return [heading("Sessions", note), el("section", "card", list)];
}

/**
 * @param {string} label
 * @param {number} used
 * @param {number | null} limit
 * @param {(value: number) => string} format
 */
function budgetLine(label, used, limit, format) {
  const share = limit === null ? 0 : (limit === 0 ? 1 : used / limit);
  return el("div", "budget",
    el("span", "", label),
    el("span", "", format(used), el("span", "quiet", limit === null ? ", no limit" : ` of ${format(limit)}`)),
    meter(share, share >= 1 ? "evasion" : (share >= 0.8 ? "denied" : "")));
}

/**
 * @param {LiveSession} session
 * @param {Destination[]} destinations
 */
function budgetLines({policy, usage}, destinations) {
  const budget = policy.budget ||
    {upload: null, upload_per_host: null, requests_per_minute: null, connections: null, tokens: null};
  return el("div", "padded",
    budgetLine("Upload", usage.upload_bytes, budget.upload, bytes),
    budgetLine("Upload to one host, as logged", destinations.length > 0 ? destinations[0].bytes_out : 0,
      budget.upload_per_host, bytes),
    budgetLine("Requests in the last minute", usage.requests_in_last_minute, budget.requests_per_minute, count),
    budgetLine("Connections", usage.connections, budget.connections, count),
    budgetLine("Tokens", usage.tokens, budget.tokens, count));
}

/** @param {Tokens} tokens */
function tokenCard(tokens) {
  const total = tokens.in + tokens.out + tokens.cached + tokens.cache_write;
  return total > 0 && card("Tokens", `${count(total)} in all, as logged`, el("div", "padded",
    facts([["In", count(tokens.in)], ["Out", count(tokens.out)], ["Cached", count(tokens.cached)],
      ["Written to the cache", count(tokens.cache_write)]])));
}

/** @param {Policy} policy */
function policyRules(policy) {
  /** @type {[string, string, SourcedRule[]][]} */
  const lists = [["deny", "denied", policy.deny], ["ask", "asked", policy.ask],
    ["allow", "allowed", policy.allow], ["saved", "allowed", policy.saved_answers]];
  const rules = lists.flatMap(([name, tone, list]) => list.map(({rule, source}) =>
    el("li", "", pill(tone, name), el("code", "", rule), el("span", {class: "quiet", title: source}, source))));
  return el("div", "padded",
    facts([["Unlisted hosts", policy.unlisted], ["With no approver", policy.no_approver],
      ["On evasion", policy.on_evasion], ["Credentials", policy.credentials.join(", ")]]),
    el("ul", "rules", ...rules));
}

/**
 * The log counts a policy's rules, and does not list them.
 * @param {Visit} visit
 * @param {string} id
 */
async function loggedPolicy({signal}, id) {
  /** @type {RowPage} */
  const page = await get("records", {session: id, event: "policy", limit: "1"}, signal);
  if (page.rows.length === 0) return empty("The log has no policy for this session.");
  const record = fieldsOf(page.rows[0].line);
  return el("div", "padded", facts([["Unlisted hosts", record.unlisted], ["Allow rules", record.allow_rules],
    ["Ask rules", record.ask_rules], ["Deny rules", record.deny_rules],
    ["Saved answers", record.saved_answers], ["Credentials", record.credentials]]));
}

/**
 * @param {Visit} visit
 * @param {LoggedSession} session
 * @returns {Promise<LiveSession | null>}
 */
async function getLiveSession({about, signal}, session) {
  if (!about.live || !session.live) return null;
  try {
    return await get("live-session", {id: session.id}, signal);
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return null;
    throw error;
  }
}

/**
 * @param {Visit} visit
 * @param {string} id
 */
function sessionDetail(visit, id) {
  const scope = `session:${id}`;
  const [top, chart, policy, budget, hosts, details] = Array.from({length: 6}, () => el("div", ""));
  const tiles = el("div", "tiles");
  const spent = el("div", "");
  const body = el("div", "stack", tiles, card("Traffic", legend(), chart), el("div", "halves",
    el("div", "stack", card("Policy", null, policy), card("Details", null, details)),
    el("div", "stack", card("Budget", null, budget), spent, card("Top destinations by upload", null, hosts))));
  body.hidden = true;
  poll(visit.signal, 2000, async () => {
    /** @type {LoggedSession[]} */
    const [session] = await get("sessions", {session: id, limit: "1"}, visit.signal);
    if (!session) {
      fill(top, heading("Sessions", "The log has no such session."));
      return;
    }
    /** @type {RowPage} */
    const latest = await get("records", {session: session.id, limit: "1"}, visit.signal);
    const lastSeen = latest.rows.length > 0 && Date.parse(fieldsOf(latest.rows[0].line).time || "");
    const end = session.live ? Date.now() : lastSeen || session.started;
    const span = spanOf(session.started, end);
    const traffic = await getTraffic(span, {session: session.id}, visit.signal);
    const live = await getLiveSession(visit, session);
    fill(top, heading(session.name,
      el("span", "", statePill(session, await getLiveSessions(visit)), ` Started ${moment(session.started)}`,
        !session.live && `, ran for ${duration(end - session.started)}`, ...labelTags(session)),
      el("a", {class: "button", href: address("search", {q: scope}), "data-key": "records"}, "Its records")));
    fill(tiles, ...trafficTiles(session, scope));
    fill(chart, timeline(traffic.timeline, span, scope));
    fill(policy, live ? policyRules(live.policy) : await loggedPolicy(visit, session.id));
    fill(budget, live ? budgetLines(live, traffic.destinations) : empty("Only a running session has a budget."));
    fill(spent, tokenCard(session.tokens));
    spent.hidden = !spent.hasChildNodes();
    fill(hosts, destinationTable(traffic.destinations, scope));
    fill(details, el("div", "padded", facts([["id", session.id], ...Object.entries(session.details)])));
    body.hidden = false;
  });
  return [top, body];
}

/** @param {Visit} visit */
export function sessionsView(visit) {
  const id = visit.params.get("id");
  return id ? sessionDetail(visit, id) : sessionList(visit);
}
