"""The `oauth2`, `google` and `jwt` sources, against oidc-provider and PyJWT where they can be."""

import concurrent.futures
import contextlib
import json

import pytest
from support.credentials import bearer, credential, lent, secret, serve_with
from support.services.issuers import CLIENT_SECRET, TokenServer, new_key, pyjwt
from support.services.servers import OidcProvider

JWT = {"type": "jwt", "issuer": "https://postern.test", "audience": "api"}


@pytest.fixture
def provider(scratch):
    with contextlib.closing(OidcProvider(scratch / "provider", [
            {"client_id": "poster", "client_secret": OidcProvider.client_secret,
             "token_endpoint_auth_method": "client_secret_post"}])) as server:
        yield server


def real_source(postern, **settings):
    return {"type": "oauth2", "token_url": f"{OidcProvider.url}/token", "client_id": "agent",
            "revoke_url": f"{OidcProvider.url}/token/revocation", "scopes": ["read"],
            "client_secret": secret(postern, "CLIENT", OidcProvider.client_secret), **settings}


def verified(postern, token, source, audience="api"):
    """The claims, if the key that Postern publishes signed them."""
    key, = json.loads(credential(postern, "jwks", source=source).stdout)["keys"]
    assert pyjwt().get_unverified_header(token)["kid"] == key["kid"] and "d" not in key
    return pyjwt().decode(token, pyjwt().PyJWK(key).key, [key["alg"]], audience=audience,
                          issuer="https://postern.test")


@pytest.mark.parametrize("client", [{}, {"client_id": "poster", "client_auth": "body"}])
def test_client_credentials(postern, origin, provider, client):
    proxy = serve_with(postern, source=real_source(postern, **client))
    token = lent(proxy, origin)
    assert {"active": True, "scope": "read"}.items() <= provider.introspect(token).items()
    proxy.stop()
    assert provider.introspect(token) == {"active": False}


def test_a_wrong_secret_is_reported_in_the_servers_words(postern, provider):
    source = real_source(postern, client_secret=secret(postern, "WRONG", "wrong-secret"))
    assert "401: invalid_client" in credential(postern, "test", source=source).stderr


def test_a_rotating_refresh_token_is_shared_by_processes_and_never_used_twice(
        postern, origin, provider):
    source = real_source(postern, grant="refresh_token",
                         refresh_token=secret(postern, "REFRESH", provider.refresh_token))
    proxy = serve_with(postern, source=source)
    command = ("credential", "test", "api", "-c", postern.config_file)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert [*pool.map(lambda _: postern.cli(*command).returncode, range(4))] == [0] * 4
    assert provider.introspect(provider.refresh_token) == {"active": False}
    assert provider.introspect(lent(proxy, origin))["active"]
    saved, = postern.state.glob("refresh-tokens/*.json")
    assert saved.stat().st_mode & 0o777 == 0o600
    assert json.loads(saved.read_text()).keys() == {"version", "sealed"}
    assert postern.cli(*command).returncode == 0


def test_a_refresh_token_is_not_spent_if_its_successor_cannot_be_saved(postern, provider):
    source = real_source(postern, grant="refresh_token",
                         refresh_token=secret(postern, "REFRESH", provider.refresh_token))
    postern.state.mkdir(mode=0o700)
    (postern.state / "refresh-tokens").write_text("in the way")
    assert "refresh-tokens" in credential(postern, "test", source=source).stderr
    assert provider.introspect(provider.refresh_token)["active"]


def test_posterns_own_token_authenticates_the_client(postern, scratch, origin):
    assertion = {"type": "jwt", "issuer": "keyed", "subject": "keyed", "audience": OidcProvider.url}
    source = real_source(postern, client_id="keyed", client_assertion=assertion)
    del source["client_secret"]
    client = {"client_id": "keyed", "token_endpoint_auth_method": "private_key_jwt",
              "jwks": json.loads(credential(postern, "jwks", source=source).stdout)}
    with contextlib.closing(OidcProvider(scratch / "provider", [client])) as provider:
        proxy = serve_with(postern, source=source)
        token = lent(proxy, origin)
        assert provider.introspect(token)["client_id"] == "keyed"
        proxy.stop()
        assert provider.introspect(token) == {"active": False}


@pytest.mark.parametrize("kind", ["kept", "RS256", "ES256"])
def test_a_jwt_names_the_session_and_lives_for_minutes(postern, origin, kind):
    source = JWT | {"scopes": ["a", "b"], "claims": {"team": "7", "level": 2}, "lifetime": "2m"}
    if kind != "kept":
        source["private_key"] = secret(postern, "PEM", new_key(kind)[1])
    proxy = serve_with(postern, source=source)
    claims = verified(postern, lent(proxy, origin), source)
    assert {"sub": "default", "session": "default", "scope": "a b", "team": "7", "level": 2,
            "session_id": proxy.record("session")["session_id"]}.items() <= claims.items()
    assert claims["exp"] - claims["iat"] == 120
    discovery = json.loads(credential(postern, "discovery", source=source).stdout)
    assert discovery["jwks_uri"] == "https://postern.test/.well-known/jwks.json"


@pytest.mark.parametrize("grant, key, urn", [
    ("jwt_bearer", "assertion", "jwt-bearer"),
    ("token_exchange", "subject_token", "token-exchange")])
