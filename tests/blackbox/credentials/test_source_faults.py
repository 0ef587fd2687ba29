"""Sources that are set up wrongly, and issuers whose replies are of no use."""

import json
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.services.origin import raw

URL = "https://issuer.test"
SECRET, UNSET = {"type": "env", "name": "SECRET"}, {"type": "command", "argv": ["false"]}
GITHUB = {"type": "github_app", "api_url": URL, "app_id": 1, "private_key": SECRET,
          "repositories": ["acme/widget"]}
STS = {"type": "aws_sts", "sts_url": URL, "role_arn": "role", "web_identity_token": SECRET}
STS_KEYS = {"type": "aws_sts", "sts_url": URL, "role_arn": "role", "keys": SECRET}
VAULT = {"type": "vault", "url": URL, "path": "a", "field": ["key"], "token": SECRET}
APPROLE = {"type": "vault", "url": URL, "path": "a", "field": ["key"], "role_id": SECRET}
OAUTH = {"type": "oauth2", "token_url": URL, "client_id": "a", "client_secret": SECRET}
GOOGLE = {"type": "google", "key": SECRET, "scopes": ["a"]}
JWT = {"type": "jwt", "issuer": URL, "audience": "a", "private_key": SECRET}


def pem(curve):
    return ec.generate_private_key(curve).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
        serialization.NoEncryption()).decode()


KEY = pem(ec.SECP256R1())


def account(**members):
    return json.dumps({"client_email": "a@b.test", "private_key": KEY, "token_uri": URL} | members)


def configure(postern, source):
    credential = {"hosts": ["api.test"], "source": source}
    if source["type"] == "aws_sts":
        credential["aws"] = {"services": ["s3"], "regions": ["us-east-1"]}
    return postern.configure(credentials={"c": credential})


def fault_of(postern, source, secret=KEY):
    result = postern.cli("credential", "test", "c", "-c", configure(postern, source),
                         env={"SECRET": secret})
    assert result.returncode == 1 and KEY.split("\n")[1] not in result.stdout + result.stderr
    return result.stderr


def test_a_source_that_could_not_work_is_an_error_in_the_config(postern):
    nested = SECRET
    for _ in range(4):
        nested = JWT | {"private_key": nested}
    for source, cause in [
        (nested, "nest at most 4 deep"),
        (GITHUB | {"installation_id": 0}, "whole number"),
        (GITHUB | {"repositories": ["acme/a/b"]}, "all as OWNER/NAME"),
        (GITHUB | {"repositories": ["acme/"]}, "all as OWNER/NAME"),
        (GITHUB | {"repositories": ["acme/a?b"]}, "all as OWNER/NAME"),
        (GITHUB | {"repositories": [f"acme/r{n}" for n in range(501)]}, "at most 500"),
        (GITHUB | {"permissions": {}}, "at least one entry"),
        (STS | {"keys": SECRET}, "one of"),
        (STS | {"session_token": SECRET}, "needs `access_key_id` too"),
        (STS | {"external_id": "a"}, "takes no `external_id`"),
        (STS | {"region": "a.test/"}, "such as us-east-1"),
        (STS | {"policy": "[]"}, "must be a mapping"),
        (STS | {"policy": {"a": "b" * 2048}}, "use `policy_arns`"),
        (VAULT | {"secret_id": SECRET}, "needs `role_id` too"),
        (VAULT | {"mount": "kv", "parameters": {"a": 1}}, "would be written to the secret"),
        (VAULT | {"auth_mount": "a"}, "no use with `token`"),
        (OAUTH | {"client_assertion": SECRET}, "one of"),
        (OAUTH | {"actor_token_type": "a"}, "needs `actor_token` too"),
        (OAUTH | {"parameters": {"grant_type": "a"}}, "has a key of its own"),
        (OAUTH | {"parameters": {"client_id": "a"}}, "has a key of its own"),
    ]:
        result = postern.cli("check", "-c", configure(postern, source), env={"SECRET": "a"})
        assert result.returncode == 2 and cause in result.stderr, source


