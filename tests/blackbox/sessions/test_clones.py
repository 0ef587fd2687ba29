"""Clones of a snapshot, and the CA that they trust."""

import json
import ssl

import pytest
from support import wait_for
from support.control import HOLD, Control, send
from support.credentials import SECRET, bearer, config_with
from support.sessions import create, names
from sessions.test_restart import restart


def export(postern, name, **changes):
    path = postern.root / "template.json"
    path.write_text(json.dumps(json.loads(postern.output("session", "export", name)) | changes))
    return path


@pytest.mark.parametrize("source", ["live", "file"])
def test_a_clone_keeps_placeholders_and_policy_but_no_answers(postern, origin, origins, source):
    other = origins("other.test")
    postern.serve(**config_with(postern))
    template = create(postern, "template", "--approval-scope", "ci",
                      policy=HOLD | {"allow": ["api.test"], "credentials": ["api"]})
    waiting = send(template, "other.test")
    postern.output("answer", Control(postern).question()["id"], "always")
    assert waiting.read_reply().status == 200
    postern.output("session", "deny", "template", "{host: api.test, paths: [/admin]}")
    headers = bearer(template)
    clone = create(postern, "clone", "--from",
                   "template" if source == "live" else export(postern, "template"))
    postern.output("session", "end", "template")

    assert clone.get(origin.url, headers).status == 200
    assert origin.requests[-1].header("Authorization") == f"Bearer {SECRET}"
    assert clone.get(origin.url + "/admin").reason == "denied_by_rule"
    held = send(clone, "other.test")
    assert Control(postern).question()["session"] == "clone" and len(other.requests) == 1
    held.close()


def test_names_reach_the_clone_and_outlast_a_kill(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    create(postern, "clone", "--from", export(postern, "default", names=["b.test", "api.test"]))
    restart(postern, daemon, allow=["api.test"])
    assert json.loads(postern.output("session", "export", "clone"))["names"] == [
        "b.test", "api.test"]


def test_an_export_holds_no_secret(postern):
    postern.serve(**config_with(postern))
    assert SECRET not in postern.output("session", "export", "default")


@pytest.mark.parametrize("changes, cause", [
    ({"version": 2}, "format version 2"),
    ({"placeholders": {"api": "Bearer"}}, "not one that Postern made"),
    ({"names": ["not a name"]}, "names"),
    ({"policy": {"text": "allow: [127.0.0.1]", "source": "x"}}, "network.grantable"),
    ({"tenant": "../x"}, "tenant's name"),
])
def test_a_bad_export_makes_no_session(postern, changes, cause):
    postern.serve()
    result = postern.cli("session", "create", "a", "--listen", "0",
                         "--from", export(postern, "default", **changes))
    assert result.returncode == 2 and cause in result.stderr and names(postern) == ["default"]


def certificates(postern):
    end = "-----END CERTIFICATE-----\n"
    return [text + end for text in postern.output("ca").split(end)[:-1]]


def trusts(postern, proxy, certificate):
    file = postern.root / "trusted.pem"
    file.write_text(certificate)
    try:
        return proxy.tunnel("api.test").start_tls("api.test", file).get().status == 200
    except ssl.SSLCertVerificationError:
        return False


def test_during_an_overlap_the_old_ca_signs_and_sandboxes_get_both(postern, origin, pki):
    daemon = postern.serve(allow=["api.test"])
    [old] = certificates(postern)
    postern.output("ca", "rotate", "--overlap", "1h")
    daemon = restart(postern, daemon, allow=["api.test"])
    current, new = certificates(postern)
    assert current == old and trusts(postern, daemon, old) and not trusts(postern, daemon, new)
    assert (postern.state / "trust/serve/ca.pem").read_text() == (
        old + new + pki.certificate_file.read_text())

    postern.output("ca", "rotate", "--overlap", "100ms")
    wait_for(lambda: certificates(postern) == [new], "the switch")
    assert trusts(postern, daemon, new) and not trusts(postern, daemon, old)
    assert len(list(postern.state.glob("ca/key*"))) == 1
    daemon.stop()
    assert certificates(postern) == [new]


def test_a_ca_can_be_replaced_at_once(postern, origin):
    daemon = postern.serve(allow=["api.test"])
    [old] = certificates(postern)
    assert trusts(postern, daemon, old)
    postern.output("ca", "rotate", "--overlap", "0")
    [new] = certificates(postern)
    assert trusts(postern, daemon, new) and not trusts(postern, daemon, old)
