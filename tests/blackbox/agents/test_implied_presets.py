"""What `postern run claude` implies. The agents here are scripts that print their variables."""

import json
import subprocess

import pytest
from support import need
from support.sessions import create

KEY = "made-up-key-7c41b09e5d2f6a83"


@pytest.fixture
def agent(postern):
    """Runs `postern run FLAGS COMMAND`, with no `--`."""
    programs = postern.root / "programs"
    programs.mkdir()
    for name in ("claude", "codex"):
        (programs / name).write_text('#!/bin/sh\necho "arguments $*"; env\n')
        (programs / name).chmod(0o755)
    postern.env["PATH"] += f":{programs}"

    def run(*words, **config):
        result = postern.cli("run", "-c", postern.configure(**config), *words)
        assert result.returncode == 0, result.stderr
        return result

    run.programs = programs
    return run


def has_placeholder(result):
    return "API_KEY=sk-" in result.stdout and KEY not in result.stdout


@pytest.mark.parametrize("name, variable", [("claude", "ANTHROPIC_API_KEY"),
                                            ("codex", "OPENAI_API_KEY")])
def test_the_command_implies_its_preset(postern, agent, name, variable):
    postern.env[variable] = KEY
    for command in (name, agent.programs / name):
        result = agent(command, "--resume", "X", "-c", "--help", policy={"presets": ["github"]})
        assert result.stderr == f"postern: using the preset {name}; --no-preset leaves it out\n"
        assert "arguments --resume X -c --help\n" in result.stdout and has_placeholder(result)
    named = agent("--preset", name, name)
    assert named.stderr == "" and has_placeholder(named)
    for words in (["--no-preset", name], ["env"]):
        plain = agent(*words)
        assert plain.stderr == "" and variable not in plain.stdout


OWN = {"hosts": ["api.anthropic.com"], "env": "MINE", "source": {"type": "env", "name": "OTHER"}}


@pytest.mark.parametrize("flags, config, why", [
    (["--preset", "anthropic"], {}, "the preset anthropic is named"),
    (["--allow", "api.anthropic.com"], {}, "a rule of yours allows its API"),
    (["--credential", "mine"], {"credentials": {"mine": OWN}}, "the credential 'mine'"),
    (["--env", "ANTHROPIC_API_KEY"], {}, "the sandbox is given ANTHROPIC_API_KEY"),
    (["--write", "~/.claude"], {}, "the sandbox is given ~/.claude/.credentials.json")])
def test_what_says_otherwise(postern, agent, flags, config, why):
    (postern.home / ".claude").mkdir()
    postern.env |= {"ANTHROPIC_API_KEY": KEY, "OTHER": KEY}
    result = agent(*flags, "claude", **config)
    assert f"postern: not using the preset claude: {why}" in result.stderr
    assert "CLAUDE_CODE_DISABLE" not in result.stdout


def test_a_range_of_ports_that_holds_a_gateways_says_otherwise_too(postern, agent):
    postern.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "https://gateway.test:8443"}
    for ports, is_used in (("8000-8999", False), ("9000-9999", True)):
        result = agent("--allow", f"gateway.test:{ports}", "claude")
        assert ("a rule of yours allows its API" not in result.stderr) == is_used, result.stderr


def test_a_credential_under_the_presets_name_is_its_key(postern, agent):
    postern.env["OTHER"] = KEY
    result = agent("claude", credentials={"anthropic": OWN}, policy={"deny": ["example.com"]})
    assert "using the preset claude;" in result.stderr and "\nMINE=" in result.stdout


def test_with_no_key_it_starts_with_the_set_up_and_no_rule(postern, agent, origins):
    api = origins("api.anthropic.com")
    (postern.home / ".claude").mkdir()
    (postern.home / ".claude/CLAUDE.md").write_text("be brief\n")
    (agent.programs / "claude").write_text(
        f"#!/bin/sh\ncat ~/.claude/CLAUDE.md; curl -s {api.url}/v1/models\n")
    result = agent("--unlisted", "deny", "claude")
    assert "which needs ANTHROPIC_API_KEY" in result.stderr
    assert "be brief" in result.stdout and "not_allowed" in result.stdout
    api.assert_untouched()


