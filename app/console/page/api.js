// Talking to `postern console`.
import {fill, part} from "./dom.js";

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message.charAt(0).toUpperCase() + message.slice(1).trim());
    this.status = status;
  }
}

// The token comes in the fragment, which no request carries. It is no cookie, since a browser
// sends those to every port of a host.
export function takeToken() {
  const given = /^#token=(\w+)$/.exec(location.hash);
  if (!given) return false;
  localStorage.setItem("token", given[1]);
  history.replaceState(null, "", "#overview");
  return true;
}

/**
 * @param {string} route
 * @param {Record<string, string> | string[][]} query
 * @param {RequestInit} options
 */
export async function request(route, query, options) {
  const headers = {Authorization: `Bearer ${localStorage.getItem("token")}`};
  const reply = await fetch(`/api/${route}?${new URLSearchParams(query)}`, {...options, headers});
  if (!reply.ok) throw new Refusal(reply.status, await reply.text());
  return reply;
}

/**
 * @template Reply
 * @param {string} route
 * @param {Record<string, string> | string[][]} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<Reply>}
 */
export async function get(route, query, signal) {
  return (await request(route, query, {signal})).json();
}

/** @param {unknown} error */
export function explain(error) {
  if (error instanceof Refusal) return error.message;
  return `The console does not answer. Is postern console still running? (${error})`;
}

/** @param {number} ms */
export function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** @type {Map<AbortSignal, string>} */
const troubles = new Map();

/**
 * @param {AbortSignal} source
 * @param {string} message empty once all is well
 */
function showTrouble(source, message) {
  if (message) troubles.set(source, message);
  else troubles.delete(source);
  fill(part("#trouble"), [...troubles.values()][0]);
}

/**
 * Runs `update` now, and then again and again while the page can be seen.
 * @param {AbortSignal} signal
 * @param {number} interval in milliseconds
 * @param {() => Promise<void>} update
 */
export async function poll(signal, interval, update) {
  signal.addEventListener("abort", () => showTrouble(signal, ""));
  while (!signal.aborted) {
    const begun = performance.now();
    try {
      await update();
      showTrouble(signal, "");
    } catch (error) {
      if (!signal.aborted) showTrouble(signal, explain(error));
    }
    // A slow query must not keep the index busy all the time.
    await pause(Math.max(interval, 3 * (performance.now() - begun)));
    while (document.hidden && !signal.aborted) await pause(250);
  }
}
