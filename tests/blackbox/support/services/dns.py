"""A DNS server that records what it is asked."""

import ipaddress
import socket
import struct
import threading

TYPES = {1: "A", 28: "AAAA"}
CODES = {"SERVFAIL": 2, "NXDOMAIN": 3}


class DnsServer:
    """`records[name]` is a list of addresses, "SERVFAIL", "SILENT", or a function from type to
    any of those."""

    def __init__(self, address=("127.0.0.1", 0)):
        self.records = {}
        self.default = "NXDOMAIN"
        self.queries = []  # of (name, type)
        self.query_ids = []
        self._socket = socket.socket(
            socket.AF_INET6 if ":" in address[0] else socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(address)
        self.address = "%s:%d" % self._socket.getsockname()[:2]
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()
        self._socket.close()

    def _serve(self):
        while (received := self._socket.recvfrom(4096))[0]:
            query, client = received
            if answer := self._answer(query):
                self._socket.sendto(answer, client)

    def _answer(self, query):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1:at + 1 + size].decode("latin-1").lower())
            at += 1 + size
        name, number = ".".join(labels), int.from_bytes(query[at + 1:at + 3], "big")
        kind = TYPES.get(number, number)
        self.queries.append((name, kind))
        self.query_ids.append(query[:2])

        found = self.records.get(name, self.default)
        found = found(kind) if callable(found) else found
        if found == "SILENT":
            return None
        code, addresses = (CODES[found], []) if isinstance(found, str) else (0, found)
        packed = (ipaddress.ip_address(address).packed for address in addresses)
        answers = [struct.pack("!HHHIH", 0xC00C, number, 1, 0, len(data)) + data
                   for data in packed if kind == ("A" if len(data) == 4 else "AAAA")]
        header = query[:2] + struct.pack("!5H", 0x8180 | code, 1, len(answers), 0, 0)
        return header + query[12:at + 5] + b"".join(answers)
