"""The daemon's sessions: making, changing and ending them, and what keeps them apart."""

import signal
import ssl
import stat

import pytest
from support import wait_for
from support.control import HOLD, Control, send
from support.credentials import SECRET, bearer, config_with
from support.sessions import create, names, update
from policy.test_revocation import download

API = {"allow": ["api.test"], "unlisted": "deny"}


def reload(daemon):
    before = daemon.log.read_text().count("reloaded the config")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.log.read_text().count("reloaded the config") > before, "the reload")


def test_each_session_has_its_own_exit_and_policy(postern, origin, origins):
    other = origins("other.test")
    postern.serve(allow=["other.test"])
    own = create(postern, "own", "--listen", "127.0.0.1:0", "--label", "team=red", policy=API)
    plain = create(postern, "plain")
    assert own.get(other.url).reason == "not_allowed"
    assert plain.get(origin.url).reason == "no_approver"
    origin.assert_untouched()
    other.assert_untouched()
    assert own.client("curl", "-sS", origin.url).stdout == origin.greeting
    assert plain.get(other.url).text == other.greeting
    assert postern.record("session", session="own")["labels"] == {"team": "red"}
    assert postern.record("request", decision="allow", host="api.test")["session"] == "own"


def test_the_end_of_a_session_removes_its_socket(postern):
    postern.serve()
    create(postern, "a", "--socket-mode", "660")
    assert stat.S_IMODE((postern.root / "a.sock").stat().st_mode) == 0o660
    postern.output("session", "end", "a")
    assert not (postern.root / "a.sock").exists() and names(postern) == ["default"]


def test_the_configs_deny_and_ask_rules_bind_every_session(postern, origin, origins):
    other = origins("other.test")
    daemon = postern.serve(policy={"deny": ["api.test"]})
    session = create(postern, "a", policy={"allow": ["api.test", "other.test"]})
    assert session.get(origin.url).reason == "denied_by_rule"
    postern.configure(policy={"ask": ["other.test"]})
    reload(daemon)
    assert session.get(other.url).reason == "no_approver"
    origin.assert_untouched()
    other.assert_untouched()
    assert session.get(origin.url).status == 200


def test_a_session_opens_only_grantable_addresses(postern, origins):
    inner, closed = origins("inner.test", private=False), origins("closed.test", private=False)
    daemon = postern.serve(network={"grantable": [inner.address]})
    session = create(postern, "a",
                     policy={"allow": [{"host": "inner.test", "addresses": [inner.address]}]})
    assert session.get(inner.url).status == 200
    for refused in (update(postern, "a", {"allow": [closed.address]}),
                    postern.cli("session", "allow", "a", closed.address)):
        assert refused.returncode == 2 and "network.grantable" in refused.stderr
    assert session.get(f"http://{closed.address}/").status == 403
    closed.assert_untouched()
    postern.configure()
    reload(daemon)
    assert session.get(inner.url).status == 403 and len(inner.requests) == 1


def test_no_session_reaches_the_exit_of_another(postern):
    default = postern.serve(network={"grantable": ["127.0.0.1"]})
    other = create(postern, "other", "--listen", "127.0.0.1:0")
    rules = [{"host": each.address, "protocol": "tcp"} for each in (default, other)]
    session = create(postern, "a", policy={"allow": rules})
    for each in (default, other):
        assert session.connect("127.0.0.1", each.port)[1].reason == "private_address"


def test_an_update_replaces_the_policy_and_cuts_what_it_drops(postern, origin, origins):
    registry = origins("registry.test")
    postern.serve()
    session = create(postern, "a", policy={"allow": ["api.test"]})
    postern.output("session", "allow", "a", "registry.test")
    kept, dropped = download(session, origin), download(session, registry)
    assert update(postern, "a", {"alow": []}).returncode == 2
    assert update(postern, "a", API).stdout == "a: updated (policy 3)\n"
    dropped.assert_cut()
    kept.assert_whole()
    assert session.get(registry.url).reason == "not_allowed" and len(registry.requests) == 1


def test_expiry_ends_a_session_and_its_flows(postern, origin):
    postern.serve()
    session = create(postern, "a", "--ttl", "3s", policy=API)
    download(session, origin).assert_cut()
    postern.record("session", session="a", state="ended")
    assert names(postern) == ["default"]


