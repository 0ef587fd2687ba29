"""The review and the summary of `postern check`."""

ENV = {"type": "env", "name": "KEY"}


def test_each_risk_is_found_and_its_narrow_form_is_not(postern):
    risky = {
        "github.com": "shared_host_writable",
        '{host: gitlab.com, git: {push: true}}': "shared_host_writable",
        '{host: api.github.com, methods: [POST], paths: [/repos/**]}': "shared_host_writable",
        '{host: "*.amazonaws.com", methods: [GET]}': "shared_wildcard",
        '{host: db.test:5432, protocol: tcp}': "uninspected_tunnel",
        "postern.internal": "never_matches",
        "localhost:3000": "never_matches",
        "api.openai.com": "unpinned_model_api"}
    narrow = ['{host: codeberg.org, git: {repos: [acme/a], push: true}}',
              '{host: bitbucket.org, methods: [GET]}', '{host: slack.com, paths: [/api/chat.a]}',
              '"*.example.com"', "api.anthropic.com"]
    path = postern.work / "a.yaml"
    path.write_text("policy:\n  allow:\n" + "".join(f"    - {rule}\n" for rule in [*risky, *narrow])
                    + """  ask: [a.bad.test]
  deny: ["*.bad.test"]
  credentials: [llm]
credentials:
  llm: {hosts: [api.anthropic.com, other.test], env: A, source: {type: env, name: KEY}}
""")
    found = [(item["source"], item["code"]) for item in postern.json("check", "-c", path)["review"]]
    assert found == [*((f"a.yaml:{line}", code) for line, code in enumerate(risky.values(), 3)),
                     ("a.yaml:16", "never_matches"), ("a.yaml:20", "credential_host_not_allowed")]
    assert postern.cli("check", "--strict", "-c", path).returncode == 1
    quiet = postern.cli("check", "--strict", "--preset", "github-read", "--preset", "anthropic",
                        "--preset", "pypi", env={"ANTHROPIC_API_KEY": "a", "GH_TOKEN": "b"})
    assert quiet.returncode == 0, quiet.stdout


def test_a_wildcard_before_the_owner_writes_to_any_account(postern):
    paths = {"gitlab.com": "/api/v4/**", "api.github.com": "/repositories/**",
             "api.bitbucket.org": "/2.0/**", "codeberg.org": "/api/v1/repos/acme/**"}
    config = postern.configure(policy={"allow": [
        {"host": host, "paths": [path]} for host, path in paths.items()]})
    review = postern.json("check", "-c", config)["review"]
    assert [item["code"] for item in review] == ["shared_host_writable"] * 3
    assert "codeberg.org" not in str(review)


def test_a_rule_for_posts_that_voids_a_protocol_rule_is_warned_of(postern):
    git, mcp = {"git": {"repos": ["acme/widget"]}}, {"paths": ["/mcp"], "mcp": {}}
    pairs = {"a.test": (git, {"methods": ["GET", "POST"]}),
             "b.test": (git, {"methods": ["POST"], "paths": ["/*/*/git-receive-pack"]}),
             "c.test": (mcp, {"methods": ["POST"], "paths": ["/m*"]}),
             "d.test": (git, {"methods": ["GET"]}),
             "e.test": (mcp, {"methods": ["POST"], "paths": ["/token"]})}
    config = postern.configure(policy={"allow": [
        {"host": host, **keys} for host, pair in pairs.items() for keys in pair]})
    warnings = postern.json("check", "-c", config)["warnings"]
    assert [host for host in pairs if host in str(warnings)] == ["a.test", "b.test", "c.test"]
    assert all("allows those POSTs unread" in warning for warning in warnings)


def test_the_summary_tells_what_can_leave_and_for_how_long(postern):
    jwt = {"type": "jwt", "issuer": "https://a.test", "audience": "b", "lifetime": "10m"}
    config = postern.configure(
        policy={"unlisted": "deny", "credentials": ["key", "minted", "idle"],
                "budget": {"upload": "5MiB"}, "deny": ["gone.test"],
                "ask": [{"host": "api.test", "methods": ["DELETE"]}],
                "allow": ["api.test", "gone.test", {"host": "docs.test", "methods": ["GET"]},
                          {"host": "db.test:5432", "protocol": "tcp"}]},
        credentials={
            "key": {"hosts": ["api.test"], "env": "A", "source": ENV, "ttl": "15m", "max_uses": 3},
            "minted": {"hosts": ["docs.test"], "env": "B", "source": jwt},
            "idle": {"hosts": ["other.test"], "env": "C", "source": ENV}})
    assert postern.output("check", "-c", config).endswith("""
What can leave:
  anything, unseen    db.test:5432
  uploads             api.test
  reading requests    docs.test
  after a question    api.test
  to other hosts      nothing, unless an answer was saved
  how much            5.0 MiB a session
Credentials:
  key: api.test, for 15m from its first use, at most 3 times; a stored secret, which outlives \
the session
  minted: docs.test, for the whole session; minted for 10m at a time, not revocable
  idle: reaches no host
""")
