"""A `postern run` named dev that waits, for the `session` commands to change."""

import contextlib
import subprocess

from . import PATIENCE


class LiveRun:
    def __init__(self, postern, flags, cwd, shell, config):
        self.postern, self.closing = postern, None
        pipe = subprocess.PIPE
        self.process = postern.start(
            "run", "-c", postern.configure(**config), "--name", "dev", *flags, "--", shell,
            stdin=pipe, stdout=pipe, stderr=pipe, text=True, cwd=cwd or postern.work)
        assert self.first("echo ready") == "ready\n", self.process.stderr.read()
        self.socket = next(postern.state.glob(f"control/{self.process.pid}-*.sock"))

    def first(self, script):
        """What the script prints when the run's own shell reads it."""
        self.process.stdin.write(f"{{ {script}\n}} 2>&1; echo '<end>'\n")
        self.process.stdin.flush()
        text = ""
        while (line := self.process.stdout.readline()) and not line.endswith("<end>\n"):
            text += line
        return text + line.removesuffix("<end>\n")

    def change(self, verb, *arguments, **options):
        return self.postern.cli("session", verb, "dev", *arguments, **options)

    def must(self, verb, *arguments, **options):
        return self.postern.output("session", verb, "dev", *arguments, **options)

    def details(self):
        return self.postern.json("session", "show", "dev")["details"]

    def end(self):
        """Gives all that Postern wrote to stderr."""
        if self.closing is None:
            self.closing = self.process.communicate("exit 0\n", PATIENCE)[1]
            assert self.process.returncode == 0, self.closing
        return self.closing


@contextlib.contextmanager
def live_run(postern, *flags, cwd=None, shell="sh", **config):
    run = LiveRun(postern, flags, cwd, shell, config)
    yield run
    run.end()
