"""What the proxy process gives up. tests/unit/process/confinement_test.cpp tries each thing."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import PYTHON, missing, need, sessions, wait_for
from support.guests.namespaces import keep_privileges
from support.host import own_etc, replace, roles, with_mounts
from support.services.dns import DnsServer
from support.services.pki import Authority

REFUSING = """
import ctypes, errno, os, sys
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(library.seccomp_init(0x7fff0000))
call = library.seccomp_syscall_resolve_name(sys.argv[1].encode())
assert library.seccomp_rule_add(rules, 0x50000 | errno.ENOSYS, call, 0) == 0
assert library.seccomp_load(rules) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


def kernel_without(call):
    return [PYTHON, "-c", REFUSING, call]


def statuses_of_threads(pid):
    return [dict(line.replace("\t", "").split(":", 1) for line in path.read_text().splitlines())
            for path in Path(f"/proc/{pid}/task").glob("*/status")]


def landlock_finding(postern, **options):
    findings = json.loads(postern.cli("doctor", "--json", **options).stdout)
    return next(found["status"] for found in findings if found["check"] == "landlock")


def test_every_thread_of_a_privileged_daemons_proxy_is_confined(postern, origin):
    daemon = postern.serve(allow=["api.test"], wrapper=with_mounts("true"))
    for each in (daemon, sessions.create(postern, "second")):
        assert each.get(origin.url).status == 200
    pids = roles(postern, daemon.process)
    supervisor = statuses_of_threads(pids["supervisor"])[0]
    threads = statuses_of_threads(pids["proxy"])
    assert int(supervisor["CapEff"], 16) != 0 and len(threads) >= 2
    for thread in threads:
        assert {int(thread[f"Cap{each}"], 16) for each in "Inh Prm Eff Bnd Amb".split()} == {0}
        assert thread["NoNewPrivs"] == "1"
        assert int(thread["Seccomp_filters"]) == int(supervisor["Seccomp_filters"]) + 1


def test_the_log_and_doctor_say_whether_landlock_is_in_force(postern, origin):
    postern.serve().stop()
    wrapper = kernel_without("landlock_create_ruleset")
    assert postern.serve(allow=["api.test"], wrapper=wrapper).get(origin.url).status == 200
    here, without = (each["confinement"] for each in postern.audit("session", state="started"))
    assert (without, landlock_finding(postern, wrapper=wrapper)) == ("seccomp", "warning")
    assert (here, landlock_finding(postern)) in [("seccomp,landlock", "ok"), ("seccomp", "warning")]


def test_a_proxy_that_cannot_confine_itself_serves_nobody(postern):
    result = postern.cli("serve", "--listen", "127.0.0.1:0", wrapper=kernel_without("capset"))
    assert result.returncode == 1 and "cannot drop its capabilities" in result.stderr
    assert "listening" not in result.stdout + result.stderr


def test_root_may_keep_its_log_below_another_users_directory_but_not_in_it(postern, origin):
    if os.geteuid() != 0:
        missing("giving a directory away needs root")
    keep_privileges(postern)
    theirs = postern.root / "theirs"
    theirs.mkdir(0o700)
    os.chown(theirs, 65534, 65534)
    result = postern.cli("serve", "-c", postern.configure(audit={"dir": theirs}))
    assert result.returncode == 1 and "no privileges, even under root" in result.stderr
    daemon = postern.serve(allow=["api.test"], audit={"dir": theirs / "audit"})
    assert daemon.get(origin.url).status == 200
    assert '"api.test"' in next(theirs.glob("audit/*.jsonl")).read_text()


def test_it_follows_the_hosts_resolver_files_when_they_are_replaced(postern, origins):
    listed, first, second = (origins(f"{name}.test", via=None) for name in ("listed", "a", "b"))
    servers = DnsServer(("127.0.0.2", 53)), DnsServer(("::1", 53))
    servers[0].records["a.test"], servers[1].records["b.test"] = [first.address], [second.address]
    etc, wrapper = own_etc(postern)
    replace(etc / "resolv.conf", "nameserver 127.0.0.2\n")
    try:
        proxy = postern.serve(allow=["*.test"], network={"dns": []}, wrapper=wrapper)
        assert proxy.get(first.url).status == 200
        assert proxy.get(listed.url).reason == "dns_failed"
        replace(etc / "hosts", f"{listed.address} Listed.test # café\n")
        wait_for(lambda: proxy.get(listed.url).status == 200)
        replace(etc / "resolv.conf", "nameserver fe80::1%no-such-link\nnameserver ::1\n")
        wait_for(lambda: proxy.get(second.url).status == 200)
    finally:
        for server in servers:
            server.close()


def test_a_reload_takes_up_the_systems_new_roots(postern, origins):
    authority = Authority(postern.root / "new-authority")
    origin = origins("api.test", identity=authority.issue("api.test"))
    bundle = postern.root / "bundle.pem"
    bundle.write_bytes(b"-----BEGIN CERTIFICATE-----\n\xff\n-----END CERTIFICATE-----\n")
    proxy = postern.serve(allow=["api.test"], env={"SSL_CERT_FILE": str(bundle)})
    assert proxy.get(origin.url).reason == "origin_tls_failed"
    replace(bundle, authority.certificate_file.read_text())
    proxy.process.send_signal(signal.SIGHUP)
    wait_for(lambda: proxy.get(origin.url).status == 200)


def test_dns_query_ids_do_not_repeat_from_one_start_to_the_next(postern, dns):
    ids = []
    for _ in range(2):
        proxy = postern.serve(allow=["*.test"])
        assert all(proxy.get(f"http://{n}.test/").reason == "dns_failed" for n in "ab")
        proxy.stop()
        ids.append(dns.query_ids[:4])
        dns.query_ids.clear()
    assert ids[0] != ids[1]


@pytest.fixture
def readelf(postern):
    return lambda flag: subprocess.check_output(
        [need("readelf", "binutils"), "--wide", flag, postern.built], text=True)


def test_the_binary_is_hardened(readelf):
    dynamic, segments, symbols = readelf("--dynamic"), readelf("--segments"), readelf("--dyn-syms")
    assert {"NOW", "PIE"} <= set(dynamic.partition("(FLAGS_1)")[2].splitlines()[0].split())
    assert "GNU_RELRO" in segments
    assert segments.partition("GNU_STACK")[2].split()[5] == "RW"
    assert "__stack_chk_fail" in symbols and "__glibcxx_assert_fail" in symbols
    # Fortification needs the optimiser, which the builds for sanitizers and coverage leave off.
    if "__asan_" not in symbols and "__llvm_prf" not in segments:
        assert "printf_chk" in symbols or "memcpy_chk" in symbols
