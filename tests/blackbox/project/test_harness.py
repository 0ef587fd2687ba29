"""The harness itself: the tests' refusals mean something only if these hold."""

import socket
import subprocess

import pytest
from support import PATH, need, wait_for


def curl(server, pki, path="/"):
    return subprocess.run(
        [need("curl"), "-sS", "--cacert", pki.certificate_file, "--resolve",
         f"{server.name}:443:{server.address}", server.url + path],
        env={"PATH": PATH}, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_only_interface_is_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]


@pytest.mark.parametrize("unprivileged", [False, True])
def test_the_product_is_not_root_and_has_no_capabilities(postern, unprivileged):
    if unprivileged:
        postern.unprivileged()
    status = subprocess.check_output([*postern.launcher(), "cat", "/proc/self/status"], text=True)
    fields = dict(line.split(":", 1) for line in status.splitlines())
    assert int(fields["CapPrm"], 16) == int(fields["CapAmb"], 16) == 0
    assert "0" not in fields["Uid"].split()


def test_a_bare_connection_touches_an_origin(origin):
    origin.assert_untouched()
    socket.create_connection((origin.address, 443)).close()
    with pytest.raises(AssertionError):
        origin.assert_untouched()


def test_an_origin_records_what_it_receives(origin, pki):
    assert curl(origin, pki, "/a?b") == origin.greeting
    [request] = origin.requests
    assert (request.target, request.connection.sni) == ("/a?b", "api.test")


def test_nginx_records_what_it_receives(origins, pki):
    nginx = origins.nginx("www.test")
    assert curl(nginx, pki) == nginx.greeting
    assert wait_for(lambda: nginx.requests)[0]["sni"] == "www.test"


def test_a_sanitizer_report_fails_the_test(postern):
    report = postern.root / "reports" / "asan.1"
    report.write_text("made up")
    with pytest.raises(pytest.fail.Exception, match="made up"):
        postern.close()
    report.unlink()
