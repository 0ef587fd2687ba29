"""WebSocket is the one upgrade that passes, where a rule lets the sandbox upload."""

import json
import subprocess

import pytest
from support import PATH, PATIENCE, PYTHON, need_module
from support.clients import WITH_TOOLS, need_new_node, stdout_of
from support.control import Control
from support.credentials import SECRET, bearer, config_with, serve_with
from support.protocols.websocket import BINARY, FINAL, HANDSHAKE, KEY, PING, TEXT, accept_of, frame

ACCEPT = accept_of(KEY)

SERVER = """
import asyncio, ssl, sys, websockets

async def talk(socket):
    # Release 14 changed this, and the name of the client's option for headers.
    headers = socket.request.headers if hasattr(socket, "request") else socket.request_headers
    token = headers.get("Authorization", "")
    print(token, flush=True)
    await socket.send([token[:12], token[12:], "."])
    async for message in socket:
        await socket.send(message)

async def main(address, certificate, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    async with websockets.serve(talk, address, 443, ssl=context, max_size=None):
        print("ready", flush=True)
        await asyncio.Future()

asyncio.run(main(*sys.argv[1:]))
"""

# Before release 15 the library knows no proxy, so it is handed a tunnel where there is no capture.
CLIENT = """
import asyncio, http.client, json, os, random, sys, urllib.parse, websockets

async def main(mode):
    modern = int(websockets.__version__.split(".")[0]) >= 14
    headers = "additional_headers" if modern else "extra_headers"
    options = {"max_size": None, headers: {}}
    if "KEY" in os.environ:
        options[headers]["Authorization"] = "Bearer " + os.environ["KEY"]
    if mode == "serve":
        tunnel = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["https_proxy"]).netloc)
        tunnel.set_tunnel("api.test", 443)
        tunnel.connect()
        options |= {"sock": tunnel.sock, "server_hostname": "api.test"}
    async with websockets.connect("wss://api.test/chat", **options) as socket:
        greeting = await socket.recv()
        for message in ("", "s", "ask", "sk-made", "x" * 200, random.Random(1).randbytes(3 << 20)):
            await socket.send(message)
            assert await socket.recv() == message
        await (await socket.ping())
    extensions = (socket.protocol if modern else socket).extensions
    print(json.dumps([greeting, len(extensions), socket.close_code]))

asyncio.run(main(sys.argv[1]))
"""

NODE_CLIENT = """
const socket = new WebSocket('wss://api.test/chat');
socket.onopen = () => socket.send('echo');
socket.onmessage = ({data}) => { console.log(data); if (data === 'echo') socket.close(); };
"""


