// An origin that notes in seen.log each request's head, and its body's length if that arrives whole.
// Arguments: an address, a certificate and its key. Only port 8443 speaks HTTP/2.
const fs = require("fs");
const [address, certificate, key] = process.argv.slice(2);
const tls = {cert: fs.readFileSync(certificate), key: fs.readFileSync(key), allowHTTP1: true};
const log = fs.openSync("seen.log", "a");
let count = 0;

function record(request, reply) {
  const seen = {number: count++, method: request.method, target: request.url};
  const note = (length) => fs.writeSync(log, JSON.stringify({...seen, length}) + "\n");
  let length = 0;
  note(null);
  request.on("error", () => {});
  request.on("data", (piece) => (length += piece.length));
  request.on("end", () => {
    if (request.aborted) return;
    note(length);
    reply.end();
  });
}

const servers = new Map([
  [80, require("http").createServer(record)],
  [443, require("https").createServer(tls, record)],
  [8443, require("http2").createSecureServer(tls, record)],
]);
let waiting = servers.size;
for (const [port, server] of servers) {
  server.keepAliveTimeout = 0;
  server.listen(port, address, () => --waiting || console.log("ready"));
}
