"""`postern reload` and its route, the keys that need a restart, and the config's digest."""

import json
import re
import signal

import pytest
from support import wait_for
from support.control import Control
from support.credentials import SECRET, config_with, lent
from support.metrics import samples
from support.product import REPOSITORY
from support.services.otlp import Collector
from daemon.test_takeover import take_over
from limits.test_limits import ANY, refusal_of, slow_head
from policy.test_revocation import download

OTLP = {"endpoint": "http://127.0.0.1:1"}
NODE = {"listen": "127.0.0.1:0", "proxy_url": "http://127.0.0.1:1"}


def digest(postern, *flags):
    return postern.output("check", "--digest", "-c", postern.config_file, *flags).strip()


def test_a_reload_is_in_force_when_it_returns(postern, origin):
    daemon = postern.serve(allow=["api.test"], flags=["--deny", "other.test"])
    control = Control(postern)
    first = control.get("/v1/health")["config_digest"]
    assert first == digest(postern, "--deny", "other.test") != digest(postern)
    postern.configure(policy={"deny": ["api.test"]})
    second = digest(postern, "--deny", "other.test")
    assert postern.output("reload") == f"reloaded the config\n{second}\n" and second != first
    assert daemon.get(origin.url).reason == "denied_by_rule"
    origin.assert_untouched()
    assert control.get("/v1/health")["config_digest"] == second
    assert samples(postern)["config_info", second] == 1


def test_a_fault_is_given_with_its_file_and_line_and_changes_nothing(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    control, base = Control(postern), postern.root / "base.yaml"
    before = control.get("/v1/health")
    base.write_text("policy:\n  deny: [api.test]\n  alow: []\n")
    postern.configure(extends=str(base))
    reply = control.call("POST", "/v1/reload")
    problem = reply.json()
    assert (reply.status, problem["error"]) == (422, "invalid_config")
    assert (problem["file"], problem["line"]) == (str(base), 3) and "'allow'" in problem["message"]
    result = postern.cli("reload")
    assert result.returncode == 2 and f"{base}:3: " in result.stderr
    postern.config_file.unlink()
    assert control.call("POST", "/v1/reload").json()["line"] is None
    assert control.get("/v1/health") == before and daemon.get(origin.url).status == 200
    found = samples(postern)
    assert (found["config_last_reload_failed",], found["config_reloads_total", "failed"]) == (1, 3)
    postern.configure()
    postern.output("reload")
    assert samples(postern)["config_last_reload_failed",] == 0


def test_a_valid_config_that_cannot_work_is_refused(postern):
    postern.serve()
    postern.configure(policy={"allow": ["api.test"], "credentials": ["api"]}, credentials={
        "api": {"hosts": ["api.test"], "env": "KEY", "source": {"type": "env", "name": "UNSET"}}})
    reply = Control(postern).call("POST", "/v1/reload")
    assert (reply.status, reply.json()["error"]) == (409, "not_reloaded")
    result = postern.cli("reload")
    assert result.returncode == 1 and "UNSET" in result.stderr


def test_a_reload_that_fails_late_spares_flows_credentials_and_the_network(postern, origin):
    daemon = postern.serve(**config_with(postern))
    control, running = Control(postern), download(daemon, origin)
    before = control.get("/v1/health")
    broken = {"hosts": ["b.test"], "env": "B", "source": {"type": "env", "name": "UNSET"}}
    postern.configure(policy={"allow": ["api.test", "b.test"], "credentials": ["b"]},
                      credentials={"b": broken}, network={"hosts": {"api.test": "127.0.0.1"}},
                      daemon={"workers": 3})
    assert control.call("POST", "/v1/reload").status == 409
    assert control.get("/v1/health") == before
    running.assert_whole()
    assert lent(daemon, origin) == SECRET
    assert daemon.get("https://b.test/").reason == "no_approver"


def test_a_reload_needs_a_daemon(postern):
    result = postern.cli("reload")
    assert result.returncode == 1 and "no daemon is running" in result.stderr


def test_each_key_of_the_daemon_is_applied_or_named(postern):
    root = postern.root
    changes = {
        "audit.dir": root / "log", "audit.rotate_size": "1MiB", "audit.compress": False,
        "audit.max_age": "7d", "audit.max_size": "1GiB", "audit.session_quota": "none",
        "audit.checkpoint_interval": "1s", "audit.otlp": OTLP, "daemon.metrics": 0,
        "daemon.sealing_key": root / "key", "daemon.workers": 3,
        "daemon.control": {"socket": root / "sock"}, "kubernetes": NODE,
        "ca": {"certificate": root / "ca.pem", "key": root / "ca.key"}}
    applied = {"daemon.drain_timeout": "1s", "daemon.session_memory": "8MiB",
               "daemon.memory": "64MiB"}
    schema = json.loads((REPOSITORY / "configs/config.schema.json").read_text())["$defs"]
    assert {f"{section}.{key}" for section in ("audit", "daemon")
            for key in schema[section]["properties"]} <= {*changes, *applied}
    postern.serve()
    for key, value in (changes | applied).items():
        for name in reversed(key.split(".")):
            value = {name: value}
        postern.configure(**value)
        named = {"daemon.control": "daemon.control.socket"}.get(key, key)
        reply = Control(postern).call("POST", "/v1/reload").json()
        assert reply["needs_restart"] == [named] * (key in changes), reply


def test_a_key_is_named_until_it_is_put_back_or_a_successor_applies_it(postern):
    first = {"audit": {"otlp": OTLP}, "daemon": {"workers": 1}}
    second = {"audit": {"otlp": OTLP | {"headers": {"X-A": "b"}}}, "daemon": {"workers": 2}}
    keys = ["audit.otlp.headers", "daemon.workers"]
    daemon = postern.serve(**first)
    postern.configure(**second)
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: f"`serve --takeover`: {', '.join(keys)}\n" in daemon.log.read_text())
    assert postern.json("reload")["needs_restart"] == keys
    assert Control(postern).get("/v1/health")["needs_restart"] == keys
    assert samples(postern)["config_keys_needing_restart",] == 2
    postern.configure(**first)
    assert postern.json("reload")["needs_restart"] == []
    postern.configure(**second)
    assert postern.json("reload")["needs_restart"] == keys
    take_over(postern, **second)
    assert postern.json("reload") == {
        "config_digest": digest(postern), "needs_restart": [], "warnings": []}


