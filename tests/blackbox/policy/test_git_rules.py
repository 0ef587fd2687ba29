"""The rule key `git`, with real git and git-lfs against `git http-backend`."""

import gzip
import hashlib
import json
import random

import pytest
from support import need
from support.control import HOLD, Control
from support.protocols.wire import chunk
from support.services.git import ENVIRONMENT, PUSH, commands

RECEIVE = "/acme/widget.git/git-receive-pack"
AGENT = {"repos": ["acme/widget"], "push": ["refs/heads/agent/**"]}


def rule(**git):
    return {"host": "api.test", "git": git}


@pytest.fixture
def widget(origins, origin):
    return origins.git(origin, "acme/widget.git")


def clone(proxy, repository):
    """Gives a function that runs git in the clone."""
    def run(*arguments):
        return proxy.client(need("git"), *arguments, env=ENVIRONMENT)

    cloned = run("clone", repository.url, "w")
    assert cloned.returncode == 0, cloned.stderr
    return lambda *arguments: run("-C", "w", *arguments)


def pushes(origin):
    return [r for r in origin.requests if r.method == "POST" and r.path.endswith("receive-pack")]


def test_git_fetches_and_pushes_only_what_the_rule_names(postern, origins, origin, widget):
    other = origins.git(origin, "acme/other.git")
    docs = origins.git(origin, "acme/docs.git")
    for number in range(30):  # enough to ask for that git compresses its request
        widget.git("branch", f"b{number}", widget.git("commit-tree", "-m", str(number), "@^{tree}"))
    widget.git("config", "receive.advertisePushOptions", "true")
    proxy = postern.serve(allow=[
        rule(**AGENT, delete=["refs/heads/agent/tmp"], push_options=["ci.skip"]),
        rule(repos=["acme/docs"])])
    git = clone(proxy, widget)
    assert any(request.header("Content-Encoding") == "gzip" for request in origin.requests)
    assert git("ls-remote", docs.url).returncode == 0
    assert "no rule allows `fetch` in acme/other" in git("ls-remote", other.url).stderr
    assert "no rule allows a push to acme/docs" in git("push", docs.url, "@:refs/heads/x").stderr
    assert not any("other" in r.path or "receive" in r.target for r in origin.requests)

    # Above 1 MiB, git sends a four-byte probe and then streams.
    (postern.work / "w/large").write_bytes(random.Random(1).randbytes(3 << 20))
    git("add", "large")
    git("commit", "-m", "Add")
    main = widget.git("rev-parse", "main")
    refused = git("push", "origin", "@:agent/a", "@:main")
    assert "! [remote rejected] HEAD -> main (Postern: not_allowed: no rule allows `push " \
        "refs/heads/main` in acme/widget)" in refused.stderr
    assert "git: {repos: [acme/widget], push: [refs/heads/main]}" in refused.stderr
    assert [request.body for request in pushes(origin)] == [b"0000"]
    assert widget.git("rev-parse", "main") == main
    assert proxy.record("request", decision="deny", repository="acme/widget")["actions"] == \
        "push refs/heads/agent/a, push refs/heads/main"

    assert git("push", "-o", "ci.skip", "origin", "@:agent/a", "@:agent/tmp").returncode == 0
    assert widget.git("rev-parse", "agent/a") == git("rev-parse", "@").stdout.strip()
    assert git("push", "origin", ":agent/tmp").returncode == 0
    assert proxy.record("request", actions="delete refs/heads/agent/tmp")["decision"] == "allow"
    before = len(pushes(origin))
    assert "`delete refs/heads/agent/a`" in git("push", "origin", ":agent/a").stderr
    assert "`push-option merge`" in git("push", "-o", "merge=1", "origin", "@:agent/b").stderr
    assert len(pushes(origin)) == before


