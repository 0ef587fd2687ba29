"""Stand-ins for the issuers that can't be installed, or that must misbehave on demand."""

import base64
import json
import secrets
import time
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from .. import need_module
from ..credentials import secret

JSON = {"Content-Type": "application/json"}
CLIENT_SECRET = "made-up client:secret/+%"


def pyjwt():
    need_module("jwt", "python3-jwt")
    import jwt
    return jwt


def new_key(kind="RS256"):
    """A key, and its PEM in the form that GitHub hands out."""
    key = (rsa.generate_private_key(65537, 2048) if kind == "RS256"
           else ec.generate_private_key(ec.SECP256R1()))
    return key, key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption()).decode()


class TokenServer:
    """An OAuth server that gives anyone a token. `answer` and `revoke` may be replaced."""

    def __init__(self, origins, postern):
        self.origin = origins("id.test")
        self.forms, self.issued, self.revoked, self.extra = [], [], [], {"expires_in": 3600}
        self.source = {
            "type": "oauth2", "token_url": "https://id.test/token", "scopes": ["read"],
            "revoke_url": "https://id.test/revoke", "client_id": "agent",
            "client_secret": secret(postern, "CLIENT_SECRET", CLIENT_SECRET)}
        self.origin.route("/token", self._token)
        self.origin.route("/revoke", lambda request: self.revoke(request))

    def _token(self, request):
        self.forms.append(dict(parse_qsl(request.read_body().decode(), strict_parsing=True)))
        self.answer(request)

    def issue(self):
        self.issued.append(f"token-{secrets.token_hex(12)}")
        return self.issued[-1]

    def answer(self, request):
        request.reply(json.dumps({"access_token": self.issue(), **self.extra}), headers=JSON)

    def revoke(self, request):
        self.revoked.append(dict(parse_qsl(request.read_body().decode()))["token"])
        request.reply()


class GitHub:
    """GitHub Enterprise with the app 1234, installed as 5678 on acme/widget and acme/vault."""

    GRANTED = {"contents": "write", "issues": "write"}
    REPOSITORIES = ["widget", "vault"]

    def __init__(self, origins, postern):
        self._jwt = pyjwt()
        self._key, pem = new_key()
        (postern.home / "app.pem").write_text(pem)
        self.source = {
            "type": "github_app", "api_url": "https://github.test/api/v3", "app_id": 1234,
            "private_key": {"type": "file", "path": postern.home / "app.pem"}}
        self.origin, self.tokens, self.minted = origins("github.test"), {}, []
        self.origin.route("/api/v3/*", self._api)
        self.repositories = {name: origins.git(self.origin, f"acme/{name}.git")
                             for name in self.REPOSITORIES}
        self.origin.route("/acme/*", self._git)

    def _is_app(self, request):
        scheme, _, token = (request.header("Authorization") or "").partition(" ")
        try:
            claims = self._jwt.decode(token, self._key.public_key(), ["RS256"],
                                      options={"require": ["iat", "exp", "iss"]})
        except self._jwt.InvalidTokenError:
            return False
        return (scheme == "Bearer" and str(claims["iss"]) == "1234"
                and claims["exp"] <= time.time() + 600)

    def _api(self, request):
        status, document = self._answer(request, request.path.removeprefix("/api/v3"))
        request.reply(json.dumps(document) if document else b"", status, JSON)

    def _answer(self, request, path):
        if not request.header("User-Agent"):
            return 403, {"message": "A User-Agent header is required"}
        if path.startswith("/app/") or path.endswith("/installation"):
            if not self._is_app(request):
                return 401, {"message": "A JSON web token could not be decoded"}
            if (request.method, path) == ("POST", "/app/installations/5678/access_tokens"):
                return self._mint(json.loads(request.read_body()))
            if path in [f"/repos/acme/{name}/installation" for name in self.REPOSITORIES]:
                return 200, {"id": 5678}
            return 404, {"message": "Not Found"}
        token = (request.header("Authorization") or "").partition(" ")[2]
        if token not in self.tokens:
            return 401, {"message": "Bad credentials"}
        if (request.method, path) == ("DELETE", "/installation/token"):
            del self.tokens[token]
            return 204, None
        if path.removeprefix("/repos/acme/") in self.tokens[token]["repositories"]:
            return 200, {"full_name": path.removeprefix("/repos/")}
        return 404, {"message": "Not Found"}

    def _mint(self, asked):
        grant = {"repositories": self.REPOSITORIES, "permissions": self.GRANTED} | asked
        if len(grant) != 2 or not set(grant["repositories"]) <= set(self.REPOSITORIES):
            return 422, {"message": "There is at least one repository that does not exist"}
        if not set(grant["permissions"]) <= set(self.GRANTED):
            return 422, {"message": "The permissions requested are not granted"}
        token = f"ghs_1234_{secrets.token_urlsafe(200)}.{secrets.token_urlsafe(180)}"
        self.tokens[token] = grant
        self.minted.append(asked)
        expires = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
        return 201, {"token": token, "expires_at": expires, "permissions": grant["permissions"]}

    def _git(self, request):
        pair = base64.b64decode((request.header("Authorization") or "").removeprefix("Basic "))
        grant = self.tokens.get(pair.decode().removeprefix("x-access-token:"))
        if not grant:
            return request.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
        name = request.path.split("/")[2].removesuffix(".git")
        enough = ["write"] if "git-receive-pack" in request.target else ["read", "write"]
        if name not in grant["repositories"] or grant["permissions"].get("contents") not in enough:
            return request.reply(status=403)
        self.repositories[name].serve(request)
