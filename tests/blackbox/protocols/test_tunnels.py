"""Bulk through an uninspected tunnel, which goes by way of the kernel's pipes."""

import contextlib
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PATIENCE
from support.services.origin import echo_bytes
from support.sessions import create

RULE = {"host": "api.test:7000", "protocol": "tcp"}
BULK = random.Random(1).randbytes(6 << 20)


def echoed(tunnel, data):
    def send():
        tunnel.send(data)
        tunnel.half_close()

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        received = tunnel.read_to_end()
        sending.result()
    return received


@pytest.mark.parametrize("exit_flags", [("--listen", "0"), ()], ids=["tcp", "unix"])
def test_bulk_arrives_whole_and_is_counted(postern, origin, exit_flags):
    origin.listen(7000, echo_bytes)
    postern.serve(allow=[RULE])
    assert echoed(create(postern, "s", *exit_flags).tunnel("api.test", 7000), BULK) == BULK
    closed = postern.record("close")
    assert (closed["bytes_out"], closed["bytes_in"]) == (len(BULK), len(BULK))
    assert "reason" not in closed


def test_a_reset_after_bulk_is_no_clean_end(postern, origin):
    received = threading.Event()

    def break_off(connection):
        connection.send(BULK)
        received.wait(PATIENCE)
        connection.reset()

    origin.listen(7000, break_off)
    tunnel = postern.serve(allow=[RULE]).tunnel("api.test", 7000)
    assert tunnel.read(len(BULK)) == BULK
    received.set()
    with pytest.raises(ConnectionResetError):
        tunnel.socket.recv(1)


def test_urgent_data_in_bulk_is_dropped_and_the_rest_goes_on(postern, origin):
    def send(connection):
        connection.send(BULK)
        connection.socket.send(b"!", socket.MSG_OOB)
        connection.send(BULK)

    origin.listen(7000, send)
    assert postern.serve(allow=[RULE]).tunnel("api.test", 7000).read_to_end() == 2 * BULK


def test_bulk_stops_at_the_budget_and_none_of_it_reaches_another_session(postern, origin):
    arrived, over = [], threading.Event()

    def take(connection):
        with contextlib.suppress(OSError):
            while data := connection.read_some():
                arrived.append(len(data))
        over.set()

    origin.listen(7000, take)
    origin.listen(7001, echo_bytes)
    other = postern.serve(daemon={"workers": 1}, allow=[RULE | {"host": "api.test:7001"}],
                          network={"grantable": ["127.0.0.0/8"]})
    spender = create(postern, "s", policy={"allow": [RULE], "budget": {"upload": "2MiB"}})
    with contextlib.suppress(OSError):
        spender.tunnel("api.test", 7000).send(BULK)
    assert postern.record("close")["reason"] == "budget_exceeded"
    assert over.wait(PATIENCE) and sum(arrived) <= 2 << 20
    assert echoed(other.tunnel("api.test", 7001), BULK[::-1]) == BULK[::-1]
