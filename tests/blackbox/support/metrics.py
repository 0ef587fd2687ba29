"""A daemon's metrics and probes."""

import re
import socket

from .control import Control
from .protocols.wire import Connection

PORT = {"daemon": {"metrics": "127.0.0.1:0"}}


def metrics_port(daemon):
    return int(re.search(r"metrics on 127.0.0.1:(\d+)", daemon.log.read_text())[1])


def scrape(port, path, method="GET"):
    with Connection(socket.create_connection(("127.0.0.1", port)), "postern") as connection:
        return connection.request(method, path)


def parse(text):
    """By name, without `postern_`, and then the labels' values."""
    return {(name, *re.findall(r'"([^"]*)"', labels)): float(value)
            for name, labels, value in re.findall(r"^postern_(\w+)(\S*) (\S+)$", text, re.M)}


def samples(postern):
    return parse(Control(postern).call("GET", "/v1/metrics").text)


def counted(postern, name):
    """Those of one metric that are not zero, by their labels' values."""
    return {key[1:]: value for key, value in samples(postern).items() if key[0] == name and value}
