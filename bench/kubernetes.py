#!/usr/bin/python3
"""Measures one Kubernetes node: how soon it follows the API server, and what its listener costs.

It needs openssl, and the etcd and kube-apiserver of `./dev tools`. Pods are loopback addresses.
"""

import base64
import contextlib
import http.client
import json
import os
import shutil
import socket
import ssl
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import (KIB, PATIENCE, Failure, cpu_seconds, exit_with, make_parser, positive,
                    process_tree, resident_kib, scratch_directory)

IP_BIND_ADDRESS_NO_PORT = 24
TOKEN = "made-up-token-for-the-benchmark"
PODS = "/api/v1/namespaces/default/pods"
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def until_it_works(attempt: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            attempt()
            return
        except (OSError, AssertionError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def start(stack: contextlib.ExitStack, root: Path, *command: object) -> "subprocess.Popen[bytes]":
    process = subprocess.Popen(list(map(str, command)), cwd=root, stdout=subprocess.DEVNULL,
                               stderr=subprocess.DEVNULL, env={"PATH": os.environ["PATH"]})
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


class ApiServer:
    def __init__(self, stack: contextlib.ExitStack, root: Path) -> None:
        self.port, etcd = free_port(), f"http://127.0.0.1:{free_port()}"
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-subj", "/CN=api", "-addext", "subjectAltName=IP:127.0.0.1",
             "-keyout", "api.key", "-out", "api.pem"], cwd=root, check=True, capture_output=True)
        (root / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
        start(stack, root, "etcd", f"--listen-client-urls={etcd}",
              f"--advertise-client-urls={etcd}",
              f"--listen-peer-urls=http://127.0.0.1:{free_port()}")
        start(stack, root, "kube-apiserver", f"--etcd-servers={etcd}", "--watch-cache=false",
              "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
              f"--secure-port={self.port}", "--endpoint-reconciler-type=none",
              "--tls-cert-file=api.pem", "--tls-private-key-file=api.key",
              "--token-auth-file=tokens.csv", "--service-account-issuer=https://127.0.0.1",
              "--service-account-key-file=api.pem", "--service-account-signing-key-file=api.key")
        self.connection = http.client.HTTPSConnection(
            "127.0.0.1", self.port, context=ssl.create_default_context(cafile=root / "api.pem"))
        until_it_works(self.add_account)

    def add_account(self) -> None:
        self.connection.close()
        self.call("POST", "/api/v1/namespaces/default/serviceaccounts",
                  {"metadata": {"name": "default"}})

    def call(self, method: str, path: str, document: object = None) -> Any:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self.connection.request(method, path, json.dumps(document).encode() if document else None,
                                {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind})
        reply = self.connection.getresponse()
        body = json.load(reply)
        assert reply.status < 300, body
        return body


class Node:
    def __init__(self, stack: contextlib.ExitStack, root: Path, binary: Path, api: int) -> None:
        self.stack, self.root, self.binary = stack, root, binary
        self.shared_port, self.own_port = free_port(), free_port()
        (root / "token").write_text(TOKEN)
        (root / "config.yaml").write_text(json.dumps({
            "credentials": {"api": {"hosts": ["api.example.com"], "env": "KEY",
                                    "source": {"type": "file", "path": "tokens.csv"}}},
            "tenants": {"default": {"credentials": ["api"]}},
            "network": {"grantable": ["127.0.0.1"]},
            "kubernetes": {
                "listen": f"127.0.0.1:{self.shared_port}", "proxy_url": "http://127.0.0.1:1",
                "node": "node", "server": f"https://127.0.0.1:{api}", "token_file": "token",
                "ca_file": "api.pem", "pod_wait": "1m"}}))
        self.start()

    def start(self) -> None:
        self.process = start(self.stack, self.root, self.binary, "serve", "-c", "config.yaml",
                             "--state-dir", "state", "--listen", self.own_port)
        until_it_works(lambda: read_index(Pod("127.0.0.1", ""), self.own_port))

    def resident_mib(self) -> float:
        return resident_kib(process_tree(self.process.pid)) / KIB

    def cpu_microseconds(self) -> list[float]:
        """The supervisor's first."""
        return [cpu_seconds([pid]) * 1e6 for pid in process_tree(self.process.pid)]


class Pod:
    def __init__(self, address: str, uid: str) -> None:
        self.address = address
        self.login = base64.b64encode(f"pod:{uid}".encode()).decode()

    def send(self, port: int, request: str) -> socket.socket:
        connection = socket.socket()
        connection.settimeout(PATIENCE)
        # A port that `bind` chose could not be one that lingers, and a quick run would use up all.
        connection.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
        connection.bind((self.address, 0))
        connection.connect(("127.0.0.1", port))
        connection.sendall(f"{request} HTTP/1.1\r\nHost: postern.internal\r\n"
                           f"Proxy-Authorization: Basic {self.login}\r\n\r\n".encode())
        return connection


def expect_ok(connection: socket.socket) -> None:
    reply = connection.recv(4096)
    assert reply.startswith(b"HTTP/1.1 200"), reply


def read_index(pod: Pod, port: int) -> None:
    with pod.send(port, "GET http://postern.internal/") as connection:
        expect_ok(connection)


def wait_for_close(connection: socket.socket) -> None:
    with connection, contextlib.suppress(ConnectionError):
        assert connection.recv(1) == b""


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def report(what: str, times: list[float]) -> None:
    print(f"{what}: median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms "
          f"of {len(times)}")


def config_map(*more_rules: object) -> object:
    policy = {"unlisted": "deny", "credentials": ["api"], "allow": [
        "api.example.com", *(f"host-{n}.example.org" for n in range(9)), *more_rules]}
    return {"metadata": {"name": "agent"}, "data": {"policy.yaml": json.dumps(policy)}}


def add_pods(api: ApiServer, node: Node, count: int) -> list[Pod]:
    pods, times, before = [], [], node.resident_mib()
    for number in range(count):
        made = api.call("POST", PODS, {
            "metadata": {"name": f"pod-{number}", "labels": {"postern/policy": "agent"}},
            "spec": {"nodeName": "node", "containers": [{"name": "a", "image": "a"}]}})
        pods.append(Pod(f"127.1.{number // 200}.{number % 200 + 1}", made["metadata"]["uid"]))
        with pods[-1].send(node.shared_port, "GET http://postern.internal/") as connection:
            began = time.perf_counter()
            api.call("PATCH", f"{PODS}/pod-{number}/status",
                     {"status": {"podIP": pods[-1].address}})
            expect_ok(connection)
            times.append((time.perf_counter() - began) * 1000)
    report("from reporting a pod's address to its first reply", times)
    print(f"{count} idle pods: {node.resident_mib():.1f} MiB in all, from {before:.1f} MiB")
    return pods


def measure_connections(node: Node, pod: Pod, count: int) -> None:
    for name, port in (("a session's own", node.own_port), ("the shared", node.shared_port)):
        before = node.cpu_microseconds()
        for _ in range(count):
            read_index(pod, port)
        used = [(now - then) / count for now, then in zip(node.cpu_microseconds(), before)]
        print(f"CPU for a connection and one local page on {name} listener: {sum(used):.0f} us, "
              f"of which {used[0]:.0f} in the supervisor")


def measure_cuts(api: ApiServer, node: Node, pods: list[Pod], origin: int) -> None:
    tunnels = [pod.send(node.shared_port, f"CONNECT 127.0.0.1:{origin}") for pod in pods]
    for tunnel in tunnels:
        expect_ok(tunnel)
    time.sleep(1)  # in which the origin is dialled

    def delete_last() -> None:
        api.call("DELETE", f"{PODS}/pod-{len(tunnels) - 1}")
        wait_for_close(tunnels.pop())

    def edit() -> None:
        api.call("PUT", f"{CONFIG_MAPS}/agent", config_map())
        for tunnel in tunnels:
            wait_for_close(tunnel)

    deletions = [timed(delete_last) for _ in range(len(pods) // 10 + 1)]
    report("from deleting a pod to its tunnel's close", deletions)
    print(f"from editing a ConfigMap to the close of {len(tunnels)} pods' tunnels: "
          f"{timed(edit):.0f} ms")


def main() -> int:
    parser = make_parser("bench kubernetes", __doc__)
    parser.add_argument("--pods", type=positive, default=250)
    parser.add_argument("--connections", type=positive, default=5000)
    options = parser.parse_args()
    for program in ("etcd", "kube-apiserver", "openssl"):
        if not shutil.which(program):
            raise Failure(f"{program} is missing; see --help")
    with scratch_directory(options) as root, contextlib.ExitStack() as stack:
        # The kernel completes connections to it, and nobody need accept them.
        origin = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
        port = origin.getsockname()[1]
        api = ApiServer(stack, root)
        api.call("POST", CONFIG_MAPS, config_map({"host": f"127.0.0.1:{port}", "protocol": "tcp"}))
        node = Node(stack, root, options.binary, api.port)
        pods = add_pods(api, node, options.pods)
        measure_connections(node, pods[0], options.connections)

        def restart() -> None:
            node.process.terminate()
            node.process.wait(PATIENCE)
            node.start()
            read_index(pods[-1], node.shared_port)

        print(f"from SIGTERM to a pod's first reply after a restart: {timed(restart):.0f} ms")
        measure_cuts(api, node, pods, port)
    return 0


if __name__ == "__main__":
    exit_with(main)