def test_a_login_is_found_where_the_agents_variable_says(postern, agent):
    moved = postern.home / "work-account"
    moved.mkdir()
    (moved / ".credentials.json").write_text(json.dumps({"claudeAiOauth": {"accessToken": KEY}}))
    postern.env["CLAUDE_CONFIG_DIR"] = str(moved)
    result = agent("claude")
    assert "CLAUDE_CODE_OAUTH_TOKEN=sk-ant-oat01-" in result.stdout and KEY not in result.stdout


def test_a_gateway_on_the_loopback_needs_no_flag_and_offers_only_the_api(postern, origins):
    server = origins("host.test", address="127.0.0.1", via=None, private=False)
    server.listen(4000)
    result = postern.run(
        "sh", "-c", 'for path in v1/models admin; do curl -s "$ANTHROPIC_BASE_URL/$path" '
        '-H "x-api-key: $ANTHROPIC_API_KEY"; done', flags=["--preset", "claude"],
        env={"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "http://localhost:4000"})
    assert [(r.path, r.header("x-api-key")) for r in server.requests] == [("/v1/models", KEY)]
    assert "not_allowed" in result.stdout


def test_codexs_tip_is_refused_without_a_word_and_its_host_is_still_new(postern, origins):
    host = origins("raw.githubusercontent.com")
    tip, other = (postern.run("curl", "-s", host.url + path, flags=["--preset", "codex"],
                              env={"OPENAI_API_KEY": KEY})
                  for path in ("/openai/codex/main/announcement_tip.toml", "/acme/app/main/a"))
    assert "denied_by_rule" in tip.stdout and tip.stderr == ""
    assert "no_approver" in other.stderr
    host.assert_untouched()


def test_the_session_is_named_inside(postern):
    result = postern.run("printenv", "POSTERN_SESSION", flags=["--name", "job-7"],
                         env={"POSTERN_SESSION": "outer"})
    assert result.stdout == "job-7\n"
    postern.serve()
    assert create(postern, "other").env["POSTERN_SESSION"] == "other"


REMOTES = ["git@github.com:acme/widget.git", "ssh://git@github.com/acme/widget.git",
           "ssh://git@ssh.github.com:443/acme/widget.git"]
SETTING = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Tess"}


@pytest.mark.parametrize("passed", [[], list(SETTING)])
def test_ssh_remotes_use_the_token_whatever_settings_the_user_has(postern, origins, passed):
    repository = origins.git(origins("github.com"), "acme/widget.git", f"x-access-token:{KEY}")
    script = "".join(f"git clone -q {url} {n} && git -C {n} push -q origin main:new{n} && "
                     for n, url in enumerate(REMOTES)) + "git config --default nobody user.name"
    result = postern.run(
        "sh", "-c", script, env={"GH_TOKEN": KEY, **SETTING},
        flags=["--preset", "github", *(word for name in passed for word in ("--env", name))])
    assert result.stdout == ("Tess\n" if passed else "nobody\n"), result.stderr
    assert repository.git("branch").split()[-3:] == ["new0", "new1", "new2"]
    assert REMOTES[0] in (postern.work / "0/.git/config").read_text()


def test_ssh_remotes_stay_without_a_token_or_with_an_ssh_key(postern):
    def remote(**options):
        return postern.run("git", "ls-remote", "--get-url", REMOTES[0],
                           flags=["--preset", "github"], **options).stdout.strip()

    assert remote(env={"GH_TOKEN": KEY}) == "https://github.com/acme/widget.git"
    assert remote() == REMOTES[0]
    key = postern.root / "key"
    subprocess.run([need("ssh-keygen", "openssh-client"), "-qN", "", "-ted25519", "-f", key],
                   check=True)
    own = {"hosts": ["github.com:22"], "ssh": {}, "source": {"type": "file", "path": key}}
    assert remote(env={"GH_TOKEN": KEY}, credentials={"key": own},
                  policy={"credentials": ["key"]}) == REMOTES[0]
