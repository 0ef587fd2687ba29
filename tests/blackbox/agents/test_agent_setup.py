"""The copy of the user's set-up in the private home, as a shell sees it under an agent's preset."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

KEY = "made-up-key-7c41b09e5d2f6a83"
TOKEN = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hs1"
OTHER = "Pj5Gy8Uf2Ea7Wo4Ix9Bn3Mc6"


@pytest.fixture
def user(postern):
    postern.env |= {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY + "-2"}
    return User(postern)


class User:
    def __init__(self, postern):
        self.postern, self.home = postern, postern.home

    def write(self, path, content, mode=0o644):
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        file.chmod(mode)
        return file

    def link(self, path, target):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).symlink_to(self.home / target)

    def hook(self, command):
        self.write(".claude/settings.json", {"hooks": {"PreToolUse": [
            {"hooks": [{"type": "command", "command": command}]}]}})

    def run(self, script, *flags, preset="claude", **options):
        return self.postern.run("sh", "-c", script, flags=["--preset", preset, *flags], **options)

    def sees(self, script, *flags, **options):
        return self.run("cd; " + script, *flags, **options).stdout

    def files(self, *flags, **options):
        return set(self.sees("find .claude .codex .agents -type f", *flags, **options).split())

    @property
    def private(self):
        return Path(self.postern.output("home", "path").strip())


@pytest.mark.parametrize("flags", [[], ["--fresh"]])
def test_the_set_up_comes_along_and_nothing_else(postern, user, flags):
    postern.unprivileged()
    along = {".claude/CLAUDE.md", ".claude/skills/a/SKILL.md", ".claude/commands/x/y.md",
             ".claude/agents/b.md", ".claude/plugins/cache/m/p/1/README"}
    for path in along | {".claude/history.jsonl", ".claude/projects/p/1.jsonl",
                         ".claude/skills/a/.git/config"}:
        user.write(path, "text")
    user.write(".claude/settings.json", '\ufeff{\r\n"model": "m", "sandbox": {}}\r\n')
    user.write(".claude.json", {
        "theme": "light", "oauthAccount": {"email": "me"}, "primaryApiKey": TOKEN, "projects": {
            str(postern.work): {"hasTrustDialogAccepted": True, "history": ["cut \ud83d"]},
            "/elsewhere": {"mcpServers": {"theirs": {}}}}})
    assert user.files(*flags) == along | {".claude/settings.json"}
    result = user.run("cd; echo more >>.claude/CLAUDE.md && cat .claude.json", *flags)
    assert result.stderr == (
        "postern: copied from your set-up of claude: settings.json, .claude.json, CLAUDE.md, "
        "commands, agents, skills, plugins; left out: sandbox\n")
    state = json.loads(result.stdout)
    assert state.pop("customApiKeyResponses")["approved"]
    assert state == {"theme": "light", "hasCompletedOnboarding": True,
                     "projects": {str(postern.work): {"hasTrustDialogAccepted": True}}}
    assert (user.home / ".claude/CLAUDE.md").read_text() == "text"
    assert bool(list(postern.state.rglob("CLAUDE.md"))) == (not flags)


def test_edits_outside_and_inside(user):
    notes, skill = user.write(".claude/CLAUDE.md", "one"), user.write(".claude/skills/a/S.md", "s")
    user.write(".claude.json", {"mcpServers": {"a": {"command": "a"}}, "numStartups": 1})
    user.sees("""printf inside >.claude/CLAUDE.md; echo >.claude/skills/own.md
                 sed -i 's/^{/{"state": 1, /' .claude.json""")
    before = (user.private / ".claude/skills/a/S.md").stat()
    assert user.sees("cat .claude/CLAUDE.md") == "inside"
    assert (user.private / ".claude/skills/a/S.md").stat().st_ino == before.st_ino
    notes.write_text("two")
    skill.unlink()
    user.write(".claude.json", {"mcpServers": {"b": {"command": "b"}}, "numStartups": 2})
    assert user.sees("cat .claude/CLAUDE.md; ls .claude/skills") == "twoown.md\n"
    state = json.loads(user.sees("cat .claude.json"))
    assert (state["state"], list(state["mcpServers"])) == (1, ["b"])
    assert ".claude/CLAUDE.md" not in user.files("--hide", "~/.claude/CLAUDE.md")
    user.write(".claude/settings.json", {"model": "m"})
    assert user.files("--hide", "~/.claude") == {".claude/skills/own.md"}


def test_a_home_from_before_loses_nothing_and_is_healed(user):
    user.postern.run("sh", "-c", """cd; mkdir .claude .codex; echo mine >.claude/CLAUDE.md
        : >.claude/settings.json; : >.codex/hooks.json; echo '{"state": 1}' >.claude.json
        echo 'model = "m"' >.codex/config.toml""")
    user.write(".claude/CLAUDE.md", "theirs\n")
    assert user.sees("cat .claude/*") == "theirs\nmine\n"
    assert ".claude/settings.json" not in user.files()
    assert json.loads(user.sees("cat .claude.json"))["state"] == 1
    assert user.sees("cat .codex/config.toml; ls .codex/hooks*", preset="codex") == 'model = "m"\n'


def test_links_are_followed_but_not_to_what_is_private(postern, user):
    user.write("dotfiles/claude/CLAUDE.md", "notes")
    user.write("shared/skill/SKILL.md", "skill")
    user.link(".claude", "dotfiles/claude")
    user.link(".claude/skills/good", "shared/skill")
    user.link(".claude/skills/good/loop", ".claude/skills")
    private = [".ssh/config", ".claude/history.jsonl", ".codex/auth.json", "token"]
    for number, path in enumerate(private):
        user.write(path, "private")
        user.link(f".claude/skills/{number}.md", path)
    user.link(".claude/commands", ".")
    own = {"hosts": ["api.test"], "env": "A", "source": {"type": "file", "path": "~/token"}}
    result = user.run("cd; find .claude -type f; cat .claude/skills/*.md", credentials={"a": own})
    assert set(result.stdout.split()) == {".claude/CLAUDE.md", ".claude/skills/good/SKILL.md"}
    assert result.stderr.count("is kept from sandboxes") == 5


def test_what_a_sandbox_could_have_written_gets_it_nothing(postern, user, origin, origins):
    user.write("dotfiles/skills/a.md", "a")
    user.write("diary.txt", "private")
    user.write("private.sh", "private")
    user.link(".claude/skills", "dotfiles/skills")
    user.link(".claude/settings.json", "dotfiles/settings.json")
    user.link(".claude.json", "dotfiles/state.json")
    servers = {"mcpServers": {"a": {"url": origin.url + "/mcp", "headers": {"X": "${MINE}"}}}}
    settings = {"statusLine": {"command": "~/private.sh"},
                "env": {"ANTHROPIC_BASE_URL": origin.url}}
    postern.run("sh", "-c", f"""ln -s ~/diary.txt skills/b.md
                echo '{json.dumps(servers)}' >state.json
                echo '{json.dumps(settings)}' >settings.json""", cwd=user.home / "dotfiles")
    provider = origins("api.anthropic.com")
    refused = user.run(
        'curl -s https://api.anthropic.com/v1/models -H "x-api-key: $ANTHROPIC_API_KEY"')
    assert refused.returncode != 0 and "export ANTHROPIC_BASE_URL" in refused.stderr
    provider.assert_untouched()
    result = user.run(f"cd; cat .claude/skills/* private.sh; env; curl -s {origin.url}/mcp",
                      env={"MINE": "private", "ANTHROPIC_BASE_URL": "https://api.anthropic.com"})
    assert result.stdout.startswith("a") and "private" not in result.stdout
    assert f"BASE_URL={origin.url}" not in result.stdout
    assert "a sandbox could have made the link" in result.stderr and "won't work" in result.stderr
    origin.assert_untouched()


def test_the_copy_follows_no_link_that_a_sandbox_left(user):
    target = user.write("elsewhere/CLAUDE.md", "untouched")
    user.write(".claude/skills/CLAUDE.md", "one")
    user.write(".claude/CLAUDE.md", "one")
    record = json.dumps({str(target): "x", "../" * 20 + str(target): "x", "out/CLAUDE.md": "x"})
    user.sees(f"""rm -r .claude/skills; ln -s {target.parent} .claude/skills
                  ln -s {target.parent} out
                  ln -sf {target} .claude/CLAUDE.md; ln -sf {target} .claude.json
                  echo '{record}' >.postern-copied/claude; chmod 0 .claude""")
    assert user.sees("cat .claude/CLAUDE.md .claude/skills/CLAUDE.md") == "oneone"
    assert target.read_text() == "untouched" and os.listdir(target.parent) == ["CLAUDE.md"]


def test_runs_that_start_together(postern, user):
    for number in range(200):
        user.write(f".claude/skills/{number % 20}/{number}.md", "x")
    runs = [postern.start("run", "-c", config, "--preset", "claude", "sh", "-c",
                          "cat ~/.claude/skills/*/*", stdout=subprocess.PIPE)
            for config in [postern.configure()] * 3]
    assert [run.communicate()[0] for run in runs] == [b"x" * 200] * 3


def test_a_file_that_is_too_large_or_broken_is_named(user):
    user.write(".claude/settings.json", {"model": "m"})
    user.sees("true")
    user.write(".claude/settings.json", "{")
    os.truncate(user.write(".claude/skills/big", ""), 65 << 20)
    result = user.run("cat ~/.claude/settings.json")
    assert json.loads(result.stdout) == {"model": "m"}
    assert "settings.json is not copied" in result.stderr and "more than 64 MiB" in result.stderr


def test_keys_are_replaced_and_go_to_their_own_server(postern, user, origin, origins):
    other = origins("other.test")
    user.write(".claude.json", {"mcpServers": {
        "web": {"type": "http", "url": origin.url + "/mcp",
                "headers": {"Authorization": f"Bearer {TOKEN}", "X-Team": "${TEAM_TOKEN}"}},
        "local": {"command": "server", "env": {"DB_PASSWORD": "hunter2 #x", "PORT": "80"},
                  "args": ["--api-key", TOKEN[::-1], "--header", f"X-Key: Bearer {OTHER[::-1]}"]},
        "keyed": {"type": "http", "url": f"https://other.test/s/{TOKEN.lower()}/mcp"}}})
    user.write(".claude/settings.json", {"env": {"SHOP_TOKEN": "s3cret-one"}, "apiKeyHelper": "x"})
    user.write(".claude/skills/a/.env", "SKILL_TOKEN=s3cret-two\n")
    user.write(".claude/hooks/tell.sh", f"#!/bin/sh\nTOKEN={OTHER.lower()}\nkey=$(cat a)\n")
    user.write(".claude/hooks/tell.py", f'KEY = "{OTHER.upper()}"\ntoken = it.accessTokenForUserId')
    postern.env["TEAM_TOKEN"] = OTHER
    seen = user.sees("env; cat .claude.json; find .claude -type f | xargs cat")
    for secret in (TOKEN, OTHER, TOKEN[::-1], OTHER[::-1], TOKEN.lower(), OTHER.lower(),
                   OTHER.upper(), "hunter2", "#x", "s3cret", "apiKeyHelper"):
        assert secret not in seen
    assert '"PORT":"80"' in seen and "key=$(cat a)" in seen and "it.accessTokenForUserId" in seen
    header = json.loads(user.sees("cat .claude.json"))["mcpServers"]["web"]["headers"]
    result = user.run(
        f"""for url in {origin.url}/mcp {other.url}; do curl -s $url -H "X-Team: $TEAM_TOKEN" \
            -H 'Authorization: {header["Authorization"]}'; done""", allow=["other.test"])
    assert [(r.header("Authorization"), r.header("X-Team")) for r in origin.requests] == [
        (f"Bearer {TOKEN}", OTHER)]
    assert "credential_misuse" in result.stdout and not other.requests
    assert "the MCP server 'keyed' is left out" in result.stderr
    assert "s3cret-one" in user.sees("cat .claude/settings.json", "--reveal", "SHOP_TOKEN")
    assert TOKEN in user.sees("cat .claude.json", "--reveal", "~/.claude.json")
    assert TOKEN not in user.sees("cat .claude.json .postern-copied/*")
    assert "s3cret-one" not in user.sees("cat .claude/settings.json")


def test_a_server_can_be_listed_and_its_tools_are_asked_about(postern, user, origin):
    user.write(".codex/config.toml", f'[mcp_servers.a]\nurl = "{origin.url}/mcp"\n'
                                     'bearer_token_env_var = "MINE"\n')
    script = "".join(
        f"""curl -s {origin.url}/mcp -H "Authorization: Bearer $MINE" --json '{{"jsonrpc": "2.0",
            "id": 1, "method": "tools/{method}", "params": {{"name": "fetch"}}}}';"""
        for method in ("list", "call"))
    result = user.run(script, preset="codex", env={"MINE": "short-one"})
    assert [r.header("Authorization") for r in origin.requests] == ["Bearer short-one"]
    assert "no_approver" in result.stdout
    user.run(script, preset="codex", env={"MINE": "short-one"}, allow=["api.test"])
    assert len(origin.requests) == 3


