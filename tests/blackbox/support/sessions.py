"""Sessions of a running daemon, made as a user makes them."""

import json

from .proxy import Proxy


def create(postern, name, *flags, policy=None):
    """Runs `session create`, with a Unix socket unless `flags` has `--listen`. Gives a Proxy."""
    if "--listen" not in flags:
        flags += ("--unix", postern.root / f"{name}.sock")
    if policy is not None:
        flags += ("--policy", "-")
    session = json.loads(
        postern.output("session", "create", name, *flags, "--json", input=json.dumps(policy)))
    return Proxy(postern, session["details"]["listen"], session=name)


def update(postern, name, policy):
    return postern.cli("session", "update", name, "--policy", "-", input=json.dumps(policy))


def names(postern):
    return sorted(session["name"] for session in postern.json("session", "list"))
