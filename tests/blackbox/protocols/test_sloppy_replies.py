"""A reply that a real client reads without Postern reads the same behind it."""

import base64
import json
import os
import subprocess

import pytest
from support import PATH, PATIENCE, PYTHON, need
from support.services.origin import raw

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
SIZED = b"Content-Length: 2\r\n\r\nok"
CHUNKS = b"\r\n\r\n2\r\nok\r\n0\r\n\r\n"
# Another reader could see these end elsewhere.
DOUBTFUL = {
    "length-twice": OK + b"Content-Length: 2\r\n" + SIZED,
    "length-list": OK + b"Content-Length: 2, 2\r\n\r\nok",
    "length-signed": OK + b"Content-Length: +2\r\n\r\nok",
    "blank-before-colon": OK + b"Content-Length : 2\r\n\r\nok",
    "lf": b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok",
    "lf-mixed": OK + b"A: b\n" + SIZED,
    "lf-chunks": CHUNKED + b"2\nok\n0\n\n",
    "lf-interim": b"HTTP/1.1 100 Continue\n\n" + OK + SIZED,
    "folded": OK + b"A: b\r\n  c\r\n" + SIZED,
    "no-colon": OK + b"Content-Length: 2\r\nwarning from a script\r\n\r\nok",
    "spaced-name": OK + b"A b: c\r\n" + SIZED,
    "empty-line-first": b"\r\n" + OK + SIZED,
    "later-version": b"HTTP/1.2 200 OK\r\n" + SIZED,
    "length-and-chunks": OK + b"Content-Length: 9\r\nTransfer-Encoding: chunked" + CHUNKS,
    "chunked-twice": OK + b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked" + CHUNKS,
    "chunks-in-1.0": b"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked"
                     + CHUNKS,
    "identity": OK + b"Transfer-Encoding: identity\r\n" + SIZED,
    "odd-chunk-lines": CHUNKED + b" 1\r\no\r\n0x1;=\r\nk\r\n0\r\n\r\n",
}
UNTIDY = {
    "spaced-status": b"HTTP/1.1  200  OK\r\n" + SIZED,
    "no-phrase": b"HTTP/1.1 200\r\n" + SIZED,
    "control": OK + b"A: b\x01\x7fc\r\n" + SIZED,
    "length-as-trailer": CHUNKED + b"2\r\nok\r\n0\r\nContent-Length: 2\r\n\r\n",
}
CLOSING = {
    "no-length": b"HTTP/1.0 200 OK\r\n\r\nok",
    "length-is-a-word": OK + b"Content-Length: unknown\r\n\r\nok",
    "no-last-line": CHUNKED + b"2\r\nok\r\n0\r\n",
}
BROKEN = {
    "short": OK + b"Content-Length: 3\nContent-Length: 3\n\nok",
    "no-last-chunk": CHUNKED + b"2\nok\n",
    "long-chunk": CHUNKED + b"2\r\nokay\r\n0\r\n\r\n",
    "half-a-trailer": CHUNKED + b"2\r\nok\r\n0\r\nA: b",
}

# Each prints a list with the body of each URL, or null.
URLLIB = """
import json, sys, urllib.request
def get(url):
    try:
        return urllib.request.urlopen(url).read().decode()
    except Exception:
        return None
print(json.dumps([get(url) for url in sys.argv[1:]]))
"""
NODE = """
const get = url => new Promise(done => {
  require('https').get(url, {agent: false}, reply => {
    let body = '';
    reply.on('data', data => body += data).on('error', () => done(null));
    reply.on('end', () => done(body));
  }).on('error', () => done(null));
});
Promise.all(process.argv.slice(1).map(get)).then(all => console.log(JSON.stringify(all)));
"""
CURL = """
import json, subprocess, sys
runs = [subprocess.run(["curl", "-sf", sys.argv[1], url], capture_output=True, text=True)
        for url in sys.argv[2:]]
print(json.dumps([None if run.returncode else run.stdout for run in runs]))
"""
CLIENTS = {"curl 1.1": [PYTHON, "-c", CURL, "--http1.1"], "curl 2": [PYTHON, "-c", CURL, "--http2"],
           "python": [PYTHON, "-c", URLLIB], "node": ["node", "-e", NODE]}


