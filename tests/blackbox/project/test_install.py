"""The .deb and the tarball, made from the binary under test, and the service that they hold."""

import os
import re
import signal
import socket
import subprocess

import pytest

from support import PATH, PATIENCE, need
from support.product import REPOSITORY, find_binary

SECRET = "made-up-secret-77c1e0"


def output(*command, **env):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True,
                            env={"PATH": PATH, "LANG": "C.UTF-8", **env})
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def check_main_job(postern, origin, prefix):
    postern.binary = prefix / "bin/postern"
    config = postern.configure(
        policy={"allow": ["api.test"], "credentials": ["api"]},
        credentials={"api": {"hosts": ["api.test"], "env": "API_KEY",
                             "source": {"type": "env", "name": "REAL"}}})
    without_checkout = [need("bwrap"), "--dev-bind", "/", "/", "--tmpfs", REPOSITORY]
    result = postern.cli(
        "run", "-c", config, "--preset", "pypi", "--", "sh", "-c",
        'curl -sS -H "Authorization: Bearer $API_KEY" https://api.test/; echo "$API_KEY"',
        wrapper=without_checkout, env={"REAL": SECRET})
    assert origin.greeting in result.stdout and SECRET not in result.stdout
    assert origin.requests[-1].header("Authorization") == f"Bearer {SECRET}"
    assert output(prefix / "bin/postern-guest", "--version") in postern.output("--version")


def check_manual(postern, prefix):
    pages = prefix / "share/man/man1"
    mandoc = need("mandoc")

    def read(name):
        return re.sub(".\b", "", output(mandoc, "-T", "ascii", "-O", "width=300", pages / name))

    def flags(text):
        return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text))

    # A date would make two builds of one commit differ.
    findings = subprocess.run([mandoc, "-T", "lint", "-W", "warning", *pages.iterdir()],
                              capture_output=True, text=True).stdout.splitlines()
    assert [line for line in findings if "missing date" not in line] == []
    listed = postern.output("--help").split("Subcommands:")[1]
    commands = re.findall(r"^  (\w+) ", listed, re.MULTILINE)
    assert {page.name for page in pages.iterdir()} == {
        "postern.1", "postern-guest.1", *(f"postern-{command}.1" for command in commands)}
    assert flags(postern.output("run", "--help")) == flags(read("postern-run.1"))
    assert flags(postern.output("session", "create", "--help")) <= flags(read("postern-session.1"))
    assert "postern session allow [OPTION]... NAME RULE" in read("postern-session.1")
    assert flags(output(prefix / "bin/postern-guest", "--help")) <= flags(read("postern-guest.1"))


def check_deb(postern, deb, root):
    depends = output("dpkg-deb", "--field", deb, "Depends")
    for package in ("bubblewrap", "ca-certificates", "libssl3", "libboost-json", "libseccomp2"):
        assert package in depends
    assert "-dev" not in depends
    assert "root/root" in output("dpkg-deb", "--contents", deb)
    for name in ("share/bash-completion/completions/postern", "share/man/man1/postern.1.gz",
                 "share/zsh/vendor-completions/_postern", "share/doc/postern/docs/start/install.md",
                 "share/fish/vendor_completions.d/postern.fish", "share/doc/postern/copyright",
                 "lib/systemd/system/postern.service", "share/postern/apparmor/usr.bin.postern",
                 "share/postern/prometheus/alerts.yaml", "share/postern/grafana/dashboard.json"):
        assert (root / "usr" / name).stat().st_mode & 0o777 == 0o644
    for config in ("etc/postern/config.yaml", "usr/share/postern/example.yaml"):
        postern.output("check", "-c", root / config)


# One test, since making the packages takes longer than all that is checked in them.
@pytest.mark.timeout(600)
def test_the_packages_work_with_the_checkout_gone(postern, origin, scratch):
    need("dpkg-shlibdeps", "dpkg-dev")
    tarball, deb = output(
        REPOSITORY / "packaging/package.sh", find_binary().parent, scratch / "packages",
        DPKG_DEB_COMPRESSOR_TYPE="none").split()
    output("dpkg-deb", "--extract", deb, scratch / "deb")
    check_main_job(postern, origin, scratch / "deb/usr")
    check_deb(postern, deb, scratch / "deb")

    prefix = scratch / "any prefix"
    prefix.mkdir()
    output("tar", "-xzf", tarball, "-C", prefix, "--strip-components=1")
    check_main_job(postern, origin, prefix)
    check_manual(postern, prefix)
    assert "Apache License" in (prefix / "share/doc/postern/LICENSE").read_text()


@pytest.mark.parametrize("drop_in, most_exposure", [(None, 20), ("namespaces.conf", 40)])
def test_systemd_accepts_the_unit_and_rates_it_hardened(scratch, drop_in, most_exposure):
    analyze = need("systemd-analyze", "systemd")
    files = REPOSITORY / "packaging/systemd"
    text = "".join((files / name).read_text() for name in ("postern.service", drop_in) if name)
    unit = scratch / "postern.service"
    unit.write_text(re.sub(r"^(Exec\w+=)postern", rf"\1{find_binary()}", text, flags=re.MULTILINE))
    verified = subprocess.run([analyze, "verify", "--man=no", unit], capture_output=True, text=True)
    assert verified.returncode == 0 and "postern" not in verified.stderr, verified.stderr
    output(analyze, "security", "--offline=true", f"--threshold={most_exposure}", unit)


def test_apparmor_accepts_the_profile(scratch):
    parser = need("apparmor_parser", "apparmor")
    text = (REPOSITORY / "packaging/apparmor/usr.bin.postern").read_text()
    if not os.path.exists("/etc/apparmor.d/abi/4.0"):
        # AppArmor 3 can check all but the one rule that it does not know.
        text = text.replace("abi/4.0", "abi/3.0").replace("  userns,\n", "")
    (scratch / "profile").write_text(text)
    output(parser, "--skip-kernel-load", "--skip-cache", scratch / "profile")


@pytest.mark.parametrize("abstract", [False, True])
def test_the_service_manager_hears_of_each_state(postern, origin, abstract):
    name = "@postern-notify" if abstract else str(postern.root / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name.replace("@", "\0"))
        manager.settimeout(PATIENCE)

        def heard():
            return dict(line.split("=", 1) for line in manager.recv(4096).decode().splitlines())

        hook = ["sh", "-c", 'test -z "$NOTIFY_SOCKET" && echo once']
        proxy = postern.serve(env={"NOTIFY_SOCKET": name}, hooks={"approver": {"command": hook}})
        assert heard() == {"READY": "1", "STATUS": f"listening on {proxy.address}"}
        assert proxy.get(origin.url).text == origin.greeting

        postern.config_file.write_text("policy: [")
        proxy.process.send_signal(signal.SIGHUP)
        assert heard().keys() == {"RELOADING", "MONOTONIC_USEC"}
        after = heard()
        assert after["READY"] == "1" and "was not reloaded" in after["STATUS"]

        assert proxy.stop() == 0
        assert heard()["STOPPING"] == "1"


def test_a_service_manager_that_is_gone_is_a_warning(postern, origin):
    proxy = postern.serve(allow=["api.test"], env={"NOTIFY_SOCKET": str(postern.root / "absent")})
    assert proxy.get(origin.url).text == origin.greeting
    assert "cannot notify the service manager" in proxy.log.read_text()
