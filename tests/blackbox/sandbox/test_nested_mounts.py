"""A mount namespace that the sandbox makes frees none of the names that Postern has mounted on."""

import os

import pytest
from support import wait_for
from support.repositories import make_project
from support.shell import running, sh, write

# Each way leaves the process in a namespace in which no path leads to the workspace.
REPLACE = """
import ctypes, errno, os, sys
libc = ctypes.CDLL(None, use_errno=True)
way, *names = sys.argv[1:]
NEW_USER, NEW_MOUNTS, EMPTY, DETACH = 0x10000000, 0x20000, 0x100000, 2
def call(number, *arguments):
    return libc.syscall(number, *(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
libc.unshare(NEW_USER | NEW_MOUNTS)
if way == "unmount the root":
    while libc.umount2(b"/", DETACH) == 0:
        pass
elif way == "empty":
    libc.unshare(EMPTY)
elif way == "empty clone":
    flags = (ctypes.c_uint64 * 8)(NEW_MOUNTS | 1 << 37, 0, 0, 0, 17)
    if call(435, flags, 64) > 0:
        os.wait()
        sys.exit()
elif way in ("open_tree", "open_tree_attr"):
    libc.setns(call(428 if way == "open_tree" else 467, -100, b"/usr", 0x8002, 0, 0), NEW_MOUNTS)
elif way == "fsmount":
    context = call(430, b"tmpfs", 0)
    call(431, context, 6, 0, 0, 0)
    libc.setns(call(432, context, 2, 0), NEW_MOUNTS)
for name in names:
    try:
        os.rename(name, name + ".old", src_dir_fd=7, dst_dir_fd=7)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
"""
NESTED = """exec 7< .; bwrap --unshare-user --ro-bind /usr /usr --ro-bind-try /lib /lib \\
    --ro-bind-try /lib64 /lib64 --ro-bind replace.py /replace.py /usr/bin/python3 /replace.py"""
WAYS = ["bubblewrap", "unmount the root", "empty", "empty clone", "open_tree", "open_tree_attr",
        "fsmount"]


@pytest.mark.parametrize("way", WAYS)
def test_nothing_that_is_guarded_can_be_moved_aside(postern, way):
    work = make_project(postern)
    write(work / "replace.py", REPLACE)
    write(work / ".env", "DB_PASSWORD=canary7Qw9eRt4yUi0\n")
    for name in [".envrc", ".vscode/tasks.json", "docs/hidden", "docs/fixed"]:
        write(work / name)
    names = [".git", ".env", ".envrc", ".vscode", "docs"]
    postern.unprivileged()
    before = sorted(os.listdir(work.path))
    start = NESTED if way == "bubblewrap" else "exec 7< .; /usr/bin/python3 replace.py"
    result = sh(postern, f"{start} '{way}' {' '.join(names)}",
                flags=["--hide", "docs/hidden", "--read", "docs/fixed"])
    assert result.stdout.split() == ["EBUSY"] * len(names)
    assert sorted(os.listdir(work.path)) == before


def test_a_setting_that_is_saved_outside_is_as_safe(postern):
    write(postern.work / "replace.py", REPLACE)
    setting = write(postern.work / ".envrc", "old\n")
    with running(postern, f"""
            {{ while ! grep -q new .envrc || ! grep -q '/.envrc ' /proc/self/mountinfo
              do sleep 0.02; done; {NESTED} bubblewrap .envrc > result; }} &"""):
        os.replace(write(postern.work / "draft", "new\n"), setting)
        wait_for(lambda: (postern.work / "result").exists()
                 and (postern.work / "result").read_text() == "EBUSY\n")
    assert setting.read_text() == "new\n"
