"""The rows that time whole commands under `postern run`, on all cores."""

import json
import shutil
import ssl
import time
from collections.abc import Callable
from pathlib import Path

from common import Failure
from contenders import postern_config
from daemon import SECRET, credential, environment
from figures import Figure, interleaved
from slow_origin import (DIRECT_DEPENDENCIES, FILES_A_PACKAGE, GIT_ENVIRONMENT, PACKAGES,
                         dependencies, make_registry, slow_origin, write_repository)
from stage import (API_HOST, ORIGIN_ADDRESS, PATH, SLOW_ADDRESS, SLOW_HOST, Stage, need, output_of)

SANDBOX_RUNTIME_MS = 590  # for `true`, with TLS inspection; measured apart, on like hardware
Command = tuple[list[str], dict[str, str]]  # the arguments and the environment


def under_postern(stage: Stage, root: Path, key: object, *command: str) -> Command:
    config = root / "config.json"
    config.write_text(json.dumps(postern_config(stage, key=key)))
    return ([str(stage.options.binary), "run", "-c", str(config), "--", *command],
            environment(root / "home") | {"PATH": PATH})


def without_postern(stage: Stage, root: Path, *command: str) -> Command:
    """The client has the key, and loads the system's roots too, as it does in the sandbox."""
    roots, system = root / "roots.pem", ssl.get_default_verify_paths().cafile
    roots.write_bytes(stage.ca_file.read_bytes() + (Path(system).read_bytes() if system else b""))
    return list(command), {
        "PATH": PATH, "HOME": str(root / "home"), "KEY": SECRET, "CURL_CA_BUNDLE": str(roots),
        "GIT_SSL_CAINFO": str(roots), "NODE_EXTRA_CA_CERTS": str(stage.ca_file)}


def bubblewrap(*command: str) -> list[str]:
    return [need("bwrap"), "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/",
            "--dev", "/dev", "--proc", "/proc", *command]


def time_commands(stage: Stage, root: Path, commands: dict[str, Command],
                  is_right: Callable[[Path, bytes], bool],
                  files: dict[str, str] | None = None) -> dict[str, list[float]]:
    """Milliseconds. Each starts in a directory with only `files`, and a first round is not kept."""
    samples: dict[str, list[float]] = {name: [] for name in commands}
    (root / "home").mkdir()
    work = root / "work"
    for name in interleaved(list(commands), stage.options.pairs + 1):
        work.mkdir()
        for file, content in (files or {}).items():
            (work / file).write_text(content)
        arguments, env = commands[name]
        began = time.perf_counter()
        output = output_of(*arguments, cwd=work, env=env)
        samples[name].append((time.perf_counter() - began) * 1000)
        if not is_right(work, output):
            raise Failure(f"{name}: {' '.join(arguments)} gave a wrong result")
        shutil.rmtree(work)
    return {name: times[1:] for name, times in samples.items()}


def run_true(stage: Stage) -> list[Figure]:
    with stage.directory() as root:
        samples = time_commands(stage, root, {
            "Postern": under_postern(stage, root, None, "true"),
            "bubblewrap": without_postern(stage, root, *bubblewrap("true")),
        }, lambda _, output: not output)
    return [Figure("postern run -- true", "ms", samples, target=SANDBOX_RUNTIME_MS / 10)]


def run_https(stage: Stage) -> list[Figure]:
    need("curl")
    curl = f'exec curl -sSf -H "x-api-key: $KEY" https://{API_HOST}/small'
    direct = f"{curl} --resolve {API_HOST}:443:{ORIGIN_ADDRESS}"
    with stage.directory() as root:
        samples = time_commands(stage, root, {
            "Postern": under_postern(stage, root, None, "sh", "-c", curl),
            "bubblewrap": without_postern(
                stage, root, *bubblewrap("--share-net", "sh", "-c", direct)),
        }, lambda _, output: output == (stage.files / "small").read_bytes())
    return [Figure("postern run, with one HTTPS request", "ms", samples,
                   target=SANDBOX_RUNTIME_MS / 5)]


def both_ways(stage: Stage, root: Path, script: str) -> dict[str, Command]:
    """Outside the sandbox no resolver knows the origin's name, so HOST is its address there."""
    key = credential(SLOW_HOST, header="Authorization")
    return {
        "Postern": under_postern(stage, root, key, "sh", "-c", script.replace("HOST", SLOW_HOST)),
        "direct": without_postern(stage, root, "sh", "-c", script.replace("HOST", SLOW_ADDRESS))}


def git_clone(stage: Stage) -> list[Figure]:
    script = ('exec git -c "http.extraHeader=Authorization: Bearer $KEY" '
              "clone -q https://HOST/repo.git")
    with stage.directory() as root, slow_origin(stage, root, {}):
        head = write_repository(root / "repo.git")
        samples = time_commands(
            stage, root, both_ways(stage, root, script), lambda work, _: head == output_of(
                need("git"), "rev-parse", "HEAD", cwd=work / "repo", env=GIT_ENVIRONMENT))
    return [Figure("git clone", "ms", samples, ["direct"], 1.1)]


def npm_install(stage: Stage) -> list[Figure]:
    need("npm")
    script = ('exec npm install --registry=https://HOST/ "--//HOST/:_authToken=$KEY" --cache=cache '
              "--globalconfig=absent --no-audit --no-fund --no-update-notifier --fetch-retries=0")
    manifest = json.dumps({"dependencies": dependencies(range(DIRECT_DEPENDENCIES))})
    with stage.directory() as root, slow_origin(stage, root, make_registry()):
        samples = time_commands(
            stage, root, both_ways(stage, root, script),
            lambda work, _: len([*work.glob("node_modules/*/*.js")]) == PACKAGES * FILES_A_PACKAGE,
            {"package.json": manifest})
    return [Figure("npm install", "ms", samples, ["direct"], 1.1)]
