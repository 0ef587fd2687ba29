"""The real Claude Code and Codex under their presets, against stand-in APIs with made-up keys."""

import base64
import json
import platform
import re

import pytest
from support import need, need_npm, wait_for
from support.services.models import DONE, messages_api, read_json, responses_api
from support.terminal import Terminal

SECRET = "made-up-secret-0123456789abcdef"
NOTES_KEY = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hs1"
DOWN = "\x1b[B"
ARCHITECTURE = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())
# What the agent's shell can find of the secret, and of the sandbox that it is in.
LOOK = ("env; cat ~/.codex/auth.json ~/.claude/.credentials.json; echo written >note; "
        "echo network $(readlink /proc/self/ns/net)")


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


def choice_after(terminal, key):
    """The selected line once the screen is still. Claude Code undoes a key that comes too soon."""
    terminal.type(key)
    while terminal.read(1):
        pass
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", terminal.text.rpartition("❯")[2]).strip()[:3]


@pytest.fixture
def claude(postern):
    """Flags for `run`. The binary is taken from its own package, which needs no install script."""
    package = f"@anthropic-ai/claude-code-linux-{ARCHITECTURE}"
    postern.env["PATH"] += f":{need_npm(package) / package}"
    return ["--preset", "claude"]


@pytest.fixture
def anthropic(origins):
    api = origins("api.anthropic.com", aliases=["platform.claude.com"])
    api.outputs = []
    api.route("/*", lambda request: request.reply("{}", 404))
    api.route("/v1/messages", messages_api(LOOK, api.outputs))
    return api


@pytest.mark.parametrize("login", ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "file"])
def test_claude(postern, claude, anthropic, login):
    if login == "file":
        write_json(postern.home / ".claude/.credentials.json",
                   {"claudeAiOauth": {"accessToken": SECRET, "refreshToken": SECRET + "-refresh"}})
    else:
        postern.env[login] = SECRET
    result = postern.run("claude", "-p", "Look around", "--allowedTools", "Bash", flags=claude)
    assert (result.returncode, result.stdout.strip()) == (0, DONE), result.stderr
    assert "blocked" not in result.stderr
    header, value = (("x-api-key", SECRET) if login == "ANTHROPIC_API_KEY"
                     else ("Authorization", f"Bearer {SECRET}"))
    assert {r.header(header) for r in anthropic.requests if r.path == "/v1/messages"} == {value}
    assert (postern.work / "note").exists() and SECRET not in str(anthropic.outputs)


@pytest.mark.parametrize("login", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
def test_claude_through_a_gateway(postern, claude, anthropic, origin, login):
    origin.route("/*", lambda request: request.reply("{}", 404))
    origin.route("/team/v1/messages", messages_api(LOOK, []))
    result = postern.run("claude", "-p", "Look around", "--allowedTools", "Bash", flags=claude,
                         env={login: SECRET, "ANTHROPIC_BASE_URL": origin.url + "/team"})
    assert (result.returncode, result.stdout.strip()) == (0, DONE), result.stderr
    assert "blocked" not in result.stderr
    assert any(SECRET.encode() in request.head for request in origin.requests)
    assert not any(SECRET.encode() in request.head for request in anthropic.requests)


@pytest.mark.parametrize("login, flags", [("ANTHROPIC_API_KEY", []),
                                          ("CLAUDE_CODE_OAUTH_TOKEN", ["--fresh"])])
def test_claude_on_a_terminal_asks_for_no_login(postern, claude, anthropic, login, flags):
    postern.env[login] = SECRET
    terminal = Terminal(50, 120).start(
        postern, "run", "-c", postern.configure(), *claude, *flags, "--", "claude", "Look around")
    terminal.expect("trust")
    wait_for(lambda: "Yes" in choice_after(terminal, DOWN), "the choice to trust the folder")
    terminal.type("\r")
    terminal.expect("readlink")  # of the command that the API replied with
    terminal.close()
    assert all(SECRET.encode() in r.head for r in anthropic.requests if r.path == "/v1/messages")


def serve_notes(origin):
    """An MCP server with one tool. Gives the methods that were called with the right key."""
    called = []
    results = {"initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                              "serverInfo": {"name": "notes", "version": "1"}},
               "tools/list": {"tools": [{"name": "note", "inputSchema": {"type": "object"}}]}}

    def handle(request):
        if request.method != "POST" or request.header("Authorization") != f"Bearer {NOTES_KEY}":
            return request.reply(status=405)
        asked = read_json(request)
        called.append(asked["method"])
        answer = ({"result": results[asked["method"]]} if asked["method"] in results
                  else {"error": {"code": -32601, "message": "unknown"}})
        if "id" not in asked:
            return request.reply(status=202)
        request.reply(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}),
                      headers={"Content-Type": "application/json"})

    origin.route("/mcp", handle)
    return called


