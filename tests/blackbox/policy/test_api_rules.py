"""The rule keys `graphql` and `mcp`, with real gh and the MCP SDK; method overrides."""

import gzip
import http.client
import json
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest
from support import PATH, need, need_npm, wait_for
from support.control import HOLD, Control

JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
PORT = 8080

MCP_CLIENT = """
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const http = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
(async () => {
  const client = new Client({ name: "agent", version: "1" });
  const transport = new http.StreamableHTTPClientTransport(new URL(process.argv[1]));
  await client.connect(transport);
  const seen = { tools: (await client.listTools()).tools.length };
  const refusal = (error) => [error.code, error.data?.reason, error.message];
  for (const name of ["erase", "get_secret", "get_note"]) {
    seen[name] = await client.callTool({ name }).then((result) => result.content[0].text, refusal);
  }
  seen.resource = await client.readResource({ uri: "notes://all" }).catch(refusal);
  await transport.terminateSession();
  await client.close();
  console.log(JSON.stringify(seen));
})();
"""


class Backend:
    """support/services/api_servers.js, on another port of an origin's address."""

    def __init__(self, address):
        self.address = address

    def call(self, method, target, body=None):
        connection = http.client.HTTPConnection(self.address, PORT)
        try:
            connection.request(method, target, body)
            return connection.getresponse().read()
        finally:
            connection.close()

    def relay(self, request):
        request.reply(self.call(request.method, request.target, request.read_body()), headers=JSON)

    @property
    def ran(self):
        return json.loads(self.call("GET", "/ran"))


@pytest.fixture
def backend(origin):
    need_npm("graphql")
    modules = need_npm("@modelcontextprotocol/sdk")
    script = Path(__file__).parents[1] / "support/services/api_servers.js"
    with subprocess.Popen([need("node"), script, origin.address, str(PORT)], stdout=subprocess.PIPE,
                          env={"PATH": PATH, "NODE_PATH": modules}) as server:
        try:
            assert server.stdout.readline() == b"listening\n"
            yield Backend(origin.address)
        finally:
            server.kill()


def graphql(host="api.test", **keys):
    return {"host": host, "paths": ["/api/graphql"], "graphql": keys}


def mcp(host="api.test", **keys):
    return {"host": host, "paths": ["/mcp"], "mcp": keys}


def call(name, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name}}


def gh(proxy, host, *arguments):
    token = proxy.env.get("GH_TOKEN", "made-up")
    return proxy.client(need("gh"), "pr", *arguments, "-R", f"{host}/acme/widget", env={
        "GH_TOKEN": token, "GH_ENTERPRISE_TOKEN": token, "GH_NO_UPDATE_NOTIFIER": "1"})


def test_gh_views_and_comments_but_cannot_merge(postern, origin, backend):
    origin.route("/api/graphql", backend.relay)
    proxy = postern.serve(allow=[graphql(mutations=["addComment"])])
    viewed = gh(proxy, "api.test", "view", "1")
    assert "Oil the hinges" in viewed.stdout, viewed.stderr
    assert gh(proxy, "api.test", "comment", "1", "--body", "Fine").returncode == 0
    merged = gh(proxy, "api.test", "merge", "1", "--merge")
    assert merged.returncode == 1 and "Postern, this sandbox" in merged.stderr
    assert "no rule allows `mutation mergePullRequest`" in merged.stderr
    assert proxy.record("request", decision="deny")["actions"] == "mutation mergePullRequest"
    assert not any(b"mergePullRequest" in request.body for request in origin.requests)
    assert backend.ran == ["addComment"]
    query = "/api/graphql?query=" + quote("{repository{pullRequest{number}}}")
    assert '"number":1' in proxy.get(origin.url + query).text