def test_no_issuer_is_called_with_a_secret_that_is_unfit(postern, origins):
    issuer = origins("issuer.test")
    for source, secret, cause in [
        (GITHUB | {"private_key": UNSET}, "a", "`private_key`"),
        (STS | {"web_identity_token": UNSET}, "a", "`web_identity_token`"),
        (STS_KEYS | {"keys": UNSET}, "a", "`keys`"),
        (STS_KEYS, "only-an-id", "must give ID:SECRET"),
        (VAULT | {"token": UNSET}, "a", "`token`"),
        (APPROLE | {"role_id": UNSET}, "a", "`role_id`"),
        (OAUTH | {"client_secret": UNSET}, "a", "`client_secret`"),
        (GOOGLE | {"key": UNSET}, "a", "`key`"),
        (GOOGLE, KEY, "not the JSON key file"),
        (GOOGLE, account(private_key="junk"), "the `private_key` of `key`"),
        (GOOGLE, account(token_uri="http://issuer.test/"), "not an https URL"),
        (JWT | {"private_key": UNSET}, "a", "`private_key`"),
        (JWT, pem(ec.SECP384R1()), "must be a P-256 key"),
    ]:
        assert cause in fault_of(postern, source, secret), source
    issuer.assert_untouched()


LOGIN = {"auth": {"client_token": "a", "token_type": "batch"}}
INSTALLED = {"id": 7}


@pytest.mark.parametrize("source, replies", [
    (GITHUB, [(500, {}, "answered 500"), (200, {}, "no usable `id`"),
              (200, INSTALLED, "no usable `token`"),
              (200, INSTALLED | {"token": "a"}, "no usable `expires_at`")]),
    (STS, [(200, {}, "no usable `Credentials`"), (403, {}, "answered 403")]),
    (APPROLE, [(200, {}, "no usable `client_token`"), (200, LOGIN, "no usable `key`"),
               (200, LOGIN | {"lease_id": "a", "lease_duration": 0, "data": {"key": "a"}},
                "no usable `lease_duration`")]),
    (VAULT | {"mount": "kv", "namespace": "n"}, [(404, {"errors": []}, "no secret at kv/data/a")]),
    (GOOGLE | {"subject": "a"}, [(400, {"errors": [1]}, "answered 400")]),
], ids=["github_app", "aws_sts", "vault-login", "vault-token", "google"])
def test_a_reply_of_no_use_gives_no_credential(postern, origins, source, replies):
    issuer = origins("issuer.test")
    secret = account() if source["type"] == "google" else KEY if source is GITHUB else "made-up"
    for status, document, cause in replies:
        body = json.dumps(document)
        issuer.route("*", raw(f"HTTP/1.1 {status} \r\nContent-Length: {len(body)}\r\n\r\n{body}"))
        assert cause in fault_of(postern, source, secret)
    issuer.route("*", raw("not HTTP\r\n\r\n"))
    assert "issuer.test" in fault_of(postern, source, secret)


def answer_with(issuer, **document):
    issuer.route("*", lambda request: request.reply(json.dumps(document)))


def test_a_damaged_refresh_token_file_is_neither_used_nor_replaced(postern, origins):
    issuer = origins("issuer.test")
    answer_with(issuer, access_token="made-up-access")
    source = OAUTH | {"grant": "refresh_token", "refresh_token": SECRET}
    postern.output("credential", "test", "c", "-c", configure(postern, source), env={"SECRET": "a"})
    saved, = postern.state.glob("refresh-tokens/*.json")
    for damaged in ('{"version":2,"refresh_token":"a"}', '{"version":1}'):
        saved.write_text(damaged)
        assert "is damaged" in fault_of(postern, source, "a")
        assert saved.read_text() == damaged
    assert len(issuer.requests) == 1


def test_a_refresh_token_that_nobody_asked_for_is_revoked(postern, origins):
    issuer = origins("issuer.test")
    answer_with(issuer, access_token="made-up-access", refresh_token="made-up-refresh")
    config = configure(postern, OAUTH | {"revoke_url": f"{URL}/revoke"})
    postern.output("credential", "test", "c", "-c", config, env={"SECRET": "a"})
    assert sorted(parse_qs(request.text)["token"][0] for request in issuer.requests[1:]) == [
        "made-up-access", "made-up-refresh"]


def test_only_a_working_jwt_source_has_a_key_set(postern):
    for source, cause in ((OAUTH, "no source of type jwt"), (JWT, "`private_key`")):
        result = postern.cli("credential", "jwks", "c", "-c", configure(postern, source),
                             env={"SECRET": "junk"})
        assert result.returncode == 1 and cause in result.stderr
