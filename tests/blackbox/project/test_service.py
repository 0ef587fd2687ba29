"""postern.service and the package's upgrade, under a real systemd."""

import json
import shutil
import sys

import pytest
from support import need, wait_for
from support.credentials import SECRET
from support.product import REPOSITORY, SANITIZER_REPORT
from support.proxy import Proxy
from support.systemd import FILES, Systemd
from policy.test_revocation import download

UPGRADE = "/usr/share/postern/systemd/upgrade"
LISTEN = "127.0.0.1:3128"
# With no /usr/sbin/policy-rc.d, which images have to keep services from starting.
AS_DPKG = """exec unshare --mount sh -ec '
mount -t tmpfs none /usr/sbin; sh /run/postinst configure 0.1.0'"""


class Service:
    def __init__(self, systemd, postern, origins):
        self.systemd, self._network = systemd, origins.network()
        self.config_file = systemd.etc / "postern/config.yaml"
        self.proxy = Proxy(postern, LISTEN)
        shutil.copy(self._network["ca_file"], systemd.etc / "postern/origins.pem")
        self._network["ca_file"] = "/etc/postern/origins.pem"
        self.configure(["api.test"])
        self.set_key(SECRET)
        self.proxy.ca_file = postern.root / "service-ca.pem"

    def configure(self, allow, **sections):
        source = {"type": "env", "name": "REAL_KEY"}
        self.config_file.write_text(json.dumps({
            "version": 1, "network": self._network,
            "policy": {"allow": allow, "credentials": ["api"]},
            "credentials": {"api": {"hosts": ["api.test"], "env": "KEY", "source": source}},
            **sections}))

    def set_key(self, key):
        (self.systemd.etc / "postern/environment").write_text(
            f"POSTERN_FLAGS=--listen {LISTEN}\nREAL_KEY={key}\nASAN_OPTIONS=detect_leaks=0\n")

    def cli(self, *arguments):
        return self.systemd.output(
            "setpriv", "--reuid=postern", "--regid=postern", "--clear-groups", "env",
            "ASAN_OPTIONS=detect_leaks=0", "postern", "--state-dir", "/var/lib/postern", *arguments)

    def start(self):
        self.systemd.output("systemctl", "start", "postern")
        self.proxy.ca_file.write_text(self.cli("ca"))
        self._key = json.loads(self.cli("session", "env", "default", "--json"))["KEY"]

    def sent_key(self, origin):
        assert self.proxy.get(origin.url, {"Authorization": f"Bearer {self._key}"}).status == 200
        return origin.requests[-1].header("Authorization").removeprefix("Bearer ")

    @property
    def pid(self):
        return self.systemd.show("MainPID")

    def await_status(self, words):
        wait_for(lambda: words in self.systemd.show("StatusText")
                 and self.systemd.show("SubState") == "running", words)

    def has_process(self, pid):
        return self.systemd.command("test", "-d", f"/proc/{pid}").returncode == 0


@pytest.fixture
def service(postern, origin, origins):
    (postern.root / "system").mkdir()
    systemd = Systemd(postern.root / "system", postern.binary)
    try:
        systemd.await_boot()
        service = Service(systemd, postern, origins)
        service.start()
        yield service
        service.proxy.close_connections()
    finally:
        systemd.close()
        log = systemd.log.read_text() if systemd.log.exists() else ""
        print(log, file=sys.stderr)
    assert not SANITIZER_REPORT.search(log)


def test_the_packages_upgrade_drops_nothing_and_systemd_follows_it(postern, origin, service):
    systemd, first = service.systemd, service.pid
    open_flow = download(service.proxy, origin)
    shutil.copy(REPOSITORY / "packaging/debian/postinst", systemd.run)
    systemd.install_binary(postern.binary)
    service.set_key("made-up-second-key")
    systemd.output("sh", "-c", AS_DPKG)
    second = service.pid
    assert second != first and service.has_process(first)
    assert systemd.show("StatusText") == f"listening on {LISTEN}"
    assert service.sent_key(origin) == "made-up-second-key"

    (systemd.units / "postern.service.d/namespaces.conf").write_text(
        (FILES / "namespaces.conf").read_text())
    systemd.output("systemctl", "daemon-reload")
    systemd.output(UPGRADE)
    third = service.pid
    assert "CapEff:\t0000000000000000" not in systemd.output("cat", f"/proc/{third}/status")
    open_flow.assert_whole()
    service.proxy.close_connections()
    wait_for(lambda: not service.has_process(first) and not service.has_process(second))
    assert (service.pid, systemd.show("NRestarts")) == (third, "0")

    service.configure([])
    systemd.output("systemctl", "reload", "postern")
    service.await_status("reloaded the config")
    assert service.pid == third and service.proxy.get(origin.url).status == 403

    systemd.output("sh", "-c", f"kill -KILL {third}")
    wait_for(lambda: systemd.show("NRestarts") == "1", "the restart")
    service.await_status("listening on")


