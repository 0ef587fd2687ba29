"""Starts the binary under test in a made-up account, and reads what it leaves behind."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from . import PATH, PATIENCE, isolation, need, wait_for
from .proxy import Proxy

REPOSITORY = Path(__file__).resolve().parents[3]
NOBODY = 65534
SANITIZER_REPORT = re.compile(
    r"(ERROR|WARNING|FATAL): \w+Sanitizer|Sanitizer has encountered|: runtime error: ")


def find_binary():
    named = os.environ.get("POSTERN_BINARY")
    built = [REPOSITORY / "build" / preset / "postern"
             for preset in ("sanitizers", "test", "release")]
    for path in [Path(named)] if named else built:
        if path.is_file():
            return path.resolve()
    pytest.fail(f"{named or built[-1]} is missing: run ./dev build, or set POSTERN_BINARY", False)


def stop(process):
    process.terminate()
    try:
        return process.wait(PATIENCE)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        raise


class Postern:
    def __init__(self, binary, root, origins):
        self.binary, self.built, self.root = binary, binary, root
        self.home, self.work = root / "home", root / "work"
        self.state, self.config_home = root / "state", root / "config"
        self.config_file = root / "postern.yaml"
        self._reports, self._origins = root / "reports", origins
        for directory in (self.home, self.work, self.config_home, self._reports):
            directory.mkdir()
        self.env = {
            "PATH": PATH, "HOME": str(self.home), "LANG": "C.UTF-8",
            "XDG_CONFIG_HOME": str(self.config_home), "POSTERN_STATE_DIR": str(self.state),
            "ASAN_OPTIONS": f"log_path={self._reports}/asan",
            "TSAN_OPTIONS": f"log_path={self._reports}/tsan",
            "UBSAN_OPTIONS": f"log_path={self._reports}/ubsan:print_stacktrace=1"}
        self._as_nobody, self._in_front = False, []
        self._processes, self._proxies, self._stderr = [], [], []

    def unprivileged(self):
        """From now on the product has a uid that owns nothing but this test's files."""
        if os.geteuid() != 0 or self._as_nobody:
            return
        self._as_nobody = True
        # The build directory may be closed to that user.
        (self.root / "bin").mkdir(exist_ok=True)
        self.binary = Path(shutil.copy(self.binary, self.root / "bin" / "postern"))

    def without_fuse(self):
        """From now on the product can make no view of git's directory."""
        self._in_front = isolation.without_fuse()

    def launcher(self):
        """What goes in front of a command to run it as the product runs."""
        if os.geteuid() != 0:
            return []
        if not self._as_nobody:
            # Root's files stay usable, but under an ordinary uid with no capabilities.
            return [need("unshare"), "--map-user=1000", "--map-group=1000"]
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.root], capture_output=True)
        return [need("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]

    def start(self, *arguments, env=None, wrapper=(), **options):
        """`postern ARGUMENTS` as a subprocess.Popen, which is stopped when the test ends."""
        options = {"cwd": self.work, "stdin": subprocess.DEVNULL, "start_new_session": True,
                   **options}
        argv = [*self._in_front, *self.launcher(), *wrapper, self.binary, *arguments]
        process = subprocess.Popen(list(map(str, argv)), env=self.env | (env or {}), **options)
        self._processes.append(process)
        return process

    def cli(self, *arguments, input=None, timeout=2 * PATIENCE, **options):
        """Runs `postern ARGUMENTS` to its end, and gives a subprocess.CompletedProcess."""
        pipe = subprocess.PIPE
        text = {} if isinstance(input, bytes) else {"encoding": "utf-8", "errors": "replace"}
        process = self.start(*arguments, stdin=pipe, stdout=pipe, stderr=pipe, **text, **options)
        stdout, stderr = process.communicate(input, timeout)
        self._stderr.append(stderr if text else stderr.decode(errors="replace"))
        print(self._stderr[-1], end="", file=sys.stderr)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def output(self, *arguments, **options):
        """The stdout of a command that must succeed."""
        result = self.cli(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, *arguments):
        return json.loads(self.output(*arguments, "--json"))

    def configure(self, allow=None, **sections):
        """Writes `config_file`, wired to the origins made so far, and gives its path."""
        config = {"version": 1, **sections}
        config["network"] = self._origins.network() | sections.get("network", {})
        if allow is not None:
            config["policy"] = {"allow": allow, **sections.get("policy", {})}
        self.config_file.write_text(json.dumps(config, indent=2, default=str) + "\n")
        return self.config_file

    def run(self, *command, flags=(), input=None, env=None, cwd=None, **config):
        return self.cli("run", "-c", self.configure(**config), *flags, "--", *command,
                        input=input, env=env, cwd=cwd or self.work)

    def serve(self, listen="127.0.0.1:0", flags=(), env=None, wrapper=(), **config):
        log = self.root / f"serve-{len(self._processes)}.log"
        with log.open("ab") as output:
            process = self.start(
                "serve", "-c", self.configure(**config), "--listen", listen, *flags,
                env=env, wrapper=wrapper, stdout=output, stderr=output)

        def listening():
            assert process.poll() is None, f"postern serve has ended:\n{log.read_text()}"
            return re.search(r"^postern: listening on (\S+).*\n", log.read_text(), re.MULTILINE)

        self._proxies.append(Proxy(self, wait_for(listening, "postern serve")[1], process))
        self._proxies[-1].log = log
        return self._proxies[-1]

    def audit(self, event=None, **fields):
        """The records so far that have these values, in order of time."""
        wanted = fields | ({"event": event} if event else {})
        records = [json.loads(line) for path in sorted(self.state.glob("audit/*.jsonl"))
                   for line in path.read_bytes().split(b"\n")[:-1]]
        return sorted((record for record in records if wanted.items() <= record.items()),
                      key=lambda record: record["time"])

    def record(self, event=None, **fields):
        """Waits for such a record, and gives the first."""
        return wait_for(lambda: self.audit(event, **fields), f"the record {event} {fields}")[0]

    def close(self):
        for proxy in self._proxies:
            proxy.close_connections()
        for process in reversed(self._processes):
            stop(process)
        logs = [log.read_text(errors="replace") for log in sorted(self.root.glob("serve-*.log"))]
        print(*logs, sep="", end="", file=sys.stderr)
        # A confined process may be unable to open its log_path.
        reports = [text for text in logs + self._stderr if SANITIZER_REPORT.search(text)]
        reports += [path.read_text(errors="replace") for path in self._reports.iterdir()]
        if reports:
            pytest.fail("a sanitizer reported:\n" + "\n".join(reports), pytrace=False)
