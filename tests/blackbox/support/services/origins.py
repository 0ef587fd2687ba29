"""Makes a test's origins, and the `network` section that leads Postern to them."""

import ipaddress
import itertools

from .git import Repository
from .nginx import Nginx
from .origin import Origin

_addresses = (str(ipaddress.ip_address("127.8.0.1") + n) for n in itertools.count())


def unused_address():
    """A loopback address on which nothing listens."""
    return next(_addresses)


class Origins:
    def __init__(self, directory, pki, dns):
        self._directory, self._pki, self._dns = directory, pki, dns
        self._servers = []
        self.hosts = {}
        self.private = []

    def __call__(self, name, **wiring):
        return self.add(Origin, name, **wiring)

    def nginx(self, name, directives="", **wiring):
        return self.add(
            lambda *start: Nginx(*start, self._directory / name, directives), name, **wiring)

    def git(self, origin, name="repo.git", auth=None):
        return Repository(origin, self._directory / f"{origin.name}.git", name, auth)

    def add(self, kind, name, aliases=(), address=None, identity=None, via="hosts", private=True):
        """Starts `kind(name, address, identity)`. `via` is "hosts", "dns" or None."""
        address = address or unused_address()
        server = kind(name, address, identity or self._pki.issue(name, *aliases, address))
        self._servers.append(server)
        for each in (name, *aliases):
            if via == "hosts":
                self.hosts[each] = address
            elif via == "dns":
                self._dns.records.setdefault(each, []).append(address)
        if private:
            self.private.append(str(ipaddress.ip_network(address)))
        return server

    def network(self):
        return {"hosts": dict(self.hosts), "private": list(self.private),
                "dns": [self._dns.address], "ca_file": str(self._pki.certificate_file)}

    def close(self):
        for server in self._servers:
            server.close()
