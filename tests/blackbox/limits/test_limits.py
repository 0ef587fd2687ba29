"""A session that floods its own listener meets a limit, and its neighbour is served throughout."""

import base64
import contextlib
import re
import resource
import ssl
import threading
import zlib

import pytest
from support import PATIENCE, missing, need, wait_for
from support.control import Control
from support.credentials import bearer, config_with
from support.guests.vsock import create_guest
from support.product import REPOSITORY
from support.protocols import http2
from support.proxy import socks_request
from support.services.origin import echo_bytes
from support.sessions import create

ANY = {"allow": ["*.test", {"host": "api.test:7000", "protocol": "tcp"}], "unlisted": "deny"}
SMALL = {"workers": 1, "session_memory": "8MiB"}
MEBIBYTE = bytes(1 << 20)


@contextlib.contextmanager
def served_throughout(neighbour, origin):
    """Asks for a page again and again, from before the block until after it."""
    done, outcomes = threading.Event(), []

    def ask():
        try:
            outcomes.append(neighbour.get(origin.url).status)
        except OSError as error:
            outcomes.append(error)

    def keep_asking():
        while not done.wait(0.05):
            ask()

    ask()
    thread = threading.Thread(target=keep_asking)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    ask()
    assert set(outcomes) == {200}


def probe(proxy):
    """The reply to a request that needs no origin, or None if its connection is broken."""
    with proxy.dial("unlisted.example") as connection, contextlib.suppress(ConnectionError):
        with contextlib.suppress(ConnectionError):
            connection.send_request("GET", "http://unlisted.example/")
        return connection.read_reply()


def refusal_of(proxy):
    reply = probe(proxy)
    return reply.text if reply and (reply.status, reply.reason) == (429, "limit_exceeded") else ""


def wait_until_served(proxy):
    wait_for(lambda: (reply := probe(proxy)) and reply.reason == "not_allowed", "the recovery")


def open_connections(postern):
    return Control(postern).get("/v1/sessions/flooder/usage")["connections"]


def reset_all(proxy):
    for connection in proxy.connections:
        with contextlib.suppress(OSError):
            connection.reset()


def client_hello(name="api.test"):
    outgoing = ssl.MemoryBIO()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
        ssl.MemoryBIO(), outgoing, server_hostname=name)
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.do_handshake()
    return outgoing.read()


def endless(request):
    request.start_stream()
    while True:
        request.send_chunk(MEBIBYTE)


def slow_head(proxy):
    proxy.dial().send("GET http://api.test/ HTTP/1.1\r\nX: " + "y" * 60000)


def half_a_handshake(proxy):
    proxy.dial().send(b"CONNECT api.test:443 HTTP/1.1\r\nHost: api.test\r\n\r\n" + client_hello())


def unread_download(proxy):
    proxy.dial("api.test").send_request("GET", "http://api.test/endless")


def unread_streams(proxy):
    connection, reply = proxy.connect("api.test")
    if reply.status == 200:
        client = http2.Peer(connection.start_tls("api.test", None, alpn=["h2"]))
        for _ in range(4):
            client.start("/endless")


@pytest.mark.parametrize("stall", [slow_head, half_a_handshake, unread_download, unread_streams])
def test_what_stalls_counts_toward_its_sessions_memory(postern, origin, stall):
    origin.route("/endless", endless)
    neighbour = postern.serve(policy=ANY, daemon=SMALL)
    flooder = create(postern, "flooder")
    with served_throughout(neighbour, origin):
        for _ in range(300):
            with contextlib.suppress(OSError):
                stall(flooder)
            if refusal := refusal_of(flooder):
                break
        assert "daemon.session_memory" in refusal
        postern.record(session="flooder", reason="limit_exceeded")
    reset_all(flooder)
    wait_until_served(flooder)


def test_connections_that_are_already_open_cannot_pass_the_memory_limit(postern, origin):
    neighbour = postern.serve(policy=ANY, daemon=SMALL)
    flooder = create(postern, "flooder")
    connections = [flooder.tunnel("api.test", 80) for _ in range(400)]
    with served_throughout(neighbour, origin):
        for connection in connections:
            # The cut can come before a head's last piece is sent.
            with contextlib.suppress(ConnectionError):
                connection.send("GET / HTTP/1.1\r\nX: " + "y" * 60000)
        # Their heads alone would take 23 MiB.
        wait_for(lambda: open_connections(postern) < 200)


