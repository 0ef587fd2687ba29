"""`deny_lists`, and the config's rules as sessions share them."""

import gzip
import json
import os
import signal

import pytest
from support import need, wait_for
from support.control import Control
from support.host import roles, stopped
from support.services.origin import echo_bytes
from support.sessions import create, update
from daemon.test_takeover import take_over
from policy.test_revocation import download

OPEN = {"unlisted": "learn"}
HOSTS_FILE = """\
# Title: a made-up list
#===================
127.0.0.1 localhost
127.0.0.1 localhost.localdomain
127.0.0.1 local
255.255.255.255\tbroadcasthost
::1 localhost ip6-localhost ip6-loopback
fe80::1%lo0 localhost
ff02::1 ip6-allnodes
0.0.0.0 0.0.0.0

0.0.0.0 ads.test under_score.test  # two on a line
  0.0.0.0\tUPPER.test.
:: ads.test
127.0.0.1 bücher.test#no space
# 0.0.0.0 commented.test
0.0.0.0 192.0.2.7
0.0.0.0 *.wild.test"""
PLAIN = "ads.test\nunder_score.test\n.upper.test\nxn--bcher-kva.test\n*.wild.test\n192.0.2.7\n"
FORMS = {
    "hosts": HOSTS_FILE, "plain": PLAIN, "windows": "\ufeff" + HOSTS_FILE.replace("\n", "\r\n"),
    "CR": HOSTS_FILE.replace("\n", "\r"), "joined": f"\ufeff{PLAIN}\ufeff{HOSTS_FILE}",
    "PowerShell": HOSTS_FILE.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16BE": f"\ufeff{PLAIN}".encode("utf-16-be"),
    "Latin-1 comment": f"# caf\xe9\n{PLAIN}".encode("latin-1")}


def listing(postern, text, name="ads.txt", **policy):
    """Writes the file, and gives a config that names it."""
    path = postern.root / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return {"policy": OPEN | {"deny_lists": [str(path)]} | policy}


def explain(postern, url):
    return json.loads(postern.cli("explain", "-c", postern.config_file, "--json", url).stdout)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_denies_the_same_hosts_and_the_names_below(postern, form):
    proxy = postern.serve(**listing(postern, FORMS[form], unlisted="deny"))
    checked = postern.json("check", "-c", postern.config_file)
    assert [(each["name"], each["hosts"]) for each in checked["deny_lists"]] == [("ads.txt", 6)]
    for host in ("ads.test", "a.b.ads.test", "under_score.test", "upper.test", "wild.test",
                 "a.wild.test", "xn--bcher-kva.test"):
        assert proxy.get(f"http://{host}/").reason == "denied_by_rule", host
    for host in ("bads.test", "ads.test.other.test", "test", "commented.test", "printer.local"):
        assert proxy.get(f"http://{host}/").reason == "not_allowed", host
    assert explain(postern, "https://192.0.2.7/")["rule"] == "deny_lists: ads.txt"


@pytest.mark.parametrize("text, place, cause", [
    ("a.test\n\n||b.test^\n", ":3: ", "Adblock"),
    ("[Adblock Plus 2.0]\n", ":1: ", "Adblock"),
    ("a.test\r\n! Title\r\n", ":2: ", "Adblock"),
    ("a.test##.banner\n", ":1: ", "Adblock"),
    ("# x\n0.0.0.0 a.test b..test\n", ":2: ", "'b..test' is not a host name"),
    ("address=/a.test/0.0.0.0\n", ":1: ", "is not a host name"),
    ("a.test CNAME .\n", ":1: ", "'a.test' is no address"),
    ("https://a.test/x\n", ":1: ", "is not a host name"),
    ("a.test:443\n", ":1: ", "is not a host name"),
    ("10.0.0.0/8\n", ":1: ", "is not a host name"),
    ("404: Not Found", ":1: ", "'404:' is no address"),
    ("a\x1b[2J.test\n", ":1: ", "a\\x1b[2J.test"),
    ("a.test\n".encode("utf-16")[:-1], ": ", "not UTF-8"),
    (gzip.compress(b"a.test\n", mtime=0), ": ", "unpack it"),
    ("", " ", "is empty"), ("\ufeff\r\n", " ", "is empty")])
