"""Small inputs that could be made to cost much."""

import json
import re
from pathlib import Path

import pytest
from support.sessions import create

MEGABYTE = 1_000_000


def peak_mib(proxy):
    status = Path(f"/proc/{proxy.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@pytest.mark.parametrize("start, unit", [
    ("", "["), ("", "{"), ("allow:\n  ", "["), ("[", "a,"), ("{allow: [", "[],"), ("[", '""'),
    ("allow:\n", "-\n"), (f"a: &a {'x' * 500_000}\nb:\n", "- *a\n")],
    ids=["lists", "maps", "below-a-key", "items", "empty-lists", "quotes", "dashes", "aliases"])
def test_a_hostile_policy_is_refused_in_little_memory(postern, start, unit):
    # The sanitizer's quarantine would count what has been freed.
    postern.env["ASAN_OPTIONS"] += ":quarantine_size_mb=0"
    proxy = postern.serve()
    before = peak_mib(proxy)
    text = start + unit * ((MEGABYTE - len(start)) // len(unit))
    result = postern.cli("session", "create", "a", "--listen", "0", "--policy", "-", input=text)
    assert result.returncode != 0 and re.search("too (long|many|much|deep)", result.stderr)
    assert peak_mib(proxy) - before < 64


def test_a_long_policy_on_one_line_is_read(postern, origin):
    rules = [{"host": f"n{number}.test", "methods": ["GET"]} for number in range(10_000)]
    policy = {"allow": [*rules, "api.test"]}
    assert len(re.findall(r'[][{},:"]', json.dumps(policy))) > 100_000
    postern.serve()
    assert create(postern, "long", policy=policy).get(origin.url).status == 200


def test_a_long_path_of_mixed_escapes_is_judged_under_many_globs(postern, origin):
    denies = [{"host": "api.test", "paths": [f"/**/secret{number}/**"]} for number in range(100)]
    proxy = postern.serve(policy={"allow": ["api.test"], "deny": denies})
    path = "/a%252fb;c//d%5ce" * 350
    assert proxy.get(f"{origin.url}{path}%252fSecret99%5cx").reason == "denied_by_rule"
    origin.assert_untouched()
    assert proxy.get(f"{origin.url}{path}%252fSecret100%5cx").status == 200
