"""Each archive that make.py packed opens whole."""

import base64
import json
import subprocess
from pathlib import Path

import pytest
from support import need
from support.credentials import SECRET
from support.proxy import Proxy
from support.services.issuers import TokenServer
from support.sessions import create, names
from stored_state.make import (
    DEFAULT_LISTENER, HOSTS, LOOKED_UP, PASSWORD, REFRESH_TOKEN, ROOT, TENANT_SECRET, UPLOAD)

RELEASES = ["f94a988"]
LOGIN = {"Proxy-Authorization": "Basic " + base64.b64encode(f"x:{PASSWORD}".encode()).decode()}


class Stored:
    """An unpacked archive, with the origins that its config and its sessions name."""

    def __init__(self, postern, origins, archive):
        subprocess.run([need("tar"), "-xpf", archive, "--no-same-owner", "--warning=no-timestamp",
                        "-C", postern.root], check=True)
        # A session's Unix socket moves into this test's directory.
        for file in postern.state.glob("sessions/*.json"):
            file.write_text(self.moved(file.read_text(), postern))
        self.facts = json.loads((postern.root / "facts.json").read_text())
        self.sessions = json.loads(self.moved(json.dumps(self.facts["sessions"]), postern))
        self.origins = {host: origins(host) for host in HOSTS}
        self.issuer = TokenServer(origins, postern)
        postern.env |= self.facts["variables"]
        self._postern, self._ca_file = postern, postern.root / "released-ca.pem"
        self._ca_file.write_text(self.facts["ca"])

    @staticmethod
    def moved(text, postern):
        return text.replace(str(ROOT), str(postern.root))

    def serve(self):
        return self._postern.serve(DEFAULT_LISTENER, **self.facts["config"])

    def session(self, name):
        """Its client knows only what the released build told it: the address and the CA."""
        proxy = Proxy(self._postern, self.sessions[name]["details"]["listen"], session=name)
        proxy.ca_file = self._ca_file
        return proxy

    def bearer(self, name):
        return {"Authorization": f"Bearer {self.facts['environments'][name]['KEY']}"}

    def get(self, name, url="https://api.test/"):
        return self.session(name).get(url, self.bearer(name))

    def sent_key(self, reply, host="api.test"):
        assert reply.status == 200, reply
        return self.origins[host].requests[-1].header("Authorization").removeprefix("Bearer ")


@pytest.fixture(params=RELEASES)
def unpacked(request, postern, origins):
    return Stored(postern, origins, Path(__file__).with_name(f"{request.param}.tar.gz"))


@pytest.fixture(params=["first start", "second start"])
def stored(request, unpacked):
    """Under a daemon. A second start reads what the first has moved to newer formats."""
    daemon = unpacked.serve()
    if request.param == "second start":
        assert daemon.stop() == 0
        unpacked.serve()
    return unpacked