class Server:
    def __init__(self, name, address, identity):
        need_module("websockets", "python3-websockets")
        self.process = subprocess.Popen(
            [PYTHON, "-I", "-c", SERVER, address, identity.certificate_file, identity.key_file],
            env={"PATH": PATH}, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout.readline() == "ready\n"

    def close(self):
        self.process.kill()
        self.process.communicate(timeout=PATIENCE)


def accept(then=b"", accept=ACCEPT, more=""):
    """A handler that switches protocols, sends `then`, and echoes bytes."""

    def handle(request):
        request.send(("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: "
                      f"Upgrade\r\nSec-WebSocket-Accept: {accept}\r\n{more}\r\n").encode() + then)
        request.raw = b""
        while data := request.connection.read_some():
            request.raw += data
            request.send(data)
        request.hang_up()

    return handle


def shake(proxy, headers=None):
    connection = proxy.https("api.test")
    return connection, connection.get("/chat", HANDSHAKE | (headers or {}))


@pytest.mark.parametrize("with_credential", [False, True])
def test_a_real_client_and_server(behind, postern, origins, with_credential):
    server = origins.add(Server, "api.test")
    config = config_with(postern) if with_credential else {"allow": ["api.test"]}
    result = behind(PYTHON, "-I", "-c", CLIENT, behind.mode, **config)
    assert result.returncode == 0, result.stderr
    if with_credential:
        assert server.process.stdout.readline() == f"Bearer {SECRET}\n"
        assert json.loads(result.stdout) == [f"Bearer {'*' * len(SECRET)}.", 0, 1000]
    else:
        assert json.loads(result.stdout) == [".", 1, 1000]
    assert postern.record("request", path="/chat")["websocket"] is True
    closed = postern.record("close", status=101)
    assert closed["bytes_in"] > 3 << 20 and closed["bytes_out"] > 3 << 20


def test_nodes_own_websocket(behind, postern, origins):
    origins.add(Server, "api.test")
    result = behind(need_new_node(), "-e", NODE_CLIENT, allow=["api.test"], **WITH_TOOLS)
    assert stdout_of(result) == ".\necho\n"
    assert postern.record("request", path="/chat")["websocket"] is True


@pytest.mark.parametrize("allow,deny,reason", [
    ({"methods": ["GET", "HEAD"]}, None, "not_allowed"),
    ({"methods": ["POST"]}, None, "not_allowed"),
    ({"websocket": False}, None, "not_allowed"),
    ({"paths": ["/other"], "websocket": True}, None, "not_allowed"),
    ({"methods": ["GET"], "websocket": True}, None, None),
    ({"methods": ["GET", "POST"]}, None, None),
    ({"paths": ["/chat"]}, ["DELETE"], None),
    ({"websocket": True}, ["POST"], "denied_by_rule"),
    ({}, ["GET"], "denied_by_rule")])
def test_which_rules_cover_a_socket(postern, origin, allow, deny, reason):
    origin.route("/chat", accept())
    proxy = postern.serve(policy={"allow": [{"host": "api.test"} | allow],
                                  "deny": [{"host": "api.test", "methods": deny}] if deny else []})
    _, reply = shake(proxy)
    assert (reply.status, reply.reason) == (403 if reason else 101, reason)
    explained = json.loads(
        postern.cli("explain", "-c", postern.config_file, "--json", "wss://api.test/chat").stdout)
    assert explained["reason"] == (reason or "allowed")
    if reason:
        origin.assert_untouched()
    if reason == "not_allowed":
        assert explained["suggestion"] in reply.text and "websocket: true" in reply.text
        postern.output("explain", "--allow", explained["suggestion"], "wss://api.test/chat")


def test_only_an_allow_rule_takes_the_key(postern):
    result = postern.cli("explain", "--deny", "{host: api.test, websocket: true}", "api.test")
    assert result.returncode == 2 and "websocket: false" in result.stderr


def test_a_yes_to_a_get_is_no_yes_to_a_socket(postern, origin):
    proxy = postern.serve(policy={"ask": ["api.test"], "no_approver": "hold"})
    connection = proxy.https("api.test")
    for headers, status in (({}, 200), (HANDSHAKE, 101)):
        connection.send_request("GET", "/chat", headers)
        question = Control(postern).question()
        assert ("websocket: true" in question["rule"]) == (status == 101)
        postern.output("answer", question["id"], "session")
        assert connection.read_reply().status == status
        origin.route("/chat", accept())


def test_a_credential_for_reading_does_not_open_a_socket(postern, origin):
    proxy = serve_with(postern, hosts=[{"host": "api.test", "methods": ["GET"]}])
    assert shake(proxy, bearer(proxy))[1].reason == "credential_misuse"
    origin.assert_untouched()


@pytest.mark.parametrize("change", [
    {"Upgrade": "websocket, h2c"}, {"Sec-WebSocket-Key": "short"}, {"Sec-WebSocket-Version": "8"},
    {"Connection": "keep-alive"}], ids=str)
def test_anything_less_than_a_handshake_is_not_upgraded(postern, origin, change):
    origin.route("/chat", accept())
    _, reply = shake(postern.serve(allow=["api.test"]), change)
    assert reply.reason == "origin_failed" and origin.requests[0].header("Upgrade") is None


def test_early_bytes_do_not_pass_an_unproven_101(postern, origin):
    origin.route("/chat", accept(accept="AAAA"))
    connection = postern.serve(allow=[{"host": "api.test", "paths": ["/chat"]}]).https("api.test")
    connection.send_request("GET", "/chat", HANDSHAKE)
    connection.send_request("GET", "/hidden")
    assert connection.read_reply().reason == "origin_failed"
    assert connection.read_reply().reason == "not_allowed"
    assert origin.connections[0].closed.wait(PATIENCE) and origin.requests[0].raw == b""


def test_after_a_declined_handshake_requests_are_still_judged(postern, origin):
    connection, reply = shake(postern.serve(allow=[{"host": "api.test", "paths": ["/chat"]}]))
    assert reply.text == origin.greeting
    assert connection.get("/hidden").reason == "not_allowed" and len(origin.requests) == 1


def test_a_socket_closes_when_its_rule_becomes_read_only(postern, origin):
    origin.route("/chat", accept(then=b"early"))
    connection, _ = shake(postern.serve(allow=["api.test"]))
    connection.send(b"late")
    assert connection.read(9) == b"earlylate"
    postern.output("session", "deny", "default", "{host: api.test, methods: [POST]}")
    assert connection.read_to_end() == b"" and origin.connections[0].closed.wait(PATIENCE)
    assert postern.record("close", status=101)["reason"] == "revoked"


def test_a_secret_is_masked_across_fragments_and_in_control_frames(postern, origin):
    secret = SECRET.encode()
    sent = (frame(TEXT, b"a " + secret[:9]) + frame(FINAL | PING, secret) + frame(0, secret[9:12])
            + frame(FINAL, secret[12:]) + frame(FINAL | BINARY, secret[:6]))
    stars = b"*" * len(secret)
    expected = (frame(TEXT, b"a ") + frame(FINAL | PING, stars) + frame(FINAL, stars)
                + frame(FINAL | BINARY, secret[:6]))
    origin.route("/chat", accept(then=sent))
    proxy = serve_with(postern)
    connection, _ = shake(proxy, bearer(proxy) | {"Sec-WebSocket-Extensions": "permessage-deflate"})
    assert connection.read(len(expected)) == expected
    assert origin.requests[0].header("Sec-WebSocket-Extensions") is None


@pytest.mark.parametrize("answer", [
    {"more": "Sec-WebSocket-Extensions: permessage-deflate\r\n"},
    {"then": frame(FINAL | 0x40 | TEXT, b"hidden")}, {"then": b"\x81\x86\0\0\0\0hidden"},
    {"then": frame(FINAL, b"hidden")}], ids=["extension", "compressed", "scrambled", "stray"])
def test_what_cannot_be_masked_does_not_pass(postern, origin, answer):
    origin.route("/chat", accept(**answer))
    proxy = serve_with(postern)
    connection = proxy.https("api.test")
    connection.send_request("GET", "/chat", HANDSHAKE | bearer(proxy))
    assert postern.record("close")["reason"] == "origin_failed"
    if "more" in answer:
        assert connection.read_reply().status == 502
    else:
        assert b"hidden" not in connection.read_to_end()


def test_a_frame_that_cannot_be_masked_ends_the_socket_even_behind_a_good_one(postern, origin):
    origin.route("/chat", accept())
    proxy = serve_with(postern)
    connection, _ = shake(proxy, bearer(proxy))
    connection.send(frame(FINAL | TEXT, b"shown") + frame(FINAL, b"hidden"))
    assert b"hidden" not in connection.read_to_end()
    assert "out of order" in postern.record("close")["detail"]


def test_a_socket_that_the_client_resets_says_so(postern, origin):
    origin.route("/chat", accept())
    shake(postern.serve(allow=["api.test"]))[0].reset()
    assert "the client's connection broke" in postern.record("close")["detail"]
