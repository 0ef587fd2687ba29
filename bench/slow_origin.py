"""An origin that waits 20 ms before each reply, with a git repository and an npm registry."""

import base64
import contextlib
import hashlib
import io
import json
import random
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import KIB
from daemon import SECRET
from http_origin import HttpOrigin, Replier
from stage import PATH, SLOW_ADDRESS, Stage, made_up_text, need, output_of

DELAY = 0.02
COMMITS, FILES_A_COMMIT, FILES = 1000, 6, 2000
PACKAGES, DIRECT_DEPENDENCIES, FILES_A_PACKAGE = 150, 10, 10
GIT_ENVIRONMENT = {"PATH": PATH, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": "/dev/null"}


def source_files() -> Iterator[bytes]:
    chance = random.Random(2)
    text = made_up_text(2048 * KIB, chance)
    while True:
        start = chance.randrange(len(text) - 16 * KIB)
        yield text[start:start + chance.randint(KIB, 16 * KIB)]


def write_repository(path: Path) -> bytes:
    """Gives the hash of its head."""
    git, contents, script = need("git"), source_files(), bytearray()
    for commit in range(COMMITS):
        script += b"commit refs/heads/main\ncommitter B <b@bench.test> %d +0000\ndata 0\n" % commit
        for change in range(commit * FILES_A_COMMIT, (commit + 1) * FILES_A_COMMIT):
            content = next(contents)
            script += b"M 644 inline d%d/f%d\ndata %d\n%s\n" % (
                change % FILES // 50, change % FILES, len(content), content)
    output_of(git, "init", "--bare", "-b", "main", path, env=GIT_ENVIRONMENT)
    output_of(git, "fast-import", cwd=path, env=GIT_ENVIRONMENT, stdin=bytes(script))
    output_of(git, "repack", "-adb", "--window=0", cwd=path, env=GIT_ENVIRONMENT)
    return output_of(git, "rev-parse", "main", cwd=path, env=GIT_ENVIRONMENT)


def dependencies(numbers: range) -> dict[str, str]:
    return {f"bench-{number}": "^1.0.0" for number in numbers if number < PACKAGES}


def make_registry() -> dict[str, bytes]:
    """By path. Each package needs three more, and HOST stands for the name that was asked for."""
    registry, contents = {}, source_files()
    for number in range(PACKAGES):
        name, first = f"bench-{number}", DIRECT_DEPENDENCIES + 3 * number
        manifest = {"name": name, "version": "1.0.0",
                    "dependencies": dependencies(range(first, first + 3))}
        files = {f"{file}.js": next(contents) for file in range(FILES_A_PACKAGE)}
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for file, content in (files | {"package.json": json.dumps(manifest).encode()}).items():
                entry = tarfile.TarInfo(f"package/{file}")
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
        registry[f"/{name}.tgz"] = archive.getvalue()
        digest = base64.b64encode(hashlib.sha512(archive.getvalue()).digest()).decode()
        dist = {"tarball": f"https://HOST/{name}.tgz", "integrity": f"sha512-{digest}"}
        registry[f"/{name}"] = json.dumps({
            "name": name, "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": {**manifest, "dist": dist}}}).encode()
    return registry


class Handler(Replier):
    server: "SlowOrigin"

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(DELAY)
        content = self.server.registry.get(self.path)
        if self.headers["Authorization"] != f"Bearer {SECRET}":
            self.send_error(401, "The origin did not get the credential")
        elif self.path.startswith("/repo.git/"):
            self.serve_git(body)
        elif content is None:
            self.send_error(404)
        elif self.path.endswith(".tgz"):
            self.reply("application/octet-stream", content)
        else:
            self.reply("application/json", content.replace(b"HOST", self.headers["Host"].encode()))

    do_POST = do_GET

    def serve_git(self, body: bytes) -> None:
        path, _, query = self.path.partition("?")
        output = output_of(need("git"), "http-backend", stdin=body, env=GIT_ENVIRONMENT | {
            "GIT_PROJECT_ROOT": str(self.server.root), "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", "")})
        head, _, content = output.partition(b"\r\n\r\n")
        self.reply(head.decode().partition("Content-Type: ")[2].split()[0], content)


class SlowOrigin(HttpOrigin):
    def __init__(self, stage: Stage, root: Path, registry: dict[str, bytes]) -> None:
        super().__init__(stage, (SLOW_ADDRESS, 443), Handler)
        self.root, self.registry = root, registry


def slow_origin(stage: Stage, root: Path,
                registry: dict[str, bytes]) -> contextlib.AbstractContextManager[None]:
    """Serves ROOT/repo.git and the registry."""
    return SlowOrigin(stage, root, registry).serving()
