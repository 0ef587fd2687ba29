"""`postern learn` and `postern audit replay`."""

import json

from support import need


def save(postern, text, name="policy.yaml"):
    path = postern.root / name
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    return path


def rules_in(draft):
    return [line.strip()[2:].split("  #")[0] for line in draft.splitlines()
            if line.strip().startswith("- ")]


def replay(postern, policy, *flags):
    result = postern.cli("audit", "replay", "--json", "--policy", save(postern, policy), *flags)
    assert result.returncode in (0, 1), result.stderr
    changes = {(change["method"], change["host"], change["was"], change["now"])
               for change in json.loads(result.stdout)["changes"]}
    return result.returncode, changes


def test_a_learned_policy_allows_the_same_run_and_no_more(postern, origin, origins):
    shards = [f"n{number}.cdn.example.org" for number in range(5)]
    tenants = [f"n{number}.github.io" for number in range(5)]
    others = ["pypi.org", "files.pythonhosted.org", "gitlab.com", "barred.test"]
    many = origins("many.test", aliases=[*shards, *tenants, *others])
    need("curl")
    script = "; ".join([
        "c() { curl -s -o /dev/null -w '%{http_code} ' \"$@\"; }",
        "c https://api.test/a", "c -d x https://api.test/echo", "c https://pypi.org/simple/a/",
        "c -d x https://gitlab.com/acme/widget/issues/7",
        *(f"c https://{name}/" for name in shards + tenants), "c https://barred.test/"])
    first = postern.run("sh", "-c", script, policy={"unlisted": "learn", "deny": ["barred.test"]})
    assert first.stdout.split().count("403") == 1

    draft = postern.output("learn", "-c", postern.config_file)
    assert "presets: [pypi]" in draft and "unlisted: deny" in draft
    assert rules_in(draft) == [
        "{host: api.test, methods: [GET]}", "{host: api.test, methods: [POST], paths: [/echo]}",
        "{host: gitlab.com, methods: [POST], paths: [/acme/widget/issues/**]}",
        '{host: "*.cdn.example.org", methods: [GET]}',
        *(f"{{host: {name}, methods: [GET]}}" for name in tenants), "barred.test"]
    assert "# Refused as denied_by_rule, and left out: GET barred.test:443" in draft.replace(
        "CONNECT", "GET")
    assert replay(postern, draft, "-c", postern.config_file) == (0, set())

    # Without the config's `network.private`, each rule opens the address that was reached.
    assert f"addresses: [{origin.address}" in postern.output("learn", "--bare")

    network = json.dumps(json.loads(postern.config_file.read_text())["network"])
    learned = save(postern, f"{draft}network: {network}\n", "learned.yaml")
    seen = len(many.requests)
    more = "; c -X DELETE https://api.test/a; c https://files.test/; c -d x https://pypi.org/"
    again = postern.cli("run", "-c", learned, "--", "sh", "-c", script + more, cwd=postern.work)
    assert again.stdout == first.stdout + "403 403 403 "
    assert len(many.requests) == 2 * seen
    assert "DELETE" not in [request.method for request in origin.requests]

    missing = postern.cli("learn", "nobody")
    assert missing.returncode == 1 and "no session 'nobody'" in missing.stderr