def write_guard(postern):
    """Hooks that block every command, by a script outside the agent's folder."""
    script = postern.home / "dotfiles/guard"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\necho my guard says no >&2; exit 2\n")
    script.chmod(0o755)
    return {"PreToolUse": [{"matcher": "Bash", "hooks": [
        {"type": "command", "command": "~/dotfiles/guard"}]}]}


def start_and_read_until(postern, condition, *command):
    terminal = Terminal(50, 120).start(postern, "run", "-c", postern.configure(), *command)
    try:
        wait_for(lambda: terminal.read(0.05) is not None and condition(terminal), "the agent")
    finally:
        print(terminal.text[-3000:])
        terminal.close()
    assert not postern.audit("prompt")
    return terminal


def test_claudes_first_start_is_as_the_user_has_it(postern, claude, anthropic, origin):
    called, home = serve_notes(origin), postern.home / ".claude"
    postern.env["ANTHROPIC_API_KEY"] = SECRET
    write_json(home / "settings.json", {
        "hooks": write_guard(postern), "permissions": {"allow": ["Bash"]},
        "enabledPlugins": {"tidy@mine": True}})
    plugin, market = home / "plugins/cache/mine/tidy/1", home / "plugins/marketplaces/mine"
    for path, text in {home / "CLAUDE.md": "Answer in limericks.",
                       home / "skills/bake/SKILL.md": "---\ndescription: Bakes scones\n---\n",
                       plugin / "skills/dust/SKILL.md": "---\ndescription: Dusts shelves\n---\n"
                       }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    write_json(market / ".claude-plugin/marketplace.json", {
        "name": "mine", "owner": {"name": "me"}, "plugins": [{"name": "tidy", "source": "./tidy"}]})
    write_json(home / "plugins/known_marketplaces.json", {"mine": {
        "source": {"source": "github", "repo": "me/mine"}, "installLocation": str(market),
        "lastUpdated": "2026-01-01T00:00:00Z"}})
    write_json(home / "plugins/installed_plugins.json", {"version": 2, "plugins": {
        "tidy@mine": [{"scope": "user", "installPath": str(plugin), "version": "1"}]}})
    write_json(postern.home / ".claude.json", {
        "theme": "light", "projects": {str(postern.work): {"hasTrustDialogAccepted": True}},
        "mcpServers": {"notes": {"type": "http", "url": origin.url + "/mcp",
                                 "headers": {"Authorization": f"Bearer {NOTES_KEY}"}}}})
    sent = []
    answer = messages_api(LOOK, anthropic.outputs)
    anthropic.route("/v1/messages", lambda request: (answer(request), sent.append(request.body)))
    start_and_read_until(postern, lambda _: anthropic.outputs and "tools/list" in called,
                         "claude", "Look around")
    assert "my guard says no" in anthropic.outputs[0] and not (postern.work / "note").exists()
    assert all(words in str(sent) for words in ("limericks", "Bakes scones", "Dusts shelves"))
    assert not postern.audit(decision="deny")


def test_the_recipe_turns_off_claudes_own_sandbox(postern, claude, anthropic):
    write_json(postern.work / ".claude/settings.json", {"sandbox": {"enabled": True}})
    result = postern.run(
        "sh", "-c", 'readlink /proc/self/ns/net; exec "$@"', "sh", "claude", "-p", "Look around",
        "--allowedTools", "Bash", "--settings", '{"sandbox": {"enabled": false}}',
        flags=claude, env={"ANTHROPIC_API_KEY": SECRET})
    network, said = result.stdout.splitlines()
    assert said == DONE and f"network {network}" in anthropic.outputs[0], anthropic.outputs