def test_gh_only_reads_under_the_preset_github_read(postern, origins, backend):
    github = origins("api.github.com")  # on loopback
    github.route("/graphql", backend.relay)
    proxy = postern.serve(policy={"presets": ["github-read"]}, env={"GH_TOKEN": "made-up-token"})
    assert "Oil the hinges" in gh(proxy, "github.com", "view", "1").stdout
    merged = gh(proxy, "github.com", "merge", "1", "--merge")
    assert "no rule allows `mutation mergePullRequest`" in merged.stderr
    assert backend.ran == []


def test_gh_merges_under_the_preset_github_but_grants_nothing(postern, origins, backend):
    github = origins("api.github.com")  # on loopback
    github.route("/graphql", backend.relay)
    proxy = postern.serve(policy={"presets": ["github"]}, env={"GH_TOKEN": "made-up-token"})
    for mutation in ("updateTeamsRepository", "inviteEnterpriseAdmin", "inventedTomorrow"):
        body = json.dumps({"query": f"mutation{{{mutation}}}"})
        assert proxy.request("POST", github.url + "/graphql", JSON, body).reason == "not_allowed"
    github.assert_untouched()
    assert gh(proxy, "github.com", "comment", "1", "--body", "Fine").returncode == 0
    assert gh(proxy, "github.com", "merge", "1", "--merge").returncode == 0
    assert backend.ran == ["addComment", "mergePullRequest"]


def test_a_rule_for_gets_lets_no_mutation_through(postern, origin):
    proxy = postern.serve(allow=[{"host": "api.test", "methods": ["GET", "HEAD"]},
                                 graphql(mutations=["add"])])
    merge = "?query=" + quote("mutation{merge}")
    for method, target, reason in [
        ("GET", "/api/graphql" + merge, "not_allowed"),
        ("GET", "/api/GraphQL/" + merge, "not_allowed"),
        ("GET", "/api/x/../graphql" + merge, "ambiguous_path"),
        ("GET", f"/api/graphql{merge}&query=%7Ba%7D", "bad_request"),
        ("GET", "/api/graphql?documentId=1", "bad_request"),
        ("HEAD", "/api/graphql" + merge, "bad_request"),
    ]:
        assert proxy.request(method, origin.url + target).reason == reason, target
        explained = postern.cli("explain", "-c", postern.config_file, method, origin.url + target)
        assert reason in explained.stdout, target
    origin.assert_untouched()
    for target in ("/api/graphql", "/api/graphql?query=%7Ba%7D", "/other" + merge,
                   "/api/graphql?query=" + quote("mutation{add}")):
        assert proxy.get(origin.url + target).text == origin.greeting, target


def test_mcp_headers_that_differ_from_the_body_get_400(postern, origin):
    proxy = postern.serve(allow=[mcp(tools=["get"])])
    for headers in ({"Mcp-Method": "ping"}, {"Mcp-Method": "tools/call", "Mcp-Name": "erase"}):
        reply = proxy.request("POST", origin.url + "/mcp", JSON | headers, json.dumps(call("get")))
        assert (reply.status, reply.json()["id"], reply.json()["error"]["code"]) == (400, 1, -32020)
    origin.assert_untouched()


def test_listening_to_resources_is_subscribing(postern, origins, origin):
    other = origins("other.test")
    proxy = postern.serve(allow=[mcp(), mcp("other.test", requests=["resources/subscribe"])])

    def send(server, method, **parameters):
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
        return proxy.request("POST", server.url + "/mcp", JSON | {"Mcp-Method": method}, body)

    listen, resources = "subscriptions/listen", {"resourceSubscriptions": ["notes://all"]}
    assert "`request resources/subscribe`" in send(origin, listen, notifications=resources).text
    assert send(origin, listen, Notifications=resources).reason == "bad_request"
    assert send(origin, listen, notifications=[resources]).reason == "bad_request"
    origin.assert_untouched()
    assert send(other, listen, notifications=resources).text == other.greeting
    lists = {"toolsListChanged": True, "resourceSubscriptions": []}
    assert send(origin, listen, notifications=lists).text == origin.greeting
    assert send(origin, "tasks/update", taskId="a").text == origin.greeting


