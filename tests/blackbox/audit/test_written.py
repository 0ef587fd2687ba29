"""What was written elsewhere, as the closing lines of `run` and `audit report` list it."""

import json
import shlex

import pytest
from protocols.test_ssh_git import URL, WHOLE, config, forge  # noqa: F401
from support import need
from support.protocols.websocket import Socket

COMMIT = "git -c user.name=Tess -c user.email=tess@example.test commit -q --allow-empty -m a"
JSON = "-H 'Content-Type: application/json'"
MCP = f"{JSON} -H 'Accept: application/json, text/event-stream'"


def lines_of(postern, script, **settings):
    """The closing lines, which the report must have too."""
    need("curl")
    result = postern.run("sh", "-c", 'c() { curl -s "$@"; }; exec 2>&1; ' + script, **settings)
    lines = result.stderr.splitlines()
    assert not any("blocked" in line for line in lines), result.stderr
    session = postern.audit("session", state="started")[-1]["session_id"]
    report = postern.output("audit", "report", session).splitlines()
    assert all(line in report for line in lines if line.startswith("  ") and "more" not in line)
    return lines, postern.json("audit", "report", session)["written"]


def guard_main(repository):
    hook = repository.path / "hooks/update"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text('#!/bin/sh\necho checking; test "$1" != refs/heads/main\n')
    hook.chmod(0o755)


def pushing(url):
    return f"""git clone -q {url} /tmp/w; cd /tmp/w; git fetch -q
        head -c 2000000 /dev/urandom >large; git add large; {COMMIT}; git tag v1
        git push -q origin @:topic @:main @:old v1; {COMMIT}; git push -q origin @:topic :old"""


PUSHED = "topic (2 times), delete old, old, refs/tags/v1, and 1 more"


@pytest.mark.parametrize("rule", ["api.test",
                                  {"host": "api.test", "git": {"push": True, "delete": True}}])
def test_pushes_over_https(postern, origins, origin, rule):
    widget = origins.git(origin, "acme/widget.git")
    guard_main(widget)
    assert lines_of(postern, f"git clone -q {widget.url} /tmp/w", allow=[rule]) == ([], [])
    lines, written = lines_of(postern, pushing(widget.url), allow=[rule])
    assert lines == ["postern: wrote elsewhere:", f"  api.test  push to acme/widget: {PUSHED}"]
    assert {"kind": "push", "host": "api.test", "repository": "acme/widget", "verb": "push",
            "name": "refs/heads/main", "count": 1, "refused": 1, "unconfirmed": 0} in written
    assert sum(entry["refused"] for entry in written) == 1
    assert postern.record("close", rejected="refs/heads/main")["status"] == 200


def test_pushes_over_ssh(postern, forge):  # noqa: F811
    guard_main(forge.app)
    lines, written = lines_of(postern, pushing(URL), **config(forge, WHOLE))
    assert lines == ["postern: wrote elsewhere:", f"  git.test  push to acme/app: {PUSHED}"]
    assert [entry["name"] for entry in written if entry["refused"]] == ["refs/heads/main"]


@pytest.mark.parametrize("rules", [["api.test"], [
    {"host": "api.test", "paths": "/graphql", "graphql": {"mutations": True}},
    {"host": "api.test", "paths": "/rpc", "mcp": {"tools": True}}]])
def test_mutations_and_tools_but_no_query_or_listing(postern, origin, rules):
    def graphql(query):
        return f"c {JSON} -d {shlex.quote(json.dumps({'query': query}))} https://api.test/graphql"

    def mcp(method, **params):
        call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        return f"c {MCP} -d {shlex.quote(call)} https://api.test/rpc"

    reads = [graphql("{viewer{login}}"), mcp("initialize"), mcp("tools/list"),
             "c -X DELETE -H 'Mcp-Session-Id: 1' https://api.test/rpc"]
    writes = [graphql("mutation{addComment{id} closeIssue{id}}"), graphql("mutation{addComment}"),
              mcp("tools/call", name="create_issue", arguments={"title": "not logged"})]
    lines, _ = lines_of(postern, "; ".join(reads + writes), allow=rules)
    assert lines[1:] == ["  api.test  mutations: addComment (2 times), closeIssue",
                         "  api.test  tools: create_issue"]
    assert len(origin.requests) == 7 and "not logged" not in json.dumps(postern.audit())


def test_other_requests_with_what_the_origin_made_of_them(postern, origins, origin):
    origin.route("/no", lambda request: request.reply(status=403))
    origin.route("/lost", lambda request: request.hang_up())
    (postern.work / "long").write_text(json.dumps({"query": "{a}" + " " * 70000}))
    lines, _ = lines_of(postern, f"""c https://api.test/a; c -X PROPFIND https://api.test/a
        c -d x https://api.test/-/npm/v1/security/advisories/bulk; c -d x https://api.test/no
        c -d x https://api.test/lost; c {JSON} -d @long https://api.test/graphql
        c -d x -H 'X-HTTP-Method-Override: DELETE' 'https://api.test/a?key=1'""",
                        allow=["api.test"])
    assert lines[1:] == [
        "  api.test  DELETE /a, POST /graphql, POST /lost (unconfirmed), POST /no (refused)"]


def test_a_request_that_never_left_wrote_nothing(postern, origin):
    result = postern.run(need("curl"), "-sd", "x", "https://api.test/", "https://api.test:9/",
                         allow=["api.test:9"])
    assert "blocked 2" in result.stderr and "wrote" not in result.stderr
    origin.assert_untouched()


def test_the_list_is_bounded_and_requests_cannot_push_out_a_push(postern, origins, origin):
    widget = origins.git(origin, "acme/widget.git")
    origins("many.test", aliases=[f"n{number}.many.test" for number in range(8)])
    lines, written = lines_of(postern, f"""c -X PUT 'http://n[0-7].many.test/[1-40]'
        git clone -q {widget.url} /tmp/w; git -C /tmp/w push -q origin @:late""",
                              allow=["api.test", "*.many.test"])
    assert lines[1] == "  api.test  push to acme/widget: late" and len(lines) <= 8
    assert sum(entry["count"] for entry in written) == 321 and len(written) <= 135


def test_what_cannot_be_read_is_said_apart(postern, origins, origin):
    origins("db.test")
    origin.route("/live", Socket.accept)
    upgrade = ("-H 'Connection: Upgrade' -H 'Upgrade: websocket' -H 'Sec-WebSocket-Version: 13' "
               "-H 'Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=='")
    lines, _ = lines_of(postern, f"c http://db.test/; c -m 1 {upgrade} http://api.test/live",
                        allow=["api.test", {"host": "db.test:80", "protocol": "tcp"}])
    assert lines == ["postern: not read, so it may have written:", "  api.test  WebSocket /live",
                     "  db.test:80  tcp tunnel"]


def test_a_model_call_is_no_write(postern, origin):
    body = json.dumps({"model": "m", "messages": []})
    lines, written = lines_of(postern, f"c {JSON} -d '{body}' https://api.test/v1/messages",
                              allow=[{"host": "api.test", "llm": {}}])
    assert len(origin.requests) == 1 and written == [] and "wrote" not in "".join(lines)