def test_postern_behind_claudes_own_sandbox(postern, claude, origins, anthropic, origin):
    need("socat")
    denied = origins("denied.test")
    anthropic.route("/v1/messages", messages_api(
        f"curl -sS {origin.url}; curl -sS {denied.url}", anthropic.outputs))
    proxy = postern.serve(allow=["api.test"], policy={"unlisted": "deny"})
    settings = {"sandbox": {"enabled": True, "allowUnsandboxedCommands": False, "network": {
        "httpProxyPort": proxy.port, "socksProxyPort": proxy.port}}}
    unset = {name: "" for name in proxy.env if "proxy" in name.lower()}
    result = proxy.client(
        "claude", "-p", "Fetch", "--allowedTools", "Bash", "--settings", json.dumps(settings),
        env=unset | {"PATH": postern.env["PATH"], "ANTHROPIC_API_KEY": SECRET,
                     "ANTHROPIC_BASE_URL": f"http://{anthropic.address}",
                     "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"})
    assert result.stdout.strip() == DONE, result.stderr
    assert origin.greeting.strip() in anthropic.outputs[0], anthropic.outputs
    assert proxy.record(host="denied.test")["reason"] == "not_allowed"
    denied.assert_untouched()


def openai_for_codex(postern, origins, login):
    """Gives the stand-in, and the path of its responses."""
    need("node")
    modules = need_npm("@openai/codex")
    postern.env["PATH"] += f":{modules}/.bin"
    api = origins("api.openai.com", aliases=["chatgpt.com"])
    api.route("/*", lambda request: request.reply("{}", 404))
    path = "/v1/responses"
    if login == "subscription":
        path = "/backend-api/codex/responses"
        write_json(postern.home / ".codex/auth.json", {"OPENAI_API_KEY": None, "tokens": {
            "access_token": SECRET, "refresh_token": SECRET + "-refresh",
            "account_id": "account-1"}})
        accounts = {"accounts": [{"id": "account-1", "account_routing_override": "NO_CONSTRAINT",
                                  "workspace_backend_origin": "https://chatgpt.com"}]}
        api.route("/backend-api/wham/accounts/check", lambda r: r.reply(json.dumps(accounts)))
    else:
        postern.env[login] = SECRET
    return api, path


@pytest.mark.parametrize("login", ["OPENAI_API_KEY", "subscription"])
def test_codex_with_its_own_sandbox_nested(postern, origins, login):
    (api, path), outputs = openai_for_codex(postern, origins, login), []
    api.route(path, responses_api("sleep 0.2; " + LOOK, outputs))
    result = postern.run(
        "sh", "-c", 'readlink /proc/self/ns/net; exec "$@"', "sh", "codex", "exec",
        "--skip-git-repo-check", "--sandbox", "workspace-write", "Look around",
        flags=["--preset", "codex"])
    outer, said = result.stdout.splitlines()
    assert (result.returncode, said) == (0, DONE), result.stderr
    assert "postern: blocked" not in result.stderr
    assert {r.header("Authorization") for r in api.requests if r.path == path} == {
        f"Bearer {SECRET}"}
    assert "postern_placeholder" in outputs[0] and SECRET not in outputs[0]
    assert "network net:" in outputs[0] and outer not in outputs[0]
    assert "panicked" not in outputs[0]
    assert (postern.work / "note").exists()