@pytest.mark.parametrize("change, status, cause", [
    ({"name": "../a"}, 400, "can't be a session's name"),
    ({"name": "default"}, 409, "already"),
    ({"ttl": "soon"}, 400, "not a duration"),
    ({"labels": {"a b": "c"}}, 400, "label's key"),
    ({"polcy": {}}, 400, "'polcy' is not known"),
    ({"policy": 7}, 400, "expected an object"),
    ({"policy": {"credentials": ["none"]}}, 400, "no credential 'none'"),
    ({"policy": {"network": {}}}, 400, "unknown key 'network'"),
    ({"exit": {"type": "pigeon"}}, 400, "no exit of type"),
    ({"exit": {"type": "listen", "address": "0.0.0.0:0"}}, 400, "anybody who can reach"),
    ({"exit": {"type": "listen", "address": "0", "pasword": "x"}}, 400, "'pasword' is not known"),
    ({"exit": {"type": "listen", "address": "0", "path": "/x"}}, 400, "does not apply"),
    ({"exit": {"type": "unix", "path": "relative.sock"}}, 400, "absolute"),
])
def test_a_bad_request_makes_no_session(postern, change, status, cause):
    postern.serve()
    document = {"name": "a", "exit": {"type": "unix", "path": str(postern.root / "a.sock")}}
    reply = Control(postern).call("POST", "/v1/sessions", document | change)
    assert reply.status == status and cause in reply.json()["message"]
    assert names(postern) == ["default"] and not (postern.root / "a.sock").exists()


def test_an_exit_takes_over_no_file_and_no_live_socket(postern, origin):
    postern.serve()
    first = create(postern, "a", policy=API)
    (postern.root / "notes").write_text("mine")
    for path in (first.address, postern.root / "notes"):
        assert postern.cli("session", "create", "b", "--unix", path).returncode == 1
    assert (postern.root / "notes").read_text() == "mine" and first.get(origin.url).status == 200


def test_create_needs_a_daemon(postern):
    result = postern.cli("session", "create", "a", "--listen", "0")
    assert result.returncode == 1 and "postern serve" in result.stderr


@pytest.mark.parametrize("answer", ["session", "always"])
def test_an_answer_stays_with_its_session(postern, origin, answer):
    postern.serve()
    asker, other = create(postern, "a", policy=HOLD), create(postern, "b")
    waiting = send(asker)
    postern.output("answer", Control(postern).question()["id"], answer)
    assert waiting.read_reply().status == 200
    assert other.get(origin.url).reason == "no_approver" and len(origin.requests) == 1


def test_sessions_of_one_scope_share_saved_answers(postern, origin):
    postern.serve()
    asker = create(postern, "a", "--approval-scope", "ci", policy=HOLD)
    other = create(postern, "b", "--approval-scope", "ci")
    waiting = send(asker)
    postern.output("answer", Control(postern).question()["id"], "always")
    assert waiting.read_reply().status == 200 and other.get(origin.url).status == 200


def test_a_placeholder_is_worthless_in_another_session(postern, origin):
    postern.serve(**config_with(postern))
    one, two = create(postern, "one"), create(postern, "two")
    bare = create(postern, "bare", policy=API)
    assert two.get(origin.url, bearer(one)).status == 403
    origin.assert_untouched()
    bare.get(origin.url, bearer(one))
    assert "KEY" not in bare.env and SECRET not in str([r.head for r in origin.requests])
    assert one.get(origin.url, bearer(one)).status == 200
    assert origin.requests[-1].header("Authorization") == f"Bearer {SECRET}"


def test_sessions_share_no_origin_connection_or_origin_ticket(postern, origin):
    postern.serve(allow=["api.test"])
    one, two = create(postern, "one"), create(postern, "two")
    resumed = []
    origin.route("/", lambda r: (resumed.append(r.connection.socket.session_reused), r.reply()))
    for session in (one, one, two):
        assert session.get(origin.url).status == 200
    first, again, foreign = (request.connection for request in origin.requests)
    assert first is again and first is not foreign and not resumed[-1]


def test_a_clients_ticket_resumes_only_in_its_session(postern, origin):
    postern.serve(allow=["api.test"])
    one, two = create(postern, "one"), create(postern, "two")
    context = ssl.create_default_context(cafile=one.ca_file)

    def visit(session, ticket=None):
        with session.tunnel("api.test") as connection:
            connection.socket = context.wrap_socket(
                connection.socket, server_hostname="api.test", session=ticket)
            assert connection.get().status == 200
            return connection.socket.session, connection.socket.session_reused

    ticket, _ = visit(one)
    assert not visit(two, ticket)[1] and visit(one, ticket)[1]
