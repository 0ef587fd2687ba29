"""Drives postern-load, which checks every reply."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from common import Failure
from contenders import Contender, Work
from stage import OPEN_HOST, TUNNEL_HOST, Stage


@dataclass(frozen=True)
class Run:
    requests: int
    seconds: float
    median: float  # of the requests' times, in seconds
    p99: float


class Load(Protocol):
    def run(self, seconds: float) -> Run: ...


class Generator:
    def __init__(self, name: str, process: "subprocess.Popen[bytes]") -> None:
        self.name, self.process = name, process

    def run(self, seconds: float = 86_400, requests: int = 2**62) -> Run:
        """Ends at either limit. Connections stay open from one run to the next."""
        assert self.process.stdin and self.process.stdout and self.process.stderr
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(f"{max(1, round(seconds * 1000))} {requests}\n".encode())
        line = self.process.stdout.readline()
        if not line:
            raise Failure(f"{self.name}: {self.process.stderr.read().decode().strip()}")
        return Run(**json.loads(line))


@contextlib.contextmanager
def generating(stage: Stage, name: str, contender: Contender, work: Work) -> Iterator[Generator]:
    settings = {
        "host": work.host, "ca_file": contender.ca_file, "payload": stage.files / work.payload,
        "path": "/uploads/" if work.upload else work.path or f"/{work.payload}",
        "uploads": stage.files / "uploads" if work.upload else "", "repeats": work.repeats,
        "connections": work.connections, "streams": work.streams, "in_flight": work.in_flight,
        "read_rate": work.read_rate, "connect": int(contender.connect), "http2": int(work.http2),
        "fresh": int(work.fresh)}
    keyless = work.host in (OPEN_HOST, TUNNEL_HOST)
    command = [*stage.pinned(stage.load_core), stage.options.load,
               *(f"{setting}={value}" for setting, value in settings.items()),
               *(f"route={address},{'' if keyless else key}" for address, key in contender.routes)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        try:
            yield Generator(name, process)
        finally:
            process.kill()
