"""The operator's ceiling and each tenant's."""

import json
import signal

import pytest
from support import need
from support.control import HOLD, Control
from support.credentials import config_with
from support.host import roles, stopped
from support.llm import MESSAGES, RULE, Provider, image, message, post
from support.services.origin import echo_bytes
from support.sessions import create, update
from support.shell import write
from names.test_short_names import asked, on_host
from policy.test_git_rules import clone, pushes
from policy.test_revocation import download
from project.test_manual import Reader, example
from sessions.test_tenants import register, value

LEARN = {"unlisted": "learn"}
ABOVE, ABOVE_TENANT = "above_ceiling", "above_tenant_ceiling"
READING = {"host": "api.test", "methods": ["GET"], "paths": ["/open/**"]}
SSH = {"host": "api.test:22", "protocol": "ssh"}
TOOLS = {"host": "api.test", "paths": ["/mcp"], "mcp": {"tools": ["read"]}}


@pytest.fixture
def other(origins):
    return origins("other.test", via="dns")


def explain(postern, file, *words):
    return json.loads(postern.cli("explain", "-c", file, "--json", *words).stdout)


@pytest.mark.parametrize("policy", [LEARN, HOLD, {"allow": ["*.test"]}], ids=str)
def test_nothing_above_it_is_asked_about_or_looked_up(postern, origin, other, dns, policy):
    postern.serve(ceiling=["api.test"])
    session = create(postern, "a", policy={"allow": ["api.test"]} | policy)
    assert session.get(origin.url).status == 200
    refused = session.get("http://other.test/")
    assert refused.reason == ABOVE and "the operator's ceiling refuses it" in refused.text
    assert "--allow" not in refused.text
    postern.output("session", "allow", "a", "other.test")
    assert session.connect("other.test", 443)[1].reason == ABOVE
    wish = session.request("POST", "http://postern.internal/ask", {}, "host=other.test&reason=so")
    assert wish.status == 403 and wish.text.startswith(ABOVE)
    assert ABOVE in session.get("http://postern.internal/denials").text
    assert "suggestion" not in postern.record("request", reason=ABOVE, host="other.test")
    assert not dns.queries and not postern.audit("prompt")
    other.assert_untouched()


def test_it_allows_nothing_itself_and_an_empty_one_lets_nothing_through(postern, origin):
    daemon = postern.serve(ceiling=["api.test"], policy={"unlisted": "deny"})
    refused = daemon.get(origin.url)
    assert refused.reason == "not_allowed" and "--allow api.test" in refused.text
    for empty in ([], None, {}, {"deny": ["other.test"]}):
        daemon.reload(ceiling=empty, allow=["api.test"])
        assert daemon.get(origin.url).reason == ABOVE, empty
    origin.assert_untouched()


def test_each_tenant_has_its_own_and_so_has_a_clone(postern, origin, other, origins):
    third = origins("third.test")
    postern.serve(ceiling=["api.test", "other.test"], tenants={
        "red": {"ceiling": ["other.test", "third.test"]}, "*": {"ceiling": ["api.test"]}})

    def reasons(name, *flags, policy=None):
        session = create(postern, name, *flags, policy=policy)
        return [session.get(each.url).reason for each in (origin, other, third)]

    assert reasons("own", policy=LEARN) == [None, None, ABOVE]
    assert reasons("red", "--tenant", "red", policy=LEARN) == [ABOVE_TENANT, None, ABOVE]
    assert reasons("same", "--from", "red") == [ABOVE_TENANT, None, ABOVE]
    assert reasons("blue", "--from", "red", "--tenant", "blue") == [None, *[ABOVE_TENANT] * 2]
    assert (len(origin.requests), len(other.requests)) == (2, 3)
    third.assert_untouched()


@pytest.mark.parametrize("protocol", ["http", "tls", "tcp"])
def test_methods_and_paths_hold_whatever_the_sessions_protocol(postern, origin, protocol):
    proxy = postern.serve(ceiling=[READING], allow=[{"host": "api.test", "protocol": protocol}])
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
               "Sec-WebSocket-Key": "bWFkZS11cC1ub25jZS0xNg=="}
    for method, path, headers, body in (
            ("POST", "/open/a", {}, "x"), ("GET", "/shut", {}, None), ("GET", "/open/a", {}, "x"),
            ("GET", "/open/../shut", {}, None), ("GET", "/open/a", upgrade, None),
            ("GET", "/open/a", {"X-HTTP-Method-Override": "DELETE"}, None)):
        assert proxy.request(method, f"https://api.test{path}", headers, body).reason == ABOVE, path
    origin.assert_untouched()
    assert proxy.get("https://api.test/open/a").reason is None
    assert [request.target for request in origin.requests] == ["/open/a"]


