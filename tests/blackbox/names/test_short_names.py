"""The host's search domains, and the names that mean the machine itself."""

import json
import re

import pytest
from support import PYTHON, need
from support.credentials import SECRET, config_with, lent, secret
from support.host import with_mounts
from support.services.origin import echo_bytes
from protocols.test_parent_proxy import far, parent  # noqa: F401

SEARCH = "search old.test\nsearch first.test corp.test\n"


def on_host(postern, resolver=SEARCH, hosts="", name="box.own.test"):
    """A wrapper: the host has these files and this name."""
    script = []
    for file, text in (("resolv.conf", resolver), ("hosts", hosts)):
        (postern.root / file).write_text(text)
        script.append(f"mount --bind {postern.root / file} /etc/{file}")
    return [*with_mounts("; ".join(script)), need("unshare"), "--uts", PYTHON, "-c",
            f"import os, socket, sys; socket.sethostname({name!r}); "
            "os.execvp(sys.argv[1], sys.argv[1:])"]


def run(postern, wrapper, *command, flags=(), **config):
    return postern.cli("run", "-c", postern.configure(**config), *flags, "--", *command,
                       wrapper=wrapper)


def asked(dns):
    return list(dict.fromkeys(name for name, _ in dns.queries))


@pytest.fixture
def wiki(origins, pki):
    return origins("wiki.corp.test", via="dns", identity=pki.issue("wiki", "wiki.corp.test"))


def test_a_short_name_is_tried_as_the_full_names_that_are_allowed(postern, wiki, dns):
    result = run(postern, on_host(postern), need("curl"), "-sS", "http://wiki/", "https://wiki/",
                 allow=["wiki", "wiki.corp.test", "wiki.old.test"])
    assert (result.stdout, result.stderr) == (wiki.greeting * 2, "")
    assert [request.header("Host") for request in wiki.requests] == ["wiki"] * 2
    assert asked(dns) == ["wiki.corp.test"]
    assert postern.record("request", host="wiki")["stand_ins"] == "wiki.corp.test"


def test_the_domains_are_tried_in_order_and_either_rule_opens_the_address(postern, origins, dns):
    origin = origins("db.corp.test", via="dns", private=False)
    origin.listen(7000, echo_bytes)
    rules = [{"host": f"{host}:7000", "protocol": "tcp"}
             for host in ("db", "*.first.test", "*.corp.test")]
    proxy = postern.serve(allow=rules, wrapper=on_host(postern))
    assert proxy.connect("db", 7000)[1].reason == "private_address"
    origin.assert_untouched()
    assert asked(dns) == ["db.first.test", "db.corp.test"]
    for opener in (0, 2):
        proxy.reload(allow=[rule | {"addresses": [origin.address]} if at == opener else rule
                            for at, rule in enumerate(rules)])
        tunnel = proxy.tunnel("db", 7000)
        tunnel.send("ping")
        assert tunnel.read(4) == b"ping"


@pytest.mark.parametrize("policy", [
    {"allow": ["wiki"]}, {"allow": ["wiki", "*.corp.test"], "deny": ["wiki.corp.test"]},
    {"allow": ["wiki", "wiki.corp.test"], "ask": ["wiki.corp.test"]},
    {"allow": ["wiki", "wiki.corp.test:8080"]}])
def test_a_full_name_that_is_not_allowed_is_not_looked_up(postern, wiki, dns, policy):
    reply = postern.serve(policy=policy, wrapper=on_host(postern)).get("http://wiki/")
    assert reply.reason == "dns_failed" and "wiki.corp.test, allow that name too" in reply.text
    assert asked(dns) == ["wiki"]
    wiki.assert_untouched()


def test_the_full_names_rules_hold_on_a_connection_that_is_open(postern, wiki):
    wiki.listen(7000, echo_bytes)
    proxy = postern.serve(wrapper=on_host(postern), allow=[
        "wiki", {"host": "wiki.corp.test", "methods": ["GET"]},
        *({"host": f"{host}:7000", "protocol": "tcp"} for host in ("wiki", "wiki.corp.test"))])
    assert proxy.get("http://wiki/").status == 200
    assert proxy.request("POST", "http://wiki/", body="data").status == 502
    assert [request.method for request in wiki.requests] == ["GET"]
    tunnel = proxy.tunnel("wiki", 7000)
    postern.output("session", "deny", "default", "wiki.corp.test")
    assert postern.record("close", reason="revoked")
    tunnel.close()


