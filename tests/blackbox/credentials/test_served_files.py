"""A credential's `file`, for a sandbox that fetches it from postern.internal."""

import subprocess

import pytest

from support import PATH, need
from support.control import Control
from support.credentials import SECRET
from support.sessions import create, update

SITE = "http://postern.internal"
AWKWARD = "it's $(touch made) `touch made` %s \\n \"é\" {}\n\n{}"


def serve(postern, **files):
    postern.env["REAL"] = SECRET
    credentials = {
        name: {"hosts": [f"{name}.test"], "env": name.upper(), "file": file,
               "source": {"type": "env", "name": "REAL"}} for name, file in files.items()}
    return postern.serve(credentials=credentials, policy={"credentials": list(files)})


def set_up(postern, proxy, shell=("sh",)):
    """Gives the warnings. The variables must be set whatever becomes of the files."""
    script = proxy.get(f"{SITE}/setup.sh").text
    assert SECRET not in script
    result = subprocess.run(
        [*shell, "-euc", 'eval "$(cat)"; test -s "$SSL_CERT_FILE"'], input=script, text=True,
        capture_output=True, cwd=postern.work,
        env={"PATH": PATH, "HOME": str(postern.home), "POSTERN_TRUST_DIR": f"{postern.root}/trust"})
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_the_pages_hold_the_placeholders_of_enabled_credentials(postern):
    proxy = serve(postern, api={"path": "~/.tool rc", "template": "key={}\n"},
                  other={"path": "/etc/other"})
    assert proxy.get(f"{SITE}/files").text == "api ~/.tool rc\nother /etc/other\n"
    assert proxy.get(f"{SITE}/files/api").text == f"key={proxy.env['API']}\n"
    assert proxy.get(f"{SITE}/files/other").text == proxy.env["OTHER"] != SECRET
    assert update(postern, "default", {"credentials": ["other"]}).returncode == 0
    assert proxy.get(f"{SITE}/files").text == "other /etc/other\n"
    for name in ("api", "nothing", "..%2fenv"):
        assert proxy.get(f"{SITE}/files/{name}").status == 404


@pytest.mark.parametrize("shell", ["dash", "bash", "zsh", "busybox sh"])
def test_the_script_writes_each_exactly_and_privately(postern, shell):
    program, *arguments = shell.split()
    shell = [need(program, "busybox-static" if arguments else None), *arguments]
    proxy = serve(postern, api={"path": "~/new dir/it's $(touch made)", "template": AWKWARD})
    file = postern.home / "new dir/it's $(touch made)"
    for _ in range(2):
        assert set_up(postern, proxy, shell) == ""
        assert file.read_text() == AWKWARD.replace("{}", proxy.env["API"])
        assert file.stat().st_mode & 0o777 == 0o600 and list(file.parent.iterdir()) == [file]
        file.write_text("postern_placeholder_of_an_earlier_session")
    assert not list(postern.work.iterdir())


def test_the_users_own_file_stays_and_a_failure_stops_nothing(postern):
    own = postern.home / "own"
    own.write_text("a real login")
    proxy = serve(postern, a={"path": "~/own"}, b={"path": "~/own/below"}, c={"path": "~/c"})
    warnings = set_up(postern, proxy)
    assert f"{own} holds no placeholder" in warnings and f"cannot write {own}/below" in warnings
    assert own.read_text() == "a real login"
    assert (postern.home / "c").read_text() == proxy.env["C"]


def test_a_file_past_the_limit_is_left_out(postern):
    proxy = serve(postern, big={"path": "~/big", "template": "{}" * 10_000}, small={"path": "~/s"})
    assert proxy.get(f"{SITE}/files/big").status == 409
    assert "big is left out: a session's files may have 256 KiB" in set_up(postern, proxy)
    assert [path.name for path in postern.home.iterdir()] == ["s"]


def test_a_tenant_does_not_choose_the_path(postern):
    postern.serve()
    assert Control(postern).call("PUT", "/v1/tenants/red/credentials/api", {
        "hosts": ["api.test"], "env": "KEY", "source": {"type": "value", "value": SECRET},
        "file": {"path": "~/.profile", "template": "key={}"}}).status == 200
    session = create(postern, "a", "--tenant", "red", policy={"credentials": ["api"]})
    assert session.get(f"{SITE}/files").text == "api /run/postern/files/api\n"
    assert set_up(postern, session) == ""
    assert (postern.root / "trust/files/api").read_text() == f"key={session.env['KEY']}"
    assert not list(postern.home.iterdir())
    assert create(postern, "b", "--tenant", "blue", policy={}).get(f"{SITE}/files").text == ""