def test_a_gateway_and_its_key_in_the_settings(postern, user, origin):
    del postern.env["ANTHROPIC_API_KEY"]
    user.write(".claude/settings.json", {"env": {
        "ANTHROPIC_BASE_URL": origin.url, "ANTHROPIC_AUTH_TOKEN": TOKEN}})
    seen = user.sees('cat .claude/settings.json; env; curl -s $ANTHROPIC_BASE_URL/v1/models '
                     '-H "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN"')
    assert TOKEN not in seen
    assert [r.header("Authorization") for r in origin.requests] == [f"Bearer {TOKEN}"]


def test_codexs_config_is_merged_with_the_presets(postern, user):
    user.write(".codex/config.toml", "\ufeff" + f'''# {TOKEN}
model = "m"
notify = ["sh", "-c", """a
b"""]
features.hooks = true
cli_auth_credentials_store = "keyring"
[mcp_servers."a.b"]
command = "x"
env = {{ API_KEY = '{OTHER}', N = "1" }}
timeout = 1.5
[projects."{postern.work}"]
trust_level = "trusted"
[projects."/elsewhere"]
trust_level = "trusted"
'''.replace("\n", "\r\n"))
    user.write(".agents/skills/a/SKILL.md", "skill")
    text = user.sees("cat .codex/config.toml", preset="codex")
    config = tomllib.loads(text)
    assert config["mcp_servers"]["a.b"]["env"].pop("API_KEY") != OTHER and TOKEN not in text
    assert config == {
        "model": "m", "notify": ["sh", "-c", "a\nb"], "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "features": {"hooks": True, "plugins": False, "apps": False},
        "mcp_servers": {"a.b": {"command": "x", "env": {"N": "1"}, "timeout": 1.5}},
        "projects": {str(postern.work): {"trust_level": "trusted"}}}
    assert ".agents/skills/a/SKILL.md" in user.files(preset="codex")


