"""The `llm` key: URLs, server tools and models, by the session's own policy."""

import json

import pytest
from support import wait_for
from support.control import HOLD, Control
from support.credentials import config_with
from support.llm import (CHAT, GENERATE, JSON, LONG, MESSAGES, RESPONSES, RULE, URL, encoded, form,
                         image, message, post, serve, text)
from support.services.origin import stream

FETCH = {"type": "web_fetch_20250910", "name": "web_fetch"}
SEARCH = "/v1/alpha/search"


def tools(*listed):
    return {"model": "m", "tools": list(listed)}


def allowlist(*domains):
    return {"type": "auto", "network_policy": {"type": "allowlist", "allowed_domains": domains}}


# Those that the SDKs can't build. test_llm_sdks.py has the others.
REACHING = [
    (MESSAGES, message({"source": {"url": URL, "type": "url"}, "type": "image"})),
    (MESSAGES, '{"model":"m","messages":[{"content":[{"s\\u006furce":{"url":"https:\\/\\/oth'
               '\\u0065r.test\\/DATA"}}]}]}'),
    (MESSAGES, '{"messages":[{"content":[{"source":{"url":"%s","url":""}}]}],"messages":[]}' % URL),
    (MESSAGES, message({"Source": {"URL": URL}})),
    (MESSAGES, message(text('"' + "\\" * 300), image())),
    (RESPONSES, {"prompt": {"variables": {"metadata": {"type": "input_image", "image_url": URL}}}}),
    (RESPONSES, {"input": [{"content": [{"type": "input_of_a_later_kind", "scan_url": URL}]}]}),
    (CHAT, message({"type": "file", "file": {"file_data": URL}})),
    (GENERATE, {"contents": {"parts": {"file_data": {"file_uri": URL}}}}),
    (SEARCH, {"commands": {"open": [{"ref_id": URL}]}}),
    (SEARCH, {"commands": {"find": [{"ref_id": "other.test/DATA", "pattern": "x"}]}}),
    ("/team/v1/messages", message(image())),
]
HARMLESS = [
    (MESSAGES, message(text(URL), text(json.dumps(image()) * 20))),
    (MESSAGES, message({"type": "tool_use", "input": image() | tools(FETCH) | {"é": {"é": 1}}})),
    (MESSAGES, tools({"name": "fetch", "input_schema": {"properties": {"image_url": {}}},
                      "input_examples": [image()]})),
    (MESSAGES, message({"type": "web_search_result", "url": URL},
                       {"type": "search_result", "source": URL})),
    (MESSAGES, tools({"type": "web_search_20250305"}, {"type": "code_execution_20250825"},
                     {"type": "bash_20250124"})),
    (MESSAGES, message(text("cut within a pair " * 20 + "\ud83d"))),
    (RESPONSES, {"input": [{"image_url": "data:image/png;base64," + "A" * 100_000},
                           {"type": "web_search_call", "action": {"url": URL}}],
                 "metadata": {"image_url": URL}}),
    (RESPONSES, {"input": [
        {"type": "file_search_call", "results": [{"attributes": {"page_url": URL, "année": 1}}]},
        {"type": "mcp_call", "error": {"content": [{"docs_url": URL}]}}]}),
    (MESSAGES, tools({"type": "mcp_toolset", "configs": {"tools": {"enabled": True}}})),
    (RESPONSES, tools({"type": "web_search", "external_web_access": False}, {"type": "shell"},
                      {"type": "code_interpreter", "container": {"type": "auto"}})),
    (GENERATE, {"contents": [{"parts": [{"functionCall": {"args": {"fileUri": URL}}},
                                        {"functionResponse": {"response": {"fileUri": URL}}}]}],
                "tools": [{"googleSearch": {}}, {"functionDeclarations": [{"name": "f"}]}]}),
    (SEARCH, {"commands": {"search_query": [{"q": URL}], "open": [{"ref_id": "turn0search1"}]}}),
]
UNCONFINED = [
    (MESSAGES, tools(FETCH), "web_fetch"),
    (MESSAGES, tools(FETCH | {"allowed_domains": []}), "web_fetch"),
    (MESSAGES, tools(FETCH | {"filters": {"allowed_domains": ["docs.test"]}}), "web_fetch"),
    (MESSAGES, tools(FETCH | {"allowed_domains": ["docs.test", "*"]}), "web_fetch"),
    (MESSAGES, tools({"type": "teleport_20290101"}), "teleport"),
    (RESPONSES, tools({"type": "web_search"}), "web_search"),
    (RESPONSES, tools({"type": "web_search", "external_web_access": "false"}), "web_search"),
    (RESPONSES, tools({"type": "web_search", "allowed_domains": ["docs.test"]}), "web_search"),
    (RESPONSES, tools({"type": "web_search_preview", "external_web_access": False}),
     "web_search_preview"),
    (RESPONSES, tools({"type": "mcp", "connector_id": "connector_gmail"}), "mcp"),
    (RESPONSES, tools({"type": "code_interpreter", "container": "cntr_1"}), "code_interpreter"),
    (RESPONSES, tools({"type": "code_interpreter", "container": "cntr_1",
                       "environment": {"type": "auto"}}), "code_interpreter"),
    (RESPONSES, tools({"type": "shell", "environment": {"type": "container_reference"}}), "shell"),
    (RESPONSES, {"prompt": {"id": "pmpt_1"}}, "stored_prompt"),
    (CHAT, {"web_search_options": {}}, "web_search"),
    (CHAT, {"model": "gpt-5-search-api"}, "web_search"),
    (GENERATE, {"tools": {"url_context": {}}}, "url_context"),
    (GENERATE, {"tools": [{"functionDeclarations": [], "teleport": {}}]}, "teleport"),
    (GENERATE, {"cachedContent": "cachedContents/1"}, "cached_content"),
    (SEARCH, {"input": "open it"}, "web_search"),
    (SEARCH, {"commands": {"teleport": []}}, "teleport"),
    ("/v1/batches", {"input_file_id": "file-unseen"}, "batch_file"),
]