def test_a_push_under_ask_and_deny(postern, origin, widget):
    proxy = postern.serve(policy={
        **HOLD, "allow": [rule(repos=["acme/*"])], "ask": [rule(push=["refs/heads/**"])],
        "deny": [rule(push=["refs/heads/main"])]})
    git = clone(proxy, widget)
    git("commit", "--allow-empty", "-m", "Add")
    assert "(Postern: denied_by_rule: " in git("push", "origin", "@:main").stderr
    assert "(Postern: denied_by_rule: " in git("push", "origin", ":main").stderr
    assert "(Postern: not_allowed: " in git("push", "origin", "@:a", "@:refs/tags/v").stderr

    def held(*refs):
        connection = proxy.https("api.test")
        connection.send_request("POST", RECEIVE, PUSH, commands(*refs))
        return connection, Control(postern).question()

    connection, question = held("refs/heads/b", "refs/heads/a")
    assert question["actions"] == "push refs/heads/a, push refs/heads/b"
    assert "(push refs/heads/a, push refs/heads/b)" in postern.output("prompts")
    assert not pushes(origin)
    postern.output("answer", question["id"], "session")
    assert connection.read_reply().reason is None
    assert git("push", "origin", "@:a").returncode == 0

    connection, question = held("refs/heads/a", "refs/heads/c")
    assert question["rule"].endswith("git: {repos: [acme/widget], push: [refs/heads/c]}}")
    postern.output("answer", question["id"], "deny")
    assert "ng refs/heads/c Postern: prompt_denied" in connection.read_reply().text
    assert "(Postern: prompt_denied: " in git("push", "origin", "@:c").stderr
    many = commands(*(f"refs/heads/{number}" for number in range(200)))
    assert proxy.request("POST", origin.url + RECEIVE, PUSH, many).reason == "limit_exceeded"
    assert len(pushes(origin)) == 2


def test_a_push_cannot_be_disguised_from_a_deny_rule(postern, origin):
    proxy = postern.serve(policy={
        "allow": ["api.test"], "deny": [rule(repos=["acme/widget"], push=["refs/heads/main"])]})
    main, harmless = commands("refs/heads/main"), commands("refs/heads/a")
    for path, headers, body, reason in [
        ("/Acme/Widget/git-receive-pack", {}, main, "denied_by_rule"),
        ("/acme/widget/.git/git-receive-pack", {}, main, "denied_by_rule"),
        ("/acme/w%69dget.git/git-receive-pack", {}, main, "ambiguous_path"),
        ("/acme/widget.git/git-receive-p%61ck", {}, main, "ambiguous_path"),
        ("/acme/x/../widget.git/git-receive-pack", {}, main, "ambiguous_path"),
        (RECEIVE, {"Content-Encoding": "gzip"}, gzip.compress(main), "bad_request"),
        (RECEIVE, {}, harmless + main, "bad_request"),
    ]:
        assert proxy.request("POST", origin.url + path, PUSH | headers, body).reason == reason, path
    origin.assert_untouched()
    assert proxy.get(origin.url + "/acme/widget/issues").status == 200

    # The pack streams: the origin has the request before the client has sent it all.
    origin.route(RECEIVE, lambda request: (request.start_stream(), request.read_body(),
                                           request.end_stream()))
    connection = proxy.https("api.test")
    connection.send_request("POST", RECEIVE, {
        **PUSH, "Expect": "100-continue", "Content-Length": len(harmless) + 8})
    assert connection.read_head().status == 100
    connection.send(harmless + b"PACK")
    head = connection.read_head()
    connection.send(b"rest")
    assert head.status == 200 and not b"".join(connection.pieces(head))
    assert origin.requests[-1].body == harmless + b"PACKrest"


def test_a_forges_api_cannot_pass_for_git(postern, origin):
    proxy = postern.serve(allow=[rule(push=["refs/heads/agent/**"], lfs=True)])
    for method, path in [("POST", "/api/v1/repos/acme/widget/contents/info/lfs/locks/verify"),
                         ("PUT", "/api/v3/repos/acme/widget/contents/info/lfs/a"),
                         ("DELETE", "/forge/api/v1/repos/acme/widget/branches/info/lfs/a"),
                         ("POST", "/acme/widget/-/create/main/info/lfs/a")]:
        reply = proxy.request(method, origin.url + path, {"Content-Type": "application/json"}, "{}")
        assert reply.reason == "ambiguous_path", path
    origin.assert_untouched()
    for name in ("api/widget", "acme/rest/api"):
        assert proxy.get(f"{origin.url}/{name}.git/info/refs").status == 200


