"""Runs the DaemonSet's containers with bubblewrap and setpriv, in place of a runtime."""

import json
import os
import signal
import subprocess
from pathlib import Path

from .. import PATH, PATIENCE, need, need_module, wait_for
from .kube_cluster import Node, write_volume

# The image's stand-in, with the binary under test.
HOST_FILES = ("/usr", "/bin", "/lib", "/lib64", "/etc/ssl/certs", "/etc/ld.so.cache")
BINARY, ORIGINS_CA = "/opt/postern", "/opt/origins.pem"


def _write_runtime_default(path):
    """The seccomp profile of CRI-O and Podman, without what it allows only to a capability."""
    need_module("seccomp", "python3-seccomp")
    import seccomp
    profile = json.loads(Path(
        need("/usr/share/containers/seccomp.json", "golang-github-containers-common")).read_text())
    program = seccomp.SyscallFilter(seccomp.ERRNO(profile["defaultErrnoRet"]))
    for rule in profile["syscalls"]:
        if rule["action"] != "SCMP_ACT_ALLOW" or rule["includes"].get("caps"):
            continue
        conditions = [seccomp.Arg(each["index"], getattr(seccomp, each["op"].split("_", 2)[2]),
                                  each["value"], each["valueTwo"]) for each in rule["args"] or ()]
        for name in rule["names"]:
            if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
                program.add_rule(seccomp.ALLOW, name, *conditions)
    with path.open("wb") as file:
        program.export_bpf(file)


class ContainerNode(Node):
    """Its pod has the spec's users, rights and mounts, and shares only the test's network."""

    def __init__(self, cluster, config):
        self._filter = cluster.directory / "runtime-default.bpf"
        _write_runtime_default(self._filter)
        super().__init__(cluster, config)
        self._volumes = {}
        for volume in self._spec["volumes"]:
            self._volumes[volume["name"]] = place = self.postern.root / "volumes" / volume["name"]
            if "hostPath" in volume:
                place.mkdir(parents=True)
                place.chmod(0o755)
                continue
            write_volume(cluster.api, "postern", volume, place)
            self._give_to_group(place, volume)

        config_file = self._volumes["config"] / self._config_file.name
        network = cluster.origins.network()
        self._origins_ca = network["ca_file"]
        config_file.write_text(json.dumps(json.loads(config_file.read_text()) | {
            "network": network | {"ca_file": ORIGINS_CA}}))
        self.postern.state = self._volumes["state"] / self.postern.state.name

    def _give_to_group(self, place, volume):
        source, = (value for key, value in volume.items() if key != "name")
        directory_mode = 0o2777 if "emptyDir" in volume else 0o2755
        for path in (place, *place.rglob("*")):
            os.chown(path, 0, self._spec["securityContext"]["fsGroup"])
            path.chmod(directory_mode if path.is_dir() else source["defaultMode"])

    def _context(self, container):
        return self._spec["securityContext"] | container["securityContext"]

    def _as_its_user(self, container):
        context = self._context(container)
        assert context["capabilities"]["drop"] == ["ALL"]
        added = [f"+{name.lower()}" for name in context["capabilities"].get("add", [])]
        return [need("setpriv"), f"--reuid={context['runAsUser']}",
                f"--regid={context['runAsGroup']}", f"--groups={context['fsGroup']}",
                "--inh-caps=-all", "--bounding-set=" + ",".join(["-all", *added])]

    def _environment(self, container):
        env = {name: value for name, value in self.postern.env.items() if "KUBERNETES" in name}
        env |= {each["name"]: each.get("value", self.name) for each in container.get("env", [])}
        return env | {"PATH": PATH}

    def _launch(self, container):
        context = self._context(container)
        assert context["seccompProfile"]["type"] == "RuntimeDefault"
        mounts = ["--proc", "/proc", "--dev", "/dev", "--perms", "755", "--dir", "/opt",
                  "--ro-bind", self.postern.binary, BINARY,
                  "--ro-bind", self._origins_ca, ORIGINS_CA]
        binds = [("--ro-bind-try", path, path) for path in HOST_FILES] + [
            ("--ro-bind" if each.get("readOnly") else "--bind", self._volumes[each["name"]],
             each["mountPath"]) for each in container["volumeMounts"]]
        for kind, source, place in binds:
            mounts += ["--perms", "755", "--dir", Path(place).parent, kind, source, place]
        if context["readOnlyRootFilesystem"]:
            mounts += ["--remount-ro", "/"]
        with self.log.open("ab") as output, self._filter.open("rb") as program:
            return subprocess.Popen(
                [need("bwrap"), "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--chdir", "/",
                 *mounts, "--seccomp", str(program.fileno()), *self._as_its_user(container),
                 *container.get("command", [BINARY]), *container.get("args", [])],
                env=self._environment(container), pass_fds=[program.fileno()],
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def _first_process(self):
        return int(Path("/proc/{0}/task/{0}/children".format(self.process.pid)).read_text())

    def start(self, ready=True):
        for container in self._spec["initContainers"]:
            assert self._launch(container).wait(PATIENCE) == 0, self.log.read_text()
        self.process = self._launch(self._container)
        wait_for(lambda: self.passes("readiness" if ready else "startup"), f"{self.name} to start")
        return self

    def stop(self):
        os.kill(self._first_process(), signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0

    def sessions(self):
        """As through `kubectl exec`."""
        listed = subprocess.check_output(
            [need("nsenter", "util-linux"), f"--target={self._first_process()}", "--mount", "--pid",
             *self._as_its_user(self._container), BINARY, "session", "list", "--json"],
            env=self._environment(self._container), timeout=PATIENCE)
        return sorted(session["name"] for session in json.loads(listed))

    def close(self):
        try:
            if self.process and self.process.poll() is None:
                self.stop()
        finally:
            super().close()