def test_half_closed_tunnels_are_charged_nothing(postern, origin):
    ended, done = threading.Semaphore(0), threading.Event()

    def stay_open(connection):
        connection.read_to_end()
        ended.release()
        done.wait()

    origin.listen(7000, stay_open)
    proxy = postern.serve(policy=ANY, daemon=SMALL)
    try:
        for _ in range(80):
            proxy.tunnel("api.test", 7000).half_close()
            assert ended.acquire(timeout=PATIENCE)
        assert proxy.get(origin.url).status == 200
    finally:
        done.set()


def test_tunnels_that_wait_for_their_origin_are_charged_little(postern, origin, dns):
    dns.default = "SILENT"
    postern.serve(allow=["api.test", {"host": "slow.test", "protocol": "tls"}], daemon=SMALL)
    proxy = create(postern, "busy")
    for _ in range(80):
        proxy.tunnel("slow.test").send(client_hello("slow.test"))
    assert proxy.get(origin.url).status == 200
    postern.output("session", "end", "busy")  # or the stop would wait for them


def test_a_session_leaves_descriptors_for_the_others(postern, origin):
    origin.listen(7000, echo_bytes)
    neighbour = postern.serve(policy=ANY, wrapper=[need("prlimit"), "--nofile=256"])
    flooder = create(postern, "flooder")
    early = [flooder.dial("api.test") for _ in range(2)]
    with served_throughout(neighbour, origin):
        for _ in range(300):
            flooder.dial()
        assert "its share of the 256" in refusal_of(flooder)
        reply = early[0].request("CONNECT", "api.test:7000")
        assert reply.reason == "connect_failed" and "its share" in reply.text
        assert all(connection.port != 7000 for connection in origin.connections)
        assert create(postern, "newcomer").get(origin.url).status == 200
    flooder.close_connections()
    wait_until_served(flooder)


def test_a_guest_gets_ten_thousand_connections(postern):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 16384:
        missing("this needs a hard limit of 16384 open files")
    postern.serve()
    guest = create_guest(postern)
    for _ in range(10_000):
        guest.dial()
    assert guest.dial().read_to_end() == b""
    assert "10000 connections" in postern.record(reason="limit_exceeded")["detail"]
    assert guest.connections[-2].get("http://postern.internal/").status == 200


def test_stalled_bulk_cannot_take_the_descriptors_that_are_left_for_others(postern, origin):
    stalled = threading.Semaphore(0)

    def send_until_stalled(connection):
        connection.socket.settimeout(0.5)
        with contextlib.suppress(TimeoutError):
            while True:
                connection.send(MEBIBYTE)
        stalled.release()
        connection.socket.settimeout(None)
        connection.read_to_end()

    origin.listen(7000, send_until_stalled)
    neighbour = postern.serve(policy=ANY, daemon={"workers": 1},
                              wrapper=[need("prlimit"), "--nofile=128"])
    flooder = create(postern, "flooder")
    # Each takes two sockets, and a pipe if it may have one.
    with contextlib.suppress(ConnectionError):
        while flooder.connect("api.test", 7000)[1].status == 200:
            pass
    for _ in origin.connections:
        assert stalled.acquire(timeout=PATIENCE)
    for _ in range(3):
        assert neighbour.https("api.test").get().status == 200


def test_when_every_session_floods_load_is_shed_and_the_daemon_recovers(postern, origin):
    daemon = postern.serve(policy=ANY, wrapper=[need("prlimit"), "--nofile=128"])
    flooders = [create(postern, f"flooder-{number}") for number in range(5)]
    kept = daemon.https("api.test")
    assert kept.get().status == 200
    for flooder in flooders:
        for _ in range(128):
            flooder.dial()
        # What is taken back from the others can leave room for a few more.
        wait_for(lambda: flooder.dial() and refusal_of(flooder), "a refusal")
    assert kept.get().status == 200
    for flooder in flooders:
        flooder.close_connections()
    for flooder in flooders:
        wait_until_served(flooder)
        assert flooder.get(origin.url).status == 200