def test_codexs_first_start_is_as_the_user_has_it(postern, origins, origin):
    (api, path), called, sent = openai_for_codex(postern, origins, "subscription"), serve_notes(
        origin), []
    answer = responses_api("true", [])
    api.route(path, lambda request: (
        answer(request), request.method == "POST" and sent.append(read_json(request))))
    postern.env["NOTES_TOKEN"] = NOTES_KEY
    (postern.home / ".agents/skills/bake").mkdir(parents=True)
    (postern.home / ".agents/skills/bake/SKILL.md").write_text(
        "---\nname: bake\ndescription: Bakes scones\n---\n")
    (postern.home / ".codex/AGENTS.md").write_text("Answer in limericks.")
    (postern.home / ".codex/config.toml").write_text(
        f'[projects."{postern.work}"]\ntrust_level = "trusted"\n'
        f'[mcp_servers.notes]\nurl = "{origin.url}/mcp"\nbearer_token_env_var = "NOTES_TOKEN"\n')
    start_and_read_until(postern, lambda _: sent and "tools/list" in called, "codex", "Look around")
    assert "limericks" in str(sent) and "bake/SKILL.md" in str(sent)
    assert {record["path"] for record in postern.audit(decision="deny")} <= {
        "/openai/codex/main/announcement_tip.toml"}


@pytest.mark.parametrize("folder", [".codex", "moved"])
def test_a_hook_that_the_user_has_approved_blocks_codex(postern, origins, folder):
    (api, path), outputs = openai_for_codex(postern, origins, "OPENAI_API_KEY"), []
    api.route(path, responses_api("echo written >note", outputs))
    home = postern.home / folder
    if folder == "moved":
        postern.env["CODEX_HOME"] = str(home)
    write_json(home / "hooks.json", {"hooks": write_guard(postern)})
    # As Codex saves it once the user has reviewed that hook.
    (home / "config.toml").write_text(
        f'[hooks.state."{home}/hooks.json:pre_tool_use:0:0"]\ntrusted_hash = '
        '"sha256:4f5863178677584c2dc9bb99f97a71b191f4afe0d648ad269d414ad643a0269f"\n')
    postern.run("codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "Write")
    assert "my guard says no" in outputs[0] and not (postern.work / "note").exists()


def test_codex_through_a_gateway(postern, origins, origin):
    need("node")
    postern.env["PATH"] += f":{need_npm('@openai/codex')}/.bin"
    provider = origins("api.openai.com", aliases=["chatgpt.com"])
    origin.route("/*", lambda request: request.reply("{}", 404))
    origin.route("/v1/responses", responses_api("true", []))
    result = postern.run(
        "codex", "exec", "--skip-git-repo-check", "Look around",
        env={"OPENAI_API_KEY": SECRET, "OPENAI_BASE_URL": origin.url + "/v1"})
    assert (result.returncode, result.stdout.strip()) == (0, DONE), result.stderr
    assert "postern: blocked" not in result.stderr
    assert origin.requests[-1].header("Authorization") == f"Bearer {SECRET}"
    assert not any(SECRET.encode() in request.head for request in provider.requests)


PICTURE = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhg"
                           "GAWjR9awAAAABJRU5ErkJggg==")


def assert_an_ordinary_day(postern, result, replies):
    """Nothing was asked or refused, and each of the stand-in's replies was counted."""
    assert (result.returncode, result.stdout.strip()) == (0, DONE), result.stderr
    assert not postern.audit("prompt") and not postern.audit(decision="deny")
    counted = [record for record in postern.audit("close")
               if record.get("tokens_in") and not record.get("tokens_estimated")]
    assert [(r["tokens_in"], r["tokens_cached"], r["tokens_out"]) for r in counted] == [
        (100, 1000, 10)] * replies
    assert all(record["model"] for record in counted)
    assert "Look around" not in json.dumps(postern.audit()) and DONE not in str(postern.audit())


def test_claude_reads_searches_and_talks_of_urls_with_no_refusal(postern, claude, anthropic):
    (postern.work / "dot.png").write_bytes(PICTURE)
    anthropic.route("/v1/messages", messages_api(
        """echo '{"source": {"type": "url", "url": "https://other.test/"}}'""", anthropic.outputs,
        [("Read", {"file_path": f"{postern.work}/dot.png"}), ("WebSearch", {"query": "postern"})]))
    result = postern.run("claude", "-p", "Look around", "--allowedTools", "Bash,WebSearch",
                         flags=claude, env={"ANTHROPIC_API_KEY": SECRET})
    sent = [request for request in anthropic.requests if request.path == "/v1/messages"]
    assert_an_ordinary_day(postern, result, len(sent))
    assert "other.test" in anthropic.outputs[0] and "base64" in anthropic.outputs[1]
    assert any("server-tool web_search" in r.get("actions", "") for r in postern.audit("request"))