def test_a_bad_line_is_an_error_with_its_place(postern, text, place, cause):
    result = postern.cli("check", "-c", postern.configure(**listing(postern, text)))
    assert result.returncode == 2
    assert f"{postern.root}/ads.txt{place}" in result.stderr and cause in result.stderr


def test_what_is_no_list_is_refused_and_an_empty_one_is_pointed_out(postern):
    def check(**config):
        return postern.cli("check", "-c", postern.configure(**config))

    assert "download the list" in check(policy={"deny_lists": ["https://a.test/hosts"]}).stderr
    assert "64 deny lists at most" in check(policy={"deny_lists": list(map(str, range(65)))}).stderr
    assert "`policy:`" in check(deny_lists=["ads.txt"]).stderr
    empty = check(**listing(postern, "# nothing yet\n"))
    assert empty.returncode == 0 and "denies nothing" in empty.stderr
    missing = postern.run("touch", "ran", policy={"deny_lists": ["absent.txt"]})
    assert missing.returncode != 0 and "absent.txt" in missing.stderr
    assert not (postern.work / "ran").exists()


def test_a_list_binds_every_session_on_every_port_and_is_named(postern, origin, origins):
    other = origins("other.test")
    origin.listen(7, echo_bytes)
    allow = ["api.test", "other.test", {"host": "api.test:7", "protocol": "tcp"},
             {"host": "api.test:22", "protocol": "ssh"},
             {"host": "api.test:5432", "protocol": "postgres"}]
    default = postern.serve(**listing(postern, "api.test\n", allow=allow), daemon={"workers": 2})
    sessions = [default, create(postern, "follows"),
                create(postern, "own", policy=OPEN | {"allow": allow})]
    postern.output("session", "allow", "own", "api.test:8443")
    for session in sessions:
        for port in (7, 22, 443, 5432, 8443):
            assert session.connect("api.test", port)[1].reason == "denied_by_rule"
        assert session.socks("api.test", 7)[1] != 0
        assert "the deny list ads.txt has api.test" in session.get("http://www.api.test/").text
        assert session.get(other.url).status == 200
    origin.assert_untouched()
    assert postern.record("request", host="www.api.test")["rule"] == "deny_lists: ads.txt"

    explained = explain(postern, "tcp://api.test:7")
    assert (explained["decision"], explained["rule"]) == ("deny", "deny_lists: ads.txt")
    assert explained["source"].startswith(postern.config_file.name + ":")
    assert "allows nothing, because the deny list ads.txt" in postern.cli(
        "check", "-c", postern.config_file).stderr


def test_a_session_cannot_have_a_file_read(postern):
    postern.serve()
    refused = update(postern, "default", listing(postern, "a.test\n")["policy"])
    assert refused.returncode != 0 and "only the config names `deny_lists`" in refused.stderr


def test_layers_add_lists_and_those_of_one_name_are_told_apart(postern):
    listing(postern, "a.test\n", "base/hosts")
    (postern.root / "base/base.yaml").write_text("policy:\n  deny_lists: hosts\n")
    postern.configure(extends=str(postern.root / "base/base.yaml"),
                      **listing(postern, "b.test\n", "top/hosts"))
    assert [explain(postern, host)["rule"] for host in ("a.test", "b.test")] == [
        "deny_lists: base/hosts", "deny_lists: top/hosts"]


def test_a_long_list_is_shown_and_stored_by_its_size(postern):
    names = "".join(f"0.0.0.0 n{number}.ads.test\n" for number in range(100_000))
    postern.serve(**listing(postern, names, deny=["inline.test"]))
    session = create(postern, "a", policy={"unlisted": "deny"})
    assert session.get("http://n99999.ads.test/").reason == "denied_by_rule"
    assert session.get("http://n100000.ads.test/").reason == "not_allowed"

    policy = Control(postern).get("/v1/sessions/a/policy")
    assert [(each["name"], each["hosts"]) for each in policy["deny_lists"]] == [
        ("ads.txt", 100_000)]
    inside = session.get("http://postern.internal/rules?json").json()
    assert inside["deny_lists"] == [{"name": "ads.txt", "hosts": 100_000}]
    shown = [json.dumps(policy), json.dumps(inside), postern.output("session", "show", "a"),
             session.get("http://postern.internal/rules").text]
    for text in shown:
        assert "ads.txt" in text and "inline.test" in text and ".ads.test" not in text
    assert not any(b".ads.test" in path.read_bytes()
                   for path in (postern.state / "sessions").rglob("*") if path.is_file())


