"""Records besides addresses, from dnsmasq to dig and PyMongo."""

import contextlib
import json
import socket
import struct

import pytest
from support import PYTHON, need, need_module, wait_for
from support.guests.vsock import END, create_guest, frame, unframe
from support.services.dnsmasq import Dnsmasq
from limits.test_name_table import DNS_HELLO

SERVICE = "_mongodb._tcp.cluster.db.test"
LONG = [f"{n}" + "x" * 240 for n in range(8)]
RECORDS = {
    "SRV": "1 2 27017 shard.db.test.", "TXT": '"a=b" "c=d"', "MX": "10 shard.db.test.",
    "NAPTR": '1 2 "s" "SIP+D2T" "" _sip._tcp.db.test.', "CAA": '0 issue "ca.test"',
    "NS": "ns.test.", "SOA": "ns.test. me.test. 1 2 3 4 5"}


@pytest.fixture
def zone(scratch, origins):
    shard = origins("shard.db.test", via=None)
    name_server = b"\2ns\4test\0"
    authority = name_server + b"\2me\4test\0" + struct.pack("!5I", 1, 2, 3, 4, 5)
    with contextlib.closing(Dnsmasq(
            scratch / "dnsmasq", f"host-record=shard.db.test,{shard.address}",
            f"srv-host={SERVICE},shard.db.test,27017,1,2",
            "txt-record=cluster.db.test,authSource=admin&replicaSet=one",
            "srv-host=all.test,shard.db.test,27017,1,2", "txt-record=all.test,a=b,c=d",
            "mx-host=all.test,shard.db.test,10", "caa-record=all.test,0,issue,ca.test",
            "naptr-record=all.test,1,2,s,SIP+D2T,,_sip._tcp.db.test",
            f"dns-rr=all.test,2,{name_server.hex()}", f"dns-rr=all.test,6,{authority.hex()}",
            "cname=alias.test,shard.db.test", "cname=moved.test,all.test",
            "srv-host=_http._tcp.all.test,shard.db.test,80",
            *(f"txt-record=long.test,{text}" for text in LONG))) as server:
        server.shard, server.network = shard, {"dns": [server.address]}
        yield server


def dig(postern, zone, *questions, options=("+short",), **config):
    words = [word for question in questions for word in question.split()]
    return postern.run(need("dig"), *options, *words, network=zone.network, **config)


def test_each_type_is_answered_and_logged_with_no_address(postern, zone):
    result = dig(postern, zone, *(f"all.test {kind}" for kind in RECORDS), "alias.test CNAME",
                 "moved.test MX", allow=["all.test", "alias.test", "moved.test"],
                 options=["+noall", "+answer", "+authority", "+additional"])
    assert [line.split(None, 4)[3:] for line in result.stdout.splitlines()] == [
        *map(list, RECORDS.items()), ["CNAME", "shard.db.test."], ["MX", RECORDS["MX"]]]
    assert result.stderr == ""
    logged = postern.audit("tunnel", intake="dns", host="all.test", decision="allow")
    assert [record["record_type"] for record in logged] == list(RECORDS)
    assert postern.record("close", id=logged[0]["id"])["bytes_in"] == 21


def test_a_name_that_is_missing_differs_from_a_record_that_is(postern, zone):
    text = dig(postern, zone, "none.test TXT", "shard.db.test TXT", options=[],
               allow=["none.test", "shard.db.test"]).stdout
    assert text.index("status: NXDOMAIN") < text.index("status: NOERROR")
    assert text.count("ANSWER: 0") == 2


@pytest.mark.parametrize("transport", ["+notcp", "+tcp"])
def test_a_long_answer_comes_over_tcp(postern, zone, transport):
    result = dig(postern, zone, "long.test TXT", options=["+short", transport], allow=["long.test"])
    assert sorted(result.stdout.replace('"', "").split()) == LONG


@pytest.mark.parametrize("hosts", [["*.db.test"], ["cluster.db.test", "shard.db.test"]])
def test_mongodb_finds_and_reaches_its_servers(postern, zone, hosts):
    need_module("pymongo", "python3-pymongo")
    need_module("dns.resolver", "python3-dnspython")
    zone.shard.listen(27017, lambda connection: connection.send("hello"))
    result = postern.run(PYTHON, "-c", """if True:
        import socket, pymongo.uri_parser
        found = pymongo.uri_parser.parse_uri("mongodb+srv://cluster.db.test/")
        print(found["options"]["replicaset"],
              socket.create_connection(found["nodelist"][0]).recv(5).decode())
        """, network=zone.network,
                         allow=[{"host": f"{host}:27017", "protocol": "tcp"} for host in hosts])
    assert result.stdout == "one hello\n" and not postern.audit(decision="deny")


