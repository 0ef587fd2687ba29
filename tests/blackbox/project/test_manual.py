"""The manual's examples, run as they are written, with local origins for the public names."""

import os
import re
import shutil
import subprocess
import textwrap

import pytest

from support import PATH, PATIENCE, need, wait_for
from support.product import REPOSITORY
from support.terminal import Terminal

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def example(page, text):
    """The first block of the page that has the text."""
    path = REPOSITORY / "docs" / page
    return next(block for _, block in FENCE.findall(path.read_text()) if text in block)


class Reader:
    """Somebody with a shell, whose config has a way to the origins."""

    def __init__(self, postern):
        self.postern = postern
        postern.env["PATH"] = f"{postern.binary.parent}:{PATH}"
        postern.state = postern.home / ".local/state/postern"
        postern.config_file = postern.home / ".config/postern/config.yaml"
        postern.config_file.parent.mkdir(parents=True)
        del postern.env["POSTERN_STATE_DIR"], postern.env["XDG_CONFIG_HOME"]
        postern.configure()

    def write(self, name, text):
        (self.postern.work / name).write_text(text)

    def type(self, script, status=0):
        # The examples' system directories become the test's own.
        script = re.sub(r'(?<=[ "])/(run/vm|mnt)\b', rf"{self.postern.root}/\1", script)
        result = subprocess.run(
            [*self.postern.launcher(), "bash", "-ec", script], env=self.postern.env, text=True,
            cwd=self.postern.work, input="", capture_output=True, timeout=3 * PATIENCE)
        assert result.returncode == status, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def follow(self, page, text, status=0):
        return self.type(example(page, text), status)

    def serve(self, page, text):
        log = self.postern.root / "serve-example.log"
        with log.open("w") as output:
            self.postern.start(*example(page, text).split()[1:], stderr=output)
        wait_for(lambda: re.search("listening on|ready", log.read_text()), "the daemon")
        self.postern.env["socket"] = str(next(self.postern.state.glob("control/*.sock")))

    def compare(self, page, text, status=0):
        """For a block of one command and what it prints."""
        command, printed = example(page, text).removeprefix("$ ").split("\n", 1)
        assert self.type(command, status) == printed


def transcript(page):
    """Each command of the page's console blocks, with the lines that it is shown to print."""
    blocks = FENCE.findall((REPOSITORY / "docs" / page).read_text())
    return [step for language, block in blocks if language == "console"
            for step in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)]


def steady(text):
    """The words, without what differs from run to run: numbers, times and random ids."""
    return re.sub(r"[a-z0-9]{16,}|\d+", "N", text).split()


@pytest.fixture
def site(origins):
    return origins("example.com", aliases=["api.example.com"])


@pytest.fixture
def reader(postern, site):
    need("curl")
    return Reader(postern)


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\(([^):]+)\)", FENCE.sub("", page.read_text())):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_each_test_that_a_page_names_exists():
    files = list(REPOSITORY.glob("tests/blackbox/**/test_*.py"))
    known = {file.name for file in files} | {
        name for file in files for name in re.findall(r"^def (test_\w+)", file.read_text(), re.M)}
    named = {name for page in PAGES for name in re.findall(r"`(test_[\w.]+)`", page.read_text())}
    assert named and named - known == set()


def test_no_link_leaves_what_is_installed():
    installed = {*PAGES, REPOSITORY / "LICENSE", *REPOSITORY.glob("docs/**/*")}
    assert [f"{page.name}: {name}" for page in PAGES
            for name in re.findall(r"\]\(([^):#]+)[#)]", FENCE.sub("", page.read_text()))
            if (page.parent / name).resolve() not in installed] == []


@pytest.mark.parametrize("page", [
    "../README.md", "start/agent.md", "guides/agents.md", "guides/audit-integrity.md",
    "guides/daemon.md", "guides/writing-policies.md", "reference/config.md",
    "reference/credentials.md", "reference/postgres.md", "reference/presets.md",
    "reference/project-file.md", "guides/fleet.md",
    "reference/protocol-rules.md", "reference/protocols.md", "reference/sources.md"])
def test_every_config_is_valid(postern, pki, page):
    postern.config_file.with_name("client.pem").write_text(pki.certificate_file.read_text())
    postern.config_file.with_name("malware.hosts").write_text("0.0.0.0 malware.example\n")
    postern.env |= {"PROXY_PASSWORD": "made-up", "OTLP_AUTH": "made-up",
                    "ANTHROPIC_API_KEY": "made-up"}
    blocks = [block for language, block in FENCE.findall((REPOSITORY / "docs" / page).read_text())
              if language == "yaml"]
    assert blocks
    for block in blocks:
        if "presets: [npm]" in block:
            need("npm")
        if block.startswith("source:"):
            aws = "    aws: {services: [s3], regions: [us-east-1]}\n" * ("aws_sts" in block)
            block = f"credentials:\n  a:\n    hosts: [a.test]\n    env: A\n{aws}" + textwrap.indent(
                block, "    ")
        elif block.startswith(("tenants:", "credentials:\n  - ")):
            continue  # these name credentials of other examples
        postern.config_file.write_text(block)
        result = postern.cli("check", "-c", postern.config_file)
        assert result.returncode == 0, block + result.stderr