def test_a_name_with_a_dot_is_itself_first(postern, origins, dns):
    inner, public = origins("db.eu.corp.test", via="dns"), origins("api.test", via="dns")
    proxy = postern.serve(wrapper=on_host(postern), allow=[
        "db.eu", "db.eu.corp.test", "api.test", "api.test.corp.test", "gone.test", "*.corp.test"])
    assert proxy.get("http://db.eu/").text == inner.greeting
    assert proxy.get(public.url).text == public.greeting
    assert proxy.get("http://gone.test/").reason == "dns_failed"
    assert asked(dns) == ["db.eu", "db.eu.corp.test", "api.test", "gone.test"]


def test_the_hosts_own_domain_is_searched_and_both_names_are_learned(postern, wiki):
    result = run(postern, on_host(postern, "", name="box.corp.test"), need("curl"), "-sS",
                 "http://wiki/", policy={"unlisted": "learn"})
    assert result.stdout == wiki.greeting
    assert postern.record("close")["stand_in"] == "wiki.corp.test"
    assert set(re.findall(r"host: ([\w.]+)", postern.output("learn"))) == {"wiki", "wiki.corp.test"}


def test_a_parent_may_have_a_short_name(postern, parent, far, dns):  # noqa: F811
    dns.records["gate.corp.test"] = [parent.address]
    url = parent.url("http").replace(parent.address, "gate")
    proxy = postern.serve(allow=["far.test"], network={"parent_proxy": url},
                          wrapper=on_host(postern, "domain corp.test\n"))
    assert proxy.get(far.url).text == far.greeting


def test_an_issuer_may_have_a_short_name(postern, origins, origin, pki):
    vault = origins("vault.corp.test", via="dns", identity=pki.issue("vault"))
    vault.route("/v1/*", lambda request: request.reply(json.dumps({"data": {"key": SECRET}})))
    source = {"type": "vault", "url": "https://vault", "path": "kv/app", "field": "key",
              "token": secret(postern, "VAULT_TOKEN", "made-up-token")}
    proxy = postern.serve(**config_with(postern, source=source), wrapper=on_host(postern))
    assert lent(proxy, origin) == SECRET


OWN_SERVERS = """
import socket, sys
servers = [socket.create_server(("127.0.0.1", 7001)), socket.create_server(("127.0.0.5", 7002)),
           socket.create_server(("::1", 7003), family=socket.AF_INET6)]
for name, port in (word.split(":") for word in sys.argv[1:]):
    try:
        print(socket.create_connection((name, port)).getpeername()[0])
    except OSError as error:
        print(type(error).__name__)
"""


def test_a_name_for_loopback_leads_to_the_sandboxs_own(postern, origins, dns):
    outside = origins("outside.test", address="127.0.0.1", via=None, private=False)
    outside.listen(7004)
    hosts = ("127.0.0.1 localhost App.test box.own.test\n127.0.0.5 five.test\n::1 six.test\n"
             "0.0.0.0 ads.test\n")
    expected = {
        "app.test:7001": "127.0.0.1", "five.test:7002": "127.0.0.5", "six.test:7003": "::1",
        "box.own.test:7001": "127.0.0.1", "a.b.localhost:7001": "127.0.0.1",
        "web.localhost:7003": "::1", "ads.test:7001": "127.0.0.1",
        "app.test:7004": "ConnectionRefusedError", "a.localhost:7004": "ConnectionRefusedError"}
    result = run(postern, on_host(postern, hosts=hosts), PYTHON, "-c", OWN_SERVERS, *expected,
                 allow=["app.test:7004"])
    assert result.stdout.split() == list(expected.values())
    assert not dns.queries and not postern.audit("tunnel") and not postern.audit("prompt")
    outside.assert_untouched()


def test_it_does_with_proxy_variables_too(postern, origins):
    public = origins("web.dev")
    result = run(postern, on_host(postern, hosts="127.0.0.1 app.test dev\n"), PYTHON, "-c", """
import http.server, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 7001), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for url in ("http://app.test:7001/", "http://web.dev/"):
    print(urllib.request.urlopen(url).status)
""", flags=["--no-capture"], policy={"unlisted": "learn"})
    assert result.stdout.split() == ["200"] * 2
    assert [record["host"] for record in postern.audit("request")] == [public.name]


@pytest.mark.parametrize("flags", [[], ["--no-capture"]])
def test_a_rule_that_opens_the_hosts_loopback_keeps_its_name(postern, origins, flags):
    host = origins("db.test", via=None, private=False)
    result = run(postern, on_host(postern, hosts=f"{host.address} db.test\n"), need("curl"), "-sS",
                 "http://db.test/", flags=flags,
                 allow=[{"host": "db.test", "addresses": [host.address]}])
    assert result.stdout == host.greeting
