"""A stand-in for Firecracker's vsock device, which QEMU attaches through vhost-user.

The guest runs its real virtio-vsock driver, and this machine's AF_VSOCK is never used. As
Firecracker documents, a connection to port P goes to the Unix socket UDS_PATH_P, a missing listener
means a reset, and neither side's half-close reaches the other.
"""

import collections
import contextlib
import mmap
import os
import select
import socket
import struct
import threading

GET_FEATURES, SET_MEM_TABLE, SET_VRING_NUM, SET_VRING_ADDR, GET_VRING_BASE = 1, 5, 8, 9, 11
SET_VRING_KICK, SET_VRING_CALL, GET_PROTOCOL_FEATURES, GET_CONFIG = 12, 13, 15, 24
VERSION_1, PROTOCOL_FEATURES, HAS_CONFIG = 1 << 32, 1 << 30, 1 << 9

HOST_CID, GUEST_CID, STREAM, BUFFER_BYTES = 2, 3, 1, 64 * 1024
REQUEST, RESPONSE, RESET, SHUTDOWN, DATA, CREDIT_UPDATE, CREDIT_REQUEST = range(1, 8)
BOTH_DIRECTIONS = 3
HEADER = struct.Struct("<QQIIIHHIII")


class Memory:
    def __init__(self, table, fds):
        self._regions = []
        for number, fd in enumerate(fds):
            guest, size, qemu, offset = struct.unpack_from("<4Q", table, 8 + 32 * number)
            view = memoryview(mmap.mmap(fd, offset + size))[offset:]
            self._regions.append(({"guest": guest, "qemu": qemu}, view))
            os.close(fd)

    def at(self, space, address, size):
        for starts, view in self._regions:
            if 0 <= address - starts[space] < len(view):
                return view[address - starts[space]:][:size]
        raise ValueError(f"{address:#x} is outside the guest's memory")


class Ring:
    """A split virtqueue. Indexes go through typed views, so that each is one load or store."""

    def __init__(self):
        self.size, self.taken, self.kick, self.call, self._available = 0, 0, None, None, None

    def place(self, memory, descriptors, used, available):
        self._memory = memory
        self._descriptors = memory.at("qemu", descriptors, 16 * self.size)
        self._used = memory.at("qemu", used, 4 + 8 * self.size)
        self._available = memory.at("qemu", available, 4 + 2 * self.size).cast("H")

    def peek(self):
        """The buffers of the next chain, or None."""
        if self._available is None or self._available[1] == self.taken:
            return None
        buffers, index, more = [], self._available[2 + self.taken % self.size], True
        while more:
            address, size, flags, index = struct.unpack_from("<QIHH", self._descriptors, 16 * index)
            buffers.append(self._memory.at("guest", address, size))
            more = flags & 1
        return buffers

    def give_back(self, written):
        slot = self.taken % self.size
        struct.pack_into("<II", self._used, 4 + 8 * slot, self._available[2 + slot], written)
        self.taken = (self.taken + 1) % 65536
        self._used.cast("H")[1] = self.taken
        os.eventfd_write(self.call, 1)


class Link:
    def __init__(self, sock):
        self.socket, self.unsent = sock, b""
        self.forwarded = self.received = self.guest_limit = 0
        self.host_ended = self.guest_closed = False

    def credit(self):
        return self.guest_limit - self.received


