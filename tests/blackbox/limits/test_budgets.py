"""A budget bounds what a session can send, however it sends it."""

import contextlib

import pytest
from support import PATIENCE, wait_for
from support.protocols.wire import chunk
from support.services.origin import echo_bytes
from support.sessions import create, update
from protocols.test_websocket import accept, shake


def serve(postern, allow=("api.test",), **budget):
    return postern.serve(allow=list(allow), policy={"budget": budget})


def post(proxy, origin, size):
    return proxy.request("POST", origin.url + "/", body=b"x" * size)


def test_a_body_that_would_not_fit_never_starts(postern, origin):
    proxy = serve(postern, upload="10KiB")
    reply = post(proxy, origin, 11_000)
    assert (reply.status, reply.reason) == (429, "budget_exceeded")
    origin.assert_untouched()
    assert [post(proxy, origin, 4000).status for _ in range(3)] == [200, 200, 429]
    assert len(origin.requests) == 2


@pytest.mark.parametrize("path, headers", [("/?" + "x" * 3000, {}), ("/", {"X": "x" * 3000})],
                         ids=["url", "header"])
def test_urls_and_headers_count(postern, origin, path, headers):
    proxy = serve(postern, upload=7000)
    assert [proxy.get(origin.url + path, headers).status for _ in range(3)] == [200, 200, 429]
    assert len(origin.requests) == 2


def test_a_stream_is_cut_at_the_budget(postern, origin):
    received = []
    origin.route("/", lambda request: received.extend(map(len, request.pieces)))
    connection = serve(postern, upload=10_000).https("api.test")
    connection.send("POST / HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\n\r\n")
    connection.send(chunk(b"x" * 6000))
    wait_for(lambda: sum(received) == 6000, "the first chunk")
    connection.send(chunk(b"x" * 6000) + b"0\r\n\r\n")
    assert connection.read_reply().reason == "budget_exceeded"
    assert origin.connections[0].closed.wait(PATIENCE) and sum(received) <= 10_000
    assert postern.record("close")["reason"] == "budget_exceeded"


def test_a_tunnel_is_cut_at_the_budget(postern, origin):
    origin.listen(7000, echo_bytes)
    proxy = serve(postern, [{"host": "api.test:7000", "protocol": "tcp"}], upload=10_000)
    tunnel = proxy.tunnel("api.test", 7000)
    tunnel.send(b"x" * 6000)
    tunnel.read(6000)
    with contextlib.suppress(OSError):
        tunnel.send(b"x" * 6000)
    assert len(tunnel.read_to_end()) <= 4000
    closed = postern.record("close")
    assert closed["reason"] == "budget_exceeded" and closed["bytes_out"] <= 10_000


def test_a_websocket_is_cut_at_the_budget(postern, origin):
    origin.route("/chat", accept())
    connection, reply = shake(serve(postern, upload=10_000))
    assert reply.status == 101
    connection.send(b"x" * 6000)
    connection.read(6000)
    connection.send(b"x" * 6000)
    assert postern.record("close")["reason"] == "budget_exceeded"
    assert origin.connections[0].closed.wait(PATIENCE) and len(origin.requests[0].raw) <= 10_000


def test_each_host_has_its_own_account(postern, origin, origins):
    other = origins("other.test")
    proxy = serve(postern, ["api.test", "other.test"], upload_per_host="5kB")
    assert [post(proxy, each, 3000).status for each in (origin, origin, other)] == [200, 429, 200]
    assert len(origin.requests) == 1


def test_requests_per_minute_counts_requests_on_one_connection(postern, origin):
    connection = serve(postern, requests_per_minute=3).https("api.test")
    assert [connection.get().status for _ in range(4)] == [200, 200, 200, 429]
    assert len(origin.requests) == 3


def test_a_connection_past_the_budget_waits_for_another_to_close(postern, origin):
    proxy = serve(postern, connections=2)
    first, second, third = (proxy.https("api.test") for _ in range(3))
    assert [each.get().status for each in (first, second, third)] == [200, 200, 429]
    assert len(origin.requests) == 2
    first.close()
    wait_for(lambda: third.get().status == 200, "the freed place")


def test_a_session_can_lower_the_configs_budget_but_not_raise_or_refill_it(postern, origin):
    serve(postern, upload=10_000)
    lower = create(postern, "lower", policy={"allow": ["api.test"], "budget": {"upload": 1000}})
    roomy = {"allow": ["api.test"], "budget": {"upload": "1GiB"}}
    higher = create(postern, "higher", policy=roomy)
    assert [post(each, origin, 6000).status for each in (lower, higher)] == [429, 200]
    assert update(postern, "higher", roomy).returncode == 0
    assert post(higher, origin, 6000).status == 429 and len(origin.requests) == 1


def test_a_budget_holds_under_run(postern, origin):
    result = postern.run("curl", "-sS", "-d", "x" * 3000, origin.url, origin.url,
                         allow=["api.test"], policy={"budget": {"upload": 5000}})
    assert result.stdout.startswith(origin.greeting) and "budget_exceeded" in result.stdout
    assert "budget_exceeded" in result.stderr and len(origin.requests) == 1


@pytest.mark.parametrize("budget, cause", [
    ({"upload": "lots"}, "not a size"), ({"upload": -1}, "not a size"),
    ({"upload": "5 parsecs"}, "not a size"), ({"upload": "99999999TiB"}, "not a size"),
    ({"connections": 1.5}, "not a count"), ({"uplod": 1}, "did you mean 'upload'"),
])
def test_a_bad_budget_is_refused(postern, budget, cause):
    result = postern.cli("check", "-c", postern.configure(policy={"budget": budget}))
    assert result.returncode == 2 and cause in result.stderr