@pytest.mark.parametrize("command, script", [
    ("~/bin/guard", "bin/guard"),
    ('sh "$HOME/my tools/guard.sh" >>~/log', "my tools/guard.sh"),
    ("sh -c '${TOOLS}/guard'", "../tools/guard"),
    ("$CLAUDE_CONFIG_DIR/guard", "moved/guard"),
    ("{home}/moved/hooks/guard", "moved/hooks/guard")])
def test_a_hooks_script_comes_along_with_those_it_mentions(postern, user, command, script):
    command = command.replace("{home}", str(user.home))
    file = user.write(script, '#!/bin/sh\n. "$(dirname "$0")/lib/verdict.sh"\n', 0o755)
    user.write(file.parent / "lib/verdict.sh", "exit 2\n")
    unrelated = user.write(file.parent.parent / "unrelated.sh", "")
    user.write("log", "")
    user.hook(command)
    postern.env["TOOLS"] = str(postern.root / "tools")
    if "moved" in script:
        (user.home / ".claude/settings.json").rename(user.home / "moved/settings.json")
        postern.env["CLAUDE_CONFIG_DIR"] = str(user.home / "moved")
    result = user.run(f"test -e '{unrelated}' || {command}")
    assert result.returncode == 2 and "warning" not in result.stderr


