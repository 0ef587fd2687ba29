"""Which connection to an origin a request gets, and when it is sent again."""

import base64
import random
import struct
import time

import pytest
from support import PATIENCE, need, wait_for
from support.protocols.http2 import Nghttpd, Peer, ScriptedOrigin, connect

CHALLENGE = base64.b64encode(
    b"NTLMSSP\0" + struct.pack("<IHHII", 2, 0, 0, 48, 0x201) + b"8 bytes." + bytes(16)).decode()


def serve(postern):
    return postern.serve(allow=["api.test"])


def gives_up_after(seconds, headers):
    """Like an origin behind a gateway: it says nothing until the next request comes."""

    def handle(request):
        now = time.monotonic()
        if now - getattr(request.connection, "answered", now) > seconds:
            return request.connection.reset()
        request.connection.answered = now
        request.reply("done", headers=headers)

    return handle


@pytest.mark.parametrize("headers, same_client", [
    ({"Keep-Alive": "timeout=1"}, False), ({"Keep-Alive": "max=9, timeout=1"}, True), ({}, False)])
def test_a_post_gets_no_connection_that_the_origin_has_given_up(
        postern, origin, headers, same_client):
    origin.route("/", gives_up_after(1, headers))
    proxy = serve(postern)
    client = proxy.https("api.test")
    assert client.get().text == "done"
    if not same_client:
        client.close()
    time.sleep(1.2)
    client = client if same_client else proxy.https("api.test")
    assert client.request("POST", "/", body="once").text == "done"
    assert [request.method for request in origin.requests] == ["GET", "POST"]
    assert origin.connections[0].closed.wait(PATIENCE / 2)


@pytest.mark.parametrize("headers, same_client", [
    ({"Keep-Alive": "timeout=60"}, False), ({}, True)])
def test_a_post_after_a_pause_keeps_a_connection_that_is_promised_or_its_own(
        postern, origin, headers, same_client):
    origin.route("/", lambda request: request.reply(headers=headers))
    proxy = serve(postern)
    client = proxy.https("api.test")
    client.get()
    time.sleep(0.6)
    client = client if same_client else proxy.https("api.test")
    assert client.request("POST", "/", body="a").status == 200 and len(origin.connections) == 1


# An origin that speaks only HTTP/2

@pytest.mark.parametrize("scheme, size, flags", [
    ("https", 5000, []), ("https", 3 << 20, []), ("http", 5000, []),
    ("https", 5000, ["-H", "Transfer-Encoding: chunked"])])
def test_a_first_post_reaches_it(postern, origins, scheme, size, flags):
    origins.add(Nghttpd, "api.test")
    body = random.Random(size).randbytes(size)
    result = serve(postern).client(need("curl"), "-sS", "--http1.1", "--data-binary", "@-", *flags,
                                   f"{scheme}://api.test/", input=body)
    assert result.returncode == 0 and result.stdout == body, result.stdout[:300]


@pytest.mark.parametrize("head_time", [None, 1.5])
def test_a_post_that_an_origin_of_both_versions_may_have_read_is_not_sent_again(
        postern, origin, head_time):
    origin.context.set_alpn_protocols(["h2"])  # so it chooses nothing for HTTP/1.1
    origin.route("/order", lambda request: (request.read_body(), request.hang_up()))
    serve_http1, streams = origin._serve_http, []

    def either(connection):
        if connection.socket.selected_alpn_protocol() != "h2":
            if head_time and origin.requests:  # it closes in silence when a head takes too long
                return time.sleep(head_time)
            return serve_http1(connection)
        peer = Peer(connection, client=False)
        streams.extend(peer.until(lambda: peer.streams))

    origin.listen(8443, either, tls=True)
    proxy = postern.serve(allow=["api.test:8443"])
    reply = proxy.request("POST", "https://api.test:8443/order", body="once")
    assert reply.reason == "origin_failed" and len(origin.connections) == 3
    assert [request.body for request in origin.requests] == [b"once"] and not streams


# A login that belongs to the connection

def log_connections_in(request):
    """Takes `SCHEME hello NAME` and then `SCHEME proof NAME`, and greets whoever has logged in."""
    connection = request.connection
    _, step, name = (request.header("Authorization") or "- - -").split()
    if step == "hello":
        connection.greeted, connection.user = name, None
    elif step == "proof" and getattr(connection, "greeted", None) == name:
        connection.user = name
    user = getattr(connection, "user", None)
    request.reply(user or "", 200 if user else 401)


