"""`postern serve`, and its control API."""

import contextlib
import http.client
import json
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from common import PATIENCE, Failure

SECRET = "bk-made-up-7Qm2xV9cLr4TzH8nWd1KfY6sJp3GaE5u"


def unix_socket(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PATIENCE)
    connection.connect(str(path))
    return connection


def credential(*hosts: str, header: str = "x-api-key") -> dict[str, object]:
    """The sandbox has its placeholder in KEY, and Postern has SECRET in REAL_KEY."""
    return {"hosts": hosts, "header": header, "env": "KEY",
            "source": {"type": "env", "name": "REAL_KEY"}}


def environment(root: Path) -> dict[str, str]:
    return {"HOME": str(root), "POSTERN_STATE_DIR": str(root / "state"), "REAL_KEY": SECRET}


class Daemon:
    def __init__(self, root: Path, pid: int) -> None:
        self.root, self.pid = root, pid
        self.api = http.client.HTTPConnection("postern")
        self.api.sock = unix_socket(next(root.glob("state/control/*.sock")))

    def call(self, method: str, route: str, document: object = None) -> Any:
        sent = json.dumps(document).encode() if document else None
        self.api.request(method, "/v1/" + route, sent)
        reply = self.api.getresponse()
        body = json.load(reply)
        if reply.status != 200:
            raise Failure(f"{method} /v1/{route}: {body}")
        return body

    def create(self, name: str, **fields: object) -> Any:
        """The exit is ROOT/NAME.sock, unless the fields name another."""
        fields.setdefault("exit", {"type": "unix", "path": str(self.root / f"{name}.sock")})
        return self.call("POST", "sessions", dict(fields, name=name))


@contextlib.contextmanager
def serving(binary: Path, root: Path, config: object,
            wrapper: Sequence[str] = ()) -> Iterator[Daemon]:
    (root / "config.json").write_text(json.dumps(config))
    log = root / "errors"
    with log.open("w") as errors:
        process = subprocess.Popen([*wrapper, binary, "serve", "-c", root / "config.json"],
                                   env=environment(root), stdin=subprocess.DEVNULL, stderr=errors)
    try:
        deadline = time.monotonic() + PATIENCE
        while "postern: ready" not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure("postern serve did not start")
            time.sleep(0.01)
        yield Daemon(root, process.pid)
    except Failure as failure:
        raise Failure(f"{failure}\n{log.read_text()[-2000:]}".strip()) from failure
    finally:
        process.terminate()
        process.wait(PATIENCE)
