"""Puts each test process into a network namespace that has only `lo`, and gives it FUSE."""

import contextlib
import ctypes
import fcntl
import os
import resource
import socket
import stat
import struct
import tempfile
from pathlib import Path

import pytest

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
FUSE = Path("/dev/fuse")
PR_CAP_AMBIENT, AMBIENT_RAISE, AMBIENT_CLEAR_ALL = 47, 2, 4
CAP_NET_ADMIN, CAP_SYS_ADMIN = 12, 21
CAPABILITY_VERSION_3 = 0x20080522
SIOCSIFFLAGS, IFF_UP = 0x8914, 1

libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _ambient(operation, capability=0):
    _check(libc.prctl(PR_CAP_AMBIENT, *map(ctypes.c_ulong, (operation, capability, 0, 0))))


def _enter_user_namespace():
    uid, gid = os.geteuid(), os.getegid()
    _check(libc.unshare(CLONE_NEWUSER))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    # xdist's workers have threads, so they can't do the above and must inherit its effect.
    header, sets = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    _check(libc.capget(header, sets))
    sets[2] = 1 << CAP_NET_ADMIN | 1 << CAP_SYS_ADMIN  # the inheritable set
    _check(libc.capset(header, sets))
    _ambient(AMBIENT_RAISE, CAP_NET_ADMIN)
    _ambient(AMBIENT_RAISE, CAP_SYS_ADMIN)


def _mount(source, target, kind, flags):
    _check(libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None))


def _open_fuse_to_all():
    """Gives /dev/fuse the mode that distributions do, in a mount namespace of the tests' own."""
    if not FUSE.is_char_device() or FUSE.stat().st_mode & 0o006 == 0o006:
        return
    _check(libc.unshare(CLONE_NEWNS))
    _mount("none", "/", None, MS_REC | MS_SLAVE)
    with tempfile.TemporaryDirectory() as directory:
        _mount("tmpfs", directory, b"tmpfs", 0)
        try:
            node = Path(directory) / "fuse"
            os.mknod(node, stat.S_IFCHR, FUSE.stat().st_rdev)
            node.chmod(0o666)
            _mount(node, FUSE, None, MS_BIND)
        finally:
            _check(libc.umount(os.fsencode(directory)))


def without_fuse():
    """What goes in front of a command so that it can mount no FUSE file system."""
    if not FUSE.exists():
        return []
    own = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    drop = "" if os.geteuid() == 0 else "setpriv --ambient-caps=-all --inh-caps=-all"
    return ["unshare", "--mount", *own, "sh", "-ec",
            f'mount --bind /dev/null {FUSE}; exec {drop} "$@"', "sh"]


def prepare():
    """Cuts pytest's first process off the network, before it has threads or workers."""
    try:
        if libc.unshare(CLONE_NEWNET) != 0:
            _enter_user_namespace()
            _check(libc.unshare(CLONE_NEWNET))
        else:
            with contextlib.suppress(PermissionError):  # root of a user namespace makes no nodes
                _open_fuse_to_all()
    except OSError as error:
        raise pytest.UsageError(
            f"cannot make a network namespace for the tests: {error}. Run them as root, or allow "
            "user namespaces (Ubuntu 24.04: sudo sysctl "
            "kernel.apparmor_restrict_unprivileged_userns=0).") from error


def enter_network_namespace():
    """Gives the calling thread, and whatever it starts, a loopback network of its own."""
    _check(libc.unshare(CLONE_NEWNET))
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    _ambient(AMBIENT_CLEAR_ALL)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