@pytest.mark.parametrize("policy, name", [
    ({}, "all.test"),
    ({"unlisted": "deny"}, SERVICE),
    ({"allow": ["all.test"]}, "data.all.test"),
    ({"allow": ["all.test"]}, "_data._tcp.all.test"),
    ({"allow": ["all.test"]}, "_data._mongodb._tcp.all.test"),
    ({"allow": ["all.test"]}, "_mongodb._tcp._data.all.test"),
    ({"allow": ["*.all.test"]}, "all.test"),
    ({"allow": ["*.db.test"], "deny": ["cluster.db.test"]}, SERVICE),
    ({"allow": ["*.db.test"], "deny": ["cluster.db.test"]}, "_data.cluster.db.test"),
    ({"allow": ["cluster.db.test"], "deny": ["*.cluster.db.test"]}, SERVICE),
    ({"allow": ["*.db.test"], "ask": ["cluster.db.test"]}, SERVICE),
    ({"allow": ["all.test"], "deny": [{"host": "all.test", "paths": ["/**"]}]}, "all.test"),
    ({"allow": [{"host": "all.test:7", "protocol": "tcp"}], "deny": ["all.test:7"]}, "all.test"),
    ({"unlisted": "learn", "deny": ["cluster.db.test"]}, SERVICE),
    ({"allow": ["all.test"], "budget": {"upload": "4B"}}, "all.test")])
def test_no_query_leaves_for_a_name_that_is_not_allowed(postern, zone, policy, name):
    result = dig(postern, zone, f"{name} SRV", policy=policy)
    assert result.stdout == "" and name in result.stderr
    assert postern.record("tunnel", host=name, record_type="SRV")["decision"] == "deny"
    assert not zone.queries and not postern.audit("prompt")


def test_a_refusal_suggests_a_rule_that_works(postern, zone):
    dig(postern, zone, f"{SERVICE} SRV")
    rule = postern.record("tunnel")["suggestion"]
    assert rule == "{host: cluster.db.test, methods: [GET], paths: [/]}"
    again = dig(postern, zone, f"{SERVICE} SRV", flags=["--allow", rule])
    assert again.stdout == RECORDS["SRV"] + "\n"


def test_what_clients_ask_unbidden_goes_nowhere_and_is_no_refusal(postern, zone):
    result = dig(postern, zone, "_http._tcp.all.test SRV", "_grpc_config.all.test TXT",
                 "all.test HTTPS", "all.test AAAA", "all.test ANY", "-x 198.18.1.1",
                 policy={"unlisted": "learn"})
    assert (result.stdout, result.stderr) == ("", "")
    assert not zone.queries and not postern.audit("tunnel")


def test_a_learned_policy_lets_the_same_names_be_looked_up(postern, zone):
    dig(postern, zone, f"{SERVICE} SRV", policy={"unlisted": "learn"})
    assert postern.record("tunnel")["reason"] == "learned"
    draft = postern.root / "draft.yaml"
    draft.write_text(postern.output("learn") + f"network: {json.dumps(zone.network)}\n")
    assert postern.output("run", "-c", draft, "--", need("dig"), "+short", SERVICE, "SRV") == (
        RECORDS["SRV"] + "\n")


def ask(vsock, name):
    """Sends a guest's query for TXT records."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    query = struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + labels + b"\0\0\x10\0\1"
    guest = vsock.dial()
    guest.send(DNS_HELLO + frame(frame(query)) + END)
    return guest


def outcome(guest):
    """The reply's code, and its number of answers."""
    reply = unframe(guest)
    return reply[5] & 15, reply[9]


def test_a_freeze_and_the_budget_hold_for_a_guest(postern, zone):
    postern.serve(network=zone.network,
                  policy={"allow": ["*.db.test"], "budget": {"requests_per_minute": 1}})
    vsock = create_guest(postern)
    postern.output("session", "freeze", "vm")
    assert outcome(ask(vsock, "frozen.db.test")) == (2, 0)
    postern.output("session", "thaw", "vm")
    assert outcome(ask(vsock, "cluster.db.test")) == (0, 1)
    assert outcome(ask(vsock, "more.db.test")) == (2, 0)
    assert [record["reason"] for record in postern.audit("tunnel")] == [
        "frozen", "allowed", "budget_exceeded"]
    assert zone.queries == {("cluster.db.test", "TXT")}


def test_the_decision_is_logged_first_and_a_deny_ends_the_wait(postern, dns):
    logged = []
    dns.records["slow.test"] = lambda _: logged.append(postern.audit("tunnel")) or "SILENT"
    postern.serve(allow=["slow.test"])
    waiting = ask(create_guest(postern), "slow.test")
    assert wait_for(lambda: logged)[0][0]["record_type"] == "TXT"
    postern.output("session", "deny", "vm", "slow.test")
    assert outcome(waiting) == (2, 0)
    assert postern.record("close")["reason"] == "revoked"


def test_queries_that_wait_are_bounded_and_hold_up_no_address(postern, dns):
    dns.default = "SILENT"
    result = postern.run(PYTHON, "-c", r"""if True:
        import socket
        client = socket.socket(type=socket.SOCK_DGRAM)
        for n in range(65):
            client.sendto(b"\0%c\1\0\0\1\0\0\0\0\0\0\2%02d\1a\4test\0\0\x10\0\1" % (n, n),
                          ("127.0.0.1", 53))
        reply = client.recv(512)
        print(reply[1], reply[3] & 15, socket.gethostbyname("b.a.test"))
        """, allow=["*.a.test"])
    number, code, address = result.stdout.split()
    assert (number, code) == ("64", "2") and socket.inet_aton(address)[0] == 198
    assert "64.a.test" not in {name for name, _ in dns.queries}
