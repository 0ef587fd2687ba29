"""Tenants' credentials, those that the config shares, and narrowing either."""

import base64
import hashlib
import json

import pytest
from support.control import Control
from support.credentials import SECRET, bearer, config_with
from support.sessions import create, update
from sessions.test_restart import restart, stored_bytes

POLICY = {"allow": ["api.test"], "credentials": ["api"]}
JWT = {"type": "jwt", "issuer": "https://id.test", "audience": "api", "scopes": ["read", "write"]}
APP = {"type": "github_app", "app_id": 1, "installation_id": 2, "repositories": ["acme/widget"],
       "permissions": {"contents": "read"}, "private_key": {"type": "env", "name": "REAL_KEY"}}


def value(text):
    return {"type": "value", "value": text}


def register(postern, tenant, source, name="api"):
    return Control(postern).call("PUT", f"/v1/tenants/{tenant}/credentials/{name}",
                                 {"hosts": ["api.test"], "env": "KEY", "source": source})


def sent_key(session, origin):
    assert session.get(origin.url, bearer(session)).status == 200
    return origin.requests[-1].header("Authorization").removeprefix("Bearer ")


def test_each_tenant_has_its_own_and_they_outlast_a_kill(postern, origin):
    config = config_with(postern)
    daemon = postern.serve(**config)
    sessions = {}
    for tenant in ("red", "blue"):
        assert register(postern, tenant, value(f"made-up-key-of-{tenant}")).status == 200
        sessions[tenant] = create(postern, tenant, "--tenant", tenant, policy=POLICY)
    listed = Control(postern).call("GET", "/v1/tenants/red/credentials")
    assert listed.json()[0]["name"] == "api" and "made-up" not in listed.text
    for _ in range(2):
        for tenant, session in sessions.items():
            assert sent_key(session, origin) == f"made-up-key-of-{tenant}"
        assert sent_key(daemon, origin) == SECRET
        daemon = restart(postern, daemon, **config)
    assert b"made-up-key" not in stored_bytes(postern)


def test_a_tenant_gets_only_what_the_config_shares_with_it(postern, origin):
    postern.serve(tenants={"red": {"credentials": ["api"]}}, **config_with(postern))
    assert sent_key(create(postern, "a", "--tenant", "red", policy=POLICY), origin) == SECRET
    for flags in ((), ("--from", "a")):
        refused = postern.cli("session", "create", "b", "--listen", "0", "--tenant", "blue",
                              "--policy", "-", *flags, input=json.dumps(POLICY))
        assert refused.returncode == 2 and "no credential 'api'" in refused.stderr
    assert "KEY" not in create(postern, "c", "--tenant", "blue").env


def test_replacing_and_removing_reach_open_sessions(postern, origin):
    postern.serve()
    register(postern, "red", value("made-up-first-key"))
    session = create(postern, "a", "--tenant", "red", policy=POLICY)
    assert sent_key(session, origin) == "made-up-first-key"
    register(postern, "red", value("made-up-second-key"))
    assert sent_key(session, origin) == "made-up-second-key"
    origin.route("/stream", lambda request: request.start_stream())
    running = session.https("api.test")
    running.send_request("GET", "/stream", bearer(session))
    assert running.read_head().status == 200
    route = "/v1/tenants/red/credentials/api"
    assert [Control(postern).call("DELETE", route).status for _ in range(2)] == [200, 404]
    assert running.read_to_end() == b""
    before = len(origin.requests)
    assert session.get(origin.url, bearer(session)).reason == "credential_unavailable"
    assert len(origin.requests) == before
    assert not list(postern.state.glob("tenants/*/*"))


@pytest.mark.parametrize("source, cause", [
    ({"type": "env", "name": "REAL_KEY"}, "cannot be 'env'"),
    ({"type": "file", "path": "/absent"}, "cannot be 'file'"),
    ({"type": "command", "argv": ["true"]}, "cannot be 'command'"),
    (APP, "cannot be 'env'"),
    (JWT, "its own `private_key`"),
])
def test_a_tenants_source_uses_nothing_of_the_hosts(postern, source, cause):
    postern.serve(**config_with(postern))
    reply = register(postern, "red", source)
    assert reply.status == 400 and cause in reply.json()["message"]
    assert Control(postern).get("/v1/tenants/red/credentials") == []


def test_odd_names_are_refused_and_the_config_holds_no_value(postern):
    config = postern.configure(**config_with(postern, source=value("x")))
    checked = postern.cli("check", "-c", config)
    assert checked.returncode == 2 and "cannot be 'value'" in checked.stderr
    postern.serve()
    for tenant, name in [("..", "api"), ("red", ".."), ("red", "a%2Fb")]:
        assert register(postern, tenant, value("made-up-key"), name).status == 400


def test_a_tenants_issuer_must_be_public(postern, origin, origins):
    issuer = origins("id.test")
    postern.serve(network={"grantable": [issuer.address]})
    assert register(postern, "red", {
        "type": "oauth2", "token_url": issuer.url + "/token", "client_id": "agent",
        "client_secret": value("made-up-client-secret")}).status == 200
    session = create(postern, "a", "--tenant", "red", policy=POLICY)
    reply = session.get(origin.url, bearer(session))
    assert reply.reason == "credential_unavailable" and "only a public one" in reply.text
    issuer.assert_untouched()
    origin.assert_untouched()


