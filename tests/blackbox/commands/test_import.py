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
        "a.test": "allow", "a.b.test": "allow", "x.b.test": "deny", "c.test": "allow",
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


def rules_of(result):
    return [line.strip()[2:].strip('"') for line in result.stdout.splitlines()
            if line.strip().startswith("- ")]


@pytest.mark.parametrize("text", [
    ".a.test\nb.test", "a.test *.a.test b.test", ".a.test\tb.test # c.test", ".a.test;b.test;",
    '".a.test", "b.test",', "- .a.test\n* b.test // c.test", "# c.test\r.A.test\rb.test.\r",
    ".a.test\u00a0b.test", ".a.test; b.test"])
def test_a_list_as_people_write_it(postern, text):
    assert rules_of(imported(postern, "list", text)) == ["a.test", "*.a.test", "b.test"]


@pytest.mark.parametrize("deny", ["!.x.a.test", "! .x.a.test", "!https://x.a.test/ !*.x.a.test"])
def test_a_deny_in_a_list_keeps_all_of_its_names(postern, deny):
    imported(postern, "list", f".a.test\n{deny}\n")
    assert_decisions(postern, {"x.a.test": "deny", "y.x.a.test": "deny", "y.a.test": "allow"})


@pytest.mark.parametrize("line", [
    "Domains", "Hosts:", "Ask ops before adding c.test", "c.test,for the build", "; c.test",
    "10.0.0.5 c.test", "acl work dstdomain .c.test", "ops@c.test", "-----", "Done.", "*.log",
    ".env", "-c.test"])
def test_a_line_that_is_not_hosts_makes_no_rule(postern, line):
    result = imported(postern, "list", f"a.test\n{line}\nb.test\n", status=1)
    assert rules_of(result) == ["a.test", "b.test"] and "line 2" in result.stderr


@pytest.mark.parametrize("text, cause", [
    ("Meeting notes\nWe use the usual hosts\nREADME.md\n", "not a list of hosts"),
    ('{\n"network": {\n"allowedDomains": [\n"a.test"\n]}}', "not a list of hosts"),
    ("Blocked:\na.test\nb.test\n", "line 1"), (".a.test\nb.test\ndeny x.a.test\n", "line 3"),
    ("0.0.0.0 ads.test\n", "hosts file"), ("||ads.test^\n", "may deny"),
    ("acl bad dstdomain .a.test\nhttp_access deny bad\n", "line 2"),
    ("a\0.\0t\0e\0s\0t\0", "UTF-16")])
def test_a_file_that_is_not_a_list_of_allowed_hosts_gives_no_policy(postern, text, cause):
    result = imported(postern, "list", text, status=2)
    assert result.stdout == "" and cause in result.stderr


@pytest.mark.parametrize("entry", ["*.com", "*.com:443", "*", "wiki", "a.test.", "b\u00fccher.test",
                                   "a.test:1-65535", "a.test:080", ".a.test", "https://a.test"])
def test_an_entry_that_allows_nothing_there_allows_nothing_here(postern, entry):
    result = imported(postern, "srt", {"network": {"allowedDomains": [entry, "*.b.test"]}},
                      status=1)
    assert rules_of(result) == ["*.b.test"] and "allowedDomains" in result.stderr


@pytest.mark.parametrize("kind, settings", [
    ("srt", {"network": {}, "filesystem": {
        "denyRead": ["~/.ssh", "notes", "keys/**", "**/*.pem"], "allowWrite": [".", "/tmp"],
        "denyWrite": []}}),
    ("claude", {"sandbox": {"filesystem": {"denyRead": ["./notes"]}},
                "permissions": {"deny": ["Read(./keys/**)", "Read(*.pem)", "Bash(rm:*)"]}})])
def test_files_that_could_not_be_read_there_cannot_be_read_here(postern, kind, settings):
    for name in ("notes", "keys/a", "deep/b.pem", "deep/notes"):
        (postern.work / name).parent.mkdir(exist_ok=True)
        (postern.work / name).write_text(name + "\n")
    imported(postern, kind, settings)
    config = (postern.work / "imported.yaml").rename(postern.root / "imported.yaml")
    result = postern.cli("run", "-c", config, "--", "cat", "notes", "keys/a", "deep/b.pem",
                         "deep/notes", cwd=postern.work)
    assert result.stdout == "deep/notes\n", result.stderr
    bare = postern.cli("import", kind, "-", "--bare", input=json.dumps(settings))
    assert bare.returncode == 1 and "--hide ./notes" in bare.stderr


@pytest.mark.parametrize("kind, settings, named", [
    ("srt", {"filesystem": {"allowWrite": ["."], "denyWrite": [".env"]}}, "denyWrite '.env'"),
    ("srt", {"filesystem": {"allowWrite": ["src"]}}, "--read ."),
    ("srt", {"filesystem": {"allowWrite": ["."], "denyRead": ["/"]}}, "denyRead '/'"),
    ("srt", {"filesystem": {"allowWrite": ["."], "denyRead": ["*.{a,b}"]}}, "*.{a,b}"),
    ("srt", {"filesystem": {"allowWrite": ["."], "denyExec": ["a"]}}, "denyExec"),
    ("claude", {"permissions": {"deny": ["Edit(src/**)"]}}, "Edit(src/**)"),
    ("claude", {"permissions": {"deny": ["Read(/secrets)"]}}, "Read(/secrets)")])
def test_protection_that_is_not_carried_over_is_named(postern, kind, settings, named):
    assert named in imported(postern, kind, {"network": {}} | settings, status=1).stderr


@pytest.mark.parametrize("third_line, cause", [
    ('"allowedDomains": ["a.test",],', "a comma stands before `]`"),
    ('"allowedDomains": [], "a": {"b": 1,\n},', "a comma stands before `}`"),
    ('// the hosts', "no comments"), ("```", "Markdown"),
    ('"a": 1, /* why */', "no comments"),
    ("'allowedDomains': [],", "straight double quotes"),
    ('\u201callowedDomains\u201d: [],', "straight double quotes"),
    ('allowedDomains: [],', "lacks its quotes"),
    ('"allowedDomains": ["a.test" "b.test"],', "a comma or a colon is missing"),
    ('"allowedDomains": ["a.test],', "no closing quote"), ('"a": "C:\\Users",', "backslash")])
def test_invalid_json_gets_its_line_and_cause(postern, third_line, cause):
    text = f'{{\n"network": {{\n{third_line}\n"deniedDomains": []\n}}\n}}\n'
    result = imported(postern, "srt", text, status=2)
    assert "line 3: not valid JSON" in result.stderr and cause in result.stderr