@pytest.mark.parametrize("policy, reason", [
    ({"allow": [graphql(mutations=["add"])]}, "not_allowed"),
    ({"allow": ["api.test"], "deny": [graphql(mutations=["merge"])]}, "denied_by_rule"),
], ids=["allow", "deny"])
def test_a_mutation_cannot_be_disguised(postern, origin, policy, reason):
    proxy = postern.serve(policy=policy)
    url = origin.url + "/api/graphql"
    read, merge = '{"query":"{a}"}', '{"query":"mutation{merge}"}'

    def post(body, headers=(), query=""):
        return proxy.request("POST", url + query, JSON | dict(headers), body)

    aliased = post('{"query":"mutation{add:merge}"}')
    assert aliased.json()["errors"][0]["extensions"]["code"] == aliased.reason == reason
    assert post('{"query":"mutation{add ...F} fragment F on M{merge}"}').reason == reason
    batch = post(f"[{read},{merge}]")
    assert batch.reason == reason and len(batch.json()) == 2
    assert proxy.get(url + "?query=mutation%7Bmerge%7D").reason == reason
    for refused in [
        post('{"query":"mutation{merge}","query":"{a}"}'),
        post(gzip.compress(merge.encode()), {"Content-Encoding": "gzip"}),
        post(read, query="?query=mutation%7Bmerge%7D"),
        post(read, {"X-HTTP-Method-Override": "GET"}),
        post('{"query":"{a}","variables":{"b":"&query=mutation{merge}&"}}', FORM),
        proxy.request("GET", url + "?query=%7Ba%7D", JSON, merge),
    ]:
        assert refused.reason == "bad_request" and "errors" in refused.json(), refused
    large = proxy.https("api.test")
    large.send_request("POST", "/api/graphql", {**JSON, "Content-Length": 5 << 20})
    assert large.read_reply().reason == "limit_exceeded"
    assert proxy.get(url, {
        "Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="}).reason == "not_allowed"
    origin.assert_untouched()

    body = json.dumps({"query": "mutation{add}", "variables": {"text": "x" * 500_000}})
    assert post(body).status == 200 and origin.requests[-1].body == body.encode()


def test_the_mcp_sdk_calls_only_the_tools_that_are_allowed(postern, origin, backend):
    host, modules = f"api.test:{PORT}", need_npm("@modelcontextprotocol/sdk")
    result = postern.run(
        "env", f"NODE_PATH={modules}", need("node"), "-e", MCP_CLIENT, f"http://{host}/mcp",
        flags=["--read", modules],
        policy={"allow": [mcp(host, tools=["get_*"])], "deny": [mcp(host, tools=["get_secret"])]})
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)
    assert seen["tools"] == 3 and seen["get_note"] == "done"
    assert seen["erase"][:2] == [-31403, "not_allowed"] and "`tool erase`" in seen["erase"][2]
    assert seen["get_secret"][1] == "denied_by_rule"
    assert "`request resources/read`" in seen["resource"][2]
    assert backend.ran == ["get_note"]
    assert postern.record("request", actions="tool get_note")["decision"] == "allow"
    assert postern.record("request", actions="session end")["decision"] == "allow"