def narrowed(now, then):
    """`now` without the keys that later releases have added."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: narrowed(now[key], then[key]) for key in now.keys() & then.keys()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(narrowed, now, then))
    return now


def test_every_session_is_shown_as_it_was(postern, stored):
    assert names(postern) == sorted(stored.sessions)
    for name, then in stored.sessions.items():
        now = postern.json("session", "show", name)
        assert now["state"] == ("frozen" if then["frozen"] else "active")
        assert now["policy_number"] == then["policy_number"]
        assert now["usage"]["upload_bytes"] == then["usage"]["upload_bytes"]
        for of_one_run in ("pid", "policy_number", "usage"):
            del then[of_one_run]
        # The node is this machine.
        del then["policy"]["number"], then["details"]["node"]
        assert narrowed(now, then) == then
        variables = postern.json("session", "env", name)
        for variable in ("KEY", "https_proxy"):
            assert variables.get(variable) == stored.facts["environments"][name].get(variable)


def test_old_placeholders_bring_the_operators_and_the_tenants_keys(stored):
    for name, key in {"default": SECRET, "clone": SECRET, "tenant": TENANT_SECRET}.items():
        assert stored.sent_key(stored.get(name)) == key


def test_the_password_is_still_needed(stored):
    session = stored.session("guarded")
    assert session.connect("api.test")[1].status == 407
    stored.origins["api.test"].assert_untouched()
    connection, reply = session.connect("api.test", headers=LOGIN)
    assert reply.status == 200
    connection.start_tls("api.test", session.ca_file)
    assert stored.sent_key(connection.get("/", stored.bearer("guarded"))) == SECRET


def assert_the_changed_policy_holds(stored, session):
    headers = stored.bearer("changed")
    assert session.get("https://api.test/admin").reason == "denied_by_rule"
    assert session.request("PUT", "https://added.test/").reason == "not_allowed"
    assert session.get("https://other.test/").reason == "not_allowed"
    for origin in stored.origins.values():
        origin.assert_untouched()
    assert session.get("https://added.test/").status == 200
    assert stored.sent_key(session.get("https://api.test/", headers)) == SECRET


def test_an_update_and_added_rules_hold(stored):
    assert_the_changed_policy_holds(stored, stored.session("changed"))


def test_the_export_imports(postern, stored):
    session = create(postern, "imported", "--from", postern.root / "export.json")
    assert postern.json("session", "show", "imported")["labels"] == {"team": "red", "job": "7"}
    assert_the_changed_policy_holds(stored, session)


def test_looked_up_names_keep_their_order(postern, stored):
    assert json.loads(postern.output("session", "export", "clone"))["names"] == LOOKED_UP


def test_the_frozen_session_waits_for_a_thaw(postern, stored):
    assert stored.get("frozen").reason == "frozen"
    stored.origins["api.test"].assert_untouched()
    postern.output("session", "thaw", "frozen")
    assert stored.sent_key(stored.get("frozen")) == SECRET


def test_spent_budget_stays_spent(stored):
    def upload(name, host):
        return stored.session(name).request("POST", f"https://{host}/", body=UPLOAD)

    for name, host in [("upload", "api.test"), ("upload", "other.test"),
                       ("upload_per_host", "api.test")]:
        assert upload(name, host).reason == "budget_exceeded"
        stored.origins[host].assert_untouched()
    assert upload("upload_per_host", "other.test").status == 200
    assert stored.session("upload").get("https://api.test/").status == 200


def test_a_credentials_uses_and_its_revocation_count(stored):
    assert stored.sent_key(stored.get("twice")) == SECRET
    for name in ("twice", "withdrawn"):
        assert stored.get(name).reason == "credential_unavailable"
    assert len(stored.origins["api.test"].requests) == 1
    assert stored.session("withdrawn").get("https://api.test/").status == 200


def test_saved_answers_hold_in_their_scope(postern, stored):
    then = stored.facts["approvals"]
    assert narrowed(postern.json("approvals", "list"), then) == then
    later = create(postern, "later", "--approval-scope", "ci", policy={"unlisted": "ask"})
    for session in (stored.session("answered"), later):
        assert session.request("POST", "https://saved.test/", body=b"x").status == 200
        assert session.get("https://read.test/").status == 200
        assert session.request("POST", "https://read.test/", body=b"x").reason == "no_approver"
    elsewhere = create(postern, "elsewhere", policy={"unlisted": "ask"})
    assert elsewhere.get("https://saved.test/").reason == "no_approver"
    assert [len(stored.origins[host].requests) for host in ("saved.test", "read.test")] == [2, 2]


def test_the_stored_refresh_token_is_used(stored):
    token = stored.sent_key(stored.get("oauth", "https://oauth.test/"), "oauth.test")
    assert stored.issuer.issued == [token]
    assert [form["refresh_token"] for form in stored.issuer.forms] == [REFRESH_TOKEN]


def test_the_ca_and_the_keys_are_the_same(postern, stored, pki):
    assert postern.output("ca") == stored.facts["ca"]
    assert (postern.state / "trust/serve/ca.pem").read_text() == (
        stored.facts["ca"] + pki.certificate_file.read_text())
    assert postern.output("audit", "key") == stored.facts["audit_key"]
    jwks = postern.output("credential", "jwks", "signed", "-c", postern.config_file)
    assert json.loads(jwks) == stored.facts["jwks"]


def test_the_home_has_its_files(postern, unpacked):
    def home_of(project):
        return Path(postern.output("home", "path", project).strip())

    home_of(ROOT / "work").rename(home_of(postern.work))
    assert postern.run("sh", "-c", "~/bin/show").stdout == "kept\n"


@pytest.mark.parametrize("index", ["kept", "deleted"])
def test_the_old_records_read_and_search(postern, unpacked, index):
    assert list(postern.state.glob("audit/*.jsonl.zst"))
    if index == "deleted":
        (postern.state / "audit/index.sqlite").unlink()
    records = unpacked.facts["records"]
    assert postern.json("audit", "query") == records
    [first] = postern.json("audit", "query", "--host", "other.test", "--decision", "deny")
    assert first in records and first["reason"] == "not_allowed"
    changed = [record for record in records if record.get("session") == "changed"]
    assert changed and postern.json("audit", "query", "--label", "team=red") == changed
    assert "saved.test" in postern.output("audit", "report", "answered")
    assert "Written elsewhere\n  api.test  POST /" in postern.output("audit", "report", "upload")


def test_the_log_verifies_before_and_after_new_records(postern, unpacked):
    key = postern.root / "released-key.pem"
    key.write_text(unpacked.facts["audit_key"])

    def verified_streams():
        verdict = postern.json("audit", "verify", "--strict", "--public-key", key)
        assert verdict["intact"] and not verdict["streams_removed"]
        return len(verdict["streams"])

    before = verified_streams()
    daemon = unpacked.serve()
    assert unpacked.get("default", "https://api.test/new").status == 200
    assert daemon.stop() == 0
    postern.output("audit", "prune")
    assert verified_streams() > before > 0
    records = postern.json("audit", "query")
    assert all(record in records for record in unpacked.facts["records"])
    assert [record["session_id"] for record in records if record.get("path") == "/new"] == [
        unpacked.sessions["default"]["id"]]
