"""Nothing leaves unlogged, and the log holds nothing that it shouldn't."""

import hashlib
import json
import re
import stat

import pytest
from support import need, wait_for
from support.services.origin import echo_bytes

TCP_RULE = {"host": "api.test:5432", "protocol": "tcp"}


def log_files(postern):
    return sorted(postern.state.glob("audit/*.jsonl"))


def test_a_request_has_a_decision_and_a_close(postern, origin):
    origin.route("/v1/run", lambda request: request.reply(
        "r" * 5000, status=201, headers={"X-Request-Id": "req_81"}))
    proxy = postern.serve(allow=["api.test"])
    proxy.request("POST", "https://api.test/v1/run", body="q" * 3000)

    close = proxy.record("close")
    [decision] = proxy.audit("request")
    assert decision.items() >= {
        "v": 1, "session": "default", "decision": "allow", "reason": "allowed", "rule": "api.test",
        "host": "api.test", "port": 443, "method": "POST", "path": "/v1/run",
        "inspected": True}.items()
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", decision["time"])
    assert decision["id"].startswith(decision["session_id"])
    assert isinstance(decision["policy"], int)
    assert close.items() >= {
        "v": 1, "id": decision["id"], "session": "default", "address": origin.address,
        "status": 201, "origin_request_id": "req_81"}.items()
    assert 3000 <= close["bytes_out"] < 3500 and 5000 <= close["bytes_in"] < 5500
    assert close["duration_ms"] >= 0 and close["seq"] > decision["seq"]


def test_a_tunnel_has_a_decision_and_a_close(postern, origin):
    origin.listen(5432, lambda connection: connection.send(connection.read(3) * 5))
    proxy = postern.serve(allow=[TCP_RULE])
    with proxy.tunnel("api.test", 5432) as connection:
        connection.send("abc")
        connection.read_to_end()
    decision = proxy.record("tunnel", decision="allow", host="api.test", port=5432, inspected=False)
    close = proxy.record("close", id=decision["id"])
    assert (close["bytes_out"], close["bytes_in"]) == (3, 15)


def test_a_denial_has_its_rule_and_no_close(postern, origin):
    proxy = postern.serve(policy={"deny": ["*.test"]})
    proxy.get("http://api.test/a")
    proxy.stop()
    [denial] = proxy.audit("request")
    assert denial.items() >= {"decision": "deny", "reason": "denied_by_rule", "rule": "*.test",
                              "host": "api.test", "port": 80, "path": "/a"}.items()
    assert proxy.audit("close") == []
    origin.assert_untouched()


def test_a_failure_after_the_decision_is_in_the_close(postern):
    proxy = postern.serve(allow=["unknown.test"])
    proxy.get("https://unknown.test/")
    decision = proxy.record("request", decision="allow")
    assert proxy.record("close", id=decision["id"])["reason"] == "dns_failed"


def test_flows_that_are_open_at_the_end_get_their_close(postern, origin):
    origin.listen(5432, echo_bytes)
    origin.route("/", lambda request: (request.start_stream(), request.connection.read_to_end()))
    proxy = postern.serve(allow=["api.test", TCP_RULE])
    proxy.tunnel("api.test", 5432)
    download = proxy.https("api.test")
    download.send_request("GET", "/")
    download.read_head()
    proxy.stop()
    opened = {record["id"] for record in proxy.audit(decision="allow")}
    assert len(opened) == 2 and {record["id"] for record in proxy.audit("close")} == opened


def test_records_are_numbered_and_chained(postern, origin):
    for _ in range(2):
        proxy = postern.serve(allow=["api.test"], policy={"unlisted": "deny"})
        connection = proxy.https("api.test")
        for _ in range(3):
            connection.get()
            proxy.get("http://unlisted.test/")
        proxy.stop()

    assert len(log_files(postern)) == 2
    for path in log_files(postern):
        assert stat.S_IMODE(path.stat().st_mode) & 0o027 == 0
        *lines, rest = path.read_bytes().split(b"\n")
        assert rest == b"" and len(lines) >= 9
        for before, line in zip(lines, lines[1:]):
            previous, record = json.loads(before), json.loads(line)
            assert (record["stream"], record["seq"]) == (previous["stream"], previous["seq"] + 1)
            assert record["prev"] == hashlib.sha256(before).hexdigest()
    ids = [record["id"] for record in postern.audit("request")]
    assert len(set(ids)) == len(ids) == 12


