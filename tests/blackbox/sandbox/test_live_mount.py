"""`session mount`."""

import os
import subprocess

import pytest
from support import PATIENCE, need, wait_for
from support.live import LiveRun, live_run
from support.repositories import make_project
from support.shell import write

from .test_nested_mounts import REPLACE

SECRET = "DB_PASSWORD=canary7Qw9eRt4yUi0\n"
AS_AUTHOR = ["-c", "user.name=A", "-c", "user.email=a@a.test", "-c", "safe.directory=*"]


def git(postern, directory, *arguments):
    return subprocess.run(["git", *AS_AUTHOR, *arguments], cwd=directory, env=postern.env,
                          check=True, capture_output=True, text=True).stdout


def other_repository(postern, place):
    write(place / "code", "old\n")
    write(place / ".vscode/tasks.json", "{}\n")
    git(postern, place, "init", "-q")
    git(postern, place, "add", ".")
    git(postern, place, "commit", "-qm", "first")
    write(place / ".env", SECRET)
    return place


@pytest.mark.parametrize("where", ["beside", "home"])
def test_read_only(postern, where):
    data = postern.home / "sets/data" if where == "home" else postern.root / "data"
    write(data / "rows", "1 2 3\n")
    write(data / "deep/.env", SECRET)
    write(data / "private/key", "hidden")
    write(data / "a.pem", "hidden")
    single = write(data.parent / "single", "one\n")
    postern.unprivileged()
    with live_run(postern, "--hide", "private", "--hide", "*.pem") as run:
        assert "No such file" in run.first(f"cat {data}/rows")
        assert run.must("mount", data.name, cwd=data.parent) == f"dev: mounted {data}, read-only\n"
        seen = run.first(f"cd {data}; cat rows deep/.env a.pem; ls private; touch new")
        assert "1 2 3\nDB_PASSWORD=" in seen and "Read-only file system" in seen
        assert "canary" not in seen and "hidden" not in seen and "key" not in seen
        nested = run.first(f"""{need('unshare', 'util-linux')} -Urm sh -c 'echo nested
            umount deep/.env; mount -o remount,bind,rw .; cat deep/.env; touch new'""")
        assert "nested" in nested and "canary" not in nested and not (data / "new").exists()
        assert "already" in run.must("mount", data)
        run.must("mount", single)
        assert run.first(f"cat {single}") == "one\n"
        assert run.details()["mounted"] == f"{data} (read-only), {single} (read-only)"
        assert [(record["path"], record["access"]) for record in postern.audit("change")] == [
            (str(data), "read-only"), (str(single), "read-only")]

        run.must("mount", data, "--write")
        assert "canary" not in run.first(f"cd {data}; cat deep/.env; echo 4 >> rows")
        assert (data / "rows").read_text() == "1 2 3\n4\n"
        assert "sandbox's own home" not in run.end()


@pytest.mark.parametrize("fuse", [True, False])
def test_a_writable_repository_is_guarded(postern, fuse):
    make_project(postern, unprivileged=not fuse)
    other = other_repository(postern, postern.root / "other")
    if not fuse:
        postern.without_fuse()
    with live_run(postern) as run:
        run.must("mount", other, "--write")
        seen = run.first(f"""cd {other}; cat .env; echo new > code
            git {' '.join(AS_AUTHOR[:4])} commit -qam second; git status --short
            echo evil > .vscode/tasks.json; echo evil > .git/hooks/pre-commit
            git config core.fsmonitor evil""")
        assert "DB_PASSWORD=" in seen and "canary" not in seen and ".env" not in seen
        assert (other / "code").read_text() == "new\n"

        # A file that is saved outside is covered again.
        os.replace(write(postern.root / "draft", SECRET + "MORE=1\n"), other / ".env")
        wait_for(lambda: f" {other}/.env " in run.first("cat /proc/self/mountinfo"))
        wait_for(lambda: "MORE" in run.first("cat .env"))
        assert "canary" not in run.first("cat .env")
        assert "held back" in run.end()
    assert git(postern, other, "log", "--format=%s").split() == ["second", "first"]
    assert (other / ".vscode/tasks.json").read_text() == "{}\n"
    assert not (other / ".git/hooks/pre-commit").exists()
    assert "evil" not in (other / ".git/config").read_text()
    assert "evil" in postern.output("changes", "diff")


def test_a_namespace_from_before_frees_no_name(postern):
    other = other_repository(postern, postern.root / "other")
    other_repository(postern, other / "sub/inner")
    write(other / "docs/hidden")
    # It gets the directory only once it is in its namespace, and the mount is there.
    write(postern.work / "replace.py", REPLACE.replace("for name in names:", """
import socket
listener = socket.socket(socket.AF_UNIX)
listener.bind("\\0way")
listener.listen()
print("waits", flush=True)
os.dup2(socket.recv_fds(listener.accept()[0], 1, 1)[1][0], 7)
for name in names:"""))
    write(postern.work / "give.py", """import socket
client = socket.socket(socket.AF_UNIX)
client.connect("\\0way")
socket.send_fds(client, [b"x"], [0])
""")
    names = [".git", ".env", ".vscode", "docs", "sub"]
    with live_run(postern, "--hide", "hidden") as run:
        early = postern.start("session", "exec", "dev", "/usr/bin/python3", "replace.py", "stay",
                              *names, stdout=subprocess.PIPE, text=True)
        assert early.stdout.readline() == "waits\n"
        run.must("mount", other, "--write")
        assert run.first(f"/usr/bin/python3 -c 'import os; os.dup2(os.open(\"{other}\", 0), 0); "
                         "exec(open(\"give.py\").read())'") == ""
        assert early.communicate(timeout=PATIENCE)[0].split() == ["EBUSY"] * len(names)


