"""What every row needs: certificates, payloads, two cores, and a way to start servers."""

import argparse
import contextlib
import json
import os
import random
import shutil
import socket
import string
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from common import KIB, MIB, PATIENCE, Failure
from daemon import SECRET

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ORIGIN_ADDRESS, SLOW_ADDRESS = "127.0.0.2", "127.0.0.3"
API_HOST = "api.bench.test"  # demands the credential, so Postern masks its replies
OPEN_HOST = "files.bench.test"  # inspected, with no credential
TUNNEL_HOST = "tunnel.bench.test"
SLOW_HOST = "slow.bench.test"
HOSTS = {API_HOST: ORIGIN_ADDRESS, OPEN_HOST: ORIGIN_ADDRESS, TUNNEL_HOST: ORIGIN_ADDRESS,
         SLOW_HOST: SLOW_ADDRESS}
BULK_BYTES = 8 * MIB


class ServerTemplate(string.Template):
    delimiter = "@"  # nginx needs the dollar sign


def find(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ.get('PATH', '')}:{PATH}")


def need(name: str) -> str:
    found = find(name)
    if not found:
        raise Failure(f"{name} is missing; packages/bench.txt lists what the benchmark needs")
    return found


def output_of(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None,
              stdin: bytes = b"") -> bytes:
    result = subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True)
    if result.returncode != 0:
        raise Failure(f"{' '.join(map(str, command))} exited with {result.returncode}:\n"
                      + result.stderr[-2000:].decode(errors="replace"))
    return result.stdout


def made_up_text(size: int, chance: random.Random) -> bytes:
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9)))
             for _ in range(200)]
    text = bytearray()
    while len(text) < size:
        sentence = " ".join(chance.choices(words, k=30))
        record = {"id": f"{chance.getrandbits(64):x}", "text": sentence}
        text += json.dumps(record).encode() + b"\n"
    return bytes(text[:size])


class Stage:
    def __init__(self, options: argparse.Namespace, root: Path) -> None:
        self.options, self.root = options, root
        cores = sorted(os.sched_getaffinity(0))
        self.load_core, self.proxy_core = cores[0], cores[-1]
        self.files, self.ca_file = root / "files", root / "ca.pem"
        self._write_certificates()
        self._write_payloads()

    def _write_certificates(self) -> None:
        request = [need("openssl"), "req", "-x509", "-config", "/dev/null", "-nodes", "-days", "2",
                   "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        output_of(*request, "-subj", "/CN=Bench root", "-keyout", "ca.key", "-out", "ca.pem",
                  "-addext", "basicConstraints=critical,CA:TRUE",
                  "-addext", "keyUsage=critical,keyCertSign", cwd=self.root)
        names = ",".join([*(f"DNS:{host}" for host in HOSTS), f"IP:{SLOW_ADDRESS}"])
        output_of(*request, "-subj", f"/CN={API_HOST}", "-keyout", "leaf.pem.key",
                  "-out", "leaf.pem", "-CA", "ca.pem", "-CAkey", "ca.key",
                  "-addext", f"subjectAltName={names}", cwd=self.root)

    def _write_payloads(self) -> None:
        chance = random.Random(1)
        (self.files / "uploads").mkdir(parents=True)
        (self.files / "small").write_bytes(made_up_text(KIB, chance))
        # Masking may search text and compressed data at different speeds, so there is half of each.
        (self.files / "bulk").write_bytes(
            chance.randbytes(BULK_BYTES // 2) + made_up_text(BULK_BYTES // 32, chance) * 16)

    @contextlib.contextmanager
    def directory(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.root) as name:
            yield Path(name)

    def pinned(self, core: int) -> list[str]:
        """The start of a command that stays on one core, and ends when the benchmark does."""
        return [need("setpriv"), "--pdeathsig", "TERM", need("taskset"), "-c", str(core)]

    def write_config(self, name: str, directory: Path, **values: object) -> Path:
        template = ServerTemplate((Path(__file__).parent / "servers" / name).read_text())
        (directory / name).write_text(template.substitute(
            values, root=self.root, directory=directory, secret=SECRET, origin=ORIGIN_ADDRESS,
            api_host=API_HOST, open_host=OPEN_HOST, tunnel_host=TUNNEL_HOST))
        return directory / name

    @contextlib.contextmanager
    def server(self, command: Sequence[str | Path], directory: Path, core: int,
               address: tuple[str, int]) -> Iterator[int]:
        """Gives its pid once it listens. Its stdout goes to the file `log`."""
        env = {"PATH": PATH, "HOME": str(directory),
               "OPENSSL_CONF": str(self.write_config("openssl.cnf", directory))}
        with (directory / "log").open("w") as log, (directory / "errors").open("w") as errors:
            process = subprocess.Popen([*self.pinned(core), *command], cwd=directory, env=env,
                                       stdin=subprocess.DEVNULL, stdout=log, stderr=errors)
        try:
            deadline = time.monotonic() + PATIENCE
            while not listens(address):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise Failure(f"{command[0]} did not start:\n"
                                  + (directory / "errors").read_text()[-2000:])
                time.sleep(0.01)
            yield process.pid
        finally:
            process.kill()
            process.wait(PATIENCE)

    @contextlib.contextmanager
    def nginx(self, config: str, core: int, address: tuple[str, int],
              **values: object) -> Iterator[int]:
        with self.directory() as directory:
            self.write_config("nginx-common.conf", directory)
            command: list[str | Path] = [need("nginx"), "-p", directory, "-e", "stderr", "-c",
                                         self.write_config(config, directory, **values)]
            with self.server(command, directory, core, address) as pid:
                yield pid

    def origin(self) -> contextlib.AbstractContextManager[int]:
        return self.nginx("nginx-origin.conf", self.load_core, (ORIGIN_ADDRESS, 443))


def listens(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