def test_the_decision_is_in_the_file_before_the_look_up_and_the_connection(postern, origins, dns):
    origin = origins("api.test", via=None)
    logged_at_look_up, logged_at_request = [], []

    def resolve(_):
        logged_at_look_up.append(len(postern.audit(decision="allow")))
        return [origin.address]

    @origin.route("/*")
    def look(request):
        logged_at_request.append(len(postern.audit("request", path=request.path)))
        request.reply()

    dns.records["api.test"] = resolve
    connection = postern.serve(allow=["api.test"]).https("api.test")
    for number in range(20):
        connection.get(f"/{number}")
    assert set(logged_at_look_up) == {1}
    assert logged_at_request == [1] * 20


def test_a_tunnels_decision_is_in_the_file_before_the_connection(postern, origin):
    origin.listen(5432, lambda connection: connection.send(str(len(postern.audit("tunnel")))))
    assert postern.serve(allow=[TCP_RULE]).tunnel("api.test", 5432).read_to_end() == b"1"


def test_no_query_value_field_or_body_is_logged(postern, origin):
    proxy = postern.serve(allow=[{"host": "api.test", "paths": ["/echo"]}])
    for url in ("https://api.test/echo", "https://api.test/refused", "http://api.test/echo",
                "http://unlisted.test/", "http://api.test/\x01", "http://private:x@api.test/"):
        proxy.request("POST", url + "?k=private", {"Cookie": "private"}, "private")
    proxy.stop()
    assert len(proxy.audit(decision="allow")) == 2 and len(proxy.audit(decision="deny")) == 4
    assert b"private" not in b"".join(path.read_bytes() for path in log_files(postern))


@pytest.mark.parametrize("allowed", ["/**", "/other"])
def test_a_long_path_is_cut(postern, origin, allowed):
    proxy = postern.serve(allow=[{"host": "api.test", "paths": [allowed]}])
    proxy.get("https://api.test/" + "a" * 30000)
    record = proxy.record("request")
    assert record["path"].startswith("/aaa") and len(record["path"]) <= 1024
    assert len(json.dumps(record)) < 4096


def test_a_path_cannot_break_the_log(postern, origin):
    proxy = postern.serve(allow=["api.test"])
    proxy.get('https://api.test/","decision":"deny\\\xff\xc3')
    assert proxy.record("request")["decision"] == "allow"
    assert proxy.record("close")


def test_a_run_says_who_ran_what_and_where(postern):
    assert postern.run("true", flags=["--name", "build-7"]).returncode == 0
    text = json.dumps(postern.record("session", session="build-7"))
    for part in ('"node"', '"user"', str(postern.work), "true"):
        assert part in text


def test_the_directory_can_be_chosen(postern, origin):
    directory = postern.root / "elsewhere"
    postern.serve(allow=["api.test"], audit={"dir": directory}).get(origin.url)
    assert '"api.test"' in wait_for(lambda: list(directory.glob("*.jsonl")))[0].read_text()
    assert log_files(postern) == []


def test_a_log_that_cannot_grow_stops_the_traffic(postern, origins, dns):
    origin, late = origins("api.test"), origins("late.test", via="dns")
    late.listen(5432, echo_bytes)
    # The limit also applies to the CA bundle that the daemon writes, and so has to exceed it.
    proxy = postern.serve(
        allow=["api.test", "late.test", {"host": "late.test:5432", "protocol": "tcp"}],
        wrapper=[need("prlimit"), f"--fsize={1 << 20}"])
    connection = proxy.https("api.test")
    replies = (connection.get(f"/{number}/" + "a" * 900) for number in range(2000))
    refusal = next(reply for reply in replies if reply.status != 200)

    assert (refusal.status, refusal.reason) == (503, "audit_unavailable")
    logged = {record["path"] for record in proxy.audit("request", decision="allow")}
    assert {request.path for request in origin.requests} <= logged
    assert proxy.get(late.url + "/" + "a" * 900).reason == "audit_unavailable"
    assert proxy.connect("late.test", 5432)[1].reason == "audit_unavailable"
    assert dns.queries == []
    late.assert_untouched()
    assert "audit" in proxy.log.read_text()
