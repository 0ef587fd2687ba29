"""Postern presents a client certificate to its credential's verified hosts, and to no other."""

import json

import pytest
from support import PYTHON, wait_for
from support.control import Control
from support.credentials import SECRET, bearer, config_with
from support.services.pki import Authority
from support.sessions import create, update
from credentials.test_canary import SEARCH


@pytest.fixture
def clients(postern):
    return Authority(postern.root / "clients", "Clients")


def nginx(origins, clients, name="mtls.test", verify="optional", more="", **wiring):
    return origins.nginx(name, f"""
        ssl_client_certificate {clients.certificate_file}; ssl_verify_client {verify}; {more}
        location / {{ return 200 "$ssl_client_s_dn $connection"; }}""", **wiring)


def certificate(identity, hosts=("mtls.test",), **more):
    return {"hosts": list(hosts), "client_certificate": identity.certificate_file,
            "source": {"type": "file", "path": identity.key_file}} | more


def config(credential, allow=("mtls.test", "other.test")):
    return {"policy": {"allow": list(allow), "credentials": ["mtls"]},
            "credentials": {"mtls": credential}}


def seen_as(proxy, url, headers=()):
    reply = proxy.get(url, headers)
    assert reply.status == 200, reply
    return reply.text.rpartition(" ")[0]


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_it_is_presented_to_its_hosts_and_paths_alone(postern, origins, clients, version):
    server = nginx(origins, clients, more=f"ssl_protocols {version};")
    other = nginx(origins, clients, "other.test")
    hosts = [{"host": "mtls.test", "paths": ["/in/**"]}]
    proxy = postern.serve(**config(certificate(clients.issue_client("agent"), hosts)))
    for _ in range(2):
        assert seen_as(proxy, server.url + "/in/a") == "CN=agent"
        assert seen_as(proxy, server.url + "/out") == ""
        assert seen_as(proxy, other.url + "/in/a") == ""
    wait_for(lambda: len(server.requests) == 4)
    assert len({request["connection"] for request in server.requests}) == 2
    assert [record["path"] for record in postern.audit("request", credential="mtls")] == [
        "/in/a"] * 2


def test_a_lost_certificate_does_not_make_its_host_a_tunnel(postern, origins, clients):
    server, tunnel = nginx(origins, clients), {"host": "mtls.test", "protocol": "tls"}
    proxy = postern.serve(**config(certificate(clients.issue_client("agent")), [tunnel]))
    assert seen_as(proxy, server.url) == "CN=agent"
    proxy.close_connections()
    proxy.reload(policy={"allow": [tunnel]})
    assert seen_as(proxy, server.url) == ""
    assert len(postern.audit("request", decision="allow")) == 2 and not postern.audit("tunnel")


def test_an_origin_that_is_not_verified_gets_no_request(postern, origins, clients):
    forged = Authority(postern.root / "forger", "Forger").issue("mtls.test")
    server = nginx(origins, clients, identity=forged)
    proxy = postern.serve(**config(certificate(clients.issue_client("agent"))))
    assert proxy.get(server.url).reason == "origin_tls_failed"
    server.assert_untouched()


def test_a_token_joins_the_same_request(postern, origins, clients):
    server = nginx(origins, clients, verify="on",
                   more=f'if ($http_authorization != "Bearer {SECRET}") {{ return 401; }}')
    both = config_with(postern, allow=["mtls.test"], hosts=["mtls.test"])
    both["credentials"]["mtls"] = certificate(clients.issue_client("agent"))
    both["policy"]["credentials"].append("mtls")
    proxy = postern.serve(**both)
    assert seen_as(proxy, server.url, bearer(proxy)) == "CN=agent"


OWN_KEY = [("Authorization", "Bearer made-up-own-key-123456")]


def test_it_refuses_no_other_key_after_a_change_or_its_removal(postern, origins, clients):
    server = nginx(origins, clients)
    identity = clients.issue_client("agent")
    proxy = postern.serve(**config(certificate(identity)))
    assert seen_as(proxy, server.url, OWN_KEY) == "CN=agent"
    proxy.reload(**config(certificate(identity, ["mtls.test", "other.test"])))
    assert seen_as(proxy, server.url, OWN_KEY) == "CN=agent"
    proxy.reload(allow=["mtls.test"])
    assert seen_as(proxy, server.url, OWN_KEY) == ""


def test_it_lifts_no_guard_of_a_preset(postern, origins, clients):
    server = nginx(origins, clients, "huggingface.co")
    both = config(certificate(clients.issue_client("agent"), ["huggingface.co"]), [])
    both["policy"]["presets"] = ["huggingface"]
    proxy, url = postern.serve(**both), server.url + "/api/models/a/b"
    assert proxy.get(url, OWN_KEY).reason == "foreign_credential"
    server.assert_untouched()
    assert seen_as(proxy, url) == "CN=agent"