def test_resets_and_new_names_cost_a_neighbour_nothing_and_leave_nothing(postern, origin):
    neighbour = postern.serve(policy=ANY, daemon=SMALL)
    flooder = create(postern, "flooder", "--listen", "127.0.0.1:0")
    with served_throughout(neighbour, origin):
        for number in range(150):
            flooder.tunnel(f"name-{number}.test").start_tls(f"name-{number}.test", None).reset()
            for stall in (slow_head, half_a_handshake, unread_download):
                stall(flooder)
                flooder.connections[-1].reset()
    wait_for(lambda: open_connections(postern) == 0)
    assert probe(flooder).reason == "not_allowed"


def test_a_compression_bomb_is_searched_in_passing(postern, origin):
    packer = zlib.compressobj(wbits=31)
    bomb = b"".join(packer.compress(MEBIBYTE) for _ in range(32)) + packer.flush()
    origin.route("/bomb", lambda request: request.reply(bomb, headers={"Content-Encoding": "gzip"}))
    neighbour = postern.serve(**config_with(postern), daemon=SMALL)
    flooder = create(postern, "flooder")
    with served_throughout(neighbour, origin):
        assert flooder.get(origin.url + "/bomb", bearer(flooder)).body == bomb


def test_names_that_get_no_answer_are_bounded_and_fail(postern, origins, dns):
    origin, dns.default = origins("api.test", via="dns"), "SILENT"
    neighbour = postern.serve(policy=ANY, daemon={"workers": 1})
    flooder = create(postern, "flooder")
    with served_throughout(neighbour, origin):
        for number in range(1025):
            flooder.dial("x").send(f"GET http://name-{number}.test/ HTTP/1.0\r\n\r\n")
        assert "too many other names" in postern.record("close", reason="dns_failed")["detail"]
    assert {connection.read_reply().reason for connection in flooder.connections} == {"dns_failed"}
    wait_for(lambda: flooder.get(origin.url).status == 200)


def test_wrong_passwords_are_logged_and_then_their_address_is_refused(postern, origin):
    proxy = postern.serve(allow=["api.test"], env={"POSTERN_LISTEN_PASSWORD": "made-up-password"})

    def by_http(password, source):
        login = base64.b64encode(f"me:{password}".encode()).decode()
        return proxy.dial("api.test", source).get(
            "http://api.test/", {"Proxy-Authorization": f"Basic {login}"}).status

    def by_socks(password, source):
        connection = proxy.dial("api.test", source)
        connection.send(b"\x05\x01\x02\x01\x02me" + bytes([len(password)]) + password.encode()
                        + socks_request("api.test", 80))
        connection.half_close()
        return connection.read_to_end().startswith(b"\x05\x02\x01\x00")

    for _ in range(12):
        assert proxy.dial("api.test", "127.5.0.1").get("http://api.test/").status == 407
    assert postern.audit(source="127.5.0.1") == []
    for _ in range(5):
        assert by_http("wrong", "127.5.0.1") == 407 and not by_socks("wrong", "127.5.0.1")
    wait_for(lambda: by_http("wrong", "127.5.0.1") == 429)
    assert by_http("made-up-password", "127.5.0.1") == 429
    assert not by_socks("made-up-password", "127.5.0.1")
    bare = base64.b64encode(b"made-up-password").decode()
    for value in (f"Basic {bare}", "Bearer made-up-password"):
        assert proxy.get("http://api.test/", {"Proxy-Authorization": value}).status == 407
    origin.assert_untouched()
    assert by_http("made-up-password", "127.5.0.2") == 200
    assert len(postern.audit(source="127.5.0.1", reason="bad_request")) >= 10


def test_the_manual_has_every_limit_with_its_value():
    header = (REPOSITORY / "proxy/core/limits.hpp").read_text()
    values = {}
    for kind, name, text in re.findall(r"inline constexpr (\S+) (\w+)(?: = |\{)([^;}]+)", header):
        number = eval(text.replace("'", ""), {}, dict(values))
        values[name] = number * 1000 if kind.endswith("::seconds") else number
    del values["kib"]

    units = {"": 1, "bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "ms": 1, "s": 1000, "min": 60_000}
    rows = re.findall(r"^\|[^|]+\| ([\d,]+) ?(\w*) \|.*\| `(\w+)` \|$",
                      (REPOSITORY / "docs/reference/limits.md").read_text(), re.MULTILINE)
    assert values == {name: int(count.replace(",", "")) * units[unit] for count, unit, name in rows}
