"""Plays the kubelet, the CNI and kube-proxy for the installed chart, in network namespaces."""

import base64
import concurrent.futures
import contextlib
import itertools
import json
import os
import re
import socket
import subprocess
import urllib.error
import urllib.request

from .. import PATH, PATIENCE, need, wait_for
from ..isolation import CLONE_NEWNET, libc
from ..product import REPOSITORY, Postern, find_binary
from ..protocols.wire import Closed, Connection
from ..proxy import Proxy
from .kube_api import Link

CHART = REPOSITORY / "configs/helm/postern"
EXAMPLES = REPOSITORY / "configs/kubernetes"
NAMESPACES = TENANT, OTHER_TENANT, NO_TENANT = "sandboxes", "others", "outside"
SERVICE = ("10.96.0.50", 3128)
KEY = "sk-made-up-kubernetes-4Tq81"

_node_numbers, _link_numbers, _generations = (itertools.count(1) for _ in range(3))


def helm_arguments(*more):
    return ["postern", CHART, "--namespace=postern", "--values", EXAMPLES / "values.yaml",
            "--set-json", f"tenants.{OTHER_TENANT}={{}}", *more]


def install_chart(api):
    for name in ("postern", *NAMESPACES):
        api.add_namespace(name)
    api.call("POST", "/api/v1/namespaces/postern/secrets",
             {"metadata": {"name": "llm"}, "stringData": {"key": KEY}})
    api.run("helm", "install", *helm_arguments())


def _feed(command, lines):
    subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True)


def _merged(base, more):
    if not (isinstance(base, dict) and isinstance(more, dict)):
        return more
    return base | {key: _merged(base.get(key), value) for key, value in more.items()}


def publish_files(directory, files):
    """As the kubelet does: all at once, by turning a link."""
    generation = directory / f"..{next(_generations)}"
    generation.mkdir()
    for name, text in files.items():
        (generation / name).write_text(text)
        with contextlib.suppress(FileExistsError):
            (directory / name).symlink_to(f"..data/{name}")
    (directory / "..next").symlink_to(generation.name)
    (directory / "..next").replace(directory / "..data")


def write_volume(api, namespace, volume, directory):
    directory.mkdir(parents=True)
    prefix, files = f"/api/v1/namespaces/{namespace}", {}
    if "configMap" in volume:
        files = api.get(f"{prefix}/configmaps/{volume['configMap']['name']}")["data"]
    elif "secret" in volume:
        data = api.get(f"{prefix}/secrets/{volume['secret']['secretName']}")["data"]
        files = {name: base64.b64decode(text).decode() for name, text in data.items()}
    elif "projected" in volume:
        token, roots = volume["projected"]["sources"]
        files = {token["serviceAccountToken"]["path"]: api.token_of(namespace, "postern"),
                 roots["configMap"]["items"][0]["path"]: api.ca_file.read_text()}
    publish_files(directory, files)