def test_lfs_downloads_are_apart_from_uploads(postern, origins, origin, widget):
    """The LFS server is a stand-in."""
    need("git-lfs")
    assets = origins.git(origin, "acme/assets.git")
    content = b"a large file\n"
    oid = hashlib.sha256(content).hexdigest()

    def serve_lfs(request):
        if request.path.endswith("/objects/batch"):
            batch = json.loads(request.read_body())
            link = {"href": origin.url + request.path.replace("batch", oid)}
            objects = [{**each, "actions": {batch["operation"]: link}} for each in batch["objects"]]
            return request.reply(json.dumps({"objects": objects}),
                                 headers={"Content-Type": "application/vnd.git-lfs+json"})
        status = 200 if oid in request.path else 404
        request.reply(content if request.method == "GET" else b"", status)

    for name in ("widget", "assets"):
        origin.route(f"/acme/{name}.git/info/lfs/*", serve_lfs)
    proxy = postern.serve(allow=[rule(**AGENT), rule(repos=["acme/assets"], lfs=["upload"])])
    git = clone(proxy, widget)
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"
    smudged = proxy.client("git", "-C", "w", "lfs", "smudge", input=pointer, env=ENVIRONMENT)
    assert smudged.stdout == content.decode(), smudged.stderr

    refused = git("lfs", "push", "--object-id", "origin", oid)
    assert refused.returncode != 0 and "no rule allows `lfs upload`" in refused.stderr
    assert not any(b"upload\"" in r.body or r.method == "PUT" for r in origin.requests)
    git("remote", "add", "assets", assets.url)
    assert git("lfs", "push", "--object-id", "assets", oid).returncode == 0
    assert [r.body for r in origin.requests if r.method == "PUT"] == [content]


def test_explain_takes_actions_and_suggests_a_rule_that_works(postern):
    def explain(*arguments):
        rules = ["--allow", json.dumps(rule(**AGENT)), "--unlisted", "deny"]
        return json.loads(postern.cli("explain", "--json", *rules, *arguments).stdout)

    url = "https://api.test/acme/widget.git"
    assert explain(url + "/info/refs?service=git-upload-pack")["decision"] == "allow"
    push = (url, "--action", "push refs/heads/main")
    refused = explain(*push)
    assert refused["reason"] == "not_allowed" and refused["actions"] == "push refs/heads/main"
    assert explain("--allow", refused["suggestion"], *push)["decision"] == "allow"


def test_a_head_with_a_body_is_no_fetch(postern, origin):
    client = postern.serve(allow=[rule(**AGENT)]).https("api.test")
    reply = client.request("HEAD", "/acme/widget.git/info/refs?service=git-upload-pack", body="x")
    assert reply.reason == "bad_request"
    origin.assert_untouched()


def test_what_cannot_be_read_passes_where_no_rule_needs_it(postern, origin):
    proxy = postern.serve(allow=["api.test"], policy={"deny": [rule(repos=["acme/secret"])]})
    client = proxy.https("api.test")
    for repository, status in (("widget", 200), ("secret", 400)):
        client.send_request("POST", f"/acme/{repository}.git/git-receive-pack",
                            PUSH | {"Transfer-Encoding": "chunked"})
        client.send(chunk(b""))
        assert client.read_reply().status == status
    assert [(request.path, request.body) for request in origin.requests] == [(RECEIVE, b"")]


@pytest.mark.parametrize("ref, reason", [("agent/a", "bad_request"), ("main", "not_allowed")])
def test_a_pack_in_broken_chunks_never_arrives_whole(postern, origin, ref, reason):
    client = postern.serve(allow=[rule(**AGENT)]).https("api.test")
    client.send_request("POST", RECEIVE, PUSH | {"Transfer-Encoding": "chunked"})
    client.send(chunk(commands(f"refs/heads/{ref}") + b"PACK") + b"zz\r\n")
    assert client.read_reply().reason == reason
    assert not any(request.body for request in origin.requests)