def test_replay_tells_each_kind_of_change(postern, origin, origins):
    for name in ("db.test", "new.test", "barred.test"):
        origins(name)
    policy = {"deny": ["barred.test"],
              "allow": ["api.test", {"host": "db.test:80", "protocol": "tcp"}]}
    proxy = postern.serve(policy=policy)
    proxy.get("https://api.test/a")
    proxy.request("POST", "https://api.test/graphql", body=b"{}")
    with proxy.tunnel("db.test", 80) as tunnel:
        tunnel.get("/")
    assert proxy.get("https://new.test/").reason == "no_approver"
    assert proxy.get("http://barred.test/").reason == "denied_by_rule"
    assert proxy.get("https://api.test/", {"Host": "new.test"}).reason == "fronting_host"
    proxy.stop()
    config = ("-c", postern.config_file)

    assert replay(postern, {"policy": policy}, *config) == (0, set())
    assert '{host: db.test:80, protocol: tcp}' in postern.output("learn", "default", *config)
    wider = {"policy": {"allow": [*policy["allow"], "new.test"]}}
    looser = {("GET", "new.test", "ask", "allow"), ("GET", "barred.test", "deny", "ask")}
    assert replay(postern, wider, *config) == (1, looser)
    assert replay(postern, wider, *config, "--fail-on", "stricter") == (0, looser)
    # As a session's policy, it is still bound by the config's deny rule.
    assert replay(postern, wider["policy"], *config) == (1, {("GET", "new.test", "ask", "allow")})

    reads = {"host": "api.test", "methods": ["GET"]}
    assert replay(postern, {"allow": [reads, "db.test"]}, *config) == (1, {
        ("POST", "api.test", "allow", "deny"), ("", "db.test", "allow", "inspect")})
    queries = {"allow": [reads, {"host": "api.test", "paths": ["/graphql"], "graphql": {}}]}
    assert replay(postern, queries, *config, "--host", "api.test", "--fail-on", "looser") == (
        1, {("POST", "api.test", "allow", "unknown")})
    # A whole config brings its own `network`, which here opens no loopback address.
    assert ("GET", "api.test", "allow", "deny") in replay(
        postern, {"policy": policy, "network": {}}, *config)[1]

    text = postern.cli("audit", "replay", *config, "--policy", "-", input="unlisted: deny").stdout
    assert "allow -> deny: GET api.test:443/a\n  not_allowed\n" in text
    assert text.endswith("5 flows: 4 stricter, 0 looser, 0 unknown; 1 more that no rule decided\n")
    for flags, cause in ((["--session", "nobody"], "no matching flow"),
                         (["--fail-on", "x"], "--fail-on takes")):
        failed = postern.cli("audit", "replay", "--policy", save(postern, policy), *flags)
        assert failed.returncode == 2 and cause in failed.stderr


def test_refs_and_tools_are_learned_and_replayed(postern, origin, origins):
    repository = origins.git(origin)
    need("git")
    watching = [{"host": "api.test", "git": {}}, {"host": "api.test", "paths": "/mcp", "mcp": {}}]
    proxy = postern.serve(policy={"unlisted": "learn", "allow": watching})
    pushed = proxy.client("sh", "-ec", f"""git clone -q {repository.url} copy; cd copy
        git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m a
        git push -q origin HEAD:refs/heads/agent/a""")
    assert pushed.returncode == 0, pushed.stderr
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search"}}
    proxy.request("POST", "https://api.test/mcp", {"Content-Type": "application/json"},
                  json.dumps(call).encode())
    proxy.stop()
    config = ("-c", postern.config_file)

    draft = postern.output("learn", *config)
    assert rules_in(draft) == ["{host: api.test, git: {repos: [repo], push: [refs/heads/agent/a]}}",
                               "{host: api.test, paths: [/mcp], mcp: {tools: [search]}}"]
    assert replay(postern, draft, *config) == (0, set())
    for word in ("agent/a", "search"):
        assert replay(postern, draft.replace(word, "other"), *config) == (
            1, {("POST", "api.test", "allow", "deny")})


def test_no_learned_rule_voids_a_protocol_rule(postern, origin, origins):
    tools = origins("tools.test")
    proxy = postern.serve(allow=[
        {"host": "api.test", "git": {"push": ["refs/heads/agent/**"]}},
        {"host": "tools.test", "paths": "/mcp", "mcp": {"tools": ["search"]}},
        {"host": "tools.test", "paths": "/token"}])
    # What git sends before a large push that is then refused.
    repository = origin.url + "/repo.git"
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search"}}
    replies = [
        proxy.get(repository + "/info/refs?service=git-receive-pack"),
        proxy.request("POST", repository + "/git-receive-pack",
                      {"Content-Type": "application/x-git-receive-pack-request"}, b"0000"),
        proxy.request("POST", tools.url + "/mcp", {"Content-Type": "application/json"},
                      json.dumps(call).encode()),
        proxy.request("POST", tools.url + "/token", body=b"x")]
    assert [reply.status for reply in replies] == [200] * 4
    proxy.stop()

    draft = postern.output("learn", "-c", postern.config_file)
    assert rules_in(draft) == ["{host: api.test, git: {repos: [repo]}}",
                               "{host: api.test, methods: [GET], paths: [/repo.git/info/refs]}",
                               "{host: tools.test, paths: [/mcp], mcp: {tools: [search]}}",
                               "{host: tools.test, methods: [POST], paths: [/token]}"]
    assert "Was allowed, but may be refused now: POST api.test:443" in draft


