"""Debian's docker-registry with token authentication. Its token server is a stand-in."""

import base64
import hashlib
import io
import json
import secrets
import tarfile
import time
from urllib.parse import parse_qs

import jwt
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from .. import need
from .servers import Server


class TokenServer:
    """Lets anyone pull `public/*`, and each of `users` do anything. Serves `/token`."""

    def __init__(self, origin, identity, users):
        self.realm, self.identity = f"{origin.url}/token", identity
        self.issued, self._users, self._refresh = [], users, {}
        origin.route("/token", self._serve)

    def _serve(self, request):
        asked = parse_qs(request.query or request.read_body().decode())
        one = {name: values[0] for name, values in asked.items()}
        user, password = one.get("username"), one.get("password")
        if basic := request.header("Authorization"):
            user, password = base64.b64decode(basic.split()[1]).decode().split(":")
        if "refresh_token" in one:
            user, password = self._refresh.get(one["refresh_token"], ("nobody", ""))
        if user and self._users.get(user) != password:
            return request.reply("{}", 401)
        scopes = [scope.split(":") for scope in " ".join(asked.get("scope", [])).split()]
        access = [{"type": kind, "name": name, "actions": actions.split(",") if user else ["pull"]}
                  for kind, name, actions in scopes if user or name.startswith("public/")]
        certificate = x509.load_pem_x509_certificate(self.identity.certificate_file.read_bytes())
        now = int(time.time())
        token = jwt.encode(
            {"iss": "tests", "sub": user or "", "aud": one["service"], "exp": now + 300,
             "nbf": now - 60, "iat": now, "jti": secrets.token_hex(8), "access": access},
            self.identity.key_file.read_text(), "ES256",
            {"x5c": [base64.b64encode(certificate.public_bytes(Encoding.DER)).decode()]})
        reply = {"token": token, "access_token": token, "expires_in": 300}
        self.issued.append(token)
        if user and ("offline_token" in one or one.get("access_type") == "offline"):
            reply["refresh_token"] = "refresh-" + secrets.token_hex(16)
            self._refresh[reply["refresh_token"]] = user, password
            self.issued.append(reply["refresh_token"])
        request.reply(json.dumps(reply), headers={"Content-Type": "application/json"})


class Registry(Server):
    """On port 443, with HTTP/2. Pass it to `origins.add`, with `directory` and the rest bound."""

    def __init__(self, name, address, identity, directory, tokens, root):
        program = need("docker-registry")
        self.url = f"https://{name}"
        directory.mkdir(parents=True)
        (directory / "config.yml").write_text(json.dumps({
            "version": "0.1", "storage": {"filesystem": {"rootdirectory": str(directory / "data")}},
            "http": {"addr": f"{address}:443", "secret": "made-up", "tls": {
                "certificate": str(identity.certificate_file), "key": str(identity.key_file)}},
            "auth": {"token": {"realm": tokens.realm, "service": name, "issuer": "tests",
                               "rootcertbundle": str(root)}}}))
        self.start(directory, [program, "serve", "config.yml"], "listening on")


def write_image(directory, content):
    """An image with one file, as skopeo's `dir:` has it. Gives the name of its layer."""
    directory.mkdir()
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        member = tarfile.TarInfo("file")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))

    def blob(kind, data):
        digest = hashlib.sha256(data).hexdigest()
        (directory / digest).write_bytes(data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "size": len(data),
                "digest": f"sha256:{digest}"}

    files = blob("layer.v1.tar", layer.getvalue())
    config = blob("config.v1+json", json.dumps({
        "architecture": "amd64", "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [files["digest"]]}}).encode())
    (directory / "manifest.json").write_text(json.dumps({
        "schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": config, "layers": [files]}))
    (directory / "version").write_text("Directory Transport Version: 1.1\n")
    return files["digest"].removeprefix("sha256:")
