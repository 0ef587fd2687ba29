"""The origin receives a secret that a search of the whole sandbox cannot find."""

import base64
import json
import secrets

import pytest
from support import PYTHON, need

# The search is told the canary backwards, or it would find its own arguments. It reads what it can
# outside the system's directories, of which it covers /etc; and all of /proc/PID and its memory.
SEARCH = r"""
import json, os, stat, sys, urllib.request

request = urllib.request.Request("https://api.test/echo", headers={"X-Key": os.environ["KEY"]})
with open("reply", "wb") as file:
    file.write(urllib.request.urlopen(request).read())

needles = [word.encode() for word in sys.argv[1:]]
found, searched = set(), 0

def search(place, data):
    global searched
    searched += 1
    data = data[::-1]
    found.update((place, needle.decode()) for needle in needles if needle in data)

def search_file(path):
    try:
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
                search(path, file.read(1 << 22) or b"")
    except OSError:
        pass

def search_memory(pid):
    try:
        with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", 0) as memory:
            for line in maps:
                start, end = (int(n, 16) for n in line.split()[0].split("-"))
                if line.split()[1].startswith("rw") and end - start < 1 << 26:
                    memory.seek(start)
                    search(f"memory of {pid}", memory.read(end - start))
    except OSError:
        pass

for pid in filter(str.isdigit, os.listdir("/proc")):
    if int(pid) != os.getpid():
        search_memory(pid)
for directory, below, names in os.walk("/"):
    if directory == "/":
        below[:] = set(below) - {"usr", "sys", "opt", "nix", "snap"}
    if directory == "/proc":
        below[:], names = filter(str.isdigit, below), []
    for name in names:
        search_file(os.path.join(directory, name))
print(json.dumps({"found": sorted(found), "searched": searched}))
"""


def source_of(kind, postern, canary):
    if kind == "env":
        postern.env["REAL_KEY"] = canary
        return {"type": "env", "name": "REAL_KEY"}
    path = (postern.work if kind == "file in the workspace" else postern.home) / "key.txt"
    path.write_text(canary + "\n")
    if kind == "command":
        return {"type": "command", "argv": [need("cat"), path]}
    return {"type": "file", "path": path}


@pytest.mark.parametrize("kind", ["env", "file", "file in the workspace", "command"])
def test_the_sandbox_cannot_find_the_secret(postern, origin, kind):
    postern.unprivileged()
    canary, decoy = (f"{word}-{secrets.token_hex(16)}" for word in ("canary", "decoy"))
    spellings = [canary, base64.b64encode(canary.encode()).decode()[:40]]
    (postern.work / "decoy.txt").write_text(decoy)
    result = postern.run(
        PYTHON, "-c", SEARCH, *(word[::-1] for word in [decoy, *spellings]),
        flags=["--env", f"DECOY={decoy}"], allow=["api.test"], policy={"credentials": ["api"]},
        credentials={"api": {"hosts": ["api.test"], "header": "X-Key", "env": "KEY",
                             "source": source_of(kind, postern, canary)}})

    assert result.returncode == 0, result.stderr
    assert origin.requests[0].header("X-Key") == canary
    found = json.loads(result.stdout)["found"]
    assert [place for place, needle in found if needle != decoy[::-1]] == []
    # The decoy shows that the search would have found it.
    places = [place for place, _ in found]
    assert str(postern.work / "decoy.txt") in places
    assert any(place.endswith("/environ") for place in places)

    assert canary not in result.stderr
    for path in postern.state.rglob("*"):
        assert not path.is_file() or canary.encode() not in path.read_bytes(), path