def test_a_draft_does_not_allow_what_a_rule_refused(postern, origin, origins):
    shards = [f"n{number}.cdn.example.org" for number in range(6)]
    origins("pypi.org", aliases=shards)
    proxy = postern.serve(policy={"unlisted": "deny", "allow": [
        {"host": "api.test", "paths": ["/mine/**"]}, {"host": "pypi.org", "paths": ["/simple/a/"]},
        *shards[:5]]})
    for method, url in [("POST", "api.test/mine/a"), ("GET", "pypi.org/simple/a/"),
                        *(("GET", name) for name in shards[:5])]:
        assert proxy.request(method, f"https://{url}").status == 200
    for method, url in [("POST", "api.test/theirs"), ("GET", "pypi.org/simple/b/"),
                        ("GET", shards[5])]:
        assert proxy.request(method, f"https://{url}").reason == "not_allowed"
    proxy.stop()

    draft = postern.output("learn", "-c", postern.config_file)
    assert "presets" not in draft and rules_in(draft) == [
        "{host: api.test, methods: [POST], paths: [/mine/a]}",
        *(f"{{host: {name}, methods: [GET]}}" for name in shards[:5]),
        "{host: pypi.org, methods: [GET], paths: [/simple/a/]}"]
    assert replay(postern, draft, "-c", postern.config_file) == (0, set())


def test_no_method_gets_the_path_of_another(postern, origin, origins):
    origins("gitlab.com")
    used = [("GET", "api.test/a"), ("POST", "api.test/b"), ("DELETE", "api.test/c"),
            ("POST", "gitlab.com/acme/app/issues/7"), ("DELETE", "gitlab.com/acme/app/labels/1"),
            ("GET", "api.test/v1/a/b/read"), ("PUT", "api.test/v1/a/b/written"),
            *(("PUT", f"api.test/files/{number}") for number in range(8))]
    proxy = postern.serve(policy={"unlisted": "learn"})
    for method, url in used:
        assert proxy.request(method, f"https://{url}").status == 200
    proxy.stop()
    draft = postern.output("learn", "-c", postern.config_file)
    assert replay(postern, draft, "-c", postern.config_file) == (0, set())
    learned = save(postern, draft, "learned.yaml")
    for request, status in {
            "POST api.test/a": 1, "POST api.test/c": 1, "DELETE api.test/b": 1,
            "DELETE gitlab.com/acme/app/issues/7": 1, "POST gitlab.com/acme/app/labels/1": 1,
            "PUT api.test/v1/a/b/read": 1, "POST api.test/files/1": 1,
            "POST gitlab.com/acme/app/issues/8": 0, "PUT api.test/files/9": 0}.items():
        assert postern.cli("explain", "-c", learned, *request.split()).returncode == status, request


def test_a_port_of_the_host_is_learned_as_that(postern, origins):
    host = origins("host.test", address="127.0.0.1", via=None, private=False)
    host.listen(5173)
    command = [need("curl"), "-s", "http://localhost:5173/"]
    assert postern.run(*command, flags=["--host-port", "5173"]).stdout == host.greeting
    draft = postern.output("learn")
    assert draft.endswith("sandbox:\n  host_ports: [5173]\n") and rules_in(draft) == []
    assert "--host-port 5173" in postern.output("learn", "--bare")
    again = postern.cli("run", "-c", save(postern, draft), "--", *command, cwd=postern.work)
    assert again.stdout == host.greeting, again.stderr