def test_a_jwt_is_traded_for_a_token(postern, origins, origin, grant, key, urn):
    issuer = TokenServer(origins, postern)
    source = {"type": "oauth2", "token_url": "https://id.test/token", "grant": grant, key: JWT,
              "audience": "billing", "parameters": {"options": "a b"}}
    assert lent(serve_with(postern, source=source), origin) == issuer.issued[0]
    form, = issuer.forms
    assert verified(postern, form.pop(key), source)["session"] == "default"
    if grant == "token_exchange":
        assert form.pop("subject_token_type") == "urn:ietf:params:oauth:token-type:jwt"
    assert form == {"grant_type": f"urn:ietf:params:oauth:grant-type:{urn}", "audience": "billing",
                    "options": "a b"}
    assert issuer.origin.requests[0].header("Authorization") is None


def test_a_token_that_fed_an_exchange_is_revoked_too(postern, origins, origin):
    issuer = TokenServer(origins, postern)
    source = issuer.source | {"grant": "token_exchange", "subject_token": issuer.source}
    assert credential(postern, "test", source=source).returncode == 0
    assert issuer.forms[1]["subject_token"] == issuer.issued[0]
    assert issuer.revoked == issuer.issued[::-1]


def test_a_reply_may_be_a_form_with_no_expiry(postern, origins, origin):
    issuer = TokenServer(origins, postern)
    issuer.answer = lambda request: request.reply(
        "access_token=a%2Bb&scope=x+y", 200, {"Content-Type": "application/x-www-form-urlencoded"})
    assert lent(serve_with(postern, source=issuer.source), origin) == "a+b"
    mint = postern.record("credential")
    assert mint["scope"] == "x y" and mint["expires"] > mint["time"]


@pytest.mark.parametrize("whole", [True, False])
def test_a_reply_with_no_length_needs_the_closing_alert_of_tls(postern, origins, origin, whole):
    def answer(request):
        request.send("HTTP/1.1 200 OK\r\nContent-Type: application/x-www-form-urlencoded\r\n\r\n"
                     "access_token=made-up-tok")
        if whole:
            request.send("en")
            request.connection.socket.unwrap()
        request.hang_up()

    issuer = TokenServer(origins, postern)
    issuer.answer = answer
    proxy = serve_with(postern, source=issuer.source)
    if whole:
        assert lent(proxy, origin) == "made-up-token"
    else:
        assert proxy.get(origin.url, bearer(proxy)).reason == "credential_unavailable"
        assert "closing alert" in postern.record("credential", outcome="failed")["detail"]
        origin.assert_untouched()


def test_a_google_key_file(postern, origins, origin):
    issuer, (key, pem) = TokenServer(origins, postern), new_key()
    (postern.home / "key.json").write_text(json.dumps({
        "type": "service_account", "client_email": "agent@project.test", "private_key": pem,
        "private_key_id": "key-1", "token_uri": "https://id.test/token"}, indent=2))
    source = {"type": "google", "scopes": ["one", "two"],
              "key": {"type": "file", "path": postern.home / "key.json"}}
    assert lent(serve_with(postern, source=source), origin) == issuer.issued[0]
    form, = issuer.forms
    assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    claims = pyjwt().decode(form["assertion"], key.public_key(), ["RS256"],
                            audience="https://oauth2.googleapis.com/token",
                            issuer="agent@project.test")
    assert (claims["scope"], claims["exp"] - claims["iat"]) == ("one two", 3600)
    assert pyjwt().get_unverified_header(form["assertion"])["kid"] == "key-1"


ENV = "{type: env, name: A}"
OAUTH = f"type: oauth2, token_url: 'https://id.test', client_id: a, client_secret: {ENV}"
GITHUB = f"type: github_app, app_id: 1, private_key: {ENV}"
STS = f"type: aws_sts, role_arn: r, keys: {ENV}"


def test_a_bad_source_gets_line_and_cause(postern):
    for source, cause in [
            (OAUTH.replace(ENV, f"'{CLIENT_SECRET}'"), "never holds it"),
            (OAUTH.replace("https", "http"), "without TLS"),
            (OAUTH + ", scope: a", "did you mean 'scopes'"),
            (OAUTH + ", grant: refresh_token", "needs `refresh_token`"),
            (OAUTH + f", assertion: {ENV}", "needs `grant: jwt_bearer`"),
            (OAUTH + ", parameters: {scope: admin}", "key of its own"),
            (GITHUB, "needs `installation_id`"),
            (GITHUB + ", installation_id: 1, repositories: []", "at least one entry"),
            (GITHUB + ", installation_id: 1, permissions: {contents: all}", "read, write"),
            (GITHUB + ", repositories: [a/x, b/y]", "one owner"),
            (STS + ", lifetime: 1m", "from 900s"),
            (STS, "AWS keys must be limited"),
            ("type: vault, url: 'https://v.test', path: p, field: f", "exactly one of `token`"),
            ("type: jwt, issuer: i, audience: a, claims: {exp: 1}", "sets the claim `exp`")]:
        postern.config_file.write_text(
            f"version: 1\ncredentials:\n  api: {{hosts: a.test, env: K, source: {{{source}}}}}\n")
        result = postern.cli("check", "-c", postern.config_file)
        assert result.returncode == 2 and "postern.yaml:3" in result.stderr
        assert cause in result.stderr and CLIENT_SECRET not in result.stderr
