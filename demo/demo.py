#!/usr/bin/env python3
"""Shows Postern's whole story offline, against an HTTPS origin on this machine's loopback."""

import contextlib
import http.server
import json
import os
import secrets
import shlex
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
NAMES = ("api.demo.test", "docs.demo.test", "evil.demo.test")
INTERACTIVE = sys.stdin.isatty() and sys.stdout.isatty()
PATIENCE = 60

POLICY = """\
policy:
  allow: [api.demo.test:{port}]
  credentials: [api]
  no_approver: hold
credentials:
  api:
    hosts: [api.demo.test:{port}]
    env: API_KEY
    source: {{type: env, name: REAL_API_KEY}}
"""

# Only a demo needs this: it leads the made-up names to the local origin.
NETWORK = """\
version: 1
network:
  hosts: {{{hosts}}}
  private: [127.0.0.1/32]
  ca_file: origin.pem
"""


class DemoFailed(Exception):
    pass


def styled(code: int, text: str) -> str:
    plain = not sys.stdout.isatty() or os.environ.get("NO_COLOR")
    return text if plain else f"\x1b[{code}m{text}\x1b[0m"


def chapter(title: str, story: str) -> None:
    print(f"\n{styled(1, title)}\n{textwrap.fill(story, 80)}\n", flush=True)


def show(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "    "), flush=True)


def show_command(*words: str) -> None:
    show(styled(36, "$ " + shlex.join(words)))


def expect(holds: bool, what: str) -> None:
    if not holds:
        raise DemoFailed(f"expected {what}")


class Origin(http.server.ThreadingHTTPServer):
    """Answers for all of the demo's names, as a CDN does."""

    def __init__(self, directory: Path) -> None:
        certificate, key = directory / "origin.pem", directory / "origin.key"
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-days", "1", "-subj", "/CN=Demo origin", "-keyout", key,
             "-out", certificate, "-addext",
             "subjectAltName=" + ",".join(f"DNS:{name}" for name in NAMES)],
            check=True, capture_output=True)
        super().__init__(("127.0.0.1", 0), Greeter)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.authorizations: list[str] = []  # one for each request; empty if it had none


