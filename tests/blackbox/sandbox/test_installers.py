"""Installers that write beside their tool, or set up git's hooks, work as they do outside."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import PATH, PATIENCE, need, need_npm
from support.repositories import make_project
from support.services import registries
from support.shell import program, sh, write


def package(postern, name, **manifest):
    """A tarball in the project."""
    source = postern.root / name / "package"
    write(source / "package.json", json.dumps({"name": name, "version": "1.0.0", **manifest}))
    program(source / "tool", f"echo {name}")
    subprocess.run(["tar", "czf", postern.work / f"{name}.tgz", "-C", source.parent, "package"],
                   check=True)
    return postern.work / f"{name}.tgz"


@pytest.fixture
def pnpm(postern):
    """Runs pnpm outside, as `pnpm setup` leaves it. The tests have no way to the internet."""
    own = postern.home / ".local/share/pnpm"
    (own / "bin").mkdir(parents=True)
    postern.env |= {"PNPM_HOME": str(own),
                    "PATH": f"{own}/bin:{own}:{need_npm('pnpm')}/.bin:{PATH}"}
    write(postern.work / "package.json", "{}")

    def outside(*arguments):
        done = subprocess.run(["pnpm", *arguments], env=postern.env, cwd=postern.work, text=True,
                              capture_output=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    outside.store = own / "store"
    return outside


@pytest.mark.parametrize("flags", [[], ["--fresh"]], ids=["lasting", "fresh"])
def test_pnpm_installs_with_its_store_outside_the_project(postern, pnpm, origins, flags):
    registry = origins.nginx("registry.test")
    registries.npm(registry)
    result = sh(postern, f"""
        pnpm add --registry {registry.url} @scope/greet >&2
        cat node_modules/@scope/greet/greeting""", allow=[registry.name], flags=flags)
    assert result.stdout == registries.GREETING
    assert sorted(os.listdir(postern.work)) == ["node_modules", "package.json", "pnpm-lock.yaml"]
    assert not pnpm.store.exists()
    assert f'"{pnpm.store}/v' in (postern.work / "node_modules/.modules.yaml").read_text()


@pytest.mark.parametrize("elsewhere", [False, True], ids=["home", "another disk"])
def test_pnpm_goes_on_from_an_install_outside_and_back(postern, pnpm, elsewhere):
    chosen = ["--store-dir", postern.root / "disk/.pnpm-store"] * elsewhere
    tarballs = [package(postern, name, bin="tool") for name in ("one", "two", "three", "global")]
    pnpm("add", "-g", tarballs[3])
    pnpm("add", *chosen, tarballs[0])
    store = Path(pnpm("store", "path", *chosen).strip())
    before = sorted(store.rglob("*"))
    result = sh(postern, """
        pnpm add ./two.tgz >&2; pnpm install >&2; pnpm exec one; pnpm exec two; global
        no touch "$(command -v global)" """)
    assert result.stdout.split() == ["one", "two", "global"]
    assert sorted(store.rglob("*")) == before and not (postern.work / ".pnpm-store").exists()
    pnpm("add", *chosen, tarballs[2])
    assert pnpm("exec", "two") == "two\n"


def test_pnpm_can_lock_the_version_that_the_project_names(postern, pnpm, origins):
    pnpm("add", "-g", package(postern, "global", bin="tool"))
    registry = origins.nginx("registry.test")
    for name in ("pnpm", "@pnpm/exe"):
        registries.npm(registry, name, "9.0.0")
    write(postern.work / "package.json", '{"packageManager": "pnpm@9.0.0"}')
    # It gets as far as checking that the stand-in is the real one, which it is not.
    result = sh(postern, f"""
        echo registry={registry.url} > ~/.npmrc; pnpm install 2>&1 || true
        grep -q 9.0.0 ~/.local/share/pnpm/global/*/pnpm-lock.yaml; global""", allow=[registry.name])
    assert "IDENTITY_UNVERIFIABLE" in result.stdout and result.stdout.endswith("global\n")


@pytest.mark.parametrize("where", ["top", "top without FUSE", "subdirectory"])
def test_huskys_prepare_succeeds_and_its_hooks_run_inside_alone(postern, where):
    need("npm")
    husky = need_npm("husky") / "husky"
    work = make_project(postern)
    here = work / "app" if where == "subdirectory" else work.path
    write(here / "package.json", json.dumps({"scripts": {
        "prepare": f"cd {work.path} && node {husky}/bin.js"}}))
    write(work / ".husky/pre-commit", "echo hooked\n")
    if "FUSE" in where:
        postern.without_fuse()
    options = {"cwd": here, "flags": ["--read", husky]}
    commit = "git commit -q --allow-empty -m Empty 2>&1"
    installed = sh(postern, f"npm install --offline --no-audit >&2; {commit}", **options)
    assert installed.stdout == sh(postern, commit, **options).stdout == "hooked\n"
    assert os.listdir(work / ".husky") == ["pre-commit"]
    assert not any("hookspath" in setting for setting in work.settings())

    # And once the user has it set up outside.
    postern.output("changes", "apply", cwd=here)
    assert "core.hookspath=.husky/_" in work.settings()
    assert sh(postern, f"npm run prepare >&2; {commit}", **options).stdout == "hooked\n"