def test_a_url_is_refused_wherever_it_stands_and_allowed_with_its_host(postern, provider, origins):
    other = origins("other.test")
    proxy = serve(postern)
    for path, document in REACHING:
        reply = post(proxy, path, document)
        assert (reply.status, reply.reason) == (403, "not_allowed"), document
        assert "--allow other.test" in reply.json()["error"]["message"]
    provider.assert_untouched()
    postern.output("session", "allow", "default", "other.test")
    for path, document in REACHING:
        assert post(proxy, path, document).status == 200, document
        assert provider.whole[-1] == encoded(document)
    other.assert_untouched()


def test_text_and_closed_tools_pass(postern, provider):
    proxy = serve(postern)
    for path, document in HARMLESS:
        assert post(proxy, path, document).status == 200, document
    assert {record["host"] for record in postern.audit("request")} == {"api.test"}


def test_a_url_is_logged_as_reached_through_the_provider(postern, provider):
    proxy = serve(postern, {"host": "docs.test", "methods": ["GET"], "paths": ["/public/**"]})
    allowed = image("https://docs.test/public/a b.png?signature=hush#part")
    assert post(proxy, MESSAGES, message(text("a private word"), allowed, allowed)).status == 200
    request, reach = postern.audit("request")
    assert {"host": "docs.test", "method": "GET", "path": "/public/a%20b.png", "via": "api.test",
            "within": request["id"], "decision": "allow"}.items() <= reach.items()
    assert request["actions"] == "model m"

    for url, reason in (("https://docs.test/private", "not_allowed"),
                        ("https://docs.test:8443/public/a", "not_allowed"),
                        ("https://docs.test/public/../private", "ambiguous_path"),
                        ("https://docs.test/public/a?_method=DELETE", "not_allowed")):
        assert post(proxy, MESSAGES, message(image(url))).reason == reason, url
    denied = postern.audit("request", decision="deny")
    assert [record["via"] for record in denied] == ["api.test"] * 4
    assert postern.record("close", id=denied[0]["within"])["reason"] == "not_allowed"
    assert len(provider.requests) == 1
    assert "hush" not in str(postern.audit()) and "private word" not in str(postern.audit())


@pytest.mark.parametrize("prompt", ["short", LONG], ids=["short", "long"])
def test_a_url_is_asked_about(postern, provider, prompt):
    held = postern.serve(allow=[RULE], policy=HOLD).https("api.test")
    for answer, status in (("once", 200), ("deny", 403)):
        held.send_request("POST", MESSAGES, JSON, encoded(message(text(prompt), image())))
        question = Control(postern).question()
        assert (question["host"], question["path"]) == ("other.test", "/DATA")
        assert "through api.test" in postern.output("prompts")
        assert provider.received.count(b"other.test") == len(provider.whole)
        postern.output("answer", question["id"], answer)
        assert held.read_reply().status == status
    assert len(provider.whole) == 1