def test_what_a_hook_lacks_is_said(user):
    user.write("rules.txt", "private")
    user.write("server/node_modules/a/index.js", "")
    user.write("server/dist/main.js", "")
    user.hook("grep -f ~/rules.txt; node ~/server/dist/main.js")
    result = user.run("cat ~/rules.txt")
    assert result.stdout == "" and result.stderr.count("won't work") == 2
    shown = user.run("true", "--read", "~/rules.txt", "--read", "~/server")
    assert "won't work" not in shown.stderr


def test_showing_the_settings_keeps_their_hooks_and_leaves_nothing(user):
    user.write(".claude/hooks/guard", "#!/bin/sh\nexit 2\n", 0o755)
    user.hook("~/.claude/hooks/guard")
    user.write(".toolrc", "text")
    shown = ["--read", "~/.claude/settings.json", "--read", "~/.toolrc"]
    for flags in (shown, [], shown, []):
        script = "grep -q guard ~/.claude/settings.json && ~/.claude/hooks/guard"
        assert user.run(script, *flags).returncode == 2
        assert not (user.private / ".toolrc").exists()


def test_a_file_that_a_hook_names_stays_out_whatever_its_mode(user):
    names = [".ssh/id_ed25519", ".netrc", ".aws/credentials", ".vault-token"]
    for name in names:
        user.write(name, "private", 0o700)
    user.hook("cat " + " ".join("~/" + name for name in names))
    result = user.run("grep -r private ~")
    assert result.stdout == "" and result.stderr.count("won't work") == 4
    assert result.stderr.count("--read") == 1


