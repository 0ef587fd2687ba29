"""A real kube-apiserver on a real etcd, and a link to it that a test can break."""

import contextlib
import http.client
import json
import socket
import ssl
import subprocess
import threading

from .. import PATH, PATIENCE, need, wait_for
from ..services.issuers import new_key
from ..services.pki import Authority

ADDRESS = ("127.0.0.1", 6443)
ETCD = "http://127.0.0.1:2379"
ADMIN_TOKEN = "made-up-admin-token"


class ApiServer:
    """No controller, scheduler or kubelet runs, so a test says where a pod is and how it fares."""

    def __init__(self, directory):
        self.directory, self._processes = directory, []
        authority = Authority(directory / "pki")
        self.ca_file = authority.certificate_file
        self._tls = ssl.create_default_context(cafile=self.ca_file)
        identity = authority.issue(ADDRESS[0])
        signing_key, tokens = directory / "accounts.key", directory / "tokens.csv"
        signing_key.write_text(new_key("ES256")[1])
        tokens.write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
        url = "https://{}:{}".format(*ADDRESS)
        (directory / "kubeconfig").write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": url, "certificate-authority": str(self.ca_file)}}],
            "users": [{"name": "test", "user": {"token": ADMIN_TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))
        self._env = {"PATH": PATH, "HOME": directory, "KUBECONFIG": directory / "kubeconfig"}
        self._commands = [
            [need("etcd"), f"--listen-client-urls={ETCD}", f"--advertise-client-urls={ETCD}",
             "--listen-peer-urls=http://127.0.0.1:2380"],
            # This etcd can't report a watch's progress, which the watch cache needs.
            [need("kube-apiserver", "kubernetes-server"), f"--etcd-servers={ETCD}",
             "--watch-cache=false", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
             "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
             f"--tls-cert-file={identity.certificate_file}",
             f"--tls-private-key-file={identity.key_file}", "--authorization-mode=RBAC",
             f"--token-auth-file={tokens}", f"--service-account-issuer={url}",
             f"--service-account-key-file={signing_key}",
             f"--service-account-signing-key-file={signing_key}"]]

    def start(self):
        log = self.directory / "servers.log"
        with log.open("ab") as output:
            self._processes = [
                subprocess.Popen(command, cwd=self.directory, env=self._env, stdout=output,
                                 stderr=output, stdin=subprocess.DEVNULL)
                for command in self._commands]

        def ready():
            assert all(each.poll() is None for each in self._processes), log.read_text()[-3000:]
            with contextlib.suppress(OSError):
                return self._send("GET", "/readyz")[0] == 200

        wait_for(ready, "the API server", patience=3 * PATIENCE, interval=0.25)

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def _send(self, method, path, body=None, kind="application/json"):
        with contextlib.closing(
                http.client.HTTPSConnection(*ADDRESS, timeout=PATIENCE, context=self._tls)) as api:
            api.request(method, path, body,
                        {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": kind})
            reply = api.getresponse()
            return reply.status, reply.read()

    def call(self, method, path, document=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        status, body = self._send(method, path, document and json.dumps(document), kind)
        assert status < 300, body
        return json.loads(body)

    def get(self, path):
        return self.call("GET", path)

    def run(self, program, *arguments, check=True):
        """`helm`, `kubectl` or `etcdctl`, as the cluster's administrator."""
        package = {"helm": "kubernetes-helm", "kubectl": "kubernetes-client"}.get(program, "etcd")
        result = subprocess.run([need(program, package), *map(str, arguments)], env=self._env,
                                capture_output=True, text=True, timeout=2 * PATIENCE)
        assert result.returncode == 0 or not check, result.stderr
        return result

    def add_namespace(self, name):
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts",
                  {"metadata": {"name": "default"}})

    def token_of(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.call("POST", path, {"spec": {}})["status"]["token"]

    def forget_history(self):
        """A watch from any earlier version now gets 410 Gone."""
        latest = self.get("/api/v1/namespaces")["metadata"]["resourceVersion"]
        self.run("etcdctl", f"--endpoints={ETCD}", "compact", "--physical", latest)


class Link:
    """One client's way to the API server."""

    def __init__(self):
        self._listener = socket.create_server((ADDRESS[0], 0))
        self.port = self._listener.getsockname()[1]
        self._state, self._sockets, self._changed = "up", [], threading.Condition()
        threading.Thread(target=self._accept, daemon=True).start()

    def set(self, state):
        """`down` and `held` cut every connection. New ones then fail, or wait for `up`.

        While it is `silent`, connections stay open and carry nothing."""
        with self._changed:
            self._state = state
            for each in self._sockets if state in ("down", "held") else ():
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)
            self._changed.notify_all()

    def close(self):
        self.set("down")
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            with self._changed:
                self._changed.wait_for(lambda: self._state != "held")
                if self._state == "down":
                    return
                server.connect(ADDRESS)
                self._sockets += [client, server]
            replies = threading.Thread(target=self._copy, args=[server, client], daemon=True)
            replies.start()
            self._copy(client, server)
            replies.join()

    def _wait_out(self, state):
        with self._changed:
            self._changed.wait_for(lambda: self._state != state)

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self._wait_out("silent")
                sink.sendall(data)
        self._wait_out("silent")
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