def test_it_lifts_no_guard_of_a_token_that_had_its_name(postern, origins, clients):
    server = nginx(origins, clients)
    postern.env["TOKEN"] = SECRET
    proxy = postern.serve(**config({"hosts": ["mtls.test"], "env": "KEY",
                                    "source": {"type": "env", "name": "TOKEN"}}))
    proxy.reload(**config(certificate(clients.issue_client("agent"))))
    assert proxy.get(server.url, OWN_KEY).reason == "foreign_credential"
    server.assert_untouched()


def test_a_session_without_it_gets_no_connection_that_has_shown_it(postern, origins, clients):
    server = nginx(origins, clients)
    postern.serve(**config(certificate(clients.issue_client("agent"))))
    session = create(postern, "a", policy={"allow": ["mtls.test"], "credentials": ["mtls"]})
    assert seen_as(session, server.url) == "CN=agent"
    assert seen_as(create(postern, "b", policy={"allow": ["mtls.test"]}), server.url) == ""
    update(postern, "a", {"allow": ["mtls.test"]})
    assert seen_as(session, server.url) == ""


def test_revocation_and_max_uses_hold_on_an_open_connection(postern, origins, clients):
    server = nginx(origins, clients)
    proxy = postern.serve(**config(certificate(clients.issue_client("agent"), max_uses=2)))
    other = create(postern, "a", policy={"allow": ["mtls.test"], "credentials": ["mtls"]})
    assert [seen_as(each, server.url) for each in (proxy, proxy, other)] == ["CN=agent"] * 3
    assert proxy.get(server.url).reason == "credential_unavailable"
    postern.output("credential", "revoke", "mtls")
    assert other.get(server.url).reason == "credential_unavailable"
    wait_for(lambda: len(server.requests) == 3)


def test_one_file_with_both_rotates_with_no_reload(postern, origins, clients):
    server = nginx(origins, clients)
    file = postern.home / "both.pem"

    def renew(name):
        identity = clients.issue_client(name)
        text = "Bag Attributes\n" + identity.key_file.read_text() + "".join(
            each.certificate_file.read_text() for each in (clients, identity))
        file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())

    renew("first")
    proxy = postern.serve(**config({"hosts": ["mtls.test"], "client_certificate": file,
                                    "source": {"type": "file", "path": file}}))
    assert seen_as(proxy, server.url) == "CN=first"
    renew("second")
    wait_for(lambda: seen_as(proxy, server.url) == "CN=second")


@pytest.mark.parametrize("fault, cause", [
    ("other key", "does not match"), ("no key", "no private key"), ("expired", "has expired")])
def test_a_pair_that_cannot_work_is_refused_with_the_cause(postern, origin, clients, fault, cause):
    identity = clients.issue_client("agent", (-2, -1) if fault == "expired" else (-1, 1))
    if fault != "expired":
        other = clients.issue_client("other").key_file.read_text()
        identity.key_file.write_text(other if fault == "other key" else "made-up")
    proxy = postern.serve(**config(certificate(identity, ["api.test"]), ["api.test"]))
    reply = proxy.get(origin.url)
    assert reply.reason == "credential_unavailable" and cause in reply.text
    origin.assert_untouched()


def test_a_tenant_gives_its_text_and_names_no_file(postern, origins, clients):
    server = nginx(origins, clients)
    identity = clients.issue_client("red")
    postern.serve()

    def register(given):
        return Control(postern).call("PUT", "/v1/tenants/red/credentials/mtls", {
            "hosts": ["mtls.test"], "client_certificate": given,
            "source": {"type": "value", "value": identity.key_file.read_text()}})

    refused = register(str(identity.certificate_file))
    assert refused.status == 400 and "can't name a file" in refused.json()["message"]
    assert register(identity.certificate_file.read_text()).status == 200
    session = create(postern, "a", "--tenant", "red",
                     policy={"allow": ["mtls.test"], "credentials": ["mtls"]})
    assert seen_as(session, server.url) == "CN=red"


def test_the_sandbox_cannot_find_the_key(postern, origins, clients):
    server = nginx(origins, clients, "api.test", verify="on")
    identity = clients.issue_client("agent")
    key = postern.work / "client.key"
    key.write_text(identity.key_file.read_text())
    identity.key_file.unlink()
    postern.unprivileged()
    result = postern.run(
        PYTHON, "-c", SEARCH, key.read_text().splitlines()[2][::-1], "CN=agent"[::-1],
        flags=["--env", "KEY=none"],
        **config(certificate(identity, ["api.test"], source={"type": "file", "path": key}),
                 ["api.test"]))
    assert result.returncode == 0, result.stderr
    assert {needle[::-1] for _, needle in json.loads(result.stdout)["found"]} == {"CN=agent"}
    wait_for(lambda: [request["status"] for request in server.requests] == [200])