@pytest.mark.parametrize("client", CLIENTS)
def test_real_clients_read_at_least_what_they_read_directly(postern, origin, pki, client):
    need(client.split()[0].replace("python", PYTHON))
    whole = DOUBTFUL | UNTIDY | CLOSING
    for name, reply in (whole | BROKEN).items():
        origin.route(f"/{name}", raw(reply, close=True))

    def urls(host):
        return [f"https://{host}/{name}" for name in whole | BROKEN]

    def bodies(result):
        assert result.returncode == 0, result.stderr
        return dict(zip(whole | BROKEN, json.loads(result.stdout), strict=True))

    trust = dict.fromkeys(("SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
                          str(pki.certificate_file))
    direct = bodies(subprocess.run(
        CLIENTS[client] + urls(origin.address), env={"PATH": PATH, **trust}, capture_output=True,
        text=True, timeout=2 * PATIENCE))
    behind = bodies(postern.run(*CLIENTS[client], *urls("api.test"), allow=["api.test"]))
    assert direct["no-phrase"] == "ok"
    # Whether a close without TLS's closing alert ends a body stays the client's to say.
    strict = {"no-length", "length-is-a-word"} if direct["no-length"] is None else set()
    assert {name for name in whole if behind[name] != "ok"} <= strict
    assert {name: behind[name] for name in BROKEN} == dict.fromkeys(BROKEN)


def test_each_is_written_out_cleanly_and_no_doubtful_connection_is_used_again(postern, origin):
    client = postern.serve(allow=["api.test"]).https("api.test")
    for name, sent in (DOUBTFUL | UNTIDY).items():
        origin.route("/odd", raw(sent))
        reply = client.get("/odd")
        if reply.status == 100:
            reply = client.read_reply()
        framing = [field for field in reply.headers + reply.trailers if field[0] != "A"]
        assert framing in ([("Content-Length", "2")], [("Transfer-Encoding", "chunked")]), name
        assert reply.body == b"ok" and reply.head.replace(b"\r\n", b"").decode().isprintable()
        assert client.get().text == origin.greeting
        odd, following = origin.requests[-2:]
        assert (odd.connection is following.connection) == (name in UNTIDY), name


def test_a_body_after_a_204_answers_no_other_request(postern, origin):
    origin.route("/odd", raw(b"HTTP/1.1 204 No Content\r\nContent-Length: 40\r\n\r\n"))
    client = postern.serve(allow=["api.test"]).https("api.test")
    assert (client.get("/odd").status, client.get().status) == (204, 200)
    assert len(origin.connections) == 2


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_body_that_ends_at_the_close_is_whole_and_logged_so(postern, origin, version):
    body = base64.b64encode(os.urandom(300_000))
    origin.route("/", raw(b"HTTP/1.0 200 OK\r\n\r\n" + body, close=True))
    proxy = postern.serve(allow=["api.test"])
    result = proxy.client(need("curl"), "-sS", version, origin.url)
    assert result.stdout == body.decode() and (version == "--http1.1" or result.returncode == 0)
    assert proxy.record("close").get("reason") != "origin_failed"


def test_a_close_within_a_tls_record_is_no_end(postern, origin):
    @origin.route("/")
    def cut(request):
        request.send(b"HTTP/1.0 200 OK\r\n\r\npart")
        os.write(request.connection.socket.fileno(), b"\x17\x03\x03\x01\x00half a record")
        request.hang_up()

    proxy = postern.serve(allow=["api.test"])
    assert proxy.client(need("curl"), "-sS", "--http2", origin.url).returncode != 0
    assert proxy.record("close")["reason"] == "origin_failed"


def test_blanks_around_an_http2_value_are_trimmed(postern, origin):
    result = postern.serve(allow=["api.test"]).client(
        need("curl"), "-sS", "--http2", "-w", "%{http_version}", "-A", " tool/1.0 ", "-b", "a=1 ",
        "-H", "X-Tab: b\t", "-e", "https://a.test/ ", origin.url)
    assert result.stdout == origin.greeting + "2", result.stderr
    for line in (b"user-agent: tool/1.0", b"cookie: a=1", b"x-tab: b", b"referer: https://a.test/"):
        assert line + b"\r\n" in origin.requests[0].head
