// Whether the log is as Postern wrote it.
import {explain, get, poll, request} from "./api.js";
import {button, card, el, fill, heading, meter, part, pill, table, tile, toast} from "./dom.js";
import {count, counted, moment} from "./format.js";

const freshTime = 60000;
const streamStates = new Map([
  ["sealed", ["allowed", "Its writer ended in order, and all of it is signed"]],
  ["live", ["asked", "It is being written"]],
  ["unsealed", ["denied", "Its writer died, or it was copied while live"]],
  ["faulty", ["evasion", "It has a fault"]],
]);

/**
 * @param {Chain} chain
 * @returns {{tone: string, mark: string, title: string}}
 */
function judge({error, result}) {
  if (error) return {tone: "denied", mark: "unchecked", title: "The log could not be checked"};
  if (!result) return {tone: "", mark: "", title: "Checking the log…"};
  if (result.faults.length > 0) {
    return {tone: "evasion", mark: "fault", title: "The log has been changed, or is not whole"};
  }
  if (result.streams.length === 0) return {tone: "", mark: "", title: "There was no log to check"};
  return {tone: "allowed", mark: "intact", title: "The log is intact"};
}

/** @param {AbortSignal} [signal] */
export async function getChain(signal) {
  /** @type {Chain} */
  const chain = await get("chain", {}, signal);
  const {tone, mark} = judge(chain);
  fill(part("#chain-mark"), mark && pill(tone, mark));
  return chain;
}

/** @param {Fault[]} faults */
function faultCard(faults) {
  const unknownKey = faults.some(({kind}) => kind === "unknown_key");
  return card("Faults", unknownKey && el("span", "quiet", "For another host's log, give --public-key"),
    el("ul", "faults", ...faults.map((fault) => el("li", "", pill("evasion", fault.kind),
      el("div", "", el("p", "", fault.message),
        el("code", "quiet", fault.line > 0 ? `${fault.file}:${fault.line}` : fault.file))))));
}

/** @param {VerifiedStream} stream */
function streamRow(stream) {
  const [tone, meaning] = streamStates.get(stream.state) || ["", ""];
  return el("tr", "", el("td", "", el("code", "", stream.stream)), el("td", "", pill(tone, stream.state)),
    el("td", "quiet", meaning, stream.torn && "; it ends in a torn line",
      stream.first_seq > 1 && `; retention removed ${counted(stream.first_seq - 1, "record")}`),
    ...[stream.files, stream.records, stream.unsigned_records].map((value) => el("td", "number", count(value))));
}

/** @param {Verification} result */
function resultCards(result) {
  const total = Object.values(result.states).reduce((/** @type {number} */ sum, each) => sum + (each || 0), 0);
  const note = [total > result.streams.length && `${count(result.streams.length)} of ${count(total)}, the worst first`,
    result.streams_removed > 0 && `${counted(result.streams_removed, "stream")} removed by retention`];
  return [
    el("div", "tiles", tile("Records checked", count(result.records)), ...[...streamStates].map(
      ([state, [tone]]) => tile(`${state[0].toUpperCase()}${state.slice(1)} streams`,
        count(result.states[state] || 0), tone))),
    result.faults.length > 0 && faultCard(result.faults),
    total > 0 && card("Streams", el("span", "quiet", note.filter(Boolean).join(" · ")), el("div", "scrolls",
      table("streams", [["Stream", "state"], ["State", "state"], ["", ""], ["Files", "number size"],
        ["Records", "number size"], ["Unsigned", "number size"]],
      el("tbody", "", ...result.streams.map(streamRow))))),
  ];
}

/** @param {Visit} visit */
export function chainView({about, signal}) {
  const verdict = el("div", "");
  const results = el("div", "stack");
  let arriving = true;
  function verify() {
    request("verify", {}, {method: "POST"}).then(update).catch((error) => toast(explain(error)));
  }
  const again = button("", verify, "Verify again");
  async function update() {
    const chain = await getChain(signal);
    if (arriving && about.live && (chain.error || Date.now() - Number(chain.checked) > freshTime)) verify();
    arriving = false;
    const {tone, title} = judge(chain);
    fill(verdict, el("section", `card judgement ${tone}`, el("h2", "", title),
      chain.error && el("p", "", chain.error),
      chain.checked !== null && el("p", "quiet",
        `As of ${moment(chain.checked)}.`, tone === "allowed" &&
        " Only a checkpoint that is kept elsewhere can show that the newest records were not cut off."),
      chain.running && meter(chain.done / chain.total)));
    fill(results, ...chain.result ? resultCards(chain.result) : []);
  }
  poll(signal, 700, update);
  return [heading("Chain", about.directories.join(", "), again), verdict, results];
}
