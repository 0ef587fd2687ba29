"""Taking a credential, a rule or an answer away never gives a session more."""

import random

import pytest
from support.control import HOLD, Control, send
from support.credentials import SECRET, bearer, config_with
from support.sessions import create, update
from policy.test_revocation import download
from sessions.test_restart import restart
from sessions.test_tenants import POLICY, register, sent_key, value

FOREIGN = {"Authorization": "Bearer somebody-elses-made-up-key"}
OWN_KEY = "made-up-key-of-red"


def assert_guarded(session, origin, placeholder):
    before = len(origin.requests)
    assert session.get(origin.url, FOREIGN).reason == "foreign_credential"
    assert session.get(origin.url, placeholder).reason == "credential_unavailable"
    assert len(origin.requests) == before
    assert session.get(origin.url).status == 200
    assert origin.requests[-1].header("Authorization") is None


def answer(postern, proxy, word, host="api.test"):
    held = send(proxy, host)
    postern.output("answer", Control(postern).question()["id"], word)
    return held.read_reply()


@pytest.mark.parametrize("how", ["reload", "update", "restart"])
def test_the_hosts_of_a_lost_credential_stay_guarded(postern, origin, how):
    config = config_with(postern)
    daemon = postern.serve(**config)
    session = create(postern, "a")
    placeholder = bearer(session)
    if how == "update":
        assert update(postern, "a", {"allow": ["api.test"]}).returncode == 0
    else:
        config = {"allow": ["api.test"]}
    if how == "reload":
        daemon.reload(**config)
    if how != "restart":
        assert_guarded(session, origin, placeholder)
    restart(postern, daemon, **config)
    assert_guarded(session, origin, placeholder)
    assert "KEY" not in postern.json("session", "env", "a")


def test_a_host_that_a_credential_no_longer_names_stays_guarded(postern, origin, origins):
    other, both = origins("other.test"), ["api.test", "other.test"]
    daemon = postern.serve(**config_with(postern, allow=both, hosts=both))
    daemon.reload(**config_with(postern, allow=both))
    assert daemon.get(other.url, FOREIGN).reason == "foreign_credential"
    assert daemon.get(other.url, bearer(daemon)).reason == "credential_misuse"
    other.assert_untouched()
    assert sent_key(daemon, origin) == SECRET


def test_a_credential_that_comes_back_works_and_can_let_other_keys_in(postern, origin):
    daemon = postern.serve(**config_with(postern))
    placeholder = bearer(daemon)
    daemon.reload(allow=["api.test"])
    daemon.reload(**config_with(postern, foreign="allow"))
    assert daemon.get(origin.url, placeholder).status == 200
    assert daemon.get(origin.url, FOREIGN).status == 200
    assert [each.header("Authorization") for each in origin.requests] == [
        f"Bearer {SECRET}", FOREIGN["Authorization"]]


def test_a_removed_tenants_credential_is_not_replaced_by_the_operators(postern, origin):
    config = config_with(postern) | {"tenants": {"red": {"credentials": ["api"]}}}
    daemon = postern.serve(**config)
    register(postern, "red", value(OWN_KEY))
    session = create(postern, "a", "--tenant", "red", policy=POLICY)
    assert sent_key(session, origin) == OWN_KEY
    assert Control(postern).call("DELETE", "/v1/tenants/red/credentials/api").status == 200
    assert_guarded(session, origin, bearer(session))
    daemon.reload(**config)
    assert update(postern, "a", POLICY).returncode == 0
    assert_guarded(session, origin, bearer(session))
    restart(postern, daemon, **config)
    assert_guarded(session, origin, bearer(session))
    assert_guarded(create(postern, "clone", "--from", "a"), origin, bearer(session))
    assert sent_key(create(postern, "b", "--tenant", "red", policy=POLICY), origin) == SECRET
    register(postern, "red", value(OWN_KEY))
    assert sent_key(session, origin) == OWN_KEY


@pytest.mark.parametrize("in_config, flags, losers", [
    (False, (), {"red", "blue"}), (True, (), {"default"}), (True, ("--tenant", "red"), {"red"})])
def test_revoke_knows_tenants_credentials(postern, origin, in_config, flags, losers):
    config = config_with(postern) if in_config else {}
    daemon = postern.serve(**config)
    sessions = {"default": daemon} if in_config else {}
    for tenant in ("red", "blue"):
        register(postern, tenant, value(OWN_KEY))
        sessions[tenant] = create(postern, tenant, "--tenant", tenant, policy=POLICY)
    assert set(postern.json("credential", "revoke", "api", *flags)["sessions"]) == losers
    for name, session in sessions.items():
        reason = session.get(origin.url, bearer(session)).reason
        assert reason == ("credential_unavailable" if name in losers else None)
    assert len(origin.requests) == len(sessions) - len(losers)
    assert "no running Postern" in postern.cli("credential", "revoke", "absent", *flags).stderr


