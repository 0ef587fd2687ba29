"""The config as people write it, seen through `check` and `explain`."""

import json
import re

import pytest
from support.product import REPOSITORY

EXAMPLE = REPOSITORY / "configs/example.yaml"
PLAIN = """\
version: 1
policy:
  unlisted: deny
  allow:
    - host: "*.ok.test"
      methods: [GET]
  deny:
    - bad.ok.test
"""
CREDENTIAL = "credentials:\n  key:\n    hosts: a.test\n    env: KEY\n"
SOURCE = "    source: {type: env, name: REAL}\n"


def save(postern, content):
    postern.config_file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return postern.config_file


def explain(postern, *arguments):
    result = postern.cli("explain", "--json", *arguments)
    assert result.stdout, result.stderr
    explanation = json.loads(result.stdout)
    assert result.returncode == (0 if explanation["decision"] == "allow" else 1)
    return explanation


SAVED_FORMS = {
    "BOM and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "UTF-16": PLAIN.replace('"', "").encode("utf-16"),
    "letter case": PLAIN.replace("ok.test", "OK.Test").replace("GET", "get"),
    "single values": PLAIN.replace("[GET]", "GET").replace("\n    - bad", " bad"),
    "methods in one value": PLAIN.replace("[GET]", "HEAD, GET"),
    "unquoted wildcard": PLAIN.replace('"', ""),
    "pasted URL": PLAIN.replace("bad.ok.test", "https://bad.ok.test/"),
    "document marks": f"---\n{PLAIN}---\n",
    "empty sections": PLAIN + "  ask:\nnetwork:\ncredentials:\n",
    "anchors": PLAIN.replace("- host", "- &r\n      host").replace(
        "  deny:\n", "    - {<<: *r, host: b.test}\n  deny:\n"),
    "JSON": json.dumps({"policy": {"allow": {"host": "*.ok.test", "methods": ["GET"]},
                                   "deny": ["bad.ok.test"]}}, indent="\t"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_config_works_as_people_save_it(postern, form):
    config = save(postern, SAVED_FORMS[form])
    reasons = [explain(postern, "-c", config, *request)["reason"] for request in (
        ["https://a.ok.test/"], ["POST", "https://a.ok.test/"], ["http://bad.ok.test/"])]
    assert reasons == ["allowed", "not_allowed", "denied_by_rule"]


def allowing(rule):
    return f"policy:\n  allow:\n    - {rule}\n"


MISTAKES = [
    ("version: 2\nnews: 1\n", 1, "version: 1"),
    ("policy:\n  alow: [a.test]\n", 2, "did you mean 'allow'?"),
    ("policy:\ndeny: [a.test]\n", 2, "under `policy:`"),
    ("policy:\n  deny: [a.test]\n  deny: [b.test]\n", 3, "first on line 2"),
    ("policy:\n\tdeny: [a.test]\n", 2, "spaces, not tabs"),
    ("policy:\n  deny: [a.test\n", 3, "close the `[`"),
    ("policy: {}\n---\npolicy: {deny: a.test}\n", 3, "second document"),
    ("policy: {}\n\0policy: {deny: a.test}\n", 2, "control character"),
    ("policy: !include other.yaml\n", 1, "tag"),
    ('sandbox:\n  hide: "a\npolicy:\n  deny: [a.test]\n', 2, "never closed"),
    ("sandbox:\n  hide: 'a\npolicy:\n  deny: [a.test]\n\n", 2, "quotation"),
    ("```yaml\npolicy: {}\n```\n", 1, "backticks"),
    (allowing("a.test\n      methods: GET"), 4, "`- host: `"),
    (allowing('{host: a.test, paths: "/a,/b"}'), 3, "several paths"),
    (allowing("{host: a.test, methods: GET|POST}"), 3, "[GET, HEAD]"),
    ("version:\u00a01\n\npolicy:\n  deny: a.test\n", 1, "no-break space"),
    ("policy: &a [*a]\n", 1, "its own anchor"),
    ("policy:\n  unlisted: allow\n", 2, "`learn`"),
    ("policy:\n  prompt_timeout: 30\n", 2, "30s"),
    ("policy:\n  deny:\n    a.test\n    b.test\n", 3, "its own `- ` line"),
    ("policy:\n  deny: [{host: a.test, protocol: tcp}]\n", 2, "remove `protocol`"),
    ("policy:\n  ask: [{host: a.test, addresses: 10.0.0.1}]\n", 2, "only an allow rule"),
    (allowing("https://a.test/v1/?key=made-up-secret"), 3, "{host: a.test, paths: [/v1/**]}"),
    (allowing("https://me:made-up-secret@a.test"), 3, "write a.test"),
    (allowing("postgres://me:made-up-secret@db.test:5432/x"), 3, '"db.test:5432", protocol: tcp'),
    (allowing(".a.test"), 3, '"*.a.test"'),
    (allowing("a.*.test"), 3, "only at the start"),
    (allowing('"*"'), 3, "`unlisted`"),
    (allowing("*a.test"), 3, "in quotes"),
    (allowing("[::1]:80"), 3, "IPv6 address in quotes"),
    (allowing("10.0.0.0/8"), 3, "`addresses`"),
    (allowing("a.test:99999"), 3, "1 to 65535"),
    (allowing("{host: a.test, port: 81}"), 3, "example.com:8443"),
    (allowing("{host: a.test, method: GET}"), 3, "did you mean 'methods'?"),
    (allowing("{host: a.test, methods: []}"), 3, "remove the key"),
    (allowing("{methods: GET}"), 3, "`host` is missing"),
    (allowing("{host: a.test, paths: v1/**}"), 3, "write /v1/**"),
    (allowing('{host: a.test, paths: "/a?b=1"}'), 3, "queries are not matched"),
    (allowing("{host: a.test, paths: /a/../b}"), 3, "never match"),
    (allowing("{host: a.test, protocol: tls, methods: GET}"), 3, "not inspected"),
    (allowing("{host: a.test, git: {push: [main]}}"), 3, "write refs/heads/main"),
    (allowing("{host: a.test, git: {repo: a/b}}"), 3, "did you mean 'repos'?"),
    (allowing("{host: a.test, graphql: {}}"), 3, "paths: [/graphql]"),
    (allowing("{host: a.test, paths: /a, mcp: {requests: tools/call}}"), 3, "`tools: true`"),
    (CREDENTIAL, 3, "`source` is missing"),
    (CREDENTIAL + "    source: made-up-secret\n", 5, "{type: env"),
    (CREDENTIAL + "    source: {type: env, name: made-up-secret}\n", 5, "name of a variable"),
    (CREDENTIAL + "    source: {type: fiel, path: x}\n", 5, "did you mean 'file'?"),
    (CREDENTIAL + "    source: {type: command, argv: gh auth token}\n", 5, "[gh, auth, token]"),
    (CREDENTIAL + SOURCE + "    header: 'Authorization: made-up-secret'\n", 6, "header's name"),
    (CREDENTIAL + SOURCE + "    always: Bearer made-up-secret\n", 6, '"Bearer {}"'),
    (CREDENTIAL + SOURCE + "policy: {credentials: kye}\n", 6, "did you mean 'key'?"),
    (CREDENTIAL + SOURCE + "sandbox: {env: REAL}\n", 6, "must not get it"),
    ("network:\n  private: 10.0.0.1/8\n", 2, "10.0.0.0/8"),
    ("network:\n  hosts: {10.0.0.1: a.test}\n", 2, "name comes first"),
    ("network:\n  ca_file: absent.pem\n", 2, "absent.pem"),
    ("sandbox:\n  read: $HOME/data\n", 2, "~/"),
]


@pytest.mark.parametrize("text, line, advice", MISTAKES, ids=[row[2] for row in MISTAKES])
def test_a_mistake_gets_its_file_line_and_fix(postern, text, line, advice):
    result = postern.cli("check", "-c", save(postern, text))
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"postern: {postern.config_file}:{line}: ")
    assert advice in result.stderr
    assert "made-up-secret" not in result.stderr


def test_aliases_cannot_exhaust_memory(postern):
    levels = [f"- &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(12)]
    result = postern.cli("check", "-c", save(postern, "- &a0 x\n" + "".join(levels)))
    assert result.returncode == 2 and "expand to too much" in result.stderr


@pytest.mark.parametrize("text", ["", "# only a comment\n", "policy:\n  allow: []\n"])
def test_an_empty_config_allows_nothing(postern, text):
    assert explain(postern, "-c", save(postern, text), "https://a.test/")["decision"] == "ask"


@pytest.mark.parametrize("flags, advice", [
    (["-c", "absent.yaml"], "absent.yaml"),
    (["--profile", "absent"], "absent.yaml"),
    (["--allow", "a.test,b.test"], "--allow: "),
    (["--deny", ""], "--deny: "),
    (["--credential", "key"], "--credential: "),
    (["--unlisted", "dney"], "did you mean 'deny'?"),
], ids=str)
def test_a_bad_flag_is_named(postern, flags, advice):
    result = postern.cli("check", *flags)
    assert result.returncode == 2 and advice in result.stderr


def test_which_file_is_read(postern):
    for name in ("config.yaml", "postern.yaml"):
        (postern.work / name).write_text(allowing("a.test"))
    assert postern.json("check")["config"] is None
    directory = postern.config_home / "postern"
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "config.yaml").symlink_to("work.yaml")
    assert postern.cli("check").returncode == 2
    (directory / "work.yaml").write_text(allowing("a.test"))
    assert explain(postern, "a.test")["source"] == "config.yaml:3"
    assert explain(postern, "--profile", "work", "a.test")["source"] == "work.yaml:3"


def test_check_warns_when_a_broad_allow_swallows_a_narrow_one(postern):
    result = postern.cli("check", "-c", save(postern, PLAIN), "--allow", "*.test")
    assert result.returncode == 0
    assert re.search(r"warning: .*:5: .* limits nothing, because \*\.test \(--allow\)",
                     result.stderr)


def test_check_warns_of_a_source_that_cannot_work(postern):
    [warning] = postern.json("check", "-c", EXAMPLE, "--credential", "llm")["warnings"]
    assert "LLM_API_KEY is not set" in warning


def test_check_reports_an_error_as_json(postern):
    result = postern.cli("check", "--json", "-c", save(postern, "polcy:\n"))
    assert result.returncode == 2
    assert json.loads(result.stdout)["valid"] is False


def test_the_example_and_the_documented_configs_are_valid(postern):
    postern.env |= {"LLM_API_KEY": "made-up-key-3f9a61c2", "PROXY_PASSWORD": "made-up-password"}
    for example in (EXAMPLE, REPOSITORY / "configs/firecracker/postern.yaml"):
        assert postern.json("check", "-c", example)["warnings"] == []
    page = (REPOSITORY / "docs/reference/config.md").read_text()
    blocks = re.findall(r"```yaml\n(.*?)```", page, re.S)
    assert blocks
    for block in blocks:
        assert postern.json("check", "-c", save(postern, block))["valid"]


@pytest.mark.parametrize("request_, expected", [
    ("https://api.example.com/v1?q=1", {"decision": "allow", "rule": "api.example.com",
                                        "source": "example.yaml:7", "path": "/v1",
                                        "credentials": ["llm"]}),
    ("http://api.example.com", {"decision": "allow", "port": 80, "credentials": []}),
    ("delete https://api.example.com/x", {"decision": "ask", "method": "DELETE"}),
    ("https://tracker.example.org", {"reason": "denied_by_rule", "suggestion": None}),
    ("https://files.example.com:8443/public/../x", {"reason": "ambiguous_path"}),
    ("https://pinned.example.com/", {"decision": "allow", "protocol": "tls"}),
    ("postgres://me@db.corp.example:5432/x", {"decision": "allow", "protocol": "tcp"}),
    ("tcp://api.example.com:443", {"reason": "protocol_mismatch"}),
    ("new.example.com:8443", {"decision": "ask", "suggestion": "new.example.com:8443"}),
    ("http://[::1]:81/", {"reason": "private_address"}),
], ids=lambda value: value if isinstance(value, str) else "")
def test_explain(postern, request_, expected):
    explanation = explain(postern, "-c", EXAMPLE, "--credential", "llm", *request_.split())
    assert {key: explanation[key] for key in expected} == expected


@pytest.mark.parametrize("request_", [
    "https://new.test:8443/", "POST https://narrow.test/a,b/*[1]", "GET https://narrow.test/x%2Fy",
    "http://[::1]:81/", "http://inside.test/", "tcp://db.test:5432",
])
def test_the_suggested_rule_allows_the_request(postern, request_):
    config = postern.configure(
        allow=["inside.test", {"host": "narrow.test", "methods": "GET", "paths": "/*"}],
        policy={"unlisted": "deny"}, network={"hosts": {"inside.test": "10.0.0.1"}})
    refused = explain(postern, "-c", config, *request_.split())
    assert refused["decision"] == "deny"
    allowed = explain(postern, "-c", config, "--allow", refused["suggestion"], *request_.split())
    assert allowed["decision"] == "allow"


def test_explain_uses_no_network(postern, origins, dns):
    origin = origins("api.test", via="dns")
    text = postern.output("explain", "-c", postern.configure(allow=["api.test"]), origin.url)
    assert text.startswith("allow: GET api.test:443/\n")
    assert dns.queries == []
    origin.assert_untouched()


@pytest.mark.parametrize("arguments", [[], ["https://"], ["https://a.test", "GET"], ["ssh://a"]],
                         ids=str)
def test_explain_refuses_what_is_not_a_request(postern, arguments):
    result = postern.cli("explain", *arguments)
    assert (result.returncode, result.stdout) == (2, "")


def test_explain_knows_the_closed_ranges(postern):
    config = postern.configure(allow=["in.test", "out.test"], network={
        "hosts": {"in.test": "9.9.9.9", "out.test": "9.9.8.9"}, "closed": ["9.9.9.0/24"]})
    closed = postern.cli("explain", "-c", config, "https://in.test/")
    assert closed.returncode == 1 and "network.closed" in closed.stdout
    assert postern.cli("explain", "-c", config, "https://out.test/").returncode == 0


@pytest.mark.parametrize("slip", ["-a.test", "-*.a.test"])
def test_a_dash_before_a_bare_host_is_named_as_the_slip(postern, slip):
    result = postern.cli("explain", f"--allow={slip}", "a.test")
    assert result.returncode == 2 and "put a space after the dash" in result.stderr
