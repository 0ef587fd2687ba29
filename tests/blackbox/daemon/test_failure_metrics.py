"""Failures and latencies show in the metrics, and in the probes."""

import socket
import threading

import pytest
from support import need, wait_for
from support.control import Control
from support.credentials import bearer, config_with
from support.host import roles, stopped
from support.metrics import PORT, counted, metrics_port, parse, samples, scrape
from support.protocols import postgres as pg
from support.services.origin import raw, stream
from support.services.otlp import Collector
from support.sessions import create
from audit.test_audit_faults import disk, fill  # noqa: F401
from policy.test_revocation import download
from protocols.test_ssh_git import FETCH, WHOLE, Client, config, forge  # noqa: F401


def failures(postern):
    return counted(postern, "failures_total")


def test_each_series_is_there_from_the_start_and_no_sandbox_adds_one(postern, origin):
    daemon = postern.serve(allow=["api.test", "*.gone.test"],
                           hooks={"evasion": {"command": ["false"]}})
    first = samples(postern)
    assert {key for key, value in first.items() if key[0].endswith("_total") and value} == {
        ("sessions_started_total",)}
    origin.route("/odd", raw("HTTP/1.1 799 Odd\r\nContent-Length: 0\r\n\r\n"))
    session = create(postern, "a", "--label", "team=red")
    for url in (origin.url, origin.url + "odd", "https://a.gone.test/", "https://other.test/"):
        session.get(url)
    assert session.https("api.test").get(headers={"Host": "b.test"}).reason == "fronting_host"
    postern.output("session", "end", "a")
    postern.output("reload")
    wait_for(lambda: "hook failed" in daemon.log.read_text(), "the hook")
    last = samples(postern)
    assert last.keys() == first.keys()
    assert last["hook_failures_total", "evasion"] == last["config_reloads_total", "ok"] == 1