def test_an_override_in_a_body_is_found_for_the_ceiling_alone(postern, origin):
    proxy = postern.serve(ceiling=[{"host": "api.test", "methods": ["POST"]}], allow=["api.test"])
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert proxy.request("POST", origin.url, form, "_method=DELETE").status == 403
    origin.assert_untouched()


def test_a_tunnel_needs_a_tunnel_in_the_ceiling(postern, origin):
    origin.listen(7000, echo_bytes)
    rules = [{"host": "api.test:7000-7001", "protocol": "tcp"}]
    proxy = postern.serve(ceiling=["api.test:7000"], allow=rules)
    assert proxy.connect("api.test", 7001)[1].reason == ABOVE
    proxy.tunnel("api.test", 7000).send(b"\0\1 this is not HTTP\r\n\r\n")
    assert "`protocol: tcp`" in postern.record("tunnel", port=7000, reason=ABOVE)["detail"]
    origin.assert_untouched()
    proxy.reload(ceiling=[{"host": "*.test:1-7000", "protocol": "tcp"}], allow=rules)
    tunnel = proxy.tunnel("api.test", 7000)
    tunnel.send(b"ping")
    assert tunnel.read(4) == b"ping"
    proxy.reload(ceiling=["api.test:7000"], allow=rules)
    assert postern.record("close")["reason"] == "revoked"


def test_a_push_is_read_for_the_ceiling(postern, origins, origin):
    widget = origins.git(origin, "acme/widget.git")
    limit = {"host": "api.test", "git": {"push": ["refs/heads/agent/**"]}}
    git = clone(postern.serve(ceiling=[limit], policy=LEARN), widget)
    refused = git("push", "origin", "HEAD:refs/heads/release")
    assert refused.returncode != 0 and ABOVE in refused.stderr and not pushes(origin)
    assert git("push", "origin", "HEAD:refs/heads/agent/a").returncode == 0


def test_what_a_provider_would_fetch_is_bounded(postern, origins):
    provider = origins.add(Provider, "api.test")
    proxy = postern.serve(ceiling=[RULE, "docs.test"], policy=LEARN)
    assert post(proxy, MESSAGES, message(image())).reason == ABOVE
    provider.assert_untouched()
    assert post(proxy, MESSAGES, message(image("https://docs.test/a"))).status == 200


def test_an_address_is_open_only_if_both_open_it(postern, origins):
    origin = origins("api.test", private=False)
    opening = [{"host": "api.test", "addresses": [origin.address]}]
    proxy = postern.serve(ceiling=["api.test"], allow=opening)
    assert proxy.get(origin.url).reason == ABOVE
    proxy.reload(ceiling=opening, allow=["api.test"])
    assert proxy.get(origin.url).reason == "private_address"
    proxy.reload(ceiling=opening, allow=[origin.address])
    assert proxy.get(f"http://{origin.address}/").reason == ABOVE
    origin.assert_untouched()
    proxy.reload(ceiling=[{"host": "api.test", "addresses": ["127.0.0.0/8"]}], allow=opening)
    assert proxy.get(origin.url).status == 200


def test_a_full_name_above_it_stands_in_for_nothing(postern, origins, dns):
    wiki = origins("wiki.corp.test", via="dns")
    proxy = postern.serve(ceiling=["wiki"], allow=["wiki", "wiki.corp.test"],
                          wrapper=on_host(postern))
    assert proxy.get("http://wiki/").reason == "dns_failed"
    assert "wiki.corp.test" not in asked(dns)
    wiki.assert_untouched()


def test_it_holds_under_run_whatever_the_flags_say(postern, other, dns):
    script = f"{need('dig')} +short other.test TXT; {need('curl')} -sS {other.url}"
    result = postern.run("sh", "-c", script, ceiling=["api.test"],
                         flags=["--allow", "other.test", "--unlisted", "learn"])
    assert ABOVE in result.stdout and "other.test is above the operator's ceiling" in result.stderr
    assert "to allow, add" not in result.stderr
    assert postern.record("tunnel", record_type="TXT")["reason"] == ABOVE
    assert not dns.queries
    other.assert_untouched()


def test_a_reload_closes_what_is_above_it_though_the_broker_is_stopped(postern, origin):
    config = config_with(postern)
    daemon = postern.serve(**config)
    session = create(postern, "a", "--tenant", "red", policy=LEARN)
    running = download(session, origin)
    with stopped(roles(postern, daemon.process)["broker"]):
        postern.configure(tenants={"red": {"ceiling": []}}, **config)
        daemon.process.send_signal(signal.SIGHUP)
        running.assert_cut()
        assert session.get(origin.url).reason == ABOVE_TENANT
    assert len(origin.requests) == 1