def scope_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["scope"]


def narrowing(**parts):
    return POLICY | {"credentials": [{"name": "api", **parts}]}


def test_a_tenant_mints_with_its_own_key(postern, origin):
    from cryptography.hazmat.primitives import serialization as kinds
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        kinds.Encoding.PEM, kinds.PrivateFormat.PKCS8, kinds.NoEncryption())
    postern.serve()
    assert register(postern, "red", JWT | {"private_key": value(key.decode())}).status == 200
    session = create(postern, "a", "--tenant", "red", policy=narrowing(scopes=["write"]))
    assert scope_of(sent_key(session, origin)) == "write"


def test_a_session_narrows_its_own_token_only(postern, origin):
    config = config_with(postern, source=JWT)
    daemon = postern.serve(**config)
    session = create(postern, "a", policy=POLICY)
    assert scope_of(sent_key(session, origin)) == "read write"
    assert update(postern, "a", narrowing(scopes=["read"])).returncode == 0
    assert scope_of(sent_key(session, origin)) == "read"
    daemon = restart(postern, daemon, **config)
    assert scope_of(sent_key(session, origin)) == "read"
    assert scope_of(sent_key(daemon, origin)) == "read write"


@pytest.mark.parametrize("source, parts, cause", [
    (JWT, {"scopes": ["read", "admin"]}, "does not give the scope 'admin'"),
    (JWT, {"scopes": []}, "is empty"),
    (JWT, {"repositories": ["widget"]}, "no `repositories` to narrow"),
    (JWT, {"hosts": ["other.test"]}, "unknown key 'hosts'"),
    (APP, {"repositories": ["gadget"]}, "does not give the repository"),
    (APP, {"permissions": {"contents": "write"}}, "does not give the permission"),
    (APP, {"permissions": {"issues": "read"}}, "does not give the permission"),
])
def test_a_session_cannot_widen(postern, source, parts, cause):
    postern.serve(credentials=config_with(postern, source=source)["credentials"])
    refused = update(postern, "default", narrowing(**parts))
    assert refused.returncode == 2 and cause in refused.stderr


@pytest.mark.parametrize("how", ["revoked", "max_uses"])
def test_a_restart_gives_no_spent_credential_back(postern, origin, how):
    config = config_with(postern, **({"max_uses": 1} if how == "max_uses" else {}))
    daemon = postern.serve(**config)
    session = create(postern, "a")
    assert sent_key(session, origin) == SECRET
    if how == "revoked":
        assert Control(postern).call("POST", "/v1/credentials/api/revoke").status == 200
    restart(postern, daemon, **config)
    assert session.get(origin.url, bearer(session)).reason == "credential_unavailable"
    assert len(origin.requests) == 1


@pytest.mark.parametrize("variable, status", [
    *((name, 400) for name in ("LD_PRELOAD", "BASH_ENV", "PATH", "path", "NODE_OPTIONS", "PS1",
                               "GIT_SSH_COMMAND", "https_proxy", "PYTHONSTARTUP", "SSL_CERT_FILE")),
    *((name, 200) for name in ("BILLING", "AWS_ACCESS_KEY_ID", "NODE_AUTH_TOKEN", "GIT_TOKEN"))])
def test_a_tenants_variable_cannot_steer_programs(postern, variable, status):
    postern.serve()
    reply = Control(postern).call("PUT", "/v1/tenants/red/credentials/api", {
        "hosts": ["api.test"], "env": ["KEY", variable], "source": value("made-up-key")})
    assert reply.status == status and variable in reply.text
    assert len(Control(postern).get("/v1/tenants/red/credentials")) == (status == 200)


def test_a_stored_credential_with_such_a_variable_works_without_it(postern, origin):
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    daemon = postern.serve()
    register(postern, "red", value("made-up-key"))
    definition = {"hosts": ["api.test"], "env": ["KEY", "BASH_ENV"], "source": value("made-up-key")}
    key, nonce = hashlib.sha256((postern.state / "sealing.key").read_bytes()).digest(), bytes(12)
    sealed = AESGCM(key).encrypt(nonce, json.dumps(definition).encode(), b"credential red/api")
    (postern.state / "tenants/red/api.json").write_text(json.dumps({
        "version": 1, "sealed": base64.b64encode(nonce + sealed[-16:] + sealed[:-16]).decode()}))
    assert "BASH_ENV" in restart(postern, daemon).log.read_text()
    session = create(postern, "a", "--tenant", "red", policy=POLICY)
    assert "BASH_ENV" not in session.env and sent_key(session, origin) == "made-up-key"


def test_sessions_are_listed_by_tenant_and_other_parameters_are_refused(postern):
    postern.serve()
    for tenant in ("red", "blue"):
        create(postern, tenant, "--tenant", tenant)
    control = Control(postern)
    assert [each["name"] for each in control.get("/v1/sessions?tenant=r%65d")] == ["red"]
    for query in ("tennant=red", "tenant=", "tenant=red&tenant=blue", "tenant=red&x"):
        assert control.call("GET", "/v1/sessions?" + query).status == 400
    assert control.call("DELETE", "/v1/sessions/red?dry_run=true").status == 400
    assert len(control.get("/v1/sessions?")) == 3
