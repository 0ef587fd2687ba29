"""A change of policy closes what is no longer allowed, and only that."""

import signal
import subprocess
import threading

import pytest
from support import PATIENCE, need, wait_for
from support.control import HOLD, Control, send
from support.services.origin import echo_bytes, stream


class Download:
    """A reply that has begun, and that goes on when the test says so."""

    def __init__(self, origin, connection, path="/download", headers=()):
        self._go_on = threading.Event()
        origin.route(path, stream("first", self._go_on, "second"))
        connection.send_request("GET", path, headers)
        self._connection = connection

    def begun(self):
        self._pieces = self._connection.pieces(self._connection.read_head())
        assert next(self._pieces) == b"first"
        return self

    def assert_whole(self):
        self._go_on.set()
        assert b"".join(self._pieces) == b"second"

    def assert_cut(self):
        with pytest.raises(OSError) as failure:
            next(self._pieces)
        self._go_on.set()
        assert not isinstance(failure.value, TimeoutError)


def download(proxy, origin, path="/download"):
    return Download(origin, proxy.https(origin.name), path).begun()


@pytest.mark.parametrize("how", ["session deny", "reload"])
def test_a_revoked_host_is_cut_in_mid_download(postern, origin, origins, how):
    other = origins("other.test")
    proxy = postern.serve(allow=["api.test", "other.test"])
    revoked, kept = download(proxy, origin), download(proxy, other)
    if how == "reload":
        postern.configure(allow=["other.test"])
        proxy.process.send_signal(signal.SIGHUP)
    else:
        postern.output("session", "deny", "default", "api.test")
    revoked.assert_cut()
    kept.assert_whole()
    assert postern.record("close", reason="revoked")["id"] == postern.record(
        "request", host="api.test")["id"]
    assert proxy.get(origin.url).status == 403 and len(origin.requests) == 1


def test_a_denied_path_leaves_the_rest_of_its_host_alone(postern, origin):
    proxy = postern.serve(allow=["api.test"])
    revoked, kept = download(proxy, origin, "/private/a"), download(proxy, origin, "/public/a")
    postern.output("session", "deny", "default", "{host: api.test, paths: [/private/**]}")
    revoked.assert_cut()
    kept.assert_whole()


@pytest.mark.parametrize("protocol", ["tcp", "tls"])
def test_a_revoked_tunnel_closes_at_both_ends(postern, origin, pki, protocol):
    origin.listen(7000, echo_bytes, tls=protocol == "tls")
    proxy = postern.serve(allow=[{"host": "api.test:7000", "protocol": protocol}])
    tunnel = proxy.tunnel("api.test", 7000)
    if protocol == "tls":
        tunnel.start_tls("api.test", pki.certificate_file)
    tunnel.send("ping")
    assert tunnel.read(4) == b"ping"
    postern.output("session", "deny", "default", "api.test")
    assert tunnel.read_to_end() == b""
    assert origin.connections[0].closed.wait(PATIENCE)


def test_an_idle_connection_carries_nothing_after_a_deny(postern, origin):
    connection = postern.serve(allow=["api.test"]).https("api.test")
    assert connection.get().status == 200
    postern.output("session", "deny", "default", "api.test")
    try:
        assert connection.get().reason == "denied_by_rule"
    except OSError as error:
        assert not isinstance(error, TimeoutError)
    assert len(origin.requests) == 1


@pytest.mark.parametrize("verb, reason", [("allow", None), ("deny", "denied_by_rule")])
def test_a_new_rule_settles_a_held_request(postern, origin, verb, reason):
    held = send(postern.serve(policy=HOLD))
    Control(postern).question()
    assert "(policy 2)" in postern.output("session", verb, "default", "api.test")
    assert held.read_reply().reason == reason
    Control(postern).questions(0)
    assert len(origin.connections) == (verb == "allow")


@pytest.mark.parametrize("word", ["once", "session"])
def test_an_approved_download_outlasts_an_unrelated_change(postern, origin, word):
    proxy = postern.serve(policy=HOLD)
    approved = Download(origin, proxy.https("api.test"))
    postern.output("answer", Control(postern).question()["id"], word)
    approved.begun()
    postern.output("session", "deny", "default", "other.test")
    approved.assert_whole()


def test_forgetting_an_answer_cuts_what_it_allowed(postern, origin):
    proxy = postern.serve(policy=HOLD)
    approved = Download(origin, proxy.https("api.test"))
    postern.output("answer", Control(postern).question()["id"], "always")
    approved.begun()
    postern.output("approvals", "forget", "--all")
    approved.assert_cut()


def test_ending_the_daemons_session_closes_all_of_it(postern, origin):
    proxy = postern.serve(allow=["api.test"], policy=HOLD)
    revoked, held = download(proxy, origin), send(proxy, "other.test")
    Control(postern).question()
    assert "default: ended (1 allowed" in postern.output("session", "end", "default")
    revoked.assert_cut()
    assert b" 200 " not in held.read_to_end()
    with pytest.raises(ConnectionRefusedError):
        proxy.dial()
    assert postern.json("session", "list") == postern.json("prompts") == []
    assert proxy.stop() == 0


@pytest.mark.parametrize("words", [["deny", "job", "api.test"], ["end", "job"]])
def test_a_live_run_loses_its_access_and_keeps_its_exit_status(postern, origin, words):
    fetch = f"{need('curl')} -sSf {origin.url}"
    run = postern.start("run", "-c", postern.configure(allow=["api.test"]), "--name", "job", "--",
                        "sh", "-c", f"{fetch}; read line; {fetch} || exit 7",
                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert run.stdout.readline() == origin.greeting
    assert wait_for(lambda: postern.json("session", "list"))[0]["mode"] == "run"
    postern.output("session", *words)
    run.communicate("\n", PATIENCE)
    assert run.returncode == 7 and len(origin.requests) == 1