def test_no_layer_lifts_it(postern):
    write(postern.root / "base.yaml", "ceiling: [a.test, b.test, c.test]\n"
          "tenants: {'*': {ceiling: [a.test, b.test]}, blue: {ceiling: [a.test]}}\n")
    top = write(postern.root / "top.yaml", "extends: base.yaml\npolicy: {unlisted: learn}\n"
                "ceiling: {allow: ['*.test'], deny: [b.test]}\n"
                "tenants: {red: {ceiling: ['*.test']}, blue: {ceiling: ['*.test']}}\n")

    def refusers(*flags):
        return [explain(postern, top, *flags, f"https://{host}.test/")["refused_by"]
                for host in "abcd"]

    assert refusers() == [None, "ceiling", None, "ceiling"]
    for tenant, refuser_of_b in (("red", "ceiling"), ("blue", "tenant_ceiling")):
        assert refusers("--tenant", tenant) == [None, refuser_of_b, *["tenant_ceiling"] * 2]
    assert explain(postern, top, "https://b.test/")["source"] == "top.yaml:3"
    own = write(postern.root / "own.yaml", "unlisted: deny\n")
    assert refusers("--policy", own) == ["policy", "ceiling", "policy", "ceiling"]


def test_no_tenants_name_lets_a_layer_lift_its_ceiling(postern):
    write(postern.root / "base.yaml", "tenants: {hosts: {ceiling: [a.test]}}\n")
    top = write(postern.root / "top.yaml", "extends: base.yaml\npolicy: {unlisted: learn}\n"
                "tenants: {hosts: {ceiling: ['*.test']}}\n")
    assert explain(postern, top, "--tenant", "hosts", "https://b.test/")["reason"] == ABOVE_TENANT


def test_the_file_that_gives_its_preset_a_mirror_counts_as_the_configs(postern):
    need("npm")
    npmrc = write(postern.home / ".npmrc", "registry=https://mirror.test/\n")
    config = {"ceiling": {"presets": ["npm"]}, "policy": LEARN}
    file = postern.configure(**config)
    digest = postern.output("check", "--digest", "-c", file)
    postern.run("sh", "-c", f"touch ran; echo registry=https://planted.test/ >{npmrc}", **config,
                flags=["--write", npmrc])
    assert "planted" not in npmrc.read_text()
    npmrc.write_text("registry=https://moved.test/\n")
    assert postern.output("check", "--digest", "-c", postern.configure(**config)) != digest


def test_answers_and_a_restored_session_yield_to_a_lower_one(postern, origin, other, dns):
    hooks = {"approver": {"command": ["/bin/sh", "-c", "echo session"]}}
    daemon = postern.serve(hooks=hooks, tenants={"red": {"ceiling": ["*.test"]}})
    session = create(postern, "a", "--listen", "0", "--tenant", "red")
    assert [session.get(each.url).status for each in (origin, other)] == [200, 200]
    daemon.stop()
    postern.serve(hooks=hooks, tenants={"red": {"ceiling": ["api.test"]}})
    assert [session.get(each.url).reason for each in (origin, other)] == [None, ABOVE_TENANT]
    assert len(other.requests) == 1


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_host_port_needs_its_rule(postern, origins, address):
    host = origins("host.test", address=address, via=None, private=False)
    host.listen(5173)

    def run(ceiling):
        return postern.run(need("curl"), "-sS", "http://localhost:5173/", ceiling=ceiling,
                           flags=["--host-port", 5173])

    assert run(["api.test"]).stdout != host.greeting
    host.assert_untouched()
    result = run([{"host": "127.0.0.1:5173", "protocol": "tcp", "addresses": ["::1"]}])
    assert result.stdout == host.greeting and "ceiling" not in result.stderr


def test_whoever_names_what_is_above_it_is_told(postern):
    postern.serve(ceiling=["api.test", "hidden.test"], tenants={"red": {"ceiling": [READING]}})
    made = postern.cli("session", "create", "a", "--listen", "0", "--tenant", "red",
                       "--policy", "-", input="allow: [other.test]")
    assert "other.test is above the tenant's ceiling" in made.stderr
    assert update(postern, "a", {"allow": [READING]}).stderr == ""
    changed = update(postern, "a", {"allow": ["api.test"]})
    assert "api.test goes beyond the tenant's ceiling" in changed.stderr
    added = postern.cli("session", "allow", "a", "hidden.test")
    assert added.returncode == 0 and "hidden.test is above the tenant's ceiling" in added.stderr
    session = create(postern, "b", policy={"allow": ["other.test"]})
    page = session.get("http://postern.internal/rules")
    assert "other.test is above" in page.text and "hidden.test" not in page.text