def test_http_failures_are_counted_by_reason(postern, origin, origins, pki):
    origins("posing.test", identity=pki.issue("api.test"))
    origin.route("/cut", raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart", close=True))
    origin.route("/down", lambda request: request.reply("", 503))
    daemon = postern.serve(**config_with(
        postern, allow=["api.test", "api.test:81", "gone.test", "posing.test"],
        source={"type": "command", "argv": ["false"]}))
    assert daemon.get("http://api.test:81/").reason == "connect_failed"
    assert daemon.get("https://gone.test/").reason == "dns_failed"
    assert daemon.get("https://posing.test/").reason == "origin_tls_failed"
    assert daemon.get(origin.url, bearer(daemon)).reason == "credential_unavailable"
    with pytest.raises(OSError):
        daemon.get("https://api.test/cut")
    assert [daemon.get(f"https://api.test/{path}").status for path in ("", "down")] == [200, 503]
    assert daemon.get("https://other.test/").status == 403
    assert failures(postern) == {("http", reason): 1 for reason in (
        "connect_failed", "dns_failed", "origin_tls_failed", "credential_unavailable",
        "origin_failed")}
    assert counted(postern, "decisions_total") == {("allow", "allowed"): 7,
                                                   ("deny", "no_approver"): 1}
    wait_for(lambda: counted(postern, "origin_replies_total") == {("2xx",): 2, ("5xx",): 1})


def test_tunnels_and_databases_count_under_their_protocols(postern, origin):
    origin.listen(7000, lambda connection: connection.read(1) and connection.reset())
    daemon = postern.serve(**config_with(
        postern, hosts=["api.test:5432"], user="app", plaintext=True, allow=[
            {"host": f"api.test:{port}", "protocol": protocol} for port, protocol in
            [(7000, "tcp"), (7001, "tcp"), (7002, "tls"), (5432, "postgres")]]))
    daemon.tunnel("api.test", 7000).send("x")
    assert daemon.connect("api.test", 7001)[1].reason == "connect_failed"
    with pytest.raises(OSError):
        daemon.https("api.test", 7002)
    database = daemon.tunnel("api.test", 5432)
    database.send(pg.startup("user", "app", "database", "shop"))
    pg.log_in(database, daemon.env["KEY"])
    wait_for(lambda: len(failures(postern)) == 4, "four failures")
    assert failures(postern) == {
        ("tcp", "origin_failed"): 1, ("tcp", "connect_failed"): 1, ("tls", "connect_failed"): 1,
        ("postgres", "connect_failed"): 1}


def test_an_unknown_host_key_counts_under_ssh(postern, forge):  # noqa: F811
    (postern.home / ".ssh/known_hosts").write_text("")
    client = Client(postern, postern.serve(**config(forge, WHOLE)))
    assert "host_key_failed" in client.ssh("git@git.test", FETCH).stderr
    assert failures(postern) == {("ssh", "host_key_failed"): 1}


def test_a_dead_resolver_counts_under_dns(postern):
    script = f"{need('dig')} +tries=1 +time=20 TXT api.test >/dev/null; echo done; exec cat"
    file = postern.configure(allow=["api.test"], network={"dns": ["127.0.0.1:1"]})
    run = postern.start("run", "-c", file, "--", "sh", "-c", script, stdin=-1, stdout=-1)
    assert run.stdout.readline() == b"done\n"
    assert failures(postern) == {("dns", "dns_failed"): 1}
    run.communicate()


def test_a_revoked_flow_is_no_failure_and_its_bytes_count_while_it_is_open(postern, origin):
    running = download(postern.serve(allow=["api.test"]), origin)
    during = samples(postern)
    assert during["flows",] == 1 and during["received_bytes_total",] > 0
    postern.output("session", "deny", "default", "api.test")
    running.assert_cut()
    after = samples(postern)
    assert after["flows",] == 0
    assert after["received_bytes_total",] >= during["received_bytes_total",]
    assert failures(postern) == {} and counted(postern, "interruptions_total") == {("revoked",): 1}


def test_each_step_is_timed_once_and_workers_add_up(postern, origin):
    daemon = postern.serve(daemon={"workers": 2}, **config_with(postern))
    for session in (daemon, create(postern, "a")):
        connection = session.https("api.test")
        assert [connection.get("/", bearer(session)).status for _ in range(3)] == [200] * 3
    found = samples(postern)
    assert found["workers",] == 2
    for name, labels, count in [("decision", (), 6), ("origin_reply", (), 6), ("lease", (), 2),
                                *(("dial", (step,), 2) for step in ("dns", "connect", "tls"))]:
        buckets = [value for key, value in found.items()
                   if key[:-1] == (f"{name}_seconds_bucket", *labels)]
        assert buckets == sorted(buckets), name
        assert buckets[-1] == found[(f"{name}_seconds_count", *labels)] == count, name
    assert found["origin_reply_seconds_sum",] > 0


def test_a_reply_is_timed_to_its_head(postern, origin):
    finish = threading.Event()
    origin.route("/stream", stream("first", finish, "last"))
    connection = postern.serve(allow=["api.test"]).https("api.test")
    connection.send_request("GET", "/stream")
    assert connection.read_head().status == 200
    assert samples(postern)["origin_reply_seconds_count",] == 1
    finish.set()


def test_a_failed_restore_is_counted(postern):
    daemon = postern.serve()
    session = create(postern, "a", "--listen", "0")
    daemon.stop()
    with socket.create_server(("127.0.0.1", session.port)):
        postern.serve()
        found = samples(postern)
        assert found["sessions", "failed"] == 1 and found["session_restore_failures_total",] >= 1


def test_shipping_lag_grows_in_an_outage_and_a_reload_brings_a_new_token(postern, origins):
    collector, token = Collector(origins("collector.test")), postern.root / "token"
    collector.refuse = lambda request: (
        request.header("X-Token") != "new" and (request.reply("", 401) or True))
    token.write_text("old\n")
    postern.serve(audit={"otlp": {"endpoint": "https://collector.test", "headers": {
        "X-Token": {"type": "file", "path": token}}}})
    wait_for(lambda: samples(postern)["audit_shipping_lag_seconds",] >= 1, "the lag")
    wait_for(lambda: samples(postern)["audit_shipping_failures_total",] == 1, "the failure")
    assert samples(postern)["audit_shipped_records_total",] == 0
    token.write_text("new\n")
    assert postern.json("reload")["needs_restart"] == []
    wait_for(lambda: samples(postern)["audit_shipped_records_total",] == len(collector.records) > 0)
    wait_for(lambda: samples(postern)["audit_shipping_lag_seconds",] == 0, "no lag")


def test_a_full_audit_disk_fails_readiness_with_no_traffic(postern, origin, disk):  # noqa: F811
    daemon = postern.serve(allow=["api.test"], **PORT)
    port, control = metrics_port(daemon), Control(postern)
    assert scrape(port, "/ready").status == 200
    fill(disk)
    ready, alive = scrape(port, "/ready"), scrape(port, "/health")
    assert (ready.status, alive.status) == (503, 200)
    assert ready.text == alive.text and ready.text.startswith("audit_unavailable: ")
    health = control.get("/v1/health")
    assert (health["status"], health["problems"][0]["error"]) == ("failing", "audit_unavailable")
    found = samples(postern)
    assert found["ready",] == found["audit_writable",] == found["audit_disk_free_bytes",] == 0
    assert found["audit_outages_total",] == 1 and found["audit_disk_size_bytes",] == 2 << 20
    origin.assert_untouched()
    (disk / "filler").unlink()
    wait_for(lambda: control.get("/v1/health")["status"] == "ok", "health, with nobody probing")
    assert scrape(port, "/ready").text == "ok\n" and daemon.get(origin.url).status == 200


def test_the_records_of_a_removed_file_count_as_lost(postern):
    postern.serve()
    postern.record("session")
    for path in postern.state.glob("audit/*.jsonl"):
        path.unlink()
    lost = postern.record("gap")["lost"]
    assert samples(postern)["audit_lost_records_total",] == lost > 0


def test_a_scrape_is_answered_while_the_proxy_and_the_broker_are_stuck(postern, origin):
    daemon = postern.serve(allow=["api.test"], **PORT)
    port, pids = metrics_port(daemon), roles(postern, daemon.process)
    assert daemon.get(origin.url).status == 200
    assert counted(postern, "decisions_total") == {("allow", "allowed"): 1}
    with stopped(pids["proxy"]), stopped(pids["broker"]):
        assert parse(scrape(port, "/metrics").text)["decisions_total", "allow", "allowed"] == 1
        wait_for(lambda: counted(postern, "stuck") == {("worker",): 1, ("broker",): 1}, "both")
        ready = scrape(port, "/ready")
        assert ready.status == 503 and "worker_stuck" in ready.text and "broker_stuck" in ready.text
        assert scrape(port, "/health").status == 200
    wait_for(lambda: scrape(port, "/ready").status == 200, "readiness")