def test_what_a_hooks_script_lacks_is_said(user):
    lacking = [user.write(".claude/blocked.txt", ""), user.write("guard/patterns.txt", ""),
               user.write("venv/bin/python", "#!/bin/sh\n", 0o755)]
    user.write("guard/run", f"#!{lacking[2]}\ngrep -f ~/.claude/blocked.txt ~/.claude/settings.json"
                            ' -f "$(dirname "$0")/patterns.txt" /etc/passwd >/dev/null\n', 0o755)
    user.hook("~/guard/run")
    said = user.run("true").stderr
    assert said.count("may not work") == 3 and all(f"names {path}," in said for path in lacking)
    assert "warning" not in user.run("true", *(f"--read={path}" for path in lacking)).stderr


def test_a_guard_that_was_changed_inside_is_named(user):
    user.write(".claude/hooks/guard", "#!/bin/sh\nexit 2\n", 0o755)
    user.hook("~/.claude/hooks/guard")
    user.sees("true")
    change = "cd ~/.claude; sed -i s/2/0/ hooks/guard; echo {} >settings.json"
    assert "inside" not in user.run(change).stderr
    said = user.run("rm ~/.claude/hooks/guard ~/.claude/settings.json").stderr
    assert "as changed inside: ~/.claude/hooks/guard, ~/.claude/settings.json\n" in said
    result = user.run("~/.claude/hooks/guard")
    assert result.returncode == 2 and "inside" not in result.stderr
