"""The daemon: its listener, its CA, its signals, and the commands that reach it."""

import json
import signal
import socket
import stat
import subprocess

import pytest
from support import need, wait_for
from support.services.pki import Authority


def credential(variable="REAL_KEY"):
    return {"hosts": ["api.test"], "header": "X-Key", "env": "KEY",
            "source": {"type": "env", "name": variable}}


def reload(proxy):
    """Sends SIGHUP, and gives what the daemon says to it."""
    before = len(proxy.log.read_text())
    proxy.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in proxy.log.read_text()[before:], "the reload")
    return proxy.log.read_text()[before:]


@pytest.mark.parametrize("listen", ["0", "localhost:0"])
def test_a_bare_port_is_on_loopback(postern, listen):
    assert postern.serve(listen).address.startswith("127.0.0.1:")


def test_a_unix_socket_is_private_and_goes_with_the_daemon(postern, origin):
    path = postern.root / "exit.sock"
    proxy = postern.serve(path, allow=["api.test"])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert proxy.get(origin.url).text == origin.greeting
    assert proxy.stop() == 0 and not path.exists()


def test_a_file_in_the_sockets_place_is_left_alone(postern):
    path = postern.root / "exit.sock"
    path.write_text("mine")
    result = postern.cli("serve", "--listen", path)
    assert result.returncode == 1 and str(path) in result.stderr
    assert path.read_text() == "mine"


@pytest.mark.parametrize("flags, advice", [
    (["--listen", "0.0.0.0:0"], "--password-file FILE or --source CIDR"),
    (["--listen", "[::]:0"], "--password-file FILE or --source CIDR"),
    (["--listen", "http://127.0.0.1:1"], "127.0.0.1:8080"),
    (["--listen", "70000"], "127.0.0.1:8080"),
    (["--listen", ""], "empty"),
    (["--listen", "0", "--source", "nearby"], "--source"),
    (["--listen", "0", "--password-file", "absent"], "absent"),
    (["--listen", "0", "--password-file", "/dev/null"], "must hold a password"),
    (["--source", "127.0.0.0/8"], "--listen"),
    (["--lisen", "0"], "--lisen"),
])
def test_bad_flags_start_nothing(postern, flags, advice):
    result = postern.cli("serve", *flags)
    assert result.returncode == 2 and advice in result.stderr
    assert not postern.state.exists()


def test_a_password_opens_every_interface_and_reaches_the_variables(postern, origin):
    (postern.root / "password").write_text("p@ss word\n")
    proxy = postern.serve("0.0.0.0:0", ["--password-file", postern.root / "password"],
                          allow=["api.test"])
    curl = need("curl"), "-sS", origin.url
    assert "407" in proxy.client(*curl, "-x", f"127.0.0.1:{proxy.port}").stderr
    origin.assert_untouched()
    assert proxy.client(*curl).stdout == origin.greeting
    assert "p%40ss" not in postern.output("session", "show", "default")


def test_a_port_in_use(postern):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = postern.cli("serve", "--listen", taken.getsockname()[1])
    assert result.returncode == 1 and "in use" in result.stderr


def test_a_second_daemon_is_refused(postern, origin):
    proxy = postern.serve(allow=["api.test"])
    result = postern.cli("serve", "--listen", "0")
    assert result.returncode == 1 and "already running" in result.stderr
    assert proxy.get(origin.url).status == 200


def test_a_credential_that_cannot_work_stops_the_start(postern):
    config = postern.configure(credentials={"key": credential()}, policy={"credentials": ["key"]})
    result = postern.cli("serve", "-c", config, "--listen", "0")
    assert result.returncode == 1 and "REAL_KEY" in result.stderr
    assert "listening" not in result.stderr


def test_a_state_directory_that_others_could_have_filled_is_refused(postern):
    postern.state.mkdir()
    (postern.state / "approvals.json").write_text("{}")
    postern.state.chmod(0o777)
    result = postern.cli("serve", "--listen", "0")
    assert result.returncode == 1 and "chmod 700" in result.stderr


def test_the_ca_is_made_once_and_kept(postern, origin):
    certificate = postern.output("ca")
    assert "BEGIN CERTIFICATE" in certificate and "PRIVATE" not in certificate
    assert stat.S_IMODE((postern.state / "ca/key.pem").stat().st_mode) == 0o600
    proxy = postern.serve(allow=["api.test"])
    assert proxy.get(origin.url).status == 200 and proxy.ca_file.read_text() == certificate


