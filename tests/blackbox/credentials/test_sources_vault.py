"""The `vault` source, against a real Vault with a real database behind it."""

import contextlib
import json
from datetime import datetime, timedelta, timezone

import pytest
from support import wait_for
from support.credentials import credential, lent, secret, serve_with
from support.services.servers import Postgres, Vault

POLICY = 'path "secret/data/app" {capabilities=["read"]}\npath "db/creds/*" {capabilities=["read"]}'
CREATE = """CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}'"""


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with contextlib.closing(Vault(tmp_path_factory.mktemp("vault"))) as server:
        server("sys/policies/acl/agent", policy=POLICY)
        server("sys/auth/approle", type="approle")
        server("auth/approle/role/agent", token_policies="agent", token_ttl=6, token_max_ttl=600)
        wait_for(lambda: server("sys/mounts/secret")["options"] == {"version": "2"})
        for value in ("first-version", "second-version"):
            server("secret/data/app", data={"key": value})
        yield server


@pytest.fixture(scope="module")
def database(vault, tmp_path_factory):
    with contextlib.closing(Postgres(tmp_path_factory.mktemp("postgres"))) as server:
        vault("sys/mounts/db", type="database")
        vault("db/config/pg", plugin_name="postgresql-database-plugin", allowed_roles="*",
              connection_url="postgresql://postgres:made-up@127.0.0.1/postgres")
        for role, longest in (("long", 600), ("short", 8)):
            vault(f"db/roles/{role}", db_name="pg", default_ttl=6, max_ttl=longest,
                  creation_statements=CREATE)
        yield server
        vault("sys/mounts/db", "DELETE")


@pytest.fixture(params=["token", "approle"])
def login(request, postern, vault):
    if request.param == "token":
        return by_token(postern)
    secret_id = vault("auth/approle/role/agent/secret-id", "POST")["data"]["secret_id"]
    return {"type": "vault", "url": vault.url, "secret_id": secret(postern, "ID", secret_id),
            "role_id": vault("auth/approle/role/agent/role-id")["data"]["role_id"]}


def by_token(postern, token="root"):
    return {"type": "vault", "url": Vault.url, "token": secret(postern, "VAULT_TOKEN", token)}


def logins(vault):
    """How many tokens there are, besides root's."""
    return len(vault("auth/token/accessors", "LIST")["data"]["keys"]) - 1


def test_a_stored_secret_leaves_no_login_behind(postern, origin, vault, login):
    source = login | {"mount": "secret", "path": "app", "field": "key"}
    assert lent(serve_with(postern, source=source), origin) == "second-version"
    assert logins(vault) == 0


def test_a_version_of_a_stored_secret(postern, origin, vault):
    source = by_token(postern) | {"path": "secret/data/app", "field": "key", "version": 1}
    assert lent(serve_with(postern, source=source), origin) == "first-version"


def test_a_dynamic_secret_is_renewed_and_revoked(postern, origin, vault, database, login):
    source = login | {"path": "db/creds/long", "field": ["username", "password"]}
    proxy = serve_with(postern, source=source)
    pair = lent(proxy, origin)
    first = proxy.record("credential", action="mint")
    wait_for(lambda: proxy.audit("credential", action="refresh")[1:], "two renewals")
    last = proxy.audit("credential")[-1]
    assert last["lease"] == first["lease"] and last["time"] > first["expires"]
    assert lent(proxy, origin) == pair and database.accepts(*pair.split(":"))
    proxy.stop()
    assert proxy.record("credential", action="revoke")["outcome"] == "ok"
    assert logins(vault) == 0
    wait_for(lambda: not database.accepts(*pair.split(":")), "the database user to go")


def approle(postern, vault, name, **role):
    vault(f"auth/approle/role/{name}", **{"token_policies": "agent", "token_ttl": 600} | role)
    secret_id = vault(f"auth/approle/role/{name}/secret-id", "POST")["data"]["secret_id"]
    return {"type": "vault", "url": vault.url, "secret_id": secret(postern, "ID", secret_id),
            "role_id": vault(f"auth/approle/role/{name}/role-id")["data"]["role_id"]}


@pytest.mark.parametrize("uses, path, field", [
    (1, "secret/data/app", "key"), (2, "secret/data/app", "key"),
    (2, "db/creds/long", ["username", "password"]), (3, "db/creds/long", ["username", "password"])])
def test_a_login_whose_uses_are_spent_counts_as_revoked(
        postern, origin, vault, database, uses, path, field):
    source = approle(postern, vault, "counted", token_num_uses=uses)
    proxy = serve_with(postern, source=source | {"path": path, "field": field})
    value = lent(proxy, origin)
    proxy.stop()
    assert proxy.record("credential", action="revoke")["outcome"] == "ok"
    assert "could not be revoked" not in proxy.log.read_text()
    wait_for(lambda: logins(vault) == 0, "the login to go")
    if path.startswith("db/"):
        wait_for(lambda: not database.accepts(*value.split(":")), "the database user to go")