def test_denying_a_host_cuts_off_the_reply_that_could_reach_it(postern, provider):
    provider.route(MESSAGES, lambda r: (r.read_body(), r.start_stream(), r.send_chunk("data: 1\n")))
    connection = serve(postern, "other.test").https("api.test")
    server = {"type": "url", "url": URL, "name": "it"}
    connection.send_request("POST", MESSAGES, JSON, encoded(message(mcp_servers=[server])))
    request = postern.record("request", host="api.test")
    assert connection.read_head().status == 200
    postern.output("session", "deny", "default", "other.test")
    assert not connection.read_to_end().endswith(b"0\r\n\r\n")
    assert postern.record("close", id=request["id"])["reason"] == "revoked"


def test_the_provider_is_given_nobody_elses_key_for_a_credentials_host(postern, provider):
    proxy = postern.serve(**config_with(postern, allow=[RULE, "other.test"], hosts=["other.test"]))
    server = {"type": "url", "url": URL, "name": "it"}
    key = {"Authorization": "Bearer made-up-key"}
    container = allowlist("other.test")
    container["network_policy"]["domain_secrets"] = [{"domain": "other.test", "value": "made-up"}]
    for path, document in (
            (MESSAGES, message(mcp_servers=[server | {"authorization_token": "made-up-key"}])),
            (RESPONSES, tools({"type": "mcp", "server_url": URL, "headers": key})),
            (RESPONSES, tools({"type": "code_interpreter", "container": container})),
            (GENERATE, {"tools": [{"mcpServers": [
                {"streamableHttpTransport": {"url": URL, "headers": key}}]}]})):
        assert post(proxy, path, document).reason == "foreign_credential", document
    provider.assert_untouched()
    assert post(proxy, MESSAGES, message(mcp_servers=[server])).status == 200
    bare = tools({"type": "mcp", "server_url": URL, "headers": {}})
    assert post(proxy, RESPONSES, bare).status == 200


def test_a_tool_that_could_reach_any_host_needs_a_rule_that_names_it(postern, provider):
    proxy = serve(postern, "docs.test")
    for path, document, name in UNCONFINED:
        reply = post(proxy, path, document)
        assert reply.reason == "not_allowed", document
        assert f"llm: {{tools: [{name}]}}" in reply.json()["error"]["message"], document
    provider.assert_untouched()
    for record in postern.audit("request"):
        postern.output("session", "allow", "default", record["suggestion"])
    for path, document, _ in UNCONFINED:
        assert post(proxy, path, document).status == 200, document


def test_a_tool_may_be_confined_to_hosts_that_are_allowed_whole(postern, provider):
    proxy = serve(postern, "docs.test", "split.test", "*.split.test", "part.test", "github.io",
                  {"host": "read.test", "methods": ["GET"]},
                  {"host": "narrow.test", "paths": ["/*"]},
                  deny=["secret.split.test", {"host": "part.test", "paths": ["/admin/**"]}])

    def fetch(*domains):
        return post(proxy, MESSAGES, tools(FETCH | {"allowed_domains": domains}))

    def run_code(domain):
        return post(proxy, RESPONSES, tools({"type": "code_interpreter",
                                             "container": allowlist(domain)}))

    for domain in ("other.test", "split.test", "part.test", "narrow.test", "github.io"):
        assert fetch("docs.test", domain).reason == "not_allowed", domain
    assert run_code("read.test").reason == "not_allowed"
    provider.assert_untouched()
    assert fetch("docs.test/guide", "read.test").status == run_code("docs.test").status == 200
    assert postern.record("request", host="read.test", decision="allow")["path"] == "/**"

    postern.output("session", "allow", "default", "{host: api.test, llm: {tools: [web_fetch]}}")
    assert fetch("other.test").status == 200
    assert postern.audit("request")[-1]["actions"] == "unconfined-tool web_fetch"