class Node:
    """The DaemonSet's pod on one node. Its volumes lie below a directory, not at the root."""

    def __init__(self, cluster, config):
        number = next(_node_numbers)
        self.name, self.subnet = f"node-{number}", f"10.244.{number}"
        self.address = f"{self.subnet}.1"
        self.link, self.process = Link(), None
        root = cluster.directory / self.name
        root.mkdir()
        self.postern = Postern(find_binary(), root, cluster.origins)
        self.log = root / "serve-0.log"
        _feed([need("ip"), "-batch", "-"], [f"address add {self.address}/32 dev lo"])
        _feed([need("nft"), "-f", "-"], [
            f"add rule ip cluster services ip saddr {self.subnet}.0/24 "
            f"ip daddr {SERVICE[0]} dnat to {self.address}"])

        daemon_set = cluster.api.get("/apis/apps/v1/namespaces/postern/daemonsets/postern")
        self._spec = spec = daemon_set["spec"]["template"]["spec"]
        self._container, = spec["containers"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in self._container["volumeMounts"]:
            write_volume(cluster.api, "postern", volumes[mount["name"]],
                         root / mount["mountPath"][1:])
        self.token_file = root / "etc/postern/api/token"
        self.secret_directory = root / "etc/postern/secrets/llm"
        self.ca_file = root / "etc/postern/ca/tls.crt"
        self._config_file = root / self._container["args"][-1][1:]
        self._rendered = json.loads(self._placed(self._config_file.read_text()))
        self._rendered["network"] = cluster.origins.network()
        self.configure(**config)

        for variable in self._container["env"]:
            if "valueFrom" in variable:
                assert variable["valueFrom"]["fieldRef"]["fieldPath"] == "spec.nodeName"
            self.postern.env[variable["name"]] = self._placed(variable.get("value", self.name))
        self.postern.env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1",
                             "KUBERNETES_SERVICE_PORT": str(self.link.port)}
        self.postern.state = root / self.postern.env["POSTERN_STATE_DIR"]
        self.audit, self.record = self.postern.audit, self.postern.record

    def _placed(self, text):
        text = re.sub(r"/(etc|var/lib)/postern", lambda it: f"{self.postern.root}{it[0]}", text)
        return text.replace("0.0.0.0", self.address)

    def configure(self, **sections):
        """Lays these over the chart's config."""
        brisk = {"kubernetes": {"pod_wait": "20ms"}, "daemon": {"drain_timeout": "1ms"}}
        config = _merged(_merged(self._rendered, brisk), sections)
        self._config_file.write_text(json.dumps(config, default=str))

    def start(self, ready=True):
        with self.log.open("ab") as output:
            self.process = self.postern.start(
                *map(self._placed, self._container["args"]), stdout=output, stderr=output)
        wait_for(lambda: self.passes("readiness" if ready else "startup"), f"{self.name} to start")
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0

    def _fetch(self, port_name, path):
        port, = (port["containerPort"] for port in self._container["ports"]
                 if port["name"] == port_name)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.address}:{port}{path}", timeout=PATIENCE) as reply:
            return reply.read().decode()

    def passes(self, probe):
        assert self.process.poll() is None, self.log.read_text()
        request = self._container[f"{probe}Probe"]["httpGet"]
        with contextlib.suppress(urllib.error.URLError):
            return bool(self._fetch(request["port"], request["path"]))
        return False

    def metric(self, name):
        found = re.search(rf"^postern_kubernetes_{re.escape(name)} (\d+)$",
                          self._fetch("metrics", "/metrics"), re.MULTILINE)
        return int(found[1]) if found else 0

    def sessions(self):
        return sorted(session["name"] for session in self.postern.json("session", "list"))

    def close(self):
        try:
            self.postern.close()
        finally:
            self.link.close()
            _feed([need("ip"), "-batch", "-"], [f"address del {self.address}/32 dev lo"])


