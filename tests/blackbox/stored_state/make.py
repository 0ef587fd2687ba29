"""Has a released build make a state directory, and packs it as COMMIT.tar.gz beside this file.

    cd tests/blackbox && /usr/bin/python3 -m stored_state.make f94a988 PATH/TO/ITS/postern

f94a988.tar.gz is from the release build of that commit, whose stored formats all have version 1.
When a release changes a format, add its archive and keep the others. Every secret is made up.

An archive holds `state/`, a session's `export.json`, and `facts.json`: the config, and what that
build said of the state. Nothing in it has a TTL, and the config sets no `max_age`.
"""

import argparse
import json
import shutil
import tarfile
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from support import isolation, wait_for
from support.control import HOLD, Control, send
from support.credentials import SECRET, bearer, secret
from support.product import Postern
from support.proxy import Proxy
from support.services.dns import DnsServer
from support.services.issuers import TokenServer
from support.services.origins import Origins
from support.services.pki import Authority
from support.sessions import create, names, update

Document = dict[str, Any]

# A home is named after its project's path, and a session stores its socket's.
ROOT = Path("/var/tmp/postern-stored-state")
# The tests have a network namespace of their own, and no port this low is handed out there.
DEFAULT_LISTENER = "127.0.0.1:18080"
HOSTS = ("api.test", "other.test", "added.test", "saved.test", "read.test", "oauth.test")
PASSWORD = "made-up-listener-password"
TENANT_SECRET = "made-up-key-of-red"
REFRESH_TOKEN = "made-up-refresh-stored"
LOOKED_UP = ["other.test", "api.test"]
UPLOAD = b"x" * 6000
API = {"allow": ["api.test"], "credentials": ["api"], "unlisted": "deny"}


def make_config(postern: Postern, issuer: TokenServer) -> Document:
    key = secret(postern, "REAL_KEY", SECRET)
    refreshing = issuer.source | {
        "grant": "refresh_token",
        "refresh_token": secret(postern, "REFRESH", "made-up-refresh-first")}
    signing = {"type": "jwt", "issuer": "https://id.test", "audience": "api"}
    return {
        "policy": API,
        "credentials": {
            "api": {"hosts": ["api.test"], "env": "KEY", "source": key},
            "twice": {"hosts": ["api.test"], "env": "KEY", "source": key, "max_uses": 2},
            "withdrawn": {"hosts": ["api.test"], "env": "KEY", "source": key},
            "oauth": {"hosts": ["oauth.test"], "env": "KEY", "source": refreshing},
            "signed": {"hosts": ["oauth.test"], "env": "KEY", "source": signing}},
        "audit": {"rotate_size": "8KiB", "checkpoint_interval": "100ms"}}


def use(session: Proxy, host: str = "api.test") -> None:
    reply = session.get(f"https://{host}/", bearer(session))
    assert reply.status == 200, reply


def make_sessions(postern: Postern) -> None:
    def session(name: str, port: int, *flags: object, policy: Document | None = API) -> Proxy:
        return create(postern, name, "--listen", str(port), *flags, policy=policy)

    (ROOT / "password").write_text(PASSWORD)
    session("guarded", 18081, "--password-file", ROOT / "password", "--source", "127.0.0.1/32")

    use(session("changed", 18082, "--label", "team=red", "--label", "job=7",
                policy=API | {"allow": ["api.test", "other.test"]}))
    assert update(postern, "changed", API | {"allow": [
        {"host": "api.test", "methods": ["GET"], "paths": ["/", "/admin"]}]}).returncode == 0
    postern.output("session", "allow", "changed", "{host: added.test, methods: [GET]}")
    postern.output("session", "deny", "changed", "{host: api.test, paths: [/admin]}")

    use(session("frozen", 18083))
    postern.output("session", "freeze", "frozen")

    for name, port in (("upload", 18084), ("upload_per_host", 18085)):
        spender = session(name, port, policy={
            "allow": ["api.test", "other.test"], "budget": {name: 9000}})
        assert spender.request("POST", "https://api.test/", body=UPLOAD).status == 200

    use(session("twice", 18086, policy=API | {"credentials": ["twice"]}))
    use(session("withdrawn", 18087, policy=API | {"credentials": ["withdrawn"]}))
    postern.output("credential", "revoke", "withdrawn")
    use(session("oauth", 18088, policy={"allow": ["oauth.test"], "credentials": ["oauth"]}),
        "oauth.test")

    assert Control(postern).call("PUT", "/v1/tenants/red/credentials/api", {
        "hosts": ["api.test"], "env": "KEY",
        "source": {"type": "value", "value": TENANT_SECRET}}).status == 200
    use(session("tenant", 18089, "--tenant", "red"))

    asking = session("answered", 18090, "--approval-scope", "ci", policy=HOLD)
    for host, flags in (("saved.test", []), ("read.test", ["--read-only"])):
        waiting = send(asking, host)
        postern.output("answer", Control(postern).question()["id"], "always", *flags)
        assert waiting.read_reply().status == 200
    assert update(postern, "answered", {"unlisted": "ask"}).returncode == 0

    # Only a captured sandbox looks names up, so an edited export gives a session some.
    template = ROOT / "template.json"
    template.write_text(json.dumps(
        json.loads(postern.output("session", "export", "default")) | {"names": LOOKED_UP}))
    use(create(postern, "clone", "--from", template))
    (ROOT / "export.json").write_text(postern.output("session", "export", "changed"))