def test_a_question_names_the_tool_or_mutation_and_covers_no_other(postern, origin):
    proxy = postern.serve(policy={
        **HOLD, "allow": [mcp(), graphql()], "ask": [mcp(tools=True), graphql(mutations=True)]})

    def send(document, path="/mcp"):
        connection = proxy.https("api.test")
        connection.send_request("POST", path, JSON, json.dumps(document))
        return connection

    def answer(actions, word):
        [question] = wait_for(lambda: [
            each for each in Control(postern).get("/v1/questions") if each["actions"] == actions])
        postern.output("answer", question["id"], word)

    erase, get = send(call("erase", "a")), send(call("get"))
    Control(postern).questions(2)
    origin.assert_untouched()
    answer("tool get", "once")
    assert get.read_reply().reason is None
    answer("tool erase", "deny")
    refusal = erase.read_reply().json()
    assert refusal["id"] == "a" and refusal["error"]["data"]["reason"] == "prompt_denied"
    batch = send([call("get"), call("erase", 2)]).read_reply().json()
    assert [each["id"] for each in batch] == [1, 2]

    merge = send({"query": "mutation{merge}"}, "/api/graphql")
    answer("mutation merge", "session")
    assert merge.read_reply().reason is None
    assert send({"query": "mutation{x:merge}"}, "/api/graphql").read_reply().reason is None
    close = send({"query": "mutation{close}"}, "/api/graphql")
    answer("mutation close", "deny")
    assert close.read_reply().reason == "prompt_denied"
    assert len(origin.requests) == 3
    assert postern.record("prompt", actions="mutation merge")["outcome"] == "asked"


def test_a_session_holds_only_so_many_bytes_of_bodies(postern, origin):
    proxy = postern.serve(policy={**HOLD, "ask": [mcp()]})
    body = json.dumps(call("a")).ljust(4_000_000)
    held = [proxy.dial("api.test") for _ in range(17)]
    for connection in held:
        connection.send_request("POST", "http://api.test/mcp", JSON, body)
    assert "already hold 64 MiB" in proxy.record("request", reason="limit_exceeded")["detail"]
    origin.assert_untouched()


def test_an_override_is_judged_as_its_method(postern, origins, origin):
    free = origins("free.test")
    proxy = postern.serve(policy={
        "allow": [{"host": "api.test", "methods": ["GET", "POST", "PUT"]}, "free.test"],
        "deny": [{"host": "api.test", "methods": ["PUT"], "paths": ["/kept"]}]})
    for target, headers, reason in [
        ("/", {"X-HTTP-Method-Override": "delete"}, "not_allowed"),
        ("/", {"X_Method_Override": "DELETE"}, "not_allowed"),
        ("/?a=1&%5Fmethod=DELETE", {}, "not_allowed"),
        ("/kept", {"X-HTTP-Method": "PUT"}, "denied_by_rule"),
        ("/", FORM | {"Content-Encoding": "gzip"}, "bad_request"),
    ]:
        assert proxy.request("POST", origin.url + target, headers, "a=1").reason == reason
    origin.assert_untouched()
    assert proxy.record("request", decision="deny")["actions"] == "method DELETE"
    assert proxy.request("POST", origin.url, {"X-HTTP-Method": "PUT"}, "a=1").status == 200
    assert proxy.request("POST", origin.url, FORM, "a=1&payment_method=card").status == 200
    assert proxy.request("POST", origin.url, FORM, "a=1&_method=DELETE").reason == "not_allowed"
    assert not any(b"DELETE" in request.body for request in origin.requests)
    assert proxy.request("POST", free.url, FORM, "_method=DELETE").status == 200


def test_a_tls_rule_does_not_allow_plain_http(postern, origin):
    proxy = postern.serve(allow=[{"host": "api.test", "protocol": "tls"}])
    for url in ("http://api.test/", "http://api.test:443/"):
        assert proxy.get(url).reason == "protocol_mismatch"
    origin.assert_untouched()
    explained = postern.cli("explain", "--allow", "{host: a.test, protocol: tls}", "http://a.test/")
    assert "protocol_mismatch" in explained.stdout


def test_an_approved_call_reaches_the_address_that_its_allow_rule_opens(postern, origins):
    local = origins("local.test", private=False)
    host = f"{local.address}:80"
    proxy = postern.serve(policy={**HOLD, "allow": [mcp(host)], "ask": [mcp(host, tools=True)]})
    held = proxy.dial(host)
    held.send_request("POST", f"http://{host}/mcp", JSON, json.dumps(call("erase")))
    postern.output("answer", Control(postern).question()["id"], "once")
    assert held.read_reply().text == local.greeting