@pytest.mark.parametrize("prompt", ["short", LONG], ids=["short", "long"])
def test_models_under_allow_ask_and_deny(postern, provider, prompt):
    def rule(*models):
        return {"host": "api.test", "llm": {"models": models}}

    proxy = postern.serve(allow=[rule("small-*")], policy=HOLD | {
        "ask": [rule("large")], "deny": [rule("small-old")]})

    def body(model, **more):
        return {"messages": [{"role": "user", "content": prompt}], "model": model, **more}

    for path, document, reason in (
            (MESSAGES, body("other"), "not_allowed"),
            (MESSAGES, body("Small-OLD"), "denied_by_rule"),
            (MESSAGES, body("small-1", fallbacks=[{"model": "other"}]), "not_allowed"),
            (MESSAGES, body("small-1", tools=[{"type": "advisor_20260301", "model": "other"}]),
             "not_allowed"),
            (MESSAGES, body(None), "not_allowed"),
            ("/v1/messages/batches", {"requests": [{"params": body("small-1")}, {"params": {}}]},
             "not_allowed"),
            (GENERATE, body("small-1"), "not_allowed")):
        assert post(proxy, path, document).reason == reason, (path, reason)
    assert post(proxy, "/v1/audio/transcriptions",
                *form(("file", prompt), ("model", "other"))).reason == "not_allowed"
    assert not provider.whole

    assert post(proxy, MESSAGES, body("small-1")).status == 200
    assert post(proxy, "/v1beta/models/small-1:generateContent", {}).status == 200
    assert post(proxy, "/v1/audio/transcriptions",
                *form(("file", prompt), ("model", "small-1"))).status == 200
    held = proxy.https("api.test")
    held.send_request("POST", MESSAGES, JSON, encoded(body("large")))
    question = Control(postern).question()
    assert question["actions"] == "model large" and len(provider.whole) == 3
    postern.output("answer", question["id"], "session")
    assert held.read_reply().status == post(proxy, MESSAGES, body("large")).status == 200


def test_no_other_allow_rule_undoes_it(postern, provider):
    listed = {"host": "api.test", "methods": ["POST"], "llm": {"models": ["m"]}}
    proxy = serve(postern, "api.test", listed)
    assert post(proxy, MESSAGES, message(image())).reason == "not_allowed"
    assert post(proxy, MESSAGES, tools(FETCH)).reason == "not_allowed"
    assert post(proxy, MESSAGES, {"model": "other"}).reason == "not_allowed"
    assert post(proxy, MESSAGES, "not JSON").reason == "bad_request"
    provider.assert_untouched()
    assert post(proxy, "/another/api", "not JSON").status == 200
    assert postern.json("check", "-c", postern.config_file)["warnings"] == []


def test_it_opens_only_a_models_routes(postern, provider):
    proxy = serve(postern)
    assert post(proxy, "/v1/agents", {}).reason == "not_allowed"
    assert proxy.request("DELETE", "https://api.test/v1/models/m").reason == "not_allowed"
    provider.assert_untouched()
    assert proxy.get("https://api.test/v1/models/acme%2Fm").status == 200


def test_the_advice_for_a_route_that_a_preset_lacks_keeps_it_judged(postern, origins):
    origin = origins("api.anthropic.com")
    proxy = postern.serve(policy={"presets": ["anthropic"], "unlisted": "deny"},
                          env={"ANTHROPIC_API_KEY": "made-up-key-0123456789"})
    batch = encoded({"requests": [{"params": message(image())}]})
    for host in ("api.anthropic.com", "other.test"):
        assert proxy.request("POST", f"{origin.url}/v1/messages/batches", JSON, batch).status == 403
        suggestion = postern.record("request", decision="deny", host=host)["suggestion"]
        origin.assert_untouched()
        postern.output("session", "allow", "default", suggestion)
    assert proxy.request("POST", f"{origin.url}/v1/messages/batches", JSON, batch).status == 200


def test_explain_learn_and_replay(postern, provider):
    provider.route(RESPONSES, stream("data: {}\n\n"))
    proxy = serve(postern, unlisted="learn")
    assert post(proxy, MESSAGES, message(image(), tools=[FETCH])).status == 200
    container = tools({"type": "code_interpreter", "container": allowlist("pip.test")})
    assert post(proxy, RESPONSES, container).status == 200
    wait_for(lambda: len(postern.audit("close")) == 4, "the flows to close")
    proxy.stop()
    learned = postern.root / "learned.yaml"
    learned.write_text(postern.output("learn"))
    assert "web_fetch" in learned.read_text() and "other.test" in learned.read_text()
    assert postern.json("audit", "replay", "--policy", learned)["changes"] == []

    def decision(*arguments):
        result = postern.cli("explain", "--json", "--allow", json.dumps(RULE), "--deny",
                             "{host: api.test, llm: {models: [gemini-x]}}", *arguments)
        return json.loads(result.stdout)["decision"]

    assert decision("POST", f"https://api.test{MESSAGES}") == "allow"
    assert decision("POST", f"https://api.test{GENERATE}") == "deny"
    unconfined = ("--action", "unconfined-tool web_fetch")
    assert decision(f"https://api.test{MESSAGES}", *unconfined) == "deny"