def test_a_supplied_ca(postern, origin):
    own = Authority(postern.root / "own", "A company's root")
    proxy = postern.serve(allow=["api.test"],
                          ca={"certificate": own.certificate_file, "key": own.key_file})
    connection = proxy.tunnel("api.test").start_tls("api.test", own.certificate_file)
    assert connection.get().text == origin.greeting
    assert postern.output("ca") == own.certificate_file.read_text()
    assert not (postern.state / "ca").exists()


def test_session_env_is_for_a_shell_and_holds_no_secret(postern, origin):
    postern.serve(policy={"allow": ["api.test"], "credentials": ["key"]},
                  credentials={"key": credential()}, env={"REAL_KEY": "made-up-secret"})
    exports = postern.output("session", "env", "default")
    assert "made-up-secret" not in exports
    script = f'{exports}{need("curl")} -sS -H "X-Key: $KEY" {origin.url}'
    result = subprocess.run(["/bin/sh", "-c", script], env={}, capture_output=True, text=True)
    assert result.stdout == origin.greeting, result.stderr
    assert origin.requests[0].header("X-Key") == "made-up-secret"


def test_sessions_are_listed_and_shown(postern):
    assert postern.json("session", "list") == []
    proxy = postern.serve(allow=["api.test"], flags=["--deny", "other.test"])
    [session] = postern.json("session", "list")
    assert (session["name"], session["mode"]) == ("default", "serve")
    assert (session["pid"], session["proxy_url"]) == (proxy.process.pid, proxy.url)
    policy = postern.json("session", "show", session["id"])["policy"]
    assert [each["rule"] for each in policy["allow"] + policy["deny"]] == ["api.test", "other.test"]
    assert session["id"] in postern.output("session", "list")
    assert "other.test" in postern.output("session", "show", "default")
    result = postern.cli("session", "show", "absent")
    assert result.returncode == 1 and "no session 'absent'" in result.stderr


def test_a_reload_keeps_flags_added_rules_and_placeholders(postern, origins):
    old, new, flagged, added = (origins(f"{name}.test") for name in ("api", "new", "flag", "added"))
    credentials = {"key": credential()}
    proxy = postern.serve(policy={"allow": ["api.test"], "credentials": ["key"]},
                          credentials=credentials, flags=["--allow", "flag.test"],
                          env={"REAL_KEY": "made-up-secret"})
    before = proxy.env
    postern.output("session", "allow", "default", "added.test")
    postern.configure(policy={"allow": ["new.test"], "credentials": ["key"]},
                      credentials=credentials)
    assert "reloaded the config" in reload(proxy)
    assert [proxy.get(each.url).status for each in (new, flagged, added)] == [200] * 3
    assert proxy.get(old.url).status == 403
    old.assert_untouched()
    assert postern.json("session", "env", "default") == before


@pytest.mark.parametrize("fault", ["syntax", "credential", "gone"])
def test_a_reload_that_fails_changes_nothing(postern, origins, fault):
    old, new = origins("api.test"), origins("new.test")
    proxy = postern.serve(allow=["api.test"])
    before = postern.json("session", "show", "default")
    postern.configure(policy={"allow": ["new.test"], "credentials": ["key"]},
                      credentials={"key": credential("UNSET_KEY")})
    if fault == "syntax":
        postern.config_file.write_text("version: 1\npolicy: {allow: [new.test}\n")
    elif fault == "gone":
        postern.config_file.unlink()
    said = reload(proxy)
    assert "nothing has changed" in said
    assert ("UNSET_KEY" if fault == "credential" else "postern.yaml") in said
    assert postern.json("session", "show", "default") == before
    assert proxy.get(old.url).status == 200 and proxy.get(new.url).status == 403
    new.assert_untouched()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly(postern, origin, number):
    proxy = postern.serve(allow=["api.test"])
    connection = proxy.https("api.test")
    assert connection.get().status == 200
    proxy.process.send_signal(number)
    assert connection.read_to_end() == b"" and proxy.process.wait() == 0
    assert not list(postern.state.glob("control/*"))
    assert len(postern.audit("session")) == 2, json.dumps(postern.audit())