class VsockDevice:
    def __init__(self, control_path, uds_path):
        self._uds_path, self._server = uds_path, socket.socket(socket.AF_UNIX)
        self._server.bind(str(control_path))
        self._server.listen()
        self._rings = self._to_guest, self._from_guest = Ring(), Ring()
        self.links, self._notices = {}, collections.deque()
        self._closing, self._resetting = False, False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def reset_connections(self):
        """What a snapshot does to the guest."""
        self._resetting = True

    def close(self):
        self._closing = True
        self._thread.join()
        self._server.close()
        for ports in list(self.links):
            self._reset(ports)

    def _run(self):
        while not select.select([self._server], [], [], 0.05)[0]:
            if self._closing:
                return
        with self._server.accept()[0] as qemu, contextlib.suppress(ConnectionError):
            while not self._closing:
                kicks = [ring.kick for ring in self._rings if ring.kick]
                links = self.links.values()
                hungry = [link.socket for link in links if self._to_guest.peek()
                          and link.credit() > 0 and not link.host_ended]
                stuck = [link.socket for link in links if link.unsent]
                ready = select.select([qemu, *kicks, *hungry], stuck, [], 0.05)[0]
                for kick in set(kicks) & set(ready):
                    os.eventfd_read(kick)
                if qemu in ready:
                    self._answer(qemu)
                else:
                    self._move_packets()

    def _answer(self, qemu):
        head, fds, _, _ = socket.recv_fds(qemu, 12, 8)
        if not head:
            raise ConnectionResetError
        kind, _, size = struct.unpack("<III", head)
        body = qemu.recv(size, socket.MSG_WAITALL) if size else b""
        ring, reply = self._rings[body[0] % 2] if body else None, None
        if kind == GET_FEATURES:
            reply = struct.pack("<Q", VERSION_1 | PROTOCOL_FEATURES)
        elif kind == GET_PROTOCOL_FEATURES:
            reply = struct.pack("<Q", HAS_CONFIG)
        elif kind == GET_CONFIG:
            reply = body[:12] + struct.pack("<Q", GUEST_CID)
        elif kind == GET_VRING_BASE:
            reply = body[:4] + struct.pack("<I", ring.taken)
        elif kind == SET_MEM_TABLE:
            self._memory = Memory(body, fds)
        elif kind == SET_VRING_NUM:
            ring.size = struct.unpack("<II", body)[1]
        elif kind == SET_VRING_ADDR:
            ring.place(self._memory, *struct.unpack_from("<3Q", body, 8))
        elif kind in (SET_VRING_KICK, SET_VRING_CALL) and fds:
            setattr(ring, "kick" if kind == SET_VRING_KICK else "call", fds[0])
        if reply is not None:
            qemu.sendall(struct.pack("<III", kind, 5, len(reply)) + reply)

    def _move_packets(self):
        while buffers := self._from_guest.peek():
            packet = b"".join(buffers)
            self._from_guest.give_back(0)
            self._take(packet)
        resetting, self._resetting = self._resetting, False
        for ports, link in list(self.links.items()):
            try:
                self._flush(ports, link)
                if resetting or link.guest_closed and not link.unsent:
                    self._reset(ports)
                else:
                    self._fill(ports, link)
            except ConnectionError:
                self._reset(ports)
        self._send_notices()

    def _take(self, packet):
        _, cid, own_port, port, size, _, op, flags, room, read = HEADER.unpack_from(packet)
        ports = (port, own_port)
        if op == REQUEST and cid == HOST_CID:
            sock = socket.socket(socket.AF_UNIX)
            self.links[ports] = Link(sock)
            if sock.connect_ex(f"{self._uds_path}_{port}") != 0:
                return self._reset(ports)
            sock.setblocking(False)
            self._notices.append((ports, RESPONSE, 0))
        link = self.links.get(ports)
        if op == RESET or not link:
            return self._reset(ports, tell=op != RESET)
        link.guest_limit = room + read
        if op == DATA:
            link.unsent += packet[HEADER.size:][:size]
        elif op == CREDIT_REQUEST:
            self._notices.append((ports, CREDIT_UPDATE, 0))
        elif op == SHUTDOWN and flags == BOTH_DIRECTIONS:
            link.guest_closed = True

    def _flush(self, ports, link):
        with contextlib.suppress(BlockingIOError):
            if link.unsent:
                sent = link.socket.send(link.unsent)
                link.unsent, link.forwarded = link.unsent[sent:], link.forwarded + sent
                self._notices.append((ports, CREDIT_UPDATE, 0))

    def _fill(self, ports, link):
        self._send_notices()
        with contextlib.suppress(BlockingIOError):
            while not self._notices and not link.host_ended and link.credit() > 0 and (
                    buffers := self._to_guest.peek()):
                data = link.socket.recv(min(link.credit(), sum(map(len, buffers)) - HEADER.size))
                link.received += len(data)
                link.host_ended = not data
                self._send(ports, *((DATA, 0, data) if data else (SHUTDOWN, BOTH_DIRECTIONS)))

    def _reset(self, ports, tell=True):
        if link := self.links.pop(ports, None):
            link.socket.close()
        if tell:
            self._notices.append((ports, RESET, 0))

    def _send_notices(self):
        while self._notices and self._to_guest.peek():
            self._send(*self._notices.popleft())

    def _send(self, ports, op, flags, data=b""):
        forwarded = self.links[ports].forwarded if ports in self.links else 0
        rest = HEADER.pack(HOST_CID, GUEST_CID, *ports, len(data), STREAM, op, flags,
                           BUFFER_BYTES, forwarded) + data
        for buffer in self._to_guest.peek():
            piece, rest = rest[:len(buffer)], rest[len(buffer):]
            buffer[:len(piece)] = piece
        self._to_guest.give_back(HEADER.size + len(data))
