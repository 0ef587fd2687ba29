"""A real DNS server, which knows `.test` and asks nobody."""

import re

from .. import need
from .origins import unused_address
from .servers import Server


class Dnsmasq(Server):
    """Each of `settings` is an option without its dashes: `txt-record=a.test,hello`."""

    def __init__(self, directory, *settings):
        self.address, self._log = unused_address(), directory / "server.log"
        self.start(directory, [
            need("dnsmasq"), "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
            "--bind-interfaces", f"--listen-address={self.address}", "--log-queries",
            "--local=/test/", *(f"--{setting}" for setting in settings)], "started")

    @property
    def queries(self):
        """The set of (name, type). It logs a query before it answers."""
        found = re.findall(r"query\[(\S+)\] (\S+) from", self._log.read_text())
        return {(name, kind) for kind, name in found}