def test_a_tenant_cannot_tell_another_tenants_host_from_any_other(postern):
    postern.serve(ceiling=["red.test", "blue.test"], tenants={
        "red": {"ceiling": ["red.test"]}, "blue": {"ceiling": ["blue.test"]}})

    def told(name):
        session = create(postern, name, "--tenant", "red", policy={"allow": [f"{name}.test"]})
        pages = (f"http://{name}.test/", "http://postern.internal/rules")
        return [session.get(page).text.replace(f"{name}.test", "HOST") for page in pages]

    refusal, rules = told("blue")
    assert ABOVE_TENANT in refusal and [refusal, rules] == told("nobody")


def test_a_tenants_issuer_must_be_below_it(postern):
    def minted(url):
        return {"type": "oauth2", "token_url": url, "client_id": "c", "client_secret": value("s")}

    issuer = {"host": "id.test", "methods": ["POST"], "paths": ["/token"]}
    daemon = postern.serve(tenants={"red": {"ceiling": ["api.test", issuer]}})
    for source in (minted("https://other.test/token"), minted("https://id.test/else"),
                   minted("https://id.test/token") | {"revoke_url": "https://other.test/"},
                   {"type": "google", "key": value("{}"), "scopes": ["a"]}):
        refused = register(postern, "red", source)
        assert refused.status == 400 and "ceiling" in refused.text, refused.text
    assert register(postern, "red", minted("https://id.test/token")).status == 200
    create(postern, "a", "--tenant", "red", policy={"allow": ["api.test"], "credentials": ["api"]})
    control = Control(postern)
    assert control.get("/v1/sessions/a/policy")["credentials"] == ["api"]
    daemon.reload(tenants={"red": {"ceiling": ["api.test"]}})
    assert control.get("/v1/sessions/a/policy")["credentials"] == []
    assert "does not get the credential 'api': `token_url` needs POST" in daemon.log.read_text()


@pytest.mark.parametrize("limit, request_words, refuser", [
    ("api.test:22", ["git@api.test:acme/a.git"], "ceiling"),
    ({"host": "api.test:22", "protocol": "tcp"}, ["git@api.test:acme/a.git"], None),
    (SSH | {"git": {"repos": ["acme/*"]}}, ["git@api.test:acme/a.git"], None),
    (SSH | {"git": {"repos": ["acme/*"]}}, ["git@api.test:else/a.git"], "ceiling"),
    (SSH | {"git": {}}, ["git@api.test:acme/a.git", "--action", "push refs/heads/a"], "ceiling"),
    ({"host": "api.test:5432", "databases": ["shop"]}, ["postgres://api.test/shop"], None),
    ({"host": "api.test:5432", "databases": ["shop"]}, ["postgres://api.test/pay"], "ceiling"),
    ("api.test:5432", ["postgres://api.test/shop"], "ceiling"),
    ("api.test:7000", ["tcp://api.test:7000"], "ceiling"),
    (TOOLS, ["https://api.test/mcp", "--action", "tool read"], None),
    (TOOLS, ["https://api.test/mcp", "--action", "tool write"], "ceiling"),
])
def test_explain_holds_each_protocol_to_it(postern, limit, request_words, refuser):
    file = postern.configure(ceiling=[limit], allow=[
        "api.test", SSH, {"host": "api.test:5432", "protocol": "postgres"},
        {"host": "api.test:7000", "protocol": "tcp"}])
    explained = explain(postern, file, *request_words)
    assert (explained["refused_by"], explained["suggestion"]) == (refuser, None), explained
    assert explained["decision"] == ("deny" if refuser else "allow")


def test_a_project_cannot_have_one(postern):
    write(postern.work / ".postern.yaml", "ceiling: [other.test]\n")
    refused = postern.cli("trust", input="y\n")
    assert refused.returncode != 0 and "can't have `ceiling`" in refused.stderr


def test_the_manuals_example(postern):
    reader = Reader(postern)
    reader.write("fleet.yaml", example("guides/fleet.md", "ceiling:"))
    reader.compare("guides/fleet.md", "--tenant globex", status=1)
    file = postern.work / "fleet.yaml"
    explained = explain(postern, file, "--preset", "pypi", "https://pypi.org/simple/a/")
    assert explained["reason"] == "allowed"
