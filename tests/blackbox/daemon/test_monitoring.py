"""Metrics, health, the event stream, and a control socket for a group."""

import os
import subprocess

import pytest
from support import PATH, need, need_module
from support.control import Control
from support.metrics import metrics_port, scrape
from support.product import NOBODY
from support.sessions import create, update


def test_prometheus_reads_the_metrics_and_they_outlast_a_session(postern, origin):
    need_module("prometheus_client", "python3-prometheus-client")
    from prometheus_client.parser import text_string_to_metric_families

    daemon = postern.serve(allow=["api.test"], daemon={"metrics": "127.0.0.1:0"})
    session = create(postern, "a")
    assert [session.get(url).status for url in (origin.url, "https://other.test")] == [200, 403]
    postern.output("session", "end", "a")
    assert daemon.get(origin.url).status == 200
    for reply in (scrape(metrics_port(daemon), "/metrics"),
                  Control(postern).call("GET", "/v1/metrics")):
        samples = {(sample.name, *sorted(sample.labels.values())): sample.value
                   for family in text_string_to_metric_families(reply.text)
                   for sample in family.samples}
        assert samples["postern_decisions_total", "allow", "allowed"] == 2
        assert samples["postern_decisions_total", "deny", "no_approver"] == 1
        assert samples["postern_sessions", "active"] == 1
        assert samples["postern_sessions_ended_total", "ended"] == 1
        assert samples["postern_received_bytes_total",] > 2 * len(origin.greeting)


def test_the_metrics_port_controls_nothing_and_no_sandbox_reaches_it(postern):
    daemon = postern.serve(daemon={"metrics": 0})
    port = metrics_port(daemon)
    assert scrape(port, "/health").text == "ok\n"
    assert scrape(port, "/v1/sessions").status == 404
    assert scrape(port, "/v1/sessions/default", "DELETE").status == 404
    postern.output("session", "allow", "default", f"127.0.0.1:{port}")
    assert daemon.get(f"http://127.0.0.1:{port}/metrics").reason == "private_address"


def test_the_event_stream_follows_a_sessions_life(postern):
    postern.serve()
    events = Control(postern).events()
    assert events.next() == ("ready", {})
    create(postern, "a", "--label", "team=red")
    update(postern, "a", {})
    postern.output("session", "end", "a")
    seen = [events.next() for _ in range(3)]
    assert [name for name, _ in seen] == ["session_started", "policy_updated", "session_ended"]
    assert all(data["labels"] == {"team": "red"} for _, data in seen)
    assert seen[1][1]["policy_number"] == 2 and seen[2][1]["cause"] == "ended"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be several users")
@pytest.mark.parametrize("identity, admitted", [
    (["--reuid=4001", f"--regid={NOBODY}", "--clear-groups"], True),
    (["--reuid=4001", "--regid=4001", f"--groups=4002,{NOBODY}"], True),
    (["--reuid=4001", "--regid=4001", "--groups=4002"], False),
], ids=["primary", "supplementary", "outsider"])
def test_a_group_can_be_granted_the_api(postern, identity, admitted):
    postern.unprivileged()
    path, own = postern.root / "shared.sock", postern.root / "own"
    postern.serve(daemon={"control": {"socket": path, "group": NOBODY}})
    assert path.stat().st_mode & 0o777 == 0o660
    path.chmod(0o666)  # so that only the check of the peer stands in the way
    own.mkdir()
    os.chown(own, 4001, 4001)
    result = subprocess.run(
        [need("setpriv"), *identity, postern.binary, "session", "list"], capture_output=True,
        text=True, env={"PATH": PATH, "HOME": str(own), "POSTERN_CONTROL_SOCKET": str(path)})
    assert (result.returncode == 0, "default" in result.stdout) == (admitted, admitted), result
