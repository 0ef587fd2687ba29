// Numbers and times for people. Times are in the browser's zone.

const numbers = new Intl.NumberFormat("en");
const clocks = new Intl.DateTimeFormat("en-GB", {hour: "2-digit", minute: "2-digit", second: "2-digit"});
const days = new Intl.DateTimeFormat("en-US", {month: "short", day: "numeric"});

/** @param {number} value */
export function count(value) {
  return numbers.format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  const scaled = value / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0)} ${units[power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds}s`;
  if (hours === 0) return `${minutes}m ${seconds % 60}s`;
  return hours < 48 ? `${hours}h ${minutes % 60}m` : `${Math.floor(hours / 24)}d ${hours % 24}h`;
}

/** @param {number} time */
export function clock(time) {
  return Number.isNaN(time) ? "" : clocks.format(time);
}

/** @param {number} time */
export function day(time) {
  return Number.isNaN(time) ? "" : days.format(time);
}

/**
 * With the day, unless that is today.
 * @param {number} time
 */
export function moment(time) {
  const today = new Date(time).toDateString() === new Date().toDateString();
  return today ? clock(time) : `${day(time)} ${clock(time)}`;
}

/** @param {number} time */
export function iso(time) {
  return new Date(time).toISOString().replace(".000", "");
}

/**
 * The port is left out if it is that of HTTPS.
 * @param {string} host
 * @param {string | number | undefined} port
 */
export function authority(host, port) {
  if (!port || String(port) === "443") return host;
  return host.includes(":") && !host.startsWith("[") ? `[${host}]:${port}` : `${host}:${port}`;
}
