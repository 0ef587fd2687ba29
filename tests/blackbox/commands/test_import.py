"""`postern import`, judged by what `explain` says of the policy that it prints."""

import json

import pytest


def imported(postern, kind, settings, status=0):
    text = settings if isinstance(settings, str) else json.dumps(settings)
    result = postern.cli("import", kind, "-", input=text)
    assert result.returncode == status, result.stderr
    (postern.work / "imported.yaml").write_text(result.stdout)
    return result


def assert_decisions(postern, expected):
    def decision(request):
        result = postern.cli("explain", "--json", "-c", postern.work / "imported.yaml",
                             *request.split())
        assert result.returncode < 2, result.stderr
        return json.loads(result.stdout)["decision"]

    assert {request: decision(request) for request in expected} == expected


def test_a_list(postern):
    result = imported(postern, "list", "\ufeffa.test, *.b.test # why\r\n\n.c.test\n!x.b.test\n"
                      "https://d.test/\nhttps://e.test/only/this\n*\n"
                      "https://e.test/?of=a,f.test, g.test\n", status=1)
    assert "line 6" in result.stderr and "line 7" in result.stderr
    assert_decisions(postern, {
        "a.test": "allow", "a.b.test": "allow", "x.b.test": "deny", "c.test": "deny",
        "https://d.test": "allow", "http://d.test": "deny", "e.test": "deny",
        "f.test": "deny", "g.test": "allow"})


def test_sandbox_runtime(postern):
    result = imported(postern, "srt", {"network": {
        "allowedDomains": ["api.test", "docs.test", "*.wild.test", "git.test:22"],
        "deniedDomains": ["bad.wild.test", "*:22"],
        "deniedResolvedAddresses": ["10.1.0.0/16"],
        "allowRead": ["docs.test/guide", "one.wild.test/a"],
        "denyWrite": ["api.test/admin"], "denyRead": ["api.test/*/keys"],
        "askWrite": ["api.test/deploy", "elsewhere.test/"]}})
    assert "# Changed: a host with no port is allowed on ports 80 and 443" in result.stdout
    assert_decisions(postern, {
        "POST api.test/run": "allow", "api.test/admin/a": "allow", "PUT api.test/Admin/a": "deny",
        "MKCOL api.test/admin/a": "deny", "api.test/a/b/keys.json": "deny",
        "POST api.test/deploy": "ask", "POST elsewhere.test/": "deny",
        "docs.test/guide/a": "allow", "docs.test/other": "deny", "POST docs.test/guide": "deny",
        "a.wild.test": "allow", "bad.wild.test": "deny", "POST one.wild.test/b": "ask",
        "git.test:22": "deny"})


def test_claude_code(postern):
    settings = {
        "permissions": {"allow": ["Bash(ls)", "WebFetch(domain:docs.test)"],
                        "deny": ["WebFetch(domain:bad.test)"]},
        "sandbox": {"credentials": {}, "network": {
            "allowedDomains": ["api.test"],
            "allow": [{"domain": ["a.test", "b.test"], "access": "read"},
                      {"domain": "cel.test", "when": "request_method == 'GET'"}],
            "deny": [{"domain": "api.test", "path": "/graphql",
                      "unless": [{"mutations": ["addComment"]}]}]}}}
    result = imported(postern, "claude", settings, status=1)
    for part in ("'cel.test'", "'api.test/graphql'", "credentials"):
        assert part in result.stderr
    assert_decisions(postern, {
        "docs.test": "allow", "bad.test": "deny", "b.test": "allow", "POST b.test": "deny",
        "cel.test": "ask", "POST api.test/graphql": "deny", "other.test": "ask"})
    imported(postern, "claude", {"sandbox": {"network": {"strictAllowlist": True}}})
    assert_decisions(postern, {"other.test": "deny"})
    imported(postern, "srt", {"network": {"allowedDomains": ["a.test"], "deniedDomains": ["*"]}})
    assert_decisions(postern, {"a.test": "deny"})


@pytest.mark.parametrize("guard", ["ask", "deny"])
def test_a_guard_on_all_of_web_fetch_beats_its_allows(postern, guard):
    result = imported(postern, "claude", {
        "permissions": {"allow": ["WebFetch(domain:docs.test)"], guard: ["WebFetch"]},
        "sandbox": {"network": {"allowedDomains": ["api.test"]}}}, status=1)
    assert "docs.test" in result.stderr
    assert_decisions(postern, {"docs.test": "ask", "api.test": "allow"})


@pytest.mark.parametrize("settings, cause", [
    ({"network": {"allowedDomains": ["*.a.test"], "deny": ["b.a.test"]}}, "deny: it looks like"),
    ({"network": {"denyRead": ["api-*.test/a"]}}, "api-*.test"),
    ({"network": {"deniedResolvedAddresses": ["8.0.0.0/6"]}}, "8.0.0.0/6"),
    ({"network": {"deniedDomains": [7]}}, "deniedDomains"),
    ({"sandbox": {}}, "no `network`"),
    ("{", "not valid JSON"),
])
def test_a_restriction_that_cannot_be_kept_gives_no_policy(postern, settings, cause):
    result = imported(postern, "srt", settings, status=2)
    assert result.stdout == "" and cause in result.stderr
