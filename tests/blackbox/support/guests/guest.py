"""Boots a Linux guest with busybox, curl and socat, and runs commands as root on its console."""

import json
import lzma
import os
import re
import select
import shutil
import stat
import subprocess
import time
from pathlib import Path

from .. import PATIENCE, TOOLS, cannot_run_here, missing, need
from .vsock_device import VsockDevice

BOOT_ARGUMENTS = "console=ttyS0 loglevel=1 panic=-1 reboot=k mitigations=off cryptomgr.notests"
INIT = b"""#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin HOME=/root
mount -t proc proc /proc; mount -t devtmpfs dev /dev
load() { for module in $(cat /modules/$1); do insmod /modules/$module; done; }
load devices
stty -echo -onlcr
echo '<<0>>'
while read -r line; do eval "$line" </dev/null 2>&1; echo "<<$?>>"; done
"""
ON_LEASE = b"""#!/bin/sh
[ $1 = bound ] || exit 0
ip address add $ip/$mask dev $interface && ip route add default via $router &&
mkdir -p /etc && echo nameserver $dns >/etc/resolv.conf
"""
# Like Firecracker's own guest kernels, it has no nft_redir.
MODULES = {"devices": ["virtio_pci", "virtio_net", "vmw_vsock_virtio_transport"],
           "nftables": ["crc32c_generic", "nft_chain_nat", "nft_nat"]}


def _cpio(files):
    directories = {str(parent) for name in files for parent in Path(name).parents} - {"."}
    entries = [(name, stat.S_IFDIR, b"") for name in sorted(directories | {"dev", "proc", "tmp"})]
    entries += [(name, stat.S_IFREG, content) for name, content in files.items()]
    archive = bytearray()
    for inode, (name, kind, content) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        fields = (inode, kind | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (b"070701" + b"%08x" * 13 % fields + name.encode() + b"\0", content):
            archive += part + bytes(-len(part) % 4)
    return archive


def programs_with_libraries(*programs):
    """The content of each file, by its path in a new root."""
    files = {}
    for program in programs:
        files[f"bin/{Path(program).name}"] = Path(program).read_bytes()
        listed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        files |= {path[1:]: Path(path).read_bytes() for path in re.findall(r"(/\S+) \(", listed)}
    return files


def _programs(postern):
    helper = postern.built.with_name("postern-guest")
    assert helper.exists(), f"{helper} is missing: build the target postern-guest"
    return {"init": INIT, "bin/on-lease": ON_LEASE, "bin/postern-guest": helper.read_bytes(),
            **programs_with_libraries(
                need("busybox", "busybox-static"), need("curl"), need("socat"))}


def _modules(root):
    """Each group's files, and a list of them in the order of loading. The rest are built in."""
    paths = {path.name.split(".")[0].replace("-", "_"): path for path in root.rglob("*.ko*")}
    files = {}

    def add(name, order):
        if name not in paths or f"modules/{name}" in files:
            return
        content = paths[name].read_bytes()
        content = lzma.decompress(content) if paths[name].suffix == ".xz" else content
        files[f"modules/{name}"] = content
        for needed in re.search(rb"\0depends=([^\0]*)", content)[1].decode().split(","):
            add(needed.replace("-", "_"), order)
        order.append(name)

    for group, names in MODULES.items():
        order = []
        for name in names:
            add(name, order)
        files[f"modules/{group}"] = " ".join(order).encode()
    return files


class Guest:
    """`boot(tap=, enter=)` or `boot(vsock=)`; then `run` and `output` take a line of shell."""

    def __init__(self, postern):
        self._postern, self._process, self._unread = postern, None, b""
        self.device = None

    def _start(self, command):
        self._process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._read_result(3 * PATIENCE)

    def _write_initramfs(self, modules):
        path = self._postern.root / "initramfs"
        path.write_bytes(_cpio(_programs(self._postern) | modules))
        return path

    def _read_result(self, patience):
        deadline = time.monotonic() + patience
        while not (end := re.search(rb"<<(\d+)>>\n", self._unread)):
            left = max(0, deadline - time.monotonic())
            ready = select.select([self._process.stdout], [], [], left)[0]
            data = self._process.stdout.read(65536) if ready else b""
            assert data, f"the guest has stopped answering:\n{self._unread.decode('latin-1')}"
            self._unread += data
        text, self._unread = self._unread[:end.start()], self._unread[end.end():]
        return int(end[1]), text.decode(errors="replace")

    def run(self, line):
        """The status and the output, with stderr. Variables last from line to line."""
        self._process.stdin.write(line.encode() + b"\n")
        status, text = self._read_result(2 * PATIENCE)
        print(f"guest# {line}\n{text}[{status}]")
        return status, text

    def output(self, line):
        status, text = self.run(line)
        assert status == 0, text
        return text

    def close(self):
        if self._process:
            self._process.kill()
            self._process.communicate()
        if self.device:
            self.device.close()


class QemuGuest(Guest):
    """Debian's cloud kernel, under software emulation."""

    def __init__(self, postern):
        super().__init__(postern)
        self._qemu = need("qemu-system-x86_64", "qemu-system-x86")
        self._kernel = next(TOOLS.glob("kernel/boot/vmlinuz-*"), None)
        if not self._kernel:
            missing("the guests' kernel is missing; ./dev tools unpacks it, on Debian for x86-64")

    def boot(self, tap=None, vsock=None, enter=()):
        if tap:
            devices = ["-netdev", f"tap,id=net,ifname={tap},script=no,downscript=no",
                       "-device", "virtio-net-pci,netdev=net,romfile="]
        else:
            control = self._postern.root / "vhost.sock"
            self.device = VsockDevice(control, vsock)
            devices = ["-chardev", f"socket,id=vsock,path={control}",
                       "-device", "vhost-user-vsock-pci,chardev=vsock"]
        self._start([
            *enter, self._qemu, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
            "-machine", "pc,accel=tcg,memory-backend=ram", "-serial", "stdio", *devices,
            "-object", "memory-backend-memfd,id=ram,size=384M,share=on", "-kernel", self._kernel,
            "-initrd", self._write_initramfs(_modules(TOOLS / "kernel")),
            "-append", BOOT_ARGUMENTS])


class FirecrackerGuest(Guest):
    """The real thing, with a kernel that has virtio, vsock and nftables built in."""

    def __init__(self, postern):
        super().__init__(postern)
        self._firecracker = shutil.which("firecracker")
        self._kernel = os.environ.get("POSTERN_FIRECRACKER_KERNEL")
        if not self._firecracker or not self._kernel:
            cannot_run_here("firecracker")

    def boot(self, tap=None, vsock=None, enter=()):
        initramfs = self._write_initramfs({f"modules/{group}": b"" for group in MODULES})
        config = {
            "boot-source": {"kernel_image_path": self._kernel, "initrd_path": str(initramfs),
                            "boot_args": f"{BOOT_ARGUMENTS} pci=off"},
            "drives": [], "machine-config": {"vcpu_count": 1, "mem_size_mib": 384}}
        if tap:
            config["network-interfaces"] = [{"iface_id": "eth0", "host_dev_name": tap}]
        else:
            config["vsock"] = {"guest_cid": 3, "uds_path": str(vsock)}
        path = self._postern.root / "firecracker.json"
        path.write_text(json.dumps(config))
        self._start([*enter, self._firecracker, "--no-api", "--config-file", path])