def test_a_login_that_may_not_revoke_itself_is_still_a_failure(postern, origin, vault):
    source = approle(postern, vault, "bare", token_num_uses=9, token_no_default_policy=True)
    proxy = serve_with(postern, source=source | {"path": "secret/data/app", "field": "key"})
    lent(proxy, origin)
    proxy.stop()
    assert proxy.record("credential", action="revoke")["outcome"] == "failed"
    assert logins(vault) == 1
    vault("sys/leases/revoke-prefix/auth/approle", sync=True)


STS_REPLY = """<AssumeRoleResponse><AssumeRoleResult><Credentials>
<AccessKeyId>ASIAMADEUPKEYID00001</AccessKeyId><SecretAccessKey>made-up-secret</SecretAccessKey>
<SessionToken>made-up-token</SessionToken><Expiration>%s</Expiration></Credentials>
<AssumedRoleUser><Arn>arn:aws:sts::123456789012:assumed-role/agent/a</Arn>
<AssumedRoleId>A:a</AssumedRoleId></AssumedRoleUser></AssumeRoleResult></AssumeRoleResponse>"""


def test_keys_from_sts_are_not_said_to_be_revoked(postern, origin, origins, vault):
    sts, expiry = origins("sts.test"), datetime.now(timezone.utc) + timedelta(hours=1)
    sts.route("*", lambda request: request.reply(STS_REPLY % f"{expiry:%Y-%m-%dT%H:%M:%SZ}"))
    vault("sys/mounts/aws", type="aws")
    vault("aws/config/root", access_key="made-up", secret_key="made-up", region="us-east-1",
          sts_region="us-east-1", sts_endpoint=f"http://{sts.address}",
          iam_endpoint=f"http://{sts.address}")
    vault("aws/roles/agent", credential_type="assumed_role",
          role_arns="arn:aws:iam::123456789012:role/agent")
    vault("sys/policies/acl/aws", policy='path "aws/sts/agent" {capabilities=["read"]}')
    source = approle(postern, vault, "aws", token_policies="aws") | {
        "path": "aws/sts/agent", "field": ["access_key", "secret_key", "security_token"]}
    proxy = serve_with(postern, source=source)
    assert lent(proxy, origin) == "ASIAMADEUPKEYID00001:made-up-secret:made-up-token"
    assert logins(vault) == 0
    proxy.stop()
    ended = proxy.record("credential", action="revoke")
    assert ended["at_issuer"] is False
    assert abs(datetime.fromisoformat(ended["expires"]) - expiry) < timedelta(minutes=1)


def test_a_lease_at_its_longest_is_replaced(postern, origin, database):
    source = by_token(postern) | {"path": "db/creds/short", "field": ["username", "password"]}
    proxy = serve_with(postern, source=source)
    first = lent(proxy, origin)
    proxy.record("credential", replaces=proxy.record("credential", action="mint")["lease"])
    wait_for(lambda: lent(proxy, origin) != first, "the new user")
    assert database.accepts(*lent(proxy, origin).split(":"))


def test_a_login_with_posterns_own_token(postern, origin, origins, vault):
    publisher = origins("postern.test")
    token = {"type": "jwt", "issuer": "https://postern.test", "audience": "vault"}
    keys = credential(postern, "jwks", source=token).stdout
    publisher.route("/jwks", lambda request: request.reply(keys))
    vault("sys/auth/jwt", type="jwt")
    vault("auth/jwt/config", jwks_url=f"http://{publisher.address}/jwks")
    vault("auth/jwt/role/agent", role_type="jwt", bound_audiences="vault", user_claim="sub",
          bound_claims={"session": "default"}, token_policies="agent")
    source = {"type": "vault", "url": vault.url, "jwt": token, "role": "agent", "mount": "secret",
              "path": "app", "field": "key"}
    assert lent(serve_with(postern, source=source), origin) == "second-version"
    assert "claim" in credential(postern, "test", source=source).stderr


def test_failures_name_their_cause_and_leave_nothing_behind(postern, vault, database, login):
    def complaint(**settings):
        result = credential(postern, "test", source=login | {"field": "key"} | settings)
        assert result.returncode == 1
        return result.stderr

    expected = "name its `mount`" if "token" in login else "permission denied"
    assert expected in complaint(path="secret/app")
    assert "no usable `absent`" in complaint(path="secret/data/app", field="absent")
    assert "no usable `key`" in complaint(path="db/creds/long")
    assert logins(vault) == 0
    assert "root" not in json.dumps(postern.audit("credential"))
