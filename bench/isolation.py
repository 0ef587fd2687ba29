"""A network of the benchmark's own, with only loopback."""

import ctypes
import fcntl
import os
import resource
import socket
import struct
from pathlib import Path

from common import Failure

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
SETTINGS = {
    "ip_unprivileged_port_start": "0",
    # Otherwise each contender's connect() would search past the ports that the others have left.
    "tcp_max_tw_buckets": "0",
    "ip_local_port_range": "10000 65000",
}


def isolate() -> None:
    """Must come before any thread. Root becomes user 1000, so no server changes its user."""
    uid, gid = os.geteuid(), os.getegid()
    try:
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid or 1000} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid or 1000} {gid} 1")
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        for name, value in SETTINGS.items():
            Path("/proc/sys/net/ipv4", name).write_text(value)
    except OSError as error:
        raise Failure(
            f"cannot make a network namespace: {error}. Allow user namespaces (Ubuntu 24.04: sudo "
            "sysctl kernel.apparmor_restrict_unprivileged_userns=0).") from error
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