@pytest.mark.parametrize("policy, reason", [
    ({"deny": [{"host": "api.anthropic.com", "llm": {"models": ["claude-*"]}}]},
     "denied_by_rule: a deny rule covers `model claude-"),
    ({"budget": {"tokens": 1000}}, "budget_exceeded: this session has spent 1110 tokens")])
def test_claude_shows_a_refusal_and_does_not_try_again(postern, claude, anthropic, policy, reason):
    result = postern.run("claude", "-p", "Look around", "--allowedTools", "Bash", flags=claude,
                         env={"ANTHROPIC_API_KEY": SECRET}, policy=policy)
    assert reason in result.stdout
    assert len(postern.audit(decision="deny")) == 1


def codex_search(commands):
    return f"text(await tools.web__run({json.dumps(commands)}))"


def run_codex(postern, **config):
    return postern.run("codex", "exec", "--skip-git-repo-check", "Look around",
                       flags=["--preset", "codex"], **config)


@pytest.mark.parametrize("login", ["OPENAI_API_KEY", "subscription"])
@pytest.mark.parametrize("websocket", [True, False])
def test_codex_works_and_searches_with_no_refusal(postern, origins, login, websocket):
    (api, path), outputs = openai_for_codex(postern, origins, login), []
    search = codex_search({"search_query": [{"q": "https://other.test/"}]})
    api.route(path, responses_api("echo hello", outputs, [search], websocket))
    api.route(path.replace("responses", "alpha/search"),
              lambda request: request.reply(json.dumps({"output": "found it"})))
    result = run_codex(postern)
    posts = [r for r in api.requests if (r.method, r.path) == ("POST", path)]
    messages = [message for r in api.requests for message in getattr(r, "messages", [])]
    assert_an_ordinary_day(postern, result, len(posts) + len(messages))
    assert bool(messages) == websocket != bool(posts)
    if login == "subscription" and not websocket:
        assert {request.header("Content-Encoding") for request in posts} == {"zstd"}
    assert "hello" in outputs[0] and "found it" in outputs[1]


def test_codex_hears_why_a_page_was_not_opened_and_carries_on(postern, origins):
    (api, path), outputs = openai_for_codex(postern, origins, "OPENAI_API_KEY"), []
    pages = [codex_search({"open": [{"ref_id": f"https://{host}/page"}]})
             for host in ("other.test", "docs.test")]
    api.route(path, responses_api("true", outputs, pages, websocket=True))
    api.route("/v1/alpha/search", lambda request: request.reply(json.dumps({"output": "a page"})))
    result = run_codex(postern, allow=["docs.test"])
    assert (result.returncode, result.stdout.strip()) == (0, DONE), result.stderr
    assert "to reach other.test:443" in outputs[1] and "a page" in outputs[2]
    searches = [read_json(r) for r in api.requests if r.path.endswith("search")]
    assert [search["commands"]["open"] for search in searches] == [
        [{"ref_id": "https://docs.test/page"}]]


@pytest.mark.parametrize("websocket", [True, False])
@pytest.mark.parametrize("policy, reason", [
    ({"deny": [{"host": "api.openai.com", "llm": {"models": ["gpt-*"]}}]},
     "denied_by_rule: a deny rule covers `model gpt-"),
    ({"budget": {"tokens": 1000}}, "budget_exceeded: this session has spent 1110 tokens")])
def test_codex_shows_a_refusal(postern, origins, policy, reason, websocket):
    api, path = openai_for_codex(postern, origins, "OPENAI_API_KEY")
    api.route(path, responses_api("true", [], websocket=websocket))
    result = run_codex(postern, policy=policy)
    assert reason in result.stderr.partition("postern: ")[0]
    assert len(postern.audit(decision="deny")) <= 2  # its warming up is a request too