def test_open_sessions_follow_a_new_memory_limit(postern, origin):
    daemon = postern.serve(policy=ANY)
    for _ in range(150):
        slow_head(daemon)
    assert refusal_of(daemon) == ""
    postern.configure(policy=ANY, daemon={"session_memory": "8MiB"})
    assert postern.json("reload")["needs_restart"] == []
    wait_for(lambda: "daemon.session_memory" in refusal_of(daemon), "the refusal")
    postern.configure(policy=ANY)
    postern.output("reload")
    assert refusal_of(daemon) == ""


def test_sandboxes_are_given_a_new_ca_file(postern, origin, pki):
    root = pki.certificate_file.read_text().strip()
    daemon = postern.serve(network={"ca_file": "/etc/ssl/certs/ca-certificates.crt"})
    mounted = postern.state / "trust/serve/ca.pem"

    def given():
        served = daemon.get("http://postern.internal/ca.pem")
        return [root in mounted.read_text(), root in served.text]

    assert given() == [False, False]
    postern.configure()
    assert postern.json("reload")["needs_restart"] == []
    assert given()[0]
    wait_for(lambda: given()[1], "the sandbox's copy, which is kept for a second")


def test_the_shipper_follows_the_network(postern, origins):
    collector = Collector(origins("collector.test"))
    audit = {"otlp": {"endpoint": "https://collector.test"}}
    daemon = postern.serve(audit=audit, network={"hosts": {"collector.test": "127.0.0.1"}})
    wait_for(lambda: "the records wait" in daemon.log.read_text(), "the outage")
    postern.configure(audit=audit)
    assert postern.json("reload")["needs_restart"] == []
    wait_for(lambda: collector.records, "the records")


FILES = {
    "config.yaml": "extends: base.yaml\npolicy:\n  allow: [a.test]\n  presets: [go]\n"
                   "  deny_lists: [ads.txt]\n"
                   "audit: {otlp: {endpoint: 'https://c.test', headers: {X-Key: first}}}\n",
    "base.yaml": "policy: {allow: [b.test]}\nnetwork:\n  parent_proxy:\n"
                 "    url: http://me:first@proxy.test:3128\n"
                 "    password: {type: file, path: password}\n",
    "ads.txt": "ads.test\n", "password": "first\n"}


@pytest.mark.parametrize("file, old, new, differs", [
    ("config.yaml", "a.test", "c.test", True), ("base.yaml", "b.test", "c.test", True),
    ("config.yaml", "[go]", "[maven]", True), ("ads.txt", "ads", "sad", True),
    ("base.yaml", "proxy.test", "other.test", True), ("base.yaml", "me:", "you:", True),
    ("config.yaml", "X-Key", "X-Other", True), ("config.yaml", "\n", " # why\r\n", False),
    ("config.yaml", "first", "second", False), ("base.yaml", "first", "second", False),
    ("password", "first", "second", False)])
def test_the_digest_covers_what_is_read_but_no_secret(postern, file, old, new, differs):
    digests = []
    for name, files in (("one", FILES), ("two", FILES | {file: FILES[file].replace(old, new)})):
        (postern.root / name).mkdir()
        for each, text in files.items():
            (postern.root / name / each).write_text(text)
        config = postern.root / name / "config.yaml"
        digests.append(postern.output("check", "--digest", "-c", config))
    assert re.fullmatch(r"sha256:[0-9a-f]{64}\n", digests[0])
    assert (digests[0] != digests[1]) == differs


def test_check_gives_the_digest_in_its_json(postern):
    file = postern.configure(allow=["api.test"])
    assert postern.json("check", "-c", file)["config_digest"] == digest(postern)
