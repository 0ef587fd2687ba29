"""After a takeover, the predecessor's broker and the successor's work on one state directory."""

import concurrent.futures
import json
import secrets

import pytest
from support import wait_for
from support.credentials import bearer, config_with, lent, secret
from support.services.issuers import JSON, TokenServer
from support.services.otlp import Collector
from audit.test_audit_shipping import logged
from daemon.test_takeover import assert_leaves, take_over
from policy.test_revocation import download


class Begun:
    """A request that the running daemon has begun to read, and so will have to lease for."""

    def __init__(self, proxy):
        self._connection = proxy.https("api.test")
        self._connection.send(
            f"GET / HTTP/1.1\r\nHost: api.test\r\nAuthorization: Bearer {proxy.env['KEY']}\r\n")

    def finish(self):
        self._connection.send("\r\n")
        with self._connection:
            return self._connection.read_reply()


def test_max_uses_is_exact_while_both_lend(postern, origin):
    config = config_with(postern, max_uses=9)
    old = postern.serve(**config)
    begun = [Begun(old) for _ in range(8)]
    new = take_over(postern, **config)
    headers = bearer(new)
    assert begun.pop().finish().status == new.get(origin.url, headers).status == 200
    with concurrent.futures.ThreadPoolExecutor(14) as pool:
        replies = [pool.submit(request.finish) for request in begun]
        replies += [pool.submit(new.get, origin.url, headers) for _ in range(7)]
    reasons = [reply.result().reason for reply in replies]
    assert reasons.count("credential_unavailable") == 7 and len(origin.requests) == 9
    assert_leaves(old)
    assert new.stop() == 0
    assert "max_uses" in postern.serve(**config).get(origin.url, headers).text


def test_ttl_counts_from_the_predecessors_first_use(postern, origin):
    config = config_with(postern, ttl="1h")
    old = postern.serve(**config)
    begun = Begun(old)
    new = take_over(postern, **config)
    assert begun.finish().status == 200
    assert_leaves(old)
    file, = postern.state.glob("sessions/*.allowances")
    stored = json.loads(file.read_text())
    first_use = stored["credentials"]["api"]["first_use"]
    stored["credentials"]["api"]["first_use"] = first_use - 3_600_000
    file.write_text(json.dumps(stored))
    assert "`ttl` has run out" in new.get(origin.url, bearer(new)).text
    assert len(origin.requests) == 1


def test_a_broker_that_has_not_heard_of_a_sessions_end_neither_lends_nor_stores(postern, origin):
    proxy = postern.serve(**config_with(postern, max_uses=2))
    lent(proxy, origin)
    for file in postern.state.glob("sessions/*"):
        file.unlink()
    assert "the session has ended" in proxy.get(origin.url, bearer(proxy)).text
    assert len(origin.requests) == 1 and not list(postern.state.glob("sessions/*"))


class RotatingIssuer(TokenServer):
    def __init__(self, origins, postern):
        super().__init__(origins, postern)
        self.chain, self.before_reply = ["made-up-first"], lambda: None
        self.source |= {"grant": "refresh_token",
                        "refresh_token": secret(postern, "REFRESH", self.chain[0])}

    def answer(self, request):
        self.chain.append(f"refresh-{secrets.token_hex(8)}")
        reply = {"access_token": self.issue(), "refresh_token": self.chain[-1], "expires_in": 3600}
        self.before_reply()
        request.reply(json.dumps(reply), headers=JSON)

    def assert_each_was_used_once(self, count):
        assert [form["refresh_token"] for form in self.forms] == self.chain[:-1]
        assert len(self.forms) == count


def test_both_go_along_one_chain_and_each_revokes_only_its_own_token(postern, origin, origins):
    issuer = RotatingIssuer(origins, postern)
    config = config_with(postern, source=issuer.source)
    old = postern.serve(**config)
    begun = Begun(old)
    new = take_over(postern, **config)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        replies = [pool.submit(begun.finish), pool.submit(new.get, origin.url, bearer(new))]
    assert [reply.result().status for reply in replies] == [200, 200]
    assert_leaves(old)
    assert sorted([lent(new, origin), *issuer.revoked]) == sorted(issuer.issued)
    issuer.assert_each_was_used_once(2)


def test_a_token_that_the_predecessor_could_not_save_is_not_passed_over(postern, origin, origins):
    issuer = RotatingIssuer(origins, postern)
    config = config_with(postern, source=issuer.source)
    old = postern.serve(**config)
    begun, open_flow = Begun(old), download(old, origin)
    new = take_over(postern, **config)
    chains = postern.state / "refresh-tokens"
    issuer.before_reply = lambda: chains.chmod(0o500)
    assert "cannot save the refresh token" in begun.finish().text
    issuer.before_reply = lambda: None
    chains.chmod(0o700)
    lent(new, origin)
    issuer.assert_each_was_used_once(2)
    open_flow.assert_whole()


@pytest.mark.parametrize("collectors", [1, 2])
def test_the_successor_ships_for_both_and_the_log_verifies(postern, origin, origins, collectors):
    hosts = [f"collector{number}.test" for number in range(collectors)]
    first, last = ([Collector(origins(host)) for host in hosts] * 2)[:2]

    def config(host):
        return {"allow": ["api.test"], "audit": {"otlp": {"endpoint": f"https://{host}"},
                                                 "rotate_size": "4KiB"}}

    old = postern.serve(**config(hosts[0]))
    open_flow = download(old, origin)
    wait_for(lambda: first.lines)
    new = take_over(postern, **config(hosts[-1]))
    wait_for(lambda: "has taken over" in old.log.read_text())
    for _ in range(20):
        assert new.get(f"{origin.url}/later").status == 200
    postern.output("audit", "prune")
    open_flow.assert_whole()
    old.close_connections()
    assert_leaves(old)
    assert new.stop() == 0
    assert last.lines == logged(postern)
    assert first is last or not any("/later" in line for line in first.lines)
    assert postern.json("audit", "verify", "--strict")["intact"]
