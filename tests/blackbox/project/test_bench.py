"""The benchmark gives figures only for right replies. No test here looks at a speed."""

import json
import shutil
import subprocess

import pytest

from support import PATIENCE, PYTHON, need
from support.product import REPOSITORY


@pytest.fixture
def bench(postern):
    """Runs a row that needs no peer, as an ordinary user. A script stands before each program."""
    need("nginx")
    need("openssl")
    built = postern.built.with_name("postern-load")
    assert built.exists(), f"{built} is missing: build the target postern-load"
    postern.unprivileged()
    copy = shutil.copytree(REPOSITORY / "bench", postern.root / "bench")
    generator = shutil.copy(built, copy)

    def script(name, text):
        (copy / name).write_text(f"#!/bin/sh\n{text}\n")
        (copy / name).chmod(0o755)
        return copy / name

    def run(variable="", argument="", rows=("idle-sessions",)):
        flags = ["--binary", script("proxy.sh", f'{variable} exec {postern.binary} "$@"'),
                 "--load", script("load.sh", f'exec {generator} "$@" {argument}')]
        return subprocess.run(
            [*postern.launcher(), PYTHON, copy / "peers.py", *rows, "--sessions=2",
             "--pairs=2", "--seconds=0.01", "--out", postern.work / "out", *flags],
            cwd=postern.work, env=postern.env, text=True, capture_output=True, timeout=4 * PATIENCE)

    return run


def test_right_replies_give_figures(postern, bench):
    result = bench()
    assert result.stderr == "" and result.returncode in (0, 1)
    results = json.loads((postern.work / "out/results.json").read_text())
    (figure,) = results["rows"]["idle-sessions"]
    assert [len(costs) for costs in figure["samples"].values() if min(costs) > 0] == [2, 2]
    assert figure["title"] in (postern.work / "out/results.svg").read_text()


@pytest.mark.parametrize("fault, message", [
    ({"variable": "REAL_KEY=another-made-up-key"}, "the origin did not get the credential"),
    ({"argument": "path=/bulk"}, "wrong body, at or after byte 0"),
    ({"argument": "repeats=2"}, "wrong body: 1024 bytes instead of 2048"),
], ids=["credential", "content", "length"])
def test_a_fault_gives_no_figure(postern, bench, fault, message):
    result = bench(**fault)
    assert result.returncode == 2 and message in result.stderr
    assert not (postern.work / "out").exists()


def test_the_rows_for_models_give_figures(postern, bench):
    result = bench(rows=("llm-request", "llm-events"))
    assert result.stderr == "" and result.returncode in (0, 1)
    rows = json.loads((postern.work / "out/results.json").read_text())["rows"]
    (request,), (median, _) = rows["llm-request"], rows["llm-events"]
    assert [len(costs) for costs in request["samples"].values() if min(costs) > 0] == [2, 2]
    assert (request["target"], request["noise"]) == (2, 0)
    assert list(median["samples"]) == ["Postern", "plain rule", "its twin"]
    assert median["target"] == 1 and median["noise"] > 0


def test_a_rule_that_judges_nothing_gives_no_figure(postern, bench):
    without_llm = """sed -i 's/, "llm": {}//' "$HOME/config.json";"""
    result = bench(variable=without_llm, rows=("llm-request",))
    assert result.returncode == 2 and "status 200 instead of 403" in result.stderr
    assert not (postern.work / "out").exists()


def test_the_row_for_a_large_workspace_gives_figures(postern, bench):
    result = bench(rows=("workspace", "--files=500"))
    assert result.stderr == "" and result.returncode in (0, 1)
    figures = json.loads((postern.work / "out/results.json").read_text())["rows"]["workspace"]
    assert [figure["target"] for figure in figures] == [1.1, 1.1, 10, 10, 10, 10, 1] + [None] * 7
    assert {len(times) for figure in figures for times in figure["samples"].values()} == {2}


def test_the_row_for_the_leak_search_gives_figures(postern, bench):
    result = bench(rows=("leak-search",))
    assert result.stderr == "" and result.returncode == 0
    figures = json.loads((postern.work / "out/results.json").read_text())["rows"]["leak-search"]
    assert [figure["against"] for figure in figures] == [["no secret"]] * 2
    assert all(min(costs) > 0 for figure in figures for costs in figure["samples"].values())


def upgrade(postern, before_each=""):
    need("nginx")
    need("openssl")
    postern.unprivileged()
    copy = shutil.copytree(REPOSITORY / "bench", postern.root / "bench")
    (copy / "proxy.sh").write_text(f'#!/bin/sh\n{before_each}\nexec {postern.binary} "$@"\n')
    (copy / "proxy.sh").chmod(0o755)
    return subprocess.run(
        [*postern.launcher(), PYTHON, copy / "upgrade.py", "--sessions=4", "--upgrades=3",
         "--interval=0.1", "--clients=1", "--binary", copy / "proxy.sh"],
        cwd=postern.work, env=postern.env, text=True, capture_output=True, timeout=4 * PATIENCE)


def test_upgrades_under_load_drop_nothing(postern):
    result = upgrade(postern)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert "3 takeovers" in result.stdout and "The log is intact" in result.stdout


def test_a_successor_that_fails_requests_is_noticed(postern):
    result = upgrade(postern, '[ "$2" != --takeover ] || export REAL_KEY=another-made-up-key')
    assert result.returncode == 1 and "wrong reply" in result.stdout