def test_posterns_own_files_stay_out_of_reach(postern):
    kept = postern.root / "kept"
    postern.state, postern.config_file = kept / "state", write(kept / "postern.yaml")
    postern.env["POSTERN_STATE_DIR"] = str(postern.state)
    with live_run(postern) as run:
        run.must("mount", kept, "--write")
        seen = run.first(f"cd {kept}; ls -A state; echo >> postern.yaml; touch new")
        assert seen.count("\n") == 1 and "Read-only file system" in seen
        assert (kept / "new").exists()


def test_what_is_refused(postern):
    work, root = make_project(postern, unprivileged=False), postern.root
    hooks = write(root / "tools/hooks/pre-commit").parent
    git(postern, work.path, "config", "core.hooksPath", str(hooks))
    write(root / "hidden/file")
    write(root / "plain/file")
    write(work / "docs/file")
    os.symlink(root / "plain", work / "link")
    linked = other_repository(postern, root / "linked")
    os.symlink(work / "docs/file", linked / ".envrc")
    with live_run(postern, "--hide", root / "hidden") as run:
        before = run.first("cat /proc/self/mountinfo")
        for arguments, cause in (
                ([root / "absent"], "does not exist"),
                ([postern.home], "contains the home directory"),
                (["/run"], "would replace the sandbox's own"),
                ([postern.state / "audit"], "Postern keeps the"),
                ([postern.config_file, "--write"], "Postern keeps the config"),
                ([root / "hidden/file"], "is hidden"),
                ([work / "link"], "symbolic link that a sandbox could have made"),
                ([work / "docs"], f"restart it with --read {work / 'docs'}"),
                ([root / "tools", "--write"], f"the host runs {hooks}"),
                ([linked, "--write"], f"the host runs {linked}/.envrc")):
            result = run.change("mount", *arguments)
            assert result.returncode == 1 and cause in result.stderr, arguments
        assert run.first("cat /proc/self/mountinfo") == before and postern.audit("change") == []


def test_under_review_nothing_becomes_writable(postern):
    data = write(postern.root / "data/file", "text\n").parent
    with live_run(postern, "--review") as run:
        assert "--review could not hold" in run.change("mount", data, "--write").stderr
        run.must("mount", data)
        assert run.first(f"cat {data}/file") == "text\n"


def test_the_rest_of_the_repository_can_become_writable(postern):
    top = other_repository(postern, postern.root / "mono")
    for name in ("web/file", "api/file"):
        write(top / name, "old\n")
    git(postern, top, "add", "web", "api")
    write(top / "api/.env", SECRET)
    with live_run(postern, cwd=top / "web") as run:
        assert "would cover" in run.change("mount", top, "--write").stderr
        run.must("mount", top / "api", "--write")
        seen = run.first(f"""echo new > ../api/file; cat ../api/.env; git add ../api
            git {' '.join(AS_AUTHOR[:4])} commit -qm second""")
        assert "DB_PASSWORD=" in seen and "canary" not in seen
    assert git(postern, top, "show", "HEAD:api/file") == "new\n"
    assert "api/.env" not in git(postern, top, "ls-files")


def test_what_was_asked_for_read_only_stays_so(postern):
    top = other_repository(postern, postern.root / "mono")
    names = ["api/file", "api/prod/file", "both/file", "lib/file", "lib/old/file"]
    for name in ["web/file", *names]:
        write(top / name, "old\n")
    with live_run(postern, cwd=top / "web") as run:
        postern.configure(sandbox={"write": [top / "api", top / "both"],
                                   "read": [top / "api/prod", top / "web/../both"]})
        run.must("reload")
        run.must("mount", top / "lib/old")
        run.must("mount", top / "lib", "--write")
        run.first(f"for name in {' '.join(names)}; do echo new > ../$name; done")
    assert [name for name in names if (top / name).read_text() == "new\n"] == [
        "api/file", "lib/file"]


def test_a_link_at_the_mount_point_is_not_followed(postern):
    data = write(postern.home / "sets/data/file", "text\n").parent
    single = write(postern.home / "single", "text\n")
    with live_run(postern) as run:
        run.first(f"ln -s {postern.work} ~/sets; ln -s {postern.work}/made ~/single")
        for path in (data, single):
            assert "something else has the name" in run.change("mount", path).stderr
        assert list(postern.work.iterdir()) == []


def test_a_killed_run_leaves_nothing_behind(postern):
    other = other_repository(postern, postern.root / "other")
    early, late = (write(postern.home / name, "text\n") for name in ("early.rc", "late.rc"))
    run = LiveRun(postern, ["--read", early], None, "sh", {})
    run.must("mount", other, "--write")
    run.must("mount", late)
    run.first(f"echo evil > {other}/.envrc")
    assert len(list(postern.state.glob("homes/*/*/*.rc"))) == 2
    run.process.kill()
    wait_for(lambda: not (other / ".envrc").exists())
    wait_for(lambda: not list(postern.state.glob("homes/*/*/*.rc")))
    assert (other / ".env").read_text() == SECRET
