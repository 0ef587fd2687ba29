"""A day in a monorepo with the real Claude Code and Codex, as an ordinary user and with no flag.

tmux is the terminal. The model, the forge and the registry are stand-ins on loopback."""

import json
import re
import shutil
import time
import urllib.request

import pytest
from clients.test_agents import ARCHITECTURE
from support import listens, need, need_npm, wait_for
from support.repositories import make_project
from support.services import registries
from support.services.models import messages_api, responses_api
from support.shell import program, write
from support.tmux import Tmux

MODEL_KEY = "made-up-model-key-0123456789abcdef"
FORGE_TOKEN = "ghp_madeUp0123456789abcdefghijklmnopqrstu"
APP_KEY = "made-up-app-key-9f8e7d6c5b4a39281706"
INSTRUCTION = "Tess likes short commit messages."
PROMPT = "tess$"
DEV_PORT = 5173


class Claude:
    name, ready, leave = "claude", "accept edits on", "/exit"
    path, model = "/v1/messages", staticmethod(messages_api)

    def __init__(self, postern, origins):
        package = f"@anthropic-ai/claude-code-linux-{ARCHITECTURE}"
        postern.env["PATH"] += f":{need_npm(package) / package}"
        postern.env["ANTHROPIC_API_KEY"] = MODEL_KEY
        self.api = origins("api.anthropic.com", aliases=["platform.claude.com"])
        self.api.route("/*", lambda request: request.reply("{}", 404))
        write(postern.home / ".claude/CLAUDE.md", INSTRUCTION)
        write(postern.home / ".claude/settings.json",
              json.dumps({"permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"}}))
        write(postern.home / ".claude.json", json.dumps({
            "hasCompletedOnboarding": True, "theme": "dark", "hasSeenAutoDefaultNudge": True,
            "projects": {str(postern.work): {"hasTrustDialogAccepted": True}}}))


class Codex:
    name, ready, leave = "codex", "OpenAI Codex", "/quit"
    path, model = "/v1/responses", staticmethod(responses_api)

    def __init__(self, postern, origins):
        postern.env["PATH"] += f":{need_npm('@openai/codex')}/.bin"
        postern.env["OPENAI_API_KEY"] = MODEL_KEY
        self.api = origins("api.openai.com", aliases=["chatgpt.com"])
        self.api.route("/*", lambda request: request.reply("{}", 404))
        write(postern.home / ".codex/AGENTS.md", INSTRUCTION)
        write(postern.home / ".codex/config.toml", f"""
approval_policy = "never"
sandbox_mode = "danger-full-access"

[projects."{postern.work}"]
trust_level = "trusted"
""")


def make_monorepo(postern, origins):
    """Gives the checkout and its remote."""
    registry = origins.nginx("registry.test")
    registries.npm(registry)
    write(postern.home / ".npmrc", f"registry={registry.url}\nupdate-notifier=false\n")
    forge = origins("github.com", aliases=["api.github.com"])
    remote = origins.git(forge, "acme/mono.git", auth=f"x-access-token:{FORGE_TOKEN}")
    postern.env["GH_TOKEN"] = FORGE_TOKEN
    postern.env["PATH"] += f":{need_npm('pnpm')}/.bin"

    work = postern.work
    shutil.copytree(need_npm("husky") / "husky", work / "tools/husky")
    write(work / "package.json", json.dumps({
        "private": True, "scripts": {"prepare": "husky"},
        "devDependencies": {"husky": "file:tools/husky"}}))
    write(work / "pnpm-workspace.yaml", "packages: [packages/*]\n")
    write(work / "packages/web/package.json", json.dumps({
        "name": "web", "scripts": {"dev": "node server.js"},
        "dependencies": {"@scope/greet": "1.0.0"}}))
    write(work / "packages/web/server.js", f"""
        const greeting = require('fs').readFileSync('node_modules/@scope/greet/greeting');
        require('http').createServer((_, reply) => reply.end(greeting)).listen({DEV_PORT});""")
    program(work / ".husky/pre-commit", 'echo "the hook ran in $POSTERN_SESSION"')
    write(work / ".gitignore", "node_modules\n.env\n.claude/worktrees\n")
    write(work / ".postern.yaml",
          f"policy:\n  presets: [github, npm]\nsandbox:\n  publish: [{DEV_PORT}]\n")
    write(work / ".env", f"APP_SECRET_KEY={APP_KEY}\nDEBUG=1\n")
    checkout = make_project(postern)
    checkout.git("remote", "add", "origin", "git@github.com:acme/mono.git")
    checkout.git("worktree", "add", "-q", postern.root / "other", "-b", "other")
    return checkout, remote


