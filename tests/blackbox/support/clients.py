"""What the tests of real clients share."""

from . import TOOLS, need

# For `behind`: lets a sandbox see what `./dev tools` installs.
WITH_TOOLS = {"sandbox": {"read": [str(TOOLS)]}}


def stdout_of(result):
    assert result.returncode == 0, f"{result.stdout}{result.stderr}"
    return result.stdout


def need_new_node():
    """A Node that obeys NODE_USE_ENV_PROXY, which Debian's does not."""
    return need(str(TOOLS / "conda/bin/node"), "nodejs")


def assert_inspected(postern, host):
    """Postern read requests to the host, and allowed them all."""
    records = postern.audit("request", host=host)
    assert records and all(r["decision"] == "allow" and r["inspected"] for r in records), records
