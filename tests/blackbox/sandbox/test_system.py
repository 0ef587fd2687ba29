"""What works outside: git's filters, root, devices and 32-bit programs."""

import os
import platform
import shutil
import subprocess
import tarfile

import pytest
from support import PYTHON, need
from support.host import with_mounts
from support.repositories import make_project
from support.shell import program, refusal, sh, write


def append(file, text):
    file.write_text(file.read_text() + text)


def test_the_lfs_filter_and_global_attributes_come_along(postern):
    need("git-lfs")
    work = make_project(postern)
    append(postern.home / ".gitconfig", """
        [filter "lfs"]
        clean = git-lfs clean -- %f
        smudge = git-lfs smudge -- %f
        process = git-lfs filter-process
        required = true""")
    write(postern.config_home / "git/attributes", "*.bin filter=lfs -text\n")
    # Debian's package sets the filter up for everybody.
    flags = ["--hide", "/etc/gitconfig"]
    result = sh(postern, "seq 1000 > big.bin; git add big.bin; git commit -qm Big", flags=flags)
    assert work.git("cat-file", "-p", "HEAD:big.bin").startswith("version https://git-lfs")
    assert "lacks" not in result.stderr


def test_any_other_filter_or_hook_that_would_apply_is_named(postern):
    work = make_project(postern)
    hooks = program(postern.home / "hooks/commit-msg", "true").parent
    append(postern.home / ".gitconfig", """
        [filter "strip"] clean = strip-output canary
        [filter "unused"] clean = cat
        [merge "lock"] driver = merge-locks""")
    assert "lacks" not in sh(postern, "true").stderr
    write(work / "deep/.gitattributes", "*.ipynb\tfilter=strip\n*.lock merge=lock")
    work.git("add", "deep")
    append(postern.home / ".gitconfig", f"\n[core] hooksPath = {hooks}\n")
    notes = sh(postern, "no 'git config --list | grep canary'").stderr
    assert [name for name in ("filter.strip", "filter.unused", "merge.lock", "core.hooksPath")
            if f"lacks your global `{name}`" in notes] == [
                "filter.strip", "merge.lock", "core.hooksPath"]
    work.git("config", "filter.strip.clean", "cat")
    assert "filter.strip" not in sh(postern, "true").stderr


def test_root_can_unpack_an_archive_and_nest_a_sandbox(postern):
    with tarfile.open(postern.work / "foreign.tar", "w") as archive:
        entry = tarfile.TarInfo("file")
        entry.uid = entry.gid = 1001
        archive.addfile(entry)
    work = make_project(postern, unprivileged=False)
    postern.launcher = lambda: [] if os.geteuid() == 0 else with_mounts("true")
    result = sh(postern, f"""
        tar xf foreign.tar; whoami; git add file; git commit -qm Unpack
        {need("bwrap")} --unshare-all --ro-bind / / echo nested
        no test -w /proc/sys/kernel/core_pattern""")
    assert result.stdout.split() == ["root", "nested"]
    assert (work / "file").stat().st_uid == os.geteuid()
    if os.geteuid() == 0:
        nested = postern.run("bwrap", "--unshare-all", "--bind", "/", "/", "--proc", "/proc",
                             "true")
        assert nested.returncode != 0 and "run Postern as an ordinary user" in nested.stderr


def test_a_device_is_passed_only_by_its_own_flag(postern):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse, which stands in for a GPU, can't be opened here")
    opens = f"{PYTHON} -c 'open(\"/dev/fuse\", \"r+b\", 0)'"
    sh(postern, "no test -e /dev/fuse")
    sh(postern, opens, flags=["--device", "/dev/fuse"])
    sh(postern, opens, sandbox={"devices": ["/dev/fuse", {"path": "/dev/none", "optional": True}]})
    for flag in ("--write", "--read"):
        assert "use --device /dev/fuse" in refusal(postern, flags=[flag, "/dev/fuse"])
    (postern.work / "link").symlink_to("/dev/fuse")
    for path in ("/dev", "/dev/none", "/dev/pts", "/dev/tty", "/dev/shm", "/etc/passwd",
                 postern.work / "link"):
        assert f"--device {path}: " in refusal(postern, flags=["--device", path])
    assert "postern.yaml:" in refusal(postern, sandbox={"devices": ["/etc"]})


CALLS_32 = r"""
static int call(int number, int a, int b, int c) {
  int result;
  __asm__ volatile("int $0x80" : "=a"(result) : "a"(number), "b"(a), "c"(b), "d"(c) : "memory");
  return result;
}
static void report(int result) {
  char status = result < 0 ? -result : 0;
  call(4, 1, (int)&status, 1);
}
void _start(void) {
  int vsock[] = {40, 1, 0, 0};
  report(call(359, 2, 1, 0));          /* socket(AF_INET) */
  report(call(359, 40, 1, 0));         /* socket(AF_VSOCK) */
  report(call(102, 1, (int)vsock, 0)); /* the same through socketcall */
  report(call(102, 8, (int)vsock, 0)); /* and socketpair */
  report(call(425, 0, 0, 0));          /* io_uring_setup */
  report(call(288, -1, 0, 0));         /* keyctl */
  report(call(54, 0, 0x5412, 0));      /* ioctl(TIOCSTI) */
  report(call(435, 0, 0, 0));          /* clone3 */
  report(call(467, -100, 0, 2));       /* open_tree_attr(OPEN_TREE_NAMESPACE) */
  report(call(38, (int)"draft", (int)".env", 0)); /* rename onto a mounted copy */
  call(1, 0, 0, 0);
}
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are for x86")
def test_32_bit_programs_run_under_the_same_filter(postern):
    compiler = shutil.which("gcc") or need("clang")
    binary = postern.work / "calls"
    subprocess.run([compiler, "-m32", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector",
                    "-o", binary, write(postern.root / "calls.c", CALLS_32)], check=True)
    write(postern.work / ".env", "A=old\n")
    write(postern.work / "draft", "A=new\n")
    result = sh(postern, "./calls | od -An -tu1; cat .env")
    assert result.stdout.split() == "0 1 1 1 1 1 1 38 22 0 A=new".split()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the library is for x86")
def test_the_32_bit_c_library_runs(postern):
    assert "GNU C Library" in sh(postern, need("/lib32/libc.so.6", "libc6-i386")).stdout


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_env_source_loses_its_final_line_end(postern, origin, end):
    config = {"policy": {"allow": [origin.name], "credentials": ["key"]}, "credentials": {
        "key": {"hosts": [origin.name], "env": "KEY", "source": {"type": "env", "name": "REAL"}}}}
    sh(postern, f'{need("curl")} -fsS -H "Authorization: Bearer $KEY" {origin.url}',
       env={"REAL": "made-up-secret" + end}, **config)
    assert origin.requests[0].header("Authorization") == "Bearer made-up-secret"
    assert "is empty" in refusal(postern, env={"REAL": end}, **config)