def test_a_stop_waits_for_a_predecessors_flow(origin, service):
    systemd, open_flow = service.systemd, download(service.proxy, origin)
    systemd.output(UPGRADE)
    systemd.output("systemctl", "stop", "--no-block", "postern")
    wait_for(lambda: systemd.show("StatusText") == "draining")
    open_flow.assert_whole()
    service.proxy.close_connections()
    wait_for(lambda: systemd.show("ActiveState") == "inactive")
    assert "intact" in service.cli("audit", "verify", "--strict")
    systemd.output(UPGRADE)
    assert service.pid == "0"


def test_a_predecessor_that_outlasts_its_successor_seals_its_log(origin, service):
    systemd = service.systemd
    download(service.proxy, origin)
    broker = systemd.output(need("pgrep", "procps"), "--exact", "postern-broker").strip()
    service.configure(["api.test"], daemon={"drain_timeout": "1ms"})
    systemd.output(UPGRADE)
    # As if an issuer were slow to revoke. systemd continues each process that it asks to end.
    systemd.output("sh", "-c", f"kill -STOP {broker}")
    systemd.output("systemctl", "stop", "postern")
    assert "intact" in service.cli("audit", "verify", "--strict")


def test_an_upgrade_keeps_the_units_credentials(origin, service):
    systemd, key = service.systemd, "made-up-key-of-root-and-32-bytes-long"
    (systemd.etc / "postern/key").write_text(key)
    (systemd.etc / "postern/key").chmod(0o600)

    def restart_with(directory, *settings):
        systemd.drop_in("key", "\n".join(["LoadCredential=key:/etc/postern/key", *settings]))
        source = {"type": "file", "path": f"{directory}/key"}
        service.configure(["api.test"], daemon={"sealing_key": source["path"]}, credentials={
            "api": {"hosts": ["api.test"], "env": "KEY", "source": source}})
        systemd.output("systemctl", "daemon-reload")
        systemd.output("systemctl", "stop", "postern")
        service.start()
        return service.pid

    systemd.output("systemctl", "stop", "postern")
    shutil.rmtree(systemd.var / "lib/postern")
    first = restart_with("/run/credentials/postern.service")
    systemd.output(UPGRADE)
    assert service.pid != first and service.sent_key(origin) == key

    service.proxy.close_connections()
    shown = "/run/postern-credentials"
    first = restart_with(shown, f"BindReadOnlyPaths=%d:{shown}",
                         f"Environment=CREDENTIALS_DIRECTORY={shown}")
    open_flow = download(service.proxy, origin)
    systemd.output(UPGRADE)
    assert service.has_process(first) and service.pid != first
    assert service.sent_key(origin) == key
    open_flow.assert_whole()


def test_only_a_daemon_that_cannot_hand_over_is_restarted(origin, service):
    systemd, first = service.systemd, service.pid
    open_flow = download(service.proxy, origin)

    def assert_refused(words="journalctl"):
        result = systemd.command(UPGRADE)
        assert result.returncode == 1 and words in result.stderr
        assert (service.pid, systemd.show("ActiveState")) == (first, "active")
        assert service.sent_key(origin) == SECRET

    service.configure(["api.test"], daemon={"metrics": LISTEN})
    assert_refused()
    systemd.drop_in("own", "ExecStart=\nExecStart=postern serve --config /etc/postern/other.yaml")
    systemd.output("systemctl", "daemon-reload")
    assert_refused("other.yaml --takeover --detach")
    systemd.drop_in("own", "")
    systemd.output("systemctl", "daemon-reload")

    # The first release has no such socket.
    shutil.rmtree(systemd.var / "lib/postern/takeover")
    for mistake in ({"mistyped": 1}, {"daemon": {"sealing_key": "/etc/postern/missing"}}):
        service.configure(["api.test"], **mistake)
        assert_refused()
    service.configure(["api.test"], mistyped=1)
    assert systemd.command("systemctl", "reload", "postern").returncode != 0
    open_flow.assert_whole()

    service.proxy.close_connections()
    service.configure(["api.test"])
    result = systemd.command(UPGRADE)
    assert result.returncode == 0 and "so it is restarted" in result.stderr
    assert service.pid != first and service.sent_key(origin) == SECRET
