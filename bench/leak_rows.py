"""The row for the search of what a sandbox sends for its project's secrets."""

import contextlib
import hashlib
import math
import subprocess
from collections.abc import Iterator

from command_rows import under_postern
from common import GIB, PATIENCE, Failure, cpu_seconds, process_tree
from figures import Figure, interleaved
from stage import BULK_BYTES, OPEN_HOST, Stage, need

WATCHED = "Zq7vT2mK9xW4bR8nC3dY6hJ1sL5pF0gA"
UPLOADS, REQUESTS = 64, 8000  # in a sample, for each second of --seconds
WITH, WITHOUT = "a secret", "no secret"


class Shell:
    """A sandbox that runs one line at a time."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def cost(self, line: str, expected: str) -> float:
        """CPU seconds of Postern's processes. The line's own have ended, and so don't count."""
        assert self.process.stdin and self.process.stdout
        before = cpu_seconds(process_tree(self.process.pid))
        with contextlib.suppress(BrokenPipeError):
            print(f'echo "$({line})"', file=self.process.stdin, flush=True)
        said = self.process.stdout.readline().strip()
        if said != expected:
            raise Failure(f"`{line}` gave '{said}' instead of '{expected}'")
        return cpu_seconds(process_tree(self.process.pid)) - before


@contextlib.contextmanager
def shell(stage: Stage, dotenv: str) -> Iterator[Shell]:
    with stage.directory() as root:
        work = root / "work"
        for directory in (work, root / "home"):
            directory.mkdir()
        (work / ".env").write_text(dotenv)
        (work / "bulk").write_bytes((stage.files / "bulk").read_bytes())
        arguments, env = under_postern(stage, root, None, "sh", "-c", "echo; exec sh")
        pipe = subprocess.PIPE
        with (root / "errors").open("w") as errors, subprocess.Popen(
                arguments, cwd=work, env=env, text=True, stdin=pipe, stdout=pipe,
                stderr=errors) as process:
            try:
                assert process.stdout
                if not process.stdout.readline():
                    raise Failure("postern run did not start:\n" + (root / "errors").read_text())
                yield Shell(process)
            finally:
                process.terminate()
                process.communicate(timeout=PATIENCE)


def leak_search(stage: Stage) -> list[Figure]:
    need("curl")
    curl, site = "curl -sSf --http1.1", f"https://{OPEN_HOST}"
    puts, gets = (math.ceil(rate * stage.options.seconds) for rate in (UPLOADS, REQUESTS))
    replies = hashlib.sha256((stage.files / "small").read_bytes() * gets).hexdigest()
    stored = stage.files / "uploads/searched"
    uploads: dict[str, list[float]] = {WITH: [], WITHOUT: []}
    requests: dict[str, list[float]] = {WITH: [], WITHOUT: []}
    with shell(stage, f"JWT_SECRET={WATCHED}\n") as watched, shell(stage, "PORT=3000\n") as plain:
        shells = {WITH: watched, WITHOUT: plain}
        for name in interleaved(list(shells), stage.options.pairs + 1):
            spent = shells[name].cost(f"{curl} --fail-early -T bulk "
                                      f"'{site}/uploads/searched?[1-{puts}]' && echo sent",
                                      "sent")
            if stored.read_bytes() != (stage.files / "bulk").read_bytes():
                raise Failure(f"{name}: the origin stored a wrong upload")
            stored.unlink()
            uploads[name].append(spent / (puts * BULK_BYTES / GIB))
            spent = shells[name].cost(f"{curl} '{site}/small?[1-{gets}]' | sha256sum",
                                      f"{replies}  -")
            requests[name].append(spent / gets * 1e6)
        # The figures mean something only if one side searched and the other did not.
        leak = f"curl -s -o /dev/null -w '%{{http_code}}' {site}/small?{WATCHED}"
        watched.cost(leak, "403")
        plain.cost(leak, "200")
    return [Figure(f"{title}, with a watched secret", unit,
                   {name: costs[1:] for name, costs in samples.items()}, [WITHOUT])
            for title, unit, samples in (("Upload under run", "CPU s/GiB", uploads),
                                         ("Request under run", "CPU µs", requests))]