@pytest.mark.parametrize("scheme", ["NTLM", "negotiate"])
@pytest.mark.parametrize("version", ["1.1", "2"])
def test_interleaved_logins_each_keep_their_connection(postern, origin, scheme, version):
    origin.route("/", log_connections_in)
    proxy = serve(postern)
    clients = {name: proxy.https("api.test") if version == "1.1" else connect(proxy)
               for name in ("ann", "bob", "nobody")}

    def user_of(name, step=None):
        headers = [("authorization", f"{scheme} {step} {name}")] if step else []
        return bytes(clients[name].get("/", headers).body).decode()

    assert [user_of(name, "hello") for name in ("ann", "bob")] == ["", ""]
    assert [user_of(name, "proof") for name in ("ann", "bob")] == ["ann", "bob"]
    for _ in range(2):
        assert [user_of(name) for name in ("nobody", "ann", "bob")] == ["", "ann", "bob"]
    getattr(clients["ann"], "connection", clients["ann"]).close()
    assert origin.requests[0].connection.closed.wait(PATIENCE / 2)
    assert proxy.get(origin.url).status == 401 and user_of("bob") == "bob"


def test_a_login_has_an_http2_connection_of_its_own_too(postern, origins):
    origin, peers = origins.add(ScriptedOrigin, "api.test"), []
    origin.route("/", lambda peer, stream: (peers.append(peer), peer.reply(stream)))
    proxy = serve(postern)
    ann, nobody = connect(proxy), connect(proxy)
    for client, headers in ((nobody, []), (ann, [("authorization", "Negotiate YQ==")]),
                            (nobody, []), (ann, [])):
        assert client.get("/", headers).status == 200
    assert [peers.index(peer) for peer in peers] == [0, 1, 0, 1]
    ann.connection.close()
    wait_for(peers[1].connection.closed.is_set)


def test_curl_logs_in_by_ntlm_and_the_next_curl_does_not_inherit_that(postern, origin):
    @origin.route("/")
    def ntlm(request):
        token = base64.b64decode((request.header("Authorization") or " ").split(" ")[1])
        state = request.connection.__dict__
        if token[8:9] == b"\1":
            state["challenged"] = True
            return request.reply(status=401, headers={"WWW-Authenticate": f"NTLM {CHALLENGE}"})
        if token[8:9] == b"\3" and state.get("challenged"):
            state["user"] = "ann"
        request.reply(state.get("user", "nobody"))

    proxy, curl = serve(postern), need("curl")
    assert proxy.client(curl, "-sS", "--ntlm", "-u", "ann:made-up", origin.url).stdout == "ann"
    assert proxy.client(curl, "-sS", "--http1.1", origin.url).stdout == "nobody"


# Upgrades

@pytest.mark.parametrize("scheme, protocol, cure", [
    ("https", "SPDY/3.1", "{host: api.test:443, protocol: tls}"),
    ("http", "tcp", "{host: api.test:80, protocol: tcp}")])
def test_another_upgrade_is_refused_with_a_cure_that_works(postern, origin, scheme, protocol, cure):
    command = [need("curl"), "-sSk", "--http1.1", "-X", "POST", "-H", "Connection: Upgrade", "-H",
               f"Upgrade: {protocol}", f"{scheme}://api.test/exec"]
    text = postern.run(*command, allow=["api.test"]).stdout
    assert "not_allowed" in text and protocol in text and f"--allow '{cure}'" in text
    origin.assert_untouched()
    postern.run(*command, allow=["api.test"], flags=["--allow", cure])
    assert origin.requests[0].header("Upgrade") == protocol


def test_the_policys_own_refusal_of_an_upgrade_comes_first(postern, origin):
    proxy = postern.serve(allow=["api.test"],
                          policy={"deny": [{"host": "api.test", "paths": ["/exec"]}]})
    reply = proxy.get("https://api.test/exec", {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"})
    assert reply.reason == "denied_by_rule" and "--allow" not in reply.text
    origin.assert_untouched()


@pytest.mark.parametrize("offer", ["h2c", "TLS/1.2", "TLS/1.0, HTTP/1.1"])
def test_a_mere_offer_to_upgrade_is_dropped(postern, origin, offer):
    reply = serve(postern).get("http://api.test/", {"Connection": "Upgrade", "Upgrade": offer})
    assert reply.text == origin.greeting and origin.requests[0].header("Upgrade") is None