@pytest.mark.parametrize("word", ["session", "always"])
def test_a_yes_counts_only_while_the_policy_would_ask(postern, origin, word):
    daemon = postern.serve(policy=HOLD)
    assert answer(postern, daemon, word).status == 200
    running = download(daemon, origin)
    assert update(postern, "default", {"unlisted": "deny"}).returncode == 0
    running.assert_cut()
    assert daemon.get(origin.url).reason == "not_allowed" and len(origin.requests) == 2


@pytest.mark.parametrize("word", ["session", "always"])
def test_removing_a_narrow_rule_does_not_bring_back_a_wider_yes(postern, origin, word):
    daemon = postern.serve(policy=HOLD)
    assert answer(postern, daemon, word).status == 200
    update(postern, "default", {"allow": [{"host": "api.test", "paths": ["/open"]}]})
    assert daemon.get(origin.url).reason == "not_allowed"
    update(postern, "default", {"allow": []})
    assert daemon.get(origin.url).reason == "no_approver"
    assert restart(postern, daemon).get(origin.url).reason == "no_approver"
    assert len(origin.requests) == 1


def test_a_no_outlasts_a_restart(postern, origin):
    daemon = postern.serve(policy=HOLD)
    assert answer(postern, daemon, "deny").reason == "prompt_denied"
    daemon = restart(postern, daemon, policy={"unlisted": "learn"})
    assert daemon.get(origin.url).reason == "prompt_denied"
    origin.assert_untouched()
    assert "forgot the answer about api.test:443" in postern.output(
        "session", "forget", "default", "api.test")
    assert daemon.get(origin.url).status == 200


