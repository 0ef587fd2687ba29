"""`run --publish` and `run --host-port`. The host here is the tests' own network namespace."""

import re
import socket
import subprocess

import pytest
from support import PATIENCE, PYTHON, wait_for
from support.services.origin import echo_bytes

# Each server answers with the length of what it was sent, once that has ended.
SERVERS = """
import socket, threading
def serve(listener):
    while True:
        with listener.accept()[0] as client:
            client.sendall(b"%d" % len(client.makefile("rb").read()))
for listener in (socket.create_server(("127.0.0.1", 3000)),
                 socket.create_server(("::1", 3001), family=socket.AF_INET6)):
    threading.Thread(target=serve, args=[listener], daemon=True).start()
print("ready", flush=True)
input()
"""


def exchange(port, data, address="127.0.0.1"):
    with socket.create_connection((address, port), PATIENCE) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


def is_closed(port, address="127.0.0.1"):
    with socket.socket() as client:
        return client.connect_ex((address, port)) != 0


def test_publish(postern):
    pipe = subprocess.PIPE
    process = postern.start(
        "run", "--name", "dev", "--publish", "3000", "--publish", "0:3001",
        "--publish", "3902:3002", "--", PYTHON, "-c", SERVERS,
        stdin=pipe, stdout=pipe, stderr=pipe, text=True)
    chosen = int(re.search(r"port 3001 is published on 127.0.0.1:(\d+)",
                           process.stderr.readline())[1])
    assert process.stdout.readline() == "ready\n"
    assert exchange(3000, bytes(3 << 20)) == b"3145728"
    for size in range(20):
        assert exchange(chosen, bytes(size)) == b"%d" % size
    with pytest.raises(OSError):
        exchange(3902, b"nothing listens there")
    assert is_closed(3000, "127.0.0.2") and is_closed(3001)
    assert f"3000:3000 {chosen}:3001 3902:3002" in str(postern.record("session"))

    postern.output("session", "end", "dev")
    wait_for(lambda: is_closed(3000))
    process.communicate("\n", PATIENCE)
    assert process.returncode == 0


@pytest.mark.parametrize("flags", [[], ["--no-capture"]])
def test_host_port(postern, origins, flags):
    host = origins("host.test", address="127.0.0.1", via=None, private=False)
    for port in (5432, 5433, 5434):
        host.listen(port, echo_bytes)
    result = postern.run(PYTHON, "-c", """if True:
        import socket
        for port in (5432, 5433, 5434):
            try:
                client = socket.create_connection(("localhost", port))
                client.sendall(b"\\0ping")
                print(client.recv(5)[1:].decode())
            except OSError:
                print("closed")
        """, flags=[*flags, "--host-port", "5432", "--host-port", "5434",
                    "--deny", "127.0.0.1:5434"])
    assert result.stdout.split()[:2] == ["ping", "closed"] and result.stdout.count("ping") == 1
    assert [connection.port for connection in host.connections] == [5432]
    tunnel = postern.record("tunnel", host="127.0.0.1", port=5432, decision="allow")
    assert postern.record("close", id=tunnel["id"])["bytes_out"] == 5


def test_bad_ports(postern):
    with socket.create_server(("127.0.0.1", 3903)):
        for flags, cause in (
                ("--publish 3903", "--publish: cannot listen on 127.0.0.1:3903"),
                ("--publish 0.0.0.0:80:80", "is not PORT or HOST_PORT:PORT"),
                ("--publish 8080:1022", "Postern has port 1022"),
                ("--host-port 70000", "is not a port"),
                ("--publish 3000 --host-port 3000", "both name port 3000")):
            result = postern.run("true", flags=flags.split())
            assert result.returncode == 125 and cause in result.stderr, flags


def test_ports_of_the_config(postern, origins, tmp_path):
    host = origins("host.test", address="127.0.0.1", via=None, private=False)
    for port in (5432, 5433):
        host.listen(port, echo_bytes)
    config = tmp_path / "ports.yaml"
    config.write_text("sandbox:\n  publish: [3000, '3904:3001']\n  host_ports: 5432\n")
    result = postern.cli("run", "--config", config, "--host-port", "5433", "--publish", "3000",
                         "--", PYTHON, "-c", """if True:
        import socket
        for port in (5432, 5433):
            client = socket.create_connection(("localhost", port))
            client.sendall(b"\\0ping")
            print(client.recv(5)[1:].decode())
        """)
    assert result.stdout.split() == ["ping", "ping"]
    assert "3000:3000 3904:3001'" in str(postern.record("session"))
    assert postern.record("tunnel", port=5432)["decision"] == "allow"

    assert "ports.yaml:3" in postern.output("explain", "--config", config, "127.0.0.1:5432")

    for keys, cause in (("publish: [1, http]", "'http' is not PORT or HOST_PORT:PORT"),
                        ("publish: ['80:1', '80:2']", "port 80 of the host leads to port 1"),
                        ("host_ports: [53]", "Postern has port 53"),
                        ("publish: 80\n  host_ports: 80", "both name port 80")):
        config.write_text(f"sandbox:\n  {keys}\n")
        result = postern.cli("check", "--config", config)
        assert result.returncode != 0 and "ports.yaml:2" in result.stderr, keys
        assert cause in result.stderr
