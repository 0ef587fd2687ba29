"""A rule's range of ports, and passive FTP, which needs one."""

import random

import pytest
from support import PYTHON, need, need_module
from support.clients import stdout_of
from support.services.origin import echo_bytes
from support.services.servers import Server
from support.sessions import create

CONTENT = random.Random(5).randbytes(200_000).hex()
FTP_RULES = [{"host": f"ftp.test:{ports}", "protocol": "tcp"} for ports in ("21", "1024-65535")]
FTPLIB = """
import ftplib, io
with ftplib.FTP("ftp.test", "anonymous") as ftp:
    ftp.storbinary("STOR up", io.BytesIO(b"sent"))
    print(sorted(ftp.nlst()))
    ftp.retrlines("RETR up")
"""


def tcp(ports):
    return {"host": f"api.test:{ports}", "protocol": "tcp"}


class FtpServer(Server):
    def __init__(self, address, directory):
        need_module("pyftpdlib", "python3-pyftpdlib")
        self.address, self.files = address, directory / "files"
        self.files.mkdir(parents=True)
        (self.files / "data").write_text(CONTENT)
        self.start(directory, [PYTHON, "-m", "pyftpdlib", "-i", address, "-p", 21, "-w", "-d",
                               self.files], "passive ports")


@pytest.fixture
def ftp(origins, scratch):
    return origins.add(lambda _, address, __: FtpServer(address, scratch / "ftp"), "ftp.test")


@pytest.mark.parametrize("verb", ["--epsv", "--disable-epsv"])
def test_curl_fetches_by_passive_ftp(behind, postern, ftp, verb):
    result = behind(need("curl"), "-sS", "--proxytunnel", verb, "ftp://ftp.test/data",
                    allow=FTP_RULES)
    assert stdout_of(result) == CONTENT
    ports = [record["port"] for record in postern.audit("tunnel", decision="allow")]
    assert ports[0] == 21 and ports[1] >= 1024 and len(ports) == 2


def test_python_lists_sends_and_fetches_by_passive_ftp(postern, ftp):
    result = postern.run(PYTHON, "-c", FTPLIB, allow=FTP_RULES)
    assert stdout_of(result) == "['data', 'up']\nsent\n"


def test_without_the_range_no_data_connection_is_made(postern, ftp):
    result = postern.run(PYTHON, "-c", FTPLIB, allow=FTP_RULES[:1], policy={"unlisted": "deny"})
    assert result.returncode == 1 and postern.audit(reason="not_allowed")
    assert not (ftp.files / "up").exists() or not (ftp.files / "up").read_bytes()


def test_each_list_takes_a_range_with_both_its_ends(postern, origin):
    outcomes = {1999: "not_allowed", 2000: None, 2009: None, 2010: "denied_by_rule",
                2019: "denied_by_rule", 2020: "no_approver", 2029: "no_approver", 2030: None,
                2099: None, 2100: "not_allowed", 443: "not_allowed"}
    for port in outcomes.keys() - {443}:
        origin.listen(port, echo_bytes)
    proxy = postern.serve(allow=[tcp("2000-2099")], policy={
        "unlisted": "deny", "deny": ["*.test:2010-2019"], "ask": ["api.test:2015-2029"]})
    assert {port: proxy.connect("api.test", port)[1].reason for port in outcomes} == outcomes
    assert {each.port for each in origin.connections} == {2000, 2009, 2030, 2099}
    assert proxy.record("tunnel", port=2099)["rule"] == "{host: api.test:2000-2099, protocol: tcp}"


def test_a_range_opens_its_addresses_on_its_own_ports_alone(postern, origins):
    inner = origins("inner.test", private=False)
    for port in (2050, 2100):
        inner.listen(port, echo_bytes)
    opening = {"host": "inner.test:2000-2099", "protocol": "tcp", "addresses": [inner.address]}
    proxy = postern.serve(allow=[opening, {"host": "inner.test:2100-2199", "protocol": "tcp"}])
    assert [proxy.connect("inner.test", port)[1].reason for port in (2100, 2050)] == [
        "private_address", None]
    create(postern, "a")
    for rule in (f"{inner.address}:1-65535",
                 f"{{host: inner.test:2100-2199, addresses: [{inner.address}]}}"):
        assert "network.grantable" in postern.cli("session", "allow", "a", rule).stderr
    assert [each.port for each in inner.connections] == [2050]


def test_explain_names_the_range(postern):
    flags = ["explain", "--allow", "{host: api.test:2000-2099, protocol: tcp}"]
    assert "api.test:2000-2099" in postern.output(*flags, "tcp://api.test:2050")
    assert not postern.cli(*flags, "tcp://api.test:2100").stdout.startswith("allow")


def test_check_compares_ranges(postern):
    def check(**policy):
        result = postern.cli("check", "-c", postern.configure(policy=policy))
        return result.stdout + result.stderr

    assert "allows nothing" in check(allow=["api.test:2000-2099"], deny=["api.test:1024-3000"])
    assert "allows nothing" not in check(allow=["api.test:2000-2099"], deny=["api.test:2000"])
    narrow = {"host": "api.test:2000-2099", "methods": ["GET"]}
    assert "limits nothing on ports 2050-2099" in check(allow=[narrow, "api.test:2050-3000"])
    assert "limits nothing" not in check(allow=[narrow, "api.test:2100-3000"])
    halves = ["api.test:2000-2049", "api.test:2050-65535"]
    assert "never asks" in check(ask=["api.test:2000-65535"], deny=halves)
    assert "never asks" not in check(ask=["api.test:1999-2099"], deny=halves)
    read = {"host": "api.test:2000", "methods": ["GET"]}
    assert "is not inspected" in check(allow=[tcp("2000-2099"), read])


@pytest.mark.parametrize("rule, error", [
    ("api.test:2000-1000", "not a range of ports"), ("api.test:0-10", "not a range of ports"),
    ("api.test:1024-65536", "not a range of ports"), ("api.test:1024-", "not a range of ports"),
    ("api.test:-80", "not a range of ports"), ("api.test:1-2-3", "not a range of ports"),
    ("{host: api.test:22-23, protocol: ssh}", "takes one port"),
    ("{host: api.test:5432-5433, protocol: postgres}", "takes one port")])
def test_a_bad_range_is_refused_with_its_line(postern, rule, error):
    (postern.work / "a.yaml").write_text(f"policy:\n  allow:\n    - {rule}\n")
    result = postern.cli("check", "-c", "a.yaml")
    assert result.returncode == 2 and "a.yaml:3" in result.stderr and error in result.stderr


def test_a_credential_takes_no_range(postern):
    config = postern.configure(credentials={"api": {
        "hosts": ["api.test:443-444"], "env": "KEY", "source": {"type": "env", "name": "A"}}})
    assert "takes one port" in postern.cli("check", "-c", config).stderr


def test_a_range_that_a_session_was_given_outlasts_a_restart(postern, origin):
    origin.listen(2050, echo_bytes)
    proxy = postern.serve(policy={"unlisted": "deny"})
    postern.output("session", "allow", "default", "{host: api.test:2000-2099, protocol: tcp}")
    proxy.stop()
    assert postern.serve(policy={"unlisted": "deny"}).connect("api.test", 2050)[1].status == 200