@pytest.mark.parametrize("page", ["../README.md", "start/agent.md"])
def test_a_question_a_placeholder_and_a_refusal_look_as_shown(reader, page):
    reader.postern.env["ANTHROPIC_API_KEY"] = "made-up-key-3f9a61c2"
    terminal = Terminal(50, 200).start(
        reader.postern, "run", "--preset", "claude", "--env", "PS1=ready>", "--", "sh")
    steps = [step for step in transcript(page) if not step[0].startswith("postern run")]
    assert len(steps) == 3
    terminal.expect("ready>")
    for command, shown in steps:
        terminal.type(command + "\n")
        printed = terminal.expect("eny?") + "eny?" if "eny?" in shown else ""
        if printed:
            terminal.type("s")
        printed = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]|\a", "", printed + terminal.expect("ready>"))
        assert " ".join(steady(shown.replace("…", ""))) in " ".join(steady(printed))
    terminal.type("exit\n")
    terminal.wait()
    terminal.close()


def test_investigating(reader, origins):
    origins("example.org")
    reader.postern.configure()
    reader.follow("start/investigate.md", "--name job-7")
    steps = transcript("start/investigate.md")
    assert steps
    upload = reader.postern.record("request", path="/upload")["id"]
    for command, shown in steps:
        printed = reader.type(re.sub(r"--id \S+", f"--id {upload}", command))
        assert steady(printed) == steady(shown), command


def test_running_and_reading_the_log(reader, site):
    (reader.postern.home / "datasets").mkdir()
    reader.postern.env["KEY"] = "made-up"
    reader.postern.configure(credentials={"llm": {
        "hosts": ["api.example.com"], "env": "KEY", "source": {"type": "env", "name": "KEY"}}})
    assert site.greeting in reader.follow("guides/run.md", "--read ~/datasets")
    following, rest = example("reference/audit-tools.md", "audit report").split("\n", 1)
    assert "example.com" in reader.type(following.replace(" -f", ""))
    reader.type(rest)
    assert '"class_uid":4002' in (reader.postern.work / "events.json").read_text()

    shutil.copytree(reader.postern.state / "audit", reader.postern.work / "copy")
    assert reader.follow("guides/audit-integrity.md", "audit key").count("intact") == 2
    reader.type("mkdir -p /mnt/append-only")
    assert "intact" in reader.follow("guides/audit-integrity.md", "--event checkpoint")


def test_learning_a_policy(reader, site):
    need("make")
    reader.write("Makefile", "test:\n\tcurl -fsS https://example.com/\n")
    # The draft lacks only the way to the origin, which a public name would not need.
    reader.write("network", "network: " + reader.postern.config_file.read_text().split(
        '"network":')[1].rstrip("}\n") + "}\n")
    steps = example("guides/writing-policies.md", "--unlisted learn")
    steps = steps.replace("postern check", "cat network >>policy.yaml; postern check")
    printed = reader.type(steps)
    assert printed.count(site.greeting) == 2 and "0 stricter, 0 looser" in printed


def test_explaining(reader):
    (reader.postern.work / "configs").symlink_to(REPOSITORY / "configs")
    reader.compare("reference/policy-tools.md", "$ postern explain", status=1)
    command = example("reference/protocols.md", "$ postern explain")[2:]
    assert reader.type(command).startswith("allow")
    reader.postern.config_file.write_text(example("reference/protocol-rules.md", "policy:"))
    for line in example("reference/protocol-rules.md", "--action").splitlines():
        assert "not_allowed" in reader.type(line, status=1)


def test_an_explicit_proxy_and_its_api(reader, site):
    reader.serve("reference/commands.md", "postern serve")
    assert reader.follow("reference/commands.md", "session env default") == site.greeting
    assert reader.follow("reference/control-api.md", "/v1/questions").strip() == "[]"
    assert "policy_number" in reader.follow("reference/control-api.md", "/default/rules")
    reader.type("mkdir -p /run/vm/7")
    assert '"name":"build-7"' in reader.follow("reference/control-api.md", '"name": "build-7"')
    reader.type(example("reference/clients.md", "session env")
                + example("reference/clients.md", "nssdb"))
    assert "cert9.db" in os.listdir(reader.postern.home / ".pki/nssdb")


def test_a_daemon_with_sessions(reader):
    shutil.copy(reader.postern.config_file, reader.postern.work / "postern.yaml")
    reader.write("setup.yaml", "presets: [pypi]\n")
    reader.write("agent.yaml", "allow: [example.com]\n")
    reader.serve("guides/daemon.md", "postern serve")
    *life, end = example("guides/daemon.md", "--label team=red").splitlines()
    assert "export https_proxy=" in reader.type("\n".join(life))
    reader.follow("guides/daemon.md", "session freeze")
    reader.type(end)
    assert '"source_type":"value"' in reader.follow("guides/daemon.md", "/v1/tenants/acme")
    reader.type("mkdir -p /run/vm/1 /run/vm/2 && postern session create template --listen 0")
    reader.follow("guides/daemon.md", "--from template")
    reader.follow("guides/daemon.md", "ca rotate")
    assert reader.type("postern ca").count("BEGIN CERTIFICATE") == 2
    assert {session["name"] for session in reader.postern.json("session", "list")} == {
        "template", "clone-1", "clone-2"}


def test_publishing_an_issuers_keys(reader):
    source = textwrap.indent(example("reference/sources.md", "type: jwt\n"), "    ")
    reader.postern.config_file.write_text(
        f"credentials:\n  NAME:\n    hosts: [api.example.com]\n    env: A\n{source}")
    reader.follow("reference/sources.md", "credential jwks")
    assert '"kty"' in (reader.postern.work / ".well-known/jwks.json").read_text()