class Pod(Proxy):
    """A network namespace whose only route leads to its node. It is a proxy's client."""

    def __init__(self, cluster, node, name, namespace, address):
        super().__init__(node.postern, "{}:{}".format(*SERVICE), session=f"{namespace}.{name}")
        self.node, self.name, self.namespace, self.ip = node, name, namespace, address
        self.path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        self.ca_file, self.uid, self.password = node.ca_file, None, None
        self._api, self._link = cluster.api, f"pod{next(_link_numbers)}"
        self._holder = subprocess.Popen([need("unshare"), "--net", "sh", "-c", "echo; exec cat"],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._holder.stdout.readline()
        self.enter = [need("nsenter", "util-linux"), f"--target={self._holder.pid}", "--net"]
        _feed([need("ip"), "-batch", "-"], [
            f"link add {self._link} type veth peer name eth0 netns {self._holder.pid}",
            f"link set {self._link} up"])
        _feed([*self.enter, need("ip"), "-batch", "-"], [
            f"address add {address}/32 dev eth0", "link set eth0 up",
            f"route add default via {node.address} dev eth0 onlink"])
        self.take_address()

    def take_address(self):
        _feed([need("ip"), "-batch", "-"], [f"route replace {self.ip}/32 dev {self._link}"])

    def create(self, policy, **spec):
        labels = {"postern/policy": policy} if policy else {}
        self.uid = self.password = self._api.call("POST", self.path.rpartition("/")[0], {
            "metadata": {"name": self.name, "labels": labels},
            "spec": {"nodeName": self.node.name, "containers": [{"name": "a", "image": "a"}],
                     **spec}})["metadata"]["uid"]
        return self

    def report(self, **status):
        """As the kubelet does, some time after the containers have started."""
        running = {"phase": "Running", "podIP": self.ip, "podIPs": [{"ip": self.ip}]}
        self._api.call("PATCH", f"{self.path}/status", {"status": running | status})
        return self

    def label(self, policy):
        self._api.call("PATCH", self.path, {"metadata": {"labels": {"postern/policy": policy}}})

    def delete(self, grace=0):
        self._api.call("DELETE", f"{self.path}?gracePeriodSeconds={grace}")

    def event(self, reason):
        """Waits for such an Event, and gives the first."""
        path = (f"/api/v1/namespaces/{self.namespace}/events"
                f"?fieldSelector=involvedObject.uid={self.uid},reason={reason}")
        return wait_for(lambda: self._api.get(path)["items"], reason, interval=0.1)[0]

    def dial(self, host=None, source=None):
        def socket_inside():
            with open(f"/proc/{self._holder.pid}/ns/net") as namespace:
                assert libc.setns(namespace.fileno(), CLONE_NEWNET) == 0
            return socket.create_connection(SERVICE, PATIENCE)

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            self.connections.append(Connection(thread.submit(socket_inside).result(), host))
        return self.connections[-1]

    @property
    def login(self):
        basic = base64.b64encode(f"pod:{self.password}".encode()).decode()
        return {"Proxy-Authorization": f"Basic {basic}"} if self.password else {}

    def connect(self, host, port=443, headers=()):
        return super().connect(host, port, self.login)

    def internal(self, path):
        return self.get(f"http://postern.internal{path}", self.login)

    @property
    def cause(self):
        """Why it has no session, or else the status that it gets."""
        try:
            reply = self.internal("/")
        except (Closed, ConnectionError):
            return "cut off, as when its session ends"
        if reply.reason != "no_session":
            return reply.status
        assert reply.status == 403
        return re.search(r"^no_session: (\w+)$", reply.text, re.MULTILINE)[1]

    def expect(self, cause=200):
        seen = []
        try:
            wait_for(lambda: seen.append(self.cause) or seen[-1] == cause, interval=0.05)
        except AssertionError as error:
            raise AssertionError(f"{self.name} gets {seen[-1:]}, not {cause}") from error
        return self

    @property
    def key(self):
        """The header that holds its placeholder."""
        return {"x-api-key": self.internal("/env.json").json()["LLM_API_KEY"]}

    def run(self, *command, env):
        return subprocess.run([*self.enter, *map(str, command)], env={"PATH": PATH} | env, input="",
                              capture_output=True, text=True, timeout=2 * PATIENCE)

    def close(self):
        self.close_connections()
        _feed([need("ip"), "-batch", "-"], [f"link del {self._link}"])
        self._holder.communicate()


class Cluster(contextlib.ExitStack):
    """One test's nodes, pods and policies. Origins must be made before the nodes."""

    def __init__(self, api, directory, origins):
        super().__init__()
        assert os.geteuid() == 0
        self.api, self.directory, self.origins = api, directory, origins
        self._hosts, self._policies = itertools.count(2), set()
        _feed([need("nft"), "-f", "-"], [
            "add table ip cluster",
            "add chain ip cluster services { type nat hook prerouting priority -100; }"])
        self.callback(_feed, [need("nft"), "-f", "-"], ["delete table ip cluster"])
        self.callback(self._clear)

    def _clear(self):
        for namespace in NAMESPACES:
            prefix = f"/api/v1/namespaces/{namespace}"
            self.api.call("DELETE", f"{prefix}/pods?gracePeriodSeconds=0")
            self.api.call("DELETE", f"{prefix}/configmaps?fieldSelector=metadata.name!=postern")

    def idle_node(self, kind=Node, **config):
        node = kind(self, config)
        self.callback(node.close)
        return node

    def node(self, **config):
        return self.idle_node(**config).start()

    def policy(self, policy, name="agent", namespace=TENANT):
        """Makes or replaces the ConfigMap, and gives its resourceVersion."""
        text = policy if isinstance(policy, str) else json.dumps({"unlisted": "deny", **policy})
        document = {"metadata": {"name": name}, "data": {"policy.yaml": text}}
        path = f"/api/v1/namespaces/{namespace}/configmaps"
        if (namespace, name) in self._policies:
            return self.api.call("PUT", f"{path}/{name}", document)["metadata"]["resourceVersion"]
        self._policies.add((namespace, name))
        return self.api.call("POST", path, document)["metadata"]["resourceVersion"]

    def network(self, node, name="stranger", namespace=TENANT, address=None):
        """A pod of which the API server knows nothing yet."""
        pod = Pod(self, node, name, namespace, address or f"{node.subnet}.{next(self._hosts)}")
        self.callback(pod.close)
        return pod

    def pod(self, node, name, policy="agent", namespace=TENANT, address=None, **spec):
        return self.network(node, name, namespace, address).create(policy, **spec).report()
