"""A clone over SSH under `postern run`, against one by a client that has the key."""

import contextlib
import json
import os
import random
from collections.abc import Iterator
from pathlib import Path

from command_rows import time_commands, without_postern
from common import MIB, Failure
from daemon import environment
from figures import Figure
from slow_origin import GIT_ENVIRONMENT, write_repository
from stage import OPEN_HOST, ORIGIN_ADDRESS, PATH, Stage, need, output_of

PORT = 2222
LARGE_FILES, LARGE_FILE_BYTES = 16, 8 * MIB


@contextlib.contextmanager
def sshd(stage: Stage, root: Path) -> Iterator[None]:
    """It takes the key `id` for the user `git`, whose home is `root`."""
    wrapper = next(Path("/usr/lib").glob("*/libnss_wrapper.so"), None)
    if not wrapper:
        raise Failure("libnss-wrapper is missing; packages/bench.txt lists what is needed")
    for key in ("host", "id"):
        output_of(need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", root / key)
    (root / "known_hosts").write_text(
        f"[{OPEN_HOST}]:{PORT},[{ORIGIN_ADDRESS}]:{PORT} {(root / 'host.pub').read_text()}")
    (root / "sshd_config").write_text(
        f"ListenAddress {ORIGIN_ADDRESS}:{PORT}\nHostKey {root}/host\nPidFile none\nUsePAM no\n"
        f"AuthorizedKeysFile {root}/id.pub\nStrictModes no\nAcceptEnv GIT_PROTOCOL\n")
    uid = os.geteuid() or 1000
    (root / "passwd").write_text(f"git:x:{uid}:{uid}::{root}:/bin/sh\n")
    (root / "group").write_text(f"git:x:{uid}:\n")
    # As root it would want an account and a directory of its own.
    as_user = [] if os.geteuid() else [need("unshare"), "--map-user=1000", "--map-group=1000"]
    command = [*as_user, need("env"), f"LD_PRELOAD={wrapper}", f"NSS_WRAPPER_PASSWD={root}/passwd",
               f"NSS_WRAPPER_GROUP={root}/group", need("sshd"), "-Def", f"{root}/sshd_config"]
    with stage.server(command, root, stage.load_core, (ORIGIN_ADDRESS, PORT)):
        yield


def write_large_files(path: Path) -> bytes:
    """A repository whose clone is little but transfer. Gives the hash of its head."""
    git, chance = need("git"), random.Random(3)
    script = bytearray(b"commit refs/heads/main\ncommitter B <b@bench.test> 0 +0000\ndata 0\n")
    for number in range(LARGE_FILES):
        script += b"M 644 inline f%d\ndata %d\n" % (number, LARGE_FILE_BYTES)
        script += chance.randbytes(LARGE_FILE_BYTES) + b"\n"
    output_of(git, "init", "--bare", "-b", "main", path, env=GIT_ENVIRONMENT)
    output_of(git, "-c", "pack.compression=0", "fast-import", cwd=path, env=GIT_ENVIRONMENT,
              stdin=bytes(script))
    output_of(git, "repack", "-adb", "--window=0", cwd=path, env=GIT_ENVIRONMENT)
    return output_of(git, "rev-parse", "main", cwd=path, env=GIT_ENVIRONMENT)


def time_clones(stage: Stage, server: Path, name: str, head: bytes) -> dict[str, list[float]]:
    def clone(host: str) -> list[str]:
        return [need("git"), "clone", "-q", f"ssh://git@{host}:{PORT}/~/{name}.git", "repo"]

    host = f"{OPEN_HOST}:{PORT}"
    with stage.directory() as root:
        config = root / "config.json"
        config.write_text(json.dumps({
            "version": 1,
            "policy": {"unlisted": "deny", "credentials": ["forge"],
                       "allow": [{"host": host, "protocol": "ssh", "git": {"repos": [name]}}]},
            "credentials": {"forge": {
                "hosts": [host], "ssh": {"known_hosts": f"{server}/known_hosts"},
                "source": {"type": "file", "path": f"{server}/id"}}},
            "network": {"hosts": {OPEN_HOST: ORIGIN_ADDRESS}, "private": [ORIGIN_ADDRESS]}}))
        direct, env = without_postern(stage, root, *clone(ORIGIN_ADDRESS))
        # The key exchange and the cipher that Postern uses, which are faster than OpenSSH's first.
        ssh = (f"{need('ssh')} -F none -i {server}/id -oUserKnownHostsFile={server}/known_hosts "
               "-oKexAlgorithms=curve25519-sha256 -c aes128-gcm@openssh.com")
        return time_commands(stage, root, {
            "Postern": ([str(stage.options.binary), "run", "-c", str(config), "--",
                         *clone(OPEN_HOST)], environment(root / "home") | {"PATH": PATH}),
            "direct": (direct, env | {"GIT_SSH_COMMAND": ssh.partition(" -oKex")[0]}),
            "direct with AES-GCM": (direct, env | {"GIT_SSH_COMMAND": ssh}),
        }, lambda work, _: head == output_of(
            need("git"), "rev-parse", "HEAD", cwd=work / "repo", env=GIT_ENVIRONMENT))


def ssh_clone(stage: Stage) -> list[Figure]:
    with stage.directory() as server, sshd(stage, server):
        source = time_clones(stage, server, "source", write_repository(server / "source.git"))
        large = time_clones(stage, server, "large", write_large_files(server / "large.git"))
    return [Figure("git clone over SSH", "ms", source, ["direct"], 1.2),
            Figure("git clone over SSH, 128 MiB in 16 files", "ms", large, ["direct"], 1.2)]