class Greeter(http.server.BaseHTTPRequestHandler):
    server: Origin

    def do_GET(self) -> None:
        authorization = self.headers.get("Authorization", "")
        self.server.authorizations.append(authorization)
        text = f"Hello from {self.headers['Host'].partition(':')[0]}."
        if authorization:
            text += f" You sent: {authorization}"
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class Demo:
    def __init__(self, binary: Path, root: Path, origin: Origin) -> None:
        self.binary, self.root, self.origin = binary, root, origin
        self.port = origin.server_port
        self.real_key = "sk-demo-" + secrets.token_hex(12)
        self.work = root / "project"
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(root / "home"), "POSTERN_STATE_DIR": str(root / "state"),
            "REAL_API_KEY": self.real_key,
            **{name: os.environ[name] for name in ("TERM", "LANG", "ASAN_OPTIONS", "UBSAN_OPTIONS")
               if name in os.environ}}
        self.work.mkdir()
        (root / "home").mkdir()
        shutil.copy(HERE / "fetch.py", self.work)
        hosts = ", ".join(f"{name}: 127.0.0.1" for name in NAMES)
        self.policy = POLICY.format(port=self.port)
        (root / "demo.yaml").write_text(NETWORK.format(hosts=hosts) + self.policy)

    def fetch(self, name: str, path: str, *fields: str) -> list[str]:
        return ["python3", "fetch.py", f"https://{name}:{self.port}{path}", *fields]

    @contextlib.contextmanager
    def start(self, *arguments: str, terminal: bool = False) -> Iterator["subprocess.Popen[str]"]:
        with subprocess.Popen(
                [str(self.binary), *arguments], cwd=self.work, env=self.environment, text=True,
                stdin=None if terminal else subprocess.DEVNULL, start_new_session=not terminal,
                stdout=None if terminal else subprocess.PIPE,
                stderr=None if terminal else subprocess.STDOUT) as process:
            try:
                yield process
            finally:
                process.terminate()

    def postern(self, *arguments: str) -> str:
        with self.start(*arguments) as process:
            output = process.communicate(timeout=PATIENCE)[0]
        expect(process.returncode == 0, f"postern {arguments[0]} to succeed, but:\n{output}")
        return output

    def announce_run(self, command: list[str]) -> list[str]:
        show_command("postern", "run", "--", *command)
        return ["run", "-c", str(self.root / "demo.yaml"), "--", *command]

    def run(self, command: list[str]) -> str:
        output = self.postern(*self.announce_run(command))
        show(output)
        return output

    def introduction(self) -> None:
        chapter("Postern", "Each command below runs in a sandbox whose only way out is Postern. "
                "The hosts are made up, and lead to a server that this demo has just started. "
                "The policy is:")
        show(self.policy)

    def allowed_request(self) -> None:
        chapter("1. An allowed request", "The policy names this host, so the request goes out.")
        output = self.run(self.fetch("api.demo.test", "/status"))
        expect("Hello from api.demo.test" in output, "the origin's greeting")

    def question(self) -> None:
        who = "It is yours to answer." if INTERACTIVE else "With no terminal, a command answers."
        chapter("2. A question", "No rule names this host. The request is held, and not even a "
                f"DNS query leaves until somebody decides. {who}")
        arguments = self.announce_run(self.fetch("docs.demo.test", "/guide"))
        with self.start(*arguments, terminal=INTERACTIVE) as process:
            if INTERACTIVE:
                process.wait()
                return
            self.answer_by_command()
            output = process.communicate(timeout=PATIENCE)[0]
        show(output)
        expect("Hello from docs.demo.test" in output, "the held request to go out")

    def answer_by_command(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while not (questions := json.loads(self.postern("prompts", "--json"))):
            expect(time.monotonic() < deadline, "a question")
            time.sleep(0.05)
        for arguments in (["prompts"], ["answer", questions[0]["id"], "once"]):
            show_command("postern", *arguments)
            if output := self.postern(*arguments):
                show(output)

    def fronting(self) -> None:
        chapter("3. A fronting attempt", "The client opens TLS to the allowed name, then asks the "
                "same server for another site. A filter that sees only the SNI would let it pass.")
        before = len(self.origin.authorizations)
        output = self.run(self.fetch("api.demo.test", "/upload", "Host: evil.demo.test"))
        expect("fronting_host" in output, "a refusal")
        expect(len(self.origin.authorizations) == before, "the origin to receive nothing")
        print("\nThe origin received nothing.")

    def credential(self) -> None:
        chapter("4. An injected credential", "The sandbox holds a placeholder. Postern puts the "
                "real key in on the way out, and masks it when the origin repeats it.")
        request = self.fetch("api.demo.test", "/account", "Authorization: Bearer $API_KEY")
        script = f"printenv API_KEY; {shlex.join(request[:-1])} \"{request[-1]}\""
        output = self.run(["sh", "-c", script])
        expect(self.origin.authorizations[-1] == f"Bearer {self.real_key}", "the key to arrive")
        expect(self.real_key not in output, "the real key to stay out of the sandbox")
        print(f"\nThe sandbox had: {output.split()[0]}\nThe origin got:  {self.real_key}")

    def audit(self) -> None:
        chapter("5. The audit log", "Each decision was written down before the traffic that it "
                "allowed. These are the decisions, and then the last of them in full.")
        lines = [line for path in (self.root / "state" / "audit").glob("*.jsonl")
                 for line in path.read_text().splitlines()]
        expect(self.real_key not in "".join(lines), "the real key to stay out of the log")
        decisions = [line for line in lines if json.loads(line)["event"] == "request"]
        decisions.sort(key=lambda line: str(json.loads(line)["time"]))
        for record in map(json.loads, decisions):
            line = "{time}  {decision:5}  {reason:13}  {method} {host}{path}".format(**record)
            show(f"{line}  +{record['credential']}" if record.get("credential") else line)
        show("\n" + decisions[-1])


def main() -> int:
    binary = Path(os.environ.get("POSTERN_BINARY", HERE.parent / "build/release/postern")).resolve()
    if not binary.is_file():
        print(f"demo: {binary} is missing; run ./dev demo, or set POSTERN_BINARY", file=sys.stderr)
        return 2
    if not shutil.which("openssl"):
        print("demo: openssl is missing; install the package openssl", file=sys.stderr)
        return 2
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="postern-demo-") as directory:
            with Origin(Path(directory)) as origin:
                threading.Thread(target=origin.serve_forever, daemon=True).start()
                demo = Demo(binary, Path(directory), origin)
                for step in (demo.introduction, demo.allowed_request, demo.question, demo.fronting,
                             demo.credential, demo.audit):
                    step()
    except (DemoFailed, subprocess.SubprocessError) as failure:
        print(f"demo: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