@pytest.mark.parametrize("how", ["reload", "stalled reload", "takeover", "successor's reload"])
def test_a_list_that_is_read_again_closes_flows(postern, origin, origins, how):
    other, freed = origins("other.test"), origins("freed.test")
    config = listing(postern, "freed.test\n")
    daemon = postern.serve(**config)
    session = create(postern, "a", policy=OPEN)
    cut, kept = download(session, origin), download(session, other)
    if how == "successor's reload":
        daemon = take_over(postern, **config)
    listing(postern, "api.test\n")
    if how == "takeover":
        take_over(postern, **config)
    elif how != "stalled reload":
        daemon.reload(**config)
    if how == "stalled reload":
        with stopped(roles(postern, daemon.process)["broker"]):
            daemon.process.send_signal(signal.SIGHUP)
            cut.assert_cut()
            assert session.get(freed.url).reason == "denied_by_rule"
        wait_for(lambda: "reloaded the config" in daemon.log.read_text(), "the reload")
    else:
        cut.assert_cut()
    kept.assert_whole()
    assert session.get(origin.url).reason == "denied_by_rule" and len(origin.requests) == 1
    assert session.get(freed.url).status == 200


@pytest.mark.parametrize("damage", ["missing", "bad line", "empty"])
def test_a_reload_that_cannot_read_a_list_keeps_the_old_one(postern, origin, damage):
    daemon = postern.serve(**listing(postern, "api.test\n"))
    listing(postern, "" if damage == "empty" else "<html>\n")
    if damage == "missing":
        os.remove(postern.root / "ads.txt")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "not reloaded" in daemon.log.read_text(), "the failure")
    assert "ads.txt" in daemon.log.read_text()
    for session in (daemon, create(postern, "a")):
        assert session.get(origin.url).reason == "denied_by_rule"
    origin.assert_untouched()


def test_under_run_neither_a_request_nor_a_look_up_leaves(postern, origin, dns):
    script = (f"{need('curl')} -s http://api.test/; {need('dig')} +short api.test TXT "
              "_mongodb._tcp.api.test SRV data.api.test MX")
    result = postern.run("sh", "-c", script, **listing(postern, "api.test\n", allow=["api.test"]))
    assert "the deny list ads.txt has api.test" in result.stdout
    refused = postern.audit("tunnel", intake="dns", decision="deny", rule="deny_lists: ads.txt")
    assert {record["record_type"] for record in refused} == {"TXT", "SRV", "MX"}
    assert not dns.queries
    origin.assert_untouched()


def test_a_sandbox_cannot_change_a_list_in_its_workspace(postern, origin):
    path = postern.work / "lists/ads.txt"
    path.parent.mkdir()
    path.write_text("api.test\n")
    config = {"policy": OPEN | {"deny_lists": [str(path)]}}
    postern.run("sh", "-c", """touch ran; echo >lists/ads.txt; rm -f lists/ads.txt
        echo >new; mv new lists/ads.txt; mv lists moved && mkdir lists && echo >lists/ads.txt
        """, **config)
    assert (postern.work / "ran").exists() and path.read_text() == "api.test\n"
    assert "denied_by_rule" in postern.run(need("curl"), "-si", "http://api.test/", **config).stdout
    origin.assert_untouched()


def test_a_learned_config_keeps_the_lists(postern, origin, origins):
    origins("other.test")
    proxy = postern.serve(**listing(postern, "api.test\n"))
    assert [proxy.get(f"http://{name}.test/").status for name in ("api", "other")] == [403, 200]
    proxy.stop()
    assert "deny_lists" not in postern.output("learn", "--bare", "-c", postern.config_file)
    postern.config_file.write_text(postern.output("learn", "-c", postern.config_file))
    assert explain(postern, "api.test")["rule"] == "deny_lists: ads.txt"
    assert explain(postern, "other.test")["decision"] == "allow"