class Desk:
    """The user's shell, and the agent that runs in it."""

    def __init__(self, tmux, agent):
        self.tmux, self._agent, self._outputs, self._steps = tmux, agent, [], 0

    def start(self, line):
        self._model = self._agent.model("true", self._outputs)
        self._agent.api.route(self._agent.path, self._model)
        self.resume(line)

    def resume(self, line):
        self.tmux.enter("clear")
        self.tmux.enter(line)
        self.tmux.shows(self._agent.ready)

    def begin(self, script):
        self._steps += 1
        self._model.add(f"{{ {script}\n}} 2>&1; echo step {self._steps} ended with $?.")
        self.tmux.enter(f"Please do step {self._steps}")

    def result(self):
        mark = f"step {self._steps} ended with "
        output = wait_for(lambda: [text for text in self._outputs if mark in text], mark)[0]
        assert mark + "0." in output, output
        self._settle()
        return output

    def ask(self, script):
        self.begin(script)
        return self.result()

    def leave(self):
        """Gives the closing lines."""
        self.tmux.enter(self._agent.leave)
        wait_for(lambda: self.tmux.screen.rstrip().endswith(PROMPT), "the shell", interval=0.05)
        return self.tmux.screen

    def _settle(self):
        wait_for(lambda: "to interrupt" not in self.tmux.screen, "the turn's end", interval=0.05)


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_a_day(postern, origins, kind):
    need("node")
    agent, docs = kind(postern, origins), origins("docs.test")
    checkout, remote = make_monorepo(postern, origins)
    # The user's own config only leads to this test's servers.
    write(postern.config_home / "postern/config.yaml", postern.configure().read_text())
    postern.env |= {"PATH": f"{postern.binary.parent}:{postern.env['PATH']}", "PS1": PROMPT + " ",
                    "SHELL": "/bin/bash"}
    assert "github.com" in postern.output("trust", "--yes")

    with Tmux(postern, *postern.launcher(), "bash", "--norc", rows=60, columns=160) as tmux:
        desk = Desk(tmux, agent)
        desk.start(f"postern run {agent.name}")
        desk.ask("pnpm install && test -x .husky/_/pre-commit")
        assert "DEBUG=1" in desk.ask("cat .env")

        desk.ask("setsid -f pnpm --filter web dev >/tmp/dev.log 2>&1 </dev/null; "
                 f"curl -sS --retry 20 --retry-connrefused --retry-delay 1 localhost:{DEV_PORT}")
        with urllib.request.urlopen(f"http://127.0.0.1:{DEV_PORT}/") as page:
            assert page.read().decode() == registries.GREETING
        [session] = postern.json("session", "list")
        assert "node server.js" in postern.output(
            "session", "exec", session["name"], "--", "cat", "/tmp/dev.log")

        desk.begin(f"curl -sS {docs.url}")
        tmux.shows("[d]eny?")
        assert "curl" in tmux.screen.rpartition("the sandbox asks")[2]
        for key in "ay":
            time.sleep(1)  # a key counts only after a pause
            tmux.keys(key)
        assert docs.greeting.strip() in desk.result()

        assert f"the hook ran in {session['name']}" in desk.ask(
            "git add -A && git commit -m Lock")
        desk.ask("git worktree add .claude/worktrees/fix -b fix && (cd .claude/worktrees/fix && "
                 "echo fixed >README && git commit -am Fix && git push -u origin fix)")
        closing = desk.leave()
        assert "push to acme/mono: fix" in closing and "blocked" not in closing
        assert remote.git("show", "fix:README") == "fixed"
        assert not listens("127.0.0.1", DEV_PORT)

        [hint] = re.findall(r"postern run .*resume [-0-9a-f]{36}", closing)
        desk.resume(hint)
        desk.ask("touch ~/remembered")
        assert any(b"step 1 ended with 0" in r.body and b"step 7 ended with 0" in r.body
                   for r in agent.api.requests)
        desk.leave()

        for place, change in (("packages/web", "Serve"), (postern.root / "other", "Other")):
            desk.start(f"cd {postern.work / place} && postern run {agent.name}")
            desk.ask(f"test -e ~/remembered && curl -sS {docs.url} && echo more >notes && "
                     f"git add notes && git commit -m {change}")
            desk.leave()

    assert checkout.git("log", "--format=%s", "main").split() == ["Serve", "Lock", "Begin"]
    assert checkout.git("log", "--format=%s", "other").split() == ["Other", "Begin"]
    assert checkout.git("status", "--porcelain") == ""
    assert APP_KEY in (postern.work / ".env").read_text()
    assert {record["host"] for record in postern.audit("prompt")} == {"docs.test"}
    # No setting keeps Codex from asking for its tip of the day.
    assert {record["path"] for record in postern.audit(decision="deny")} <= {
        "/openai/codex/main/announcement_tip.toml"}
    said = b"".join(request.read_body() for request in agent.api.requests).decode()
    assert INSTRUCTION in said
    assert not any(secret in said for secret in (MODEL_KEY, FORGE_TOKEN, APP_KEY))