def test_a_deny_stays_until_it_is_forgotten(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    postern.output("session", "deny", "default", "api.test")
    assert update(postern, "default", {"allow": ["api.test"]}).returncode == 0
    daemon = restart(postern, daemon)
    assert daemon.get(origin.url).reason == "denied_by_rule"
    missed = postern.cli("session", "forget", "default", "{host: api.test, methods: [GET]}")
    assert missed.returncode == 1 and "no added rule or answer" in missed.stderr
    origin.assert_untouched()
    assert "forgot deny api.test" in postern.output("session", "forget", "default", "api.test")
    assert restart(postern, daemon).get(origin.url).status == 200


def test_forgetting_an_allow_leaves_a_deny_of_the_same_rule(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    for verb in ("allow", "deny", "forget"):
        postern.output("session", verb, "default", "api.test")
    clone = create(postern, "clone", "--from", "default", policy={"allow": ["api.test"]})
    assert daemon.get(origin.url).reason == clone.get(origin.url).reason == "denied_by_rule"
    origin.assert_untouched()
    postern.output("session", "forget", "default", "api.test")
    assert daemon.get(origin.url).status == 200


def test_a_no_holds_while_a_session_learns(postern, origin):
    daemon = postern.serve(policy=HOLD)
    answer(postern, daemon, "deny")
    update(postern, "default",
           {"unlisted": "learn", "allow": [{"host": "api.test", "paths": ["/a"]}]})
    assert daemon.get(origin.url + "/b").reason == "prompt_denied"
    origin.assert_untouched()


@pytest.mark.parametrize("given", ["allow", "session", "always"])
def test_forget_takes_back_an_allow_or_a_yes(postern, origin, given):
    daemon = postern.serve(policy=HOLD)
    if given == "allow":
        postern.output("session", "allow", "default", "api.test")
    else:
        answer(postern, daemon, given)
    running = download(daemon, origin)
    daemon.reload()
    postern.output("session", "forget", "default", "api.test")
    running.assert_cut()
    before = len(origin.requests)
    assert daemon.get(origin.url).reason == "no_approver"
    assert restart(postern, daemon).get(origin.url).reason == "no_approver"
    assert len(origin.requests) == before
    assert len(postern.json("approvals", "list")) == (given == "always")


HOSTS = ["api.test", "other.test"]
ALLOWS = [*HOSTS, *({"host": host, "paths": ["/open"]} for host in HOSTS)]


class Walk:
    """One tenant's session, and the steps that its operator can take."""

    def __init__(self, postern, origins, seed):
        self.postern, self.dice = postern, random.Random(seed)
        self.origins = [origins(host) for host in HOSTS]
        self.hosts, self.shared, self.denied = list(HOSTS), True, []
        self.policy = {"allow": list(HOSTS), "credentials": ["api"], "unlisted": "ask"}
        self.daemon = postern.serve(**self.config())
        self.control = Control(postern)
        self.session = create(postern, "a", "--tenant", "red", "--approval-scope", "walk",
                              policy=self.policy)
        self.keys = {"none": {}, "foreign": FOREIGN, "placeholder": bearer(self.session)}

    def config(self):
        config = config_with(self.postern, hosts=self.hosts)
        return config | {"policy": {"deny": self.denied},
                         "tenants": {"red": {"credentials": ["api"] if self.shared else []}}}

    def post(self, route, document=None):
        return self.control.call("POST", "/v1/sessions/a/" + route, document).status

    def put_policy(self, **changes):
        reply = self.control.call("PUT", "/v1/sessions/a/policy", {"policy": self.policy | changes})
        assert reply.status == 200 or "no credential" in reply.text
        if reply.status == 200:
            self.policy |= changes

    def passing(self):
        """The requests that reach an origin, with the key that it gets."""
        passed = set()
        for origin in self.origins:
            connection, reply = self.session.connect(origin.name)
            with connection:
                if reply.status != 200:
                    continue
                connection.start_tls(origin.name, self.session.ca_file)
                for path in ("/open", "/closed"):
                    for key, headers in self.keys.items():
                        before = len(origin.requests)
                        connection.get(path, headers)
                        passed |= {(origin.name, path, key, each.header("Authorization"))
                                   for each in origin.requests[before:]}
        return passed

    def answer(self, word):
        events = self.control.events("?approver=true")
        with events.connection:
            events.next()
            self.post("freeze")  # so that no question is left over
            self.post("thaw")
            self.put_policy(unlisted="ask", allow=[])
            host = self.dice.choice(HOSTS)
            self.post("forget", {"rule": host})
            self.post("forget", {"rule": host})
            if host in self.denied or self.policy["allow"] or self.policy["unlisted"] != "ask":
                return
            held = send(self.session, host)
            route = f"/v1/questions/{self.control.question()['id']}/answer"
            assert self.control.call("POST", route, {"answer": word}).status == 200
            held.read_reply()

    def reload(self, **changes):
        vars(self).update(changes)
        self.daemon.reload(**self.config())

    def restart(self):
        self.daemon = restart(self.postern, self.daemon, **self.config())
        self.control = Control(self.postern)

    def some(self, items):
        return [item for item in items if self.dice.random() < 0.5]

    def forget_an_allow(self):
        host = self.dice.choice(HOSTS)
        added = self.control.get("/v1/sessions/a/policy")["deny"]
        if host in [each["rule"] for each in added]:
            self.post("rules", {"list": "allow", "rule": host})  # or the deny would go
        self.post("forget", {"rule": host})

    def steps(self):
        host = self.dice.choice(HOSTS)
        giving = {
            "allow": lambda: self.post("rules", {"list": "allow", "rule": host}),
            "answer": lambda: self.answer(self.dice.choice(["session", "always", "deny"])),
            "forget": lambda: self.post("forget", {"rule": host}),
            "thaw": lambda: self.post("thaw"),
            "register": lambda: register(self.postern, "red", value(OWN_KEY)),
            "widen config": lambda: self.reload(hosts=list(HOSTS), shared=True, denied=[]),
            "other rules": lambda: self.put_policy(allow=self.some(ALLOWS), unlisted="ask"),
            "enable": lambda: self.put_policy(allow=list(HOSTS), credentials=["api"])}
        taking = {
            "deny": lambda: self.post("rules", {"list": "deny", "rule": host}),
            "forget an allow": self.forget_an_allow,
            "freeze": lambda: self.post("freeze"),
            "fewer rules": lambda: self.put_policy(allow=self.some(self.policy["allow"])),
            "stop asking": lambda: self.put_policy(unlisted="deny"),
            "disable": lambda: self.put_policy(credentials=[]),
            "remove": lambda: self.control.call("DELETE", "/v1/tenants/red/credentials/api"),
            "revoke": lambda: self.control.call("POST", "/v1/credentials/api/revoke",
                                                {"tenant": "red"}),
            "unshare": lambda: self.reload(shared=False),
            "fewer hosts": lambda: self.reload(hosts=self.hosts[:1]),
            "deny in config": lambda: self.reload(denied=[*self.denied, host]),
            "same config": self.reload,
            "restart": self.restart}
        return giving, taking


@pytest.mark.parametrize("seed", range(8))
def test_no_step_that_takes_away_lets_a_refused_request_through(postern, origins, seed):
    walk = Walk(postern, origins, seed)
    before, taken, passed_something = walk.passing(), [], 0
    for _ in range(40):
        giving, taking = walk.steps()
        steps = walk.dice.choice([giving, taking])
        taken.append(walk.dice.choice(list(steps)))
        steps[taken[-1]]()
        after = walk.passing()
        assert steps is giving or after <= before, taken
        assert not any(key == "foreign" for _, _, key, _ in after), taken
        passed_something += bool(before) and steps is taking
        before = after
    assert passed_something > 0
