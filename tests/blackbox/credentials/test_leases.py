"""A minted token's life: first use, refresh, limits, failure and revocation."""

import concurrent.futures
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from support import PATIENCE, need, wait_for
from support.credentials import bearer, config_with, credential, lent, secret, serve_with
from support.proxy import Proxy
from support.services.issuers import CLIENT_SECRET, JSON, TokenServer
from support.services.origin import raw, stream

CURL = 'curl -sS -H "Authorization: Bearer $KEY" https://api.test/'


@pytest.fixture
def issuer(origins, origin, postern):
    return TokenServer(origins, postern)


def start_run(postern, issuer):
    """A `run` that has used its credential, and uses it again for each line of input."""
    need("curl")
    config = postern.configure(**config_with(postern, source=issuer.source))
    run = postern.start("run", "-c", config, "--", "sh", "-c", f"while {CURL}; read _; do :; done",
                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
    assert run.stdout.readline() == "hello from api.test\n"
    return run


def in_parallel(proxy, count):
    headers, connections = bearer(proxy), [proxy.https("api.test") for _ in range(count)]
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        return sorted(pool.map(lambda each: each.get("/", headers).status, connections))


def open_stream(proxy, origin):
    origin.route("/stream", stream("begun", threading.Event()))
    connection = proxy.https("api.test")
    connection.send_request("GET", "/stream", bearer(proxy))
    pieces = connection.pieces(connection.read_head())
    assert next(pieces) == b"begun"
    return pieces


def test_one_mint_at_first_use_is_revoked_at_the_end_and_all_is_logged(postern, origin, issuer):
    proxy = serve_with(postern, source=issuer.source)
    issuer.origin.assert_untouched()
    assert in_parallel(proxy, 20) == [200] * 20
    token, = issuer.issued
    assert {request.header("Authorization") for request in origin.requests} == {f"Bearer {token}"}
    assert issuer.revoked == []
    postern.output("session", "end", "default")
    assert issuer.revoked == [token]

    mint, revoke = postern.audit("credential")
    common = {"session": "default", "credential": "api", "source": "oauth2", "scope": "read",
              "outcome": "ok", "lease": mint["lease"], "expires": mint["expires"]}
    assert (common | {"action": "mint"}).items() <= mint.items()
    assert (common | {"action": "revoke", "cause": "session_ended", "at_issuer": True}
            ).items() <= revoke.items()
    assert len(postern.audit("close", lease=mint["lease"], session_id=mint["session_id"])) == 20
    assert token not in str(postern.audit()) and CLIENT_SECRET not in str(postern.audit())


def test_an_expiring_token_is_replaced_under_the_same_placeholder(postern, origin, issuer):
    issuer.extra = {"expires_in": "4"}
    proxy = serve_with(postern, source=issuer.source)
    first = lent(proxy, origin)
    issuer.extra = {"expires_in": 3600}
    wait_for(lambda: lent(proxy, origin) != first, "the new token")
    # A request may still be on its way with the first.
    assert (len(issuer.forms), issuer.revoked) == (2, [])
    refresh = proxy.record("credential", action="refresh")
    assert refresh["replaces"] == proxy.record("credential", action="mint")["lease"]
    proxy.stop()
    assert sorted(issuer.revoked) == sorted(issuer.issued)


def test_a_401_drops_the_token(postern, origin, issuer):
    origin.route("/401", lambda request: request.reply(status=401))
    proxy = serve_with(postern, source=issuer.source)
    assert proxy.get("https://api.test/401", bearer(proxy)).status == 401
    assert lent(proxy, origin) == issuer.issued[1]
    proxy.stop()
    proxy.record("credential", action="revoke", cause="rejected")
    assert sorted(issuer.revoked) == sorted(issuer.issued)


def test_a_token_that_is_issued_twice_is_not_revoked_while_in_use(postern, origin, issuer):
    issuer.issue = lambda: "the-same-token"
    origin.route("/401", lambda request: request.reply(status=401))
    proxy = serve_with(postern, source=issuer.source)
    proxy.get("https://api.test/401", bearer(proxy))
    assert lent(proxy, origin) == "the-same-token"
    assert (len(issuer.forms), issuer.revoked) == (2, [])
    proxy.stop()
    assert set(issuer.revoked) == {"the-same-token"}


@pytest.mark.parametrize("role, number", [
    ("supervisor", signal.SIGTERM), ("supervisor", signal.SIGKILL), ("proxy", signal.SIGKILL),
    ("supervisor proxy", signal.SIGKILL), ("supervisor broker proxy", signal.SIGTERM)])
def test_a_token_is_revoked_however_the_other_processes_end(postern, issuer, role, number):
    run = start_run(postern, issuer)
    pids = {Path(f"/proc/{pid}/comm").read_text().strip().removeprefix("postern-"): pid
            for pid in Proxy(postern, "", run).pids()[1:]} | {"supervisor": run.pid}
    for name in reversed(role.split()):
        os.kill(pids[name], number)
    postern.record("credential", action="revoke", outcome="ok")
    assert issuer.revoked == issuer.issued


def test_a_mint_that_outlasts_its_session_is_revoked(postern, origin, issuer):
    release, answer = threading.Event(), issuer.answer
    issuer.answer = lambda request: release.wait(PATIENCE) and answer(request)
    proxy = postern.serve(daemon={"drain_timeout": "1ms"},
                          **config_with(postern, source=issuer.source))
    proxy.https("api.test").send_request("GET", "/", bearer(proxy))
    wait_for(lambda: issuer.forms, "the mint")
    proxy.process.terminate()
    proxy.record("session", state="ended")
    release.set()
    assert proxy.process.wait(PATIENCE) == 0
    assert issuer.revoked == issuer.issued != []
    origin.assert_untouched()


def test_a_failed_revocation_is_tried_again_and_reported(postern, origin, issuer):
    revoke, statuses = issuer.revoke, [503]
    issuer.revoke = lambda request: (
        request.reply(status=statuses.pop()) if statuses else revoke(request))
    assert json.loads(credential(postern, "test", source=issuer.source).stdout)["revoked"]
    assert issuer.revoked == issuer.issued

    issuer.revoke = lambda request: request.reply(status=400)
    result = credential(postern, "test", source=issuer.source)
    assert (result.returncode, json.loads(result.stdout)["revoked"]) == (1, False)
    assert "could not be revoked: id.test answered 400" in result.stderr
    postern.record("credential", action="revoke", outcome="failed")


def test_credential_test_shows_scope_and_expiry_but_no_value(postern, issuer):
    config = postern.configure(**config_with(postern, source=issuer.source))
    shown = dict(line.split(maxsplit=1) for line in
                 postern.output("credential", "test", "api", "-c", config).splitlines())
    assert shown == {"credential": "api", "source": "oauth2", "scope": "read", "revoked": "yes",
                     "expires": postern.record("credential", action="mint")["expires"]}
    assert issuer.revoked == issuer.issued
    unknown = postern.cli("credential", "test", "apo", "-c", config)
    assert unknown.returncode == 2 and "did you mean 'api'" in unknown.stderr


def test_credential_revoke_reaches_every_session_and_open_stream(postern, origin, issuer):
    run = start_run(postern, issuer)
    proxy = serve_with(postern, source=issuer.source)
    pieces = open_stream(proxy, origin)
    assert len(set(issuer.issued)) == 2
    assert len(postern.json("credential", "revoke", "api")["sessions"]) == 2
    assert sorted(issuer.revoked) == sorted(issuer.issued)
    with pytest.raises(OSError):
        next(pieces)
    proxy.record("close", reason="revoked")

    proxy.process.send_signal(signal.SIGHUP)
    proxy.record("policy", policy=3)
    reply = proxy.get(origin.url, bearer(proxy))
    assert reply.reason == "credential_unavailable" and "revoked" in reply.text
    assert "revoked" in run.communicate("\n", PATIENCE)[0]
    assert (len(origin.requests), len(issuer.issued)) == (2, 2)
    assert postern.cli("credential", "revoke", "other").returncode == 1


def test_max_uses_is_exact_for_parallel_requests_and_outlasts_a_reload(postern, origin):
    proxy = serve_with(postern, max_uses=3)
    assert in_parallel(proxy, 10) == [200] * 3 + [503] * 7
    proxy.process.send_signal(signal.SIGHUP)
    proxy.record("policy", policy=2)
    assert "max_uses" in proxy.get(origin.url, bearer(proxy)).text
    assert len(origin.requests) == 3
    assert proxy.get(origin.url).status == 200


@pytest.mark.parametrize("limit, cause", [({"max_uses": 1}, "max_uses"), ({}, "revoked")])
def test_a_restart_gives_back_no_spent_or_revoked_credential(postern, origin, limit, cause):
    proxy = serve_with(postern, **limit)
    headers = bearer(proxy)
    lent(proxy, origin)
    if not limit:
        postern.output("credential", "revoke", "api")
    proxy.process.kill()
    proxy.process.wait()
    reply = serve_with(postern, **limit).get(origin.url, headers)
    assert reply.reason == "credential_unavailable" and cause in reply.text
    assert len(origin.requests) == 1
    postern.output("session", "end", "default")
    assert list(postern.state.glob("sessions/*")) == []


def test_ttl_ends_a_credential_and_its_open_streams(postern, origin, issuer):
    proxy = serve_with(postern, source=issuer.source, ttl="3s")
    pieces = open_stream(proxy, origin)
    with pytest.raises(OSError):
        next(pieces)
    proxy.record("credential", action="revoke", cause="ttl")
    assert issuer.revoked == issuer.issued
    assert "`ttl` has run out" in proxy.get(origin.url, bearer(proxy)).text
    assert len(origin.requests) == 1


def reply_with(document, status=200):
    return lambda request: request.reply(json.dumps(document), status, JSON)


BAD_ISSUERS = [
    (lambda request: request.hang_up(), "id.test"),
    (raw("SSH-2.0-x\r\n\r\n", close=True), "not valid HTTP"),
    (raw('HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"access_token":"a"}', True), "whole"),
    (lambda request: request.reply(b" " * (9 << 20)), "longer than"),
    (lambda request: request.reply("<html>"), "no usable `access_token`"),
    (lambda request: request.reply(status=307, headers={"Location": "/t"}), "redirects"),
    (reply_with({"access_token": ["a"]}), "no usable `access_token`"),
    (reply_with({"access_token": "a\r\nX: 1"}), "one line"),
    (reply_with({"access_token": "a", "expires_in": 0}), "expired"),
    (reply_with({"access_token": "unused", "error": "invalid_scope"}), "invalid_scope"),
    (reply_with({"error": "invalid_client", "error_description": CLIENT_SECRET}, 401),
     "401: invalid_client: ***"),
]


def test_each_kind_of_nonsense_is_a_failure_with_its_cause(postern, issuer):
    for issuer.answer, cause in BAD_ISSUERS:
        result = credential(postern, "test", source=issuer.source)
        assert result.returncode == 1 and cause in result.stderr
    assert len(postern.audit("credential", action="mint", outcome="failed")) == len(BAD_ISSUERS)
    assert CLIENT_SECRET not in str(postern.audit())


def test_an_issuer_is_verified_before_it_is_sent_a_secret(postern, origins, pki, issuer):
    impostor = origins("impostor.test", identity=pki.issue("id.test"), via="dns")
    source = issuer.source | {"token_url": "https://impostor.test/token"}
    result = credential(postern, "test", source=source)
    assert result.returncode == 1 and "certificate" in result.stderr
    assert impostor.connections and impostor.requests == []


def test_a_rate_limiting_issuer_is_left_alone(postern, origin, issuer):
    issuer.answer = lambda request: request.reply(status=429, headers={"Retry-After": "600"})
    proxy = serve_with(postern, source=issuer.source)
    for _ in range(30):
        assert proxy.get(origin.url, bearer(proxy)).reason == "credential_unavailable"
    assert len(issuer.forms) == 1
    origin.assert_untouched()


def test_a_silent_issuer_holds_up_nothing_else_and_is_tried_again(postern, origin, issuer):
    answer, issuer.answer = issuer.answer, lambda request: request.connection.read_to_end()
    proxy = serve_with(postern, source=issuer.source)
    waiting = proxy.https("api.test")
    waiting.send_request("GET", "/held", bearer(proxy))
    wait_for(lambda: issuer.forms, "the mint")
    assert proxy.get(origin.url).status == 200
    assert "did not answer within 10 s" in waiting.read_reply().text
    assert [request.path for request in origin.requests] == ["/"]
    issuer.answer = answer
    wait_for(lambda: proxy.get(origin.url, bearer(proxy)).status == 200, "the issuer's recovery")


def test_a_command_may_print_json_with_an_expiry(postern, origin):
    runs = postern.home / "runs"
    script = f"""echo >>{runs}; printf '{{\n"value": "v-%s", "expires_in": 1}}' $(wc -l <{runs})"""
    proxy = serve_with(postern, source={"type": "command", "argv": ["sh", "-c", script]})
    assert lent(proxy, origin) == "v-1"
    wait_for(lambda: lent(proxy, origin) != "v-1", "the next value")


def test_a_command_inherits_no_secret_that_the_config_reads(postern, origin):
    script = 'echo "${PARENT_PASSWORD-unset},${OTHER-unset}"'
    parent = {"url": "http://me@127.0.0.1:1", "except": ["api.test"],
              "password": secret(postern, "PARENT_PASSWORD", "made-up")}
    postern.env["OTHER"] = "kept"
    proxy = postern.serve(network={"parent_proxy": parent}, **config_with(
        postern, source={"type": "command", "argv": ["sh", "-c", script]}))
    assert lent(proxy, origin) == "unset,kept"


def test_a_reload_sends_no_new_value_to_the_old_hosts(postern, origin):
    other = secret(postern, "OTHER_KEY", "made-up-for-another-host")
    proxy = serve_with(postern, max_uses=100)  # so that each request asks the broker
    headers, connections = bearer(proxy), [proxy.https("api.test") for _ in range(8)]
    assert all(each.get("/", headers).status == 200 for each in connections)
    postern.configure(**config_with(postern, hosts=["other.test"], source=other))
    # The broker gets the new config while the proxy still has the old one.
    stopped, = (pid for pid in proxy.pids()
                if Path(f"/proc/{pid}/comm").read_text() == "postern-proxy\n")
    os.kill(stopped, signal.SIGSTOP)
    try:
        proxy.process.send_signal(signal.SIGHUP)
        proxy.record("credential", action="revoke", cause="reconfigured")
        for each in connections:
            each.send_request("GET", "/", headers)
        os.kill(proxy.process.pid, signal.SIGSTOP)
        os.kill(stopped, signal.SIGCONT)
        assert {each.read_reply().reason for each in connections} == {"credential_unavailable"}
    finally:
        for pid in (stopped, proxy.process.pid):
            os.kill(pid, signal.SIGCONT)
    assert len(origin.requests) == len(connections)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read these processes' environments")
def test_only_the_broker_keeps_a_minting_secret(postern, origin, issuer):
    proxy = serve_with(postern, source=issuer.source)
    lent(proxy, origin)
    keepers = [Path(f"/proc/{pid}/comm").read_text() for pid in proxy.pids()
               if CLIENT_SECRET.encode() in Path(f"/proc/{pid}/environ").read_bytes()]
    assert keepers == ["postern-broker\n"]
