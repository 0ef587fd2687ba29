"""Real issuers: Vault, PostgreSQL behind it, MinIO and oidc-provider."""

import base64
import glob
import json
import os
import shutil
import subprocess
import urllib.request
from urllib.parse import urlencode

from .. import PATH, PATIENCE, need, need_npm, wait_for

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(url, data=None, headers=None, method=None):
    request = urllib.request.Request(url, data, headers or {}, method=method)
    with _direct.open(request, timeout=PATIENCE) as reply:
        return json.loads(reply.read() or "null")


class Server:
    def start(self, directory, argv, is_ready, env=None):
        directory.mkdir(parents=True, exist_ok=True)
        log = directory / "server.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                list(map(str, argv)), cwd=directory, stdin=subprocess.DEVNULL, stdout=output,
                stderr=output, env={"PATH": PATH, "HOME": str(directory), **(env or {})})

        def ready():
            assert self._process.poll() is None, log.read_text()
            return is_ready in log.read_text()

        try:
            wait_for(ready, f"{argv[0]} to start")
        except AssertionError:
            self.close()
            raise

    def close(self):
        self._process.terminate()
        self._process.wait(PATIENCE)


class Vault(Server):
    url = "http://127.0.0.1:8200"

    def __init__(self, directory):
        self.start(directory, [need("vault"), "server", "-dev", "-dev-root-token-id=root",
                               "-dev-no-store-token"], "Development mode should NOT")

    def __call__(self, path, method=None, **body):
        return call(f"{self.url}/v1/{path}", json.dumps(body).encode() if body else None,
                    {"X-Vault-Token": "root"}, method)


class Postgres(Server):
    """With an identity it offers TLS. `hba` is the text of its pg_hba.conf."""

    def __init__(self, directory, address="127.0.0.1", identity=None, hba=None):
        found = glob.glob("/usr/lib/postgresql/*/bin/initdb")
        self.bin = os.path.dirname(need(max(found, default="initdb"), "postgresql"))
        self.address, self._log = address, directory / "server.log"
        # It refuses to run as root.
        user = [need("unshare"), "--map-user=65534"] if os.geteuid() == 0 else []
        (directory / "password").write_text("made-up")
        subprocess.run([*user, f"{self.bin}/initdb", "-N", "-U", "postgres", "-A", "scram-sha-256",
                        "-E", "UTF8", "--pwfile=password", "data"], cwd=directory,
                       env={"PATH": PATH}, check=True, capture_output=True)
        if hba:
            (directory / "data/pg_hba.conf").write_text(hba)
        if identity:
            shutil.copy(identity.certificate_file, directory / "data/server.crt")
            os.chmod(shutil.copy(identity.key_file, directory / "data/server.key"), 0o600)
        self.start(directory, [*user, f"{self.bin}/postgres", "-D", "data", "-F", "-k", "",
                               "-h", address, "--log_connections=on", f"--ssl={bool(identity)}"],
                   "ready to accept connections")

    def _psql(self, user, password, text):
        return subprocess.run(
            [f"{self.bin}/psql", "-h", self.address, "-U", user, "-qAtv", "ON_ERROR_STOP=1",
             "postgres"], input=text, env={"PGPASSWORD": password, "PGCLIENTENCODING": "UTF8"},
            capture_output=True, encoding="utf-8")

    def accepts(self, user, password):
        return self._psql(user, password, "select 1").returncode == 0

    def sql(self, text):
        result = self._psql("postgres", "made-up", text)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def connections(self):
        return self._log.read_text().count("connection received")


class Minio(Server):
    """S3 and STS on port 443. Pass it to `origins.add`, with `directory` bound."""

    KEYS = ("made-up-root", "made-up-root-secret")

    def __init__(self, name, address, identity, directory, env=None):
        program = need("minio", "minio-server")
        self.address = address
        (directory / "certs").mkdir(parents=True)
        shutil.copy(identity.certificate_file, directory / "certs/public.crt")
        shutil.copy(identity.key_file, directory / "certs/private.key")
        self.start(directory, [program, "server", "--address", f"{address}:443", "--certs-dir",
                               "certs", "data"], "Docs:", {
            "MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off",
            "MINIO_ROOT_USER": self.KEYS[0], "MINIO_ROOT_PASSWORD": self.KEYS[1], **(env or {})})


PROVIDER = """
import Provider from '%s/oidc-provider/lib/index.js';
const on = {enabled: true};
const provider = new Provider('http://127.0.0.1:3000', {
  clients: JSON.parse(process.argv[1]).map(client => ({
    grant_types: ['client_credentials', 'refresh_token', 'authorization_code'],
    redirect_uris: ['https://client.test/'], ...client})),
  scopes: ['read', 'write', 'offline_access'],
  features: {clientCredentials: on, introspection: on, revocation: on},
  rotateRefreshToken: true,
});
// A refresh token as a login would have left it.
const grant = new provider.Grant({accountId: 'someone', clientId: 'agent'});
grant.addOIDCScope('read offline_access');
const token = await new provider.RefreshToken({
  accountId: 'someone', client: await provider.Client.find('agent'), grantId: await grant.save(),
  scope: 'read offline_access', gty: 'authorization_code'}).save();
provider.listen(3000, '127.0.0.1', () => console.log(`refresh token: ${token} ready`));
"""


class OidcProvider(Server):
    """Has the client `agent`, besides those given."""

    url, client_secret = "http://127.0.0.1:3000", "made-up client:secret/+%"

    def __init__(self, directory, clients=()):
        clients = [{"client_id": "agent", "client_secret": self.client_secret}, *clients]
        self.start(directory, [need("node"), "--input-type=module", "-e",
                               PROVIDER % need_npm("oidc-provider"), json.dumps(clients)], " ready")
        log = (directory / "server.log").read_text()
        self.refresh_token = log.partition("refresh token: ")[2].split()[0]

    def introspect(self, token):
        pair = urlencode({"agent": self.client_secret}).replace("=", ":")
        return call(f"{self.url}/token/introspection", urlencode({"token": token}).encode(),
                    {"Authorization": "Basic " + base64.b64encode(pair.encode()).decode()})