def make_ca_timeless(directory: Path) -> None:
    """Postern's CA lasts ten years. This changes the certificate's dates, and nothing else."""
    [certificate_file], [key_file] = directory.glob("certificate*"), directory.glob("key*")
    made = x509.load_pem_x509_certificate(certificate_file.read_bytes())
    builder = x509.CertificateBuilder(made.issuer, made.subject, made.public_key(),
                                      made.serial_number, datetime(2000, 1, 1),
                                      datetime(2200, 1, 1), list(made.extensions))
    key = serialization.load_pem_private_key(key_file.read_bytes(), None)
    certificate_file.write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))


def make_state(postern: Postern, origins: Origins) -> Document:
    """Gives the facts."""
    for host in HOSTS:
        origins(host)
    issuer = TokenServer(origins, postern)
    issuer.extra["refresh_token"] = REFRESH_TOKEN
    harness_variables = set(postern.env) - {"CLIENT_SECRET"}
    config = make_config(postern, issuer)
    script = "mkdir ~/bin; echo kept > ~/note; echo 'cat ~/note' > ~/bin/show; chmod +x ~/bin/show"
    assert postern.run("sh", "-ec", script).returncode == 0

    daemon = postern.serve(DEFAULT_LISTENER, **config)
    postern.output("ca", "rotate", "--overlap", "0")
    assert daemon.get("https://other.test/first").reason == "not_allowed"
    use(daemon)
    make_sessions(postern)
    wait_for(lambda: list(postern.state.glob("audit/*.zst")), "a compressed file")
    facts = {
        "config": config,
        "variables": {name: postern.env[name] for name in postern.env.keys() - harness_variables},
        "sessions": {name: postern.json("session", "show", name) for name in names(postern)},
        "environments": {name: postern.json("session", "env", name) for name in names(postern)}}
    assert daemon.stop() == 0

    make_ca_timeless(postern.state / "ca")
    # Each start writes these anew, with a copy of the machine's own roots.
    shutil.rmtree(postern.state / "trust")
    postern.output("audit", "verify", "--strict")
    return facts | {
        "ca": postern.output("ca"),
        "jwks": json.loads(
            postern.output("credential", "jwks", "signed", "-c", postern.config_file)),
        "approvals": postern.json("approvals", "list"),
        "audit_key": postern.output("audit", "key"),
        "records": postern.json("audit", "query")}


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit", help="the commit that the binary was built from")
    parser.add_argument("binary", type=Path)
    options = parser.parse_args()
    isolation.prepare()
    isolation.enter_network_namespace()
    ROOT.mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, ROOT)
        dns = stack.enter_context(closing(DnsServer()))
        origins = stack.enter_context(
            closing(Origins(ROOT / "origins", Authority(ROOT / "pki"), dns)))
        postern = stack.enter_context(closing(Postern(options.binary.resolve(), ROOT, origins)))
        (ROOT / "facts.json").write_text(json.dumps(make_state(postern, origins), indent=1))
        with tarfile.open(Path(__file__).with_name(f"{options.commit}.tar.gz"), "w:gz") as archive:
            for name in ("state", "export.json", "facts.json"):
                archive.add(ROOT / name, name, filter=without_owner)


if __name__ == "__main__":
    main()
