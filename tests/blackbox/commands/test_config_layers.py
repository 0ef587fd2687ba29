"""`extends`, and the paths and credentials that are `optional`."""

import json
import signal

import pytest
from support import need, wait_for
from support.credentials import SECRET, config_with
from support.shell import refusal, sh, write


def complaint(postern, file):
    result = postern.cli("check", "-c", file)
    assert result.returncode == 2, result.stdout
    return result.stderr


def decision(postern, file, *request):
    return json.loads(postern.cli("explain", "-c", file, "--json", *request).stdout)["decision"]


@pytest.mark.parametrize("base", ["a.test", "[a.test]", "{host: a.test}"])
@pytest.mark.parametrize("later", ["b.test", "[b.test]", "{host: b.test}", "", "[]"])
def test_a_bases_deny_survives_however_the_lists_are_written(postern, base, later):
    write(postern.root / "base.yaml", f"policy:\n  deny: {base}\n")
    top = write(postern.root / "top.yaml",
                f"extends: base.yaml\npolicy:\n  allow: [a.test, b.test]\n  deny: {later}\n")
    assert decision(postern, top, "https://a.test/") == "deny"
    assert decision(postern, top, "https://b.test/") == ("deny" if "b" in later else "allow")


def test_maps_merge_and_the_last_value_wins(postern):
    profile = write(postern.config_home / "postern/team.yaml", """
policy: {unlisted: learn, allow: a.test, budget: {upload: 1MB, upload_per_host: 1kB}}
credentials:
  one: {hosts: a.test, env: ONE, source: {type: env, name: HOME}}
  two: {hosts: a.test, env: TWO, source: {type: env, name: HOME}}
""")
    left = write(postern.home / "left.yaml", "extends: team\npolicy: {unlisted: deny}\n")
    right = write(postern.root / "in/right.yaml", "extends: team\npolicy:\n")
    top = write(postern.root / "top.yaml", """
extends: [~/left.yaml, in/right.yaml]
policy: {allow: b.test, budget: {upload: 2MB}, credentials: [one, two]}
credentials:
  two: {hosts: b.test, env: TWO, source: {type: env, name: LANG}}
""")
    report = postern.json("check", "-c", top)
    assert report["extends"] == [str(profile), str(left), str(right)]
    assert (report["unlisted"], report["allow"]) == ("deny", 2)
    # The new definition's secret must not go to the old one's hosts.
    assert [(it["name"], it["hosts"]) for it in report["summary"]["credentials"]] == [
        ("one", ["a.test"]), ("two", ["b.test"])]
    assert "1.9 MiB a session, 1000 B a host" in postern.output("check", "-c", top)


def test_paths_start_at_the_file_that_says_them(postern):
    write(postern.root / "team/data/a", "team's\n")
    write(postern.root / "data/a", "mine\n")
    base = write(postern.root / "team/base.yaml", "sandbox: {read: data, env: {A: 1, B: 1}}\n")
    result = sh(postern, f"cat {postern.root}/team/data/a {postern.root}/data/a; echo $A $B",
                extends=base, sandbox={"read": "data", "env": {"B": 2}})
    assert result.stdout == "team's\nmine\n1 2\n"


@pytest.mark.parametrize("text, error", [
    ("policy:\n\n  alow: a.test", "3: unknown key 'alow'"),
    ("policy:\n  deny:\n    - a b", "3: 'a b' is not one host"),
    ("\npolicy: strict", "2: the policy must hold keys"),
    ("\n- a.test", "2: the config must hold keys"),
    ("\nversion: 2", "2: this Postern reads version 1"),
    ("a: b\n\tc: d", "2: not valid YAML"),
    ("hooks:\n  approver:\n    command: []", "3: `command` is not given to a shell"),
    ("\nextends: gone.yaml", "2: cannot read"),
    ("\nextends: gone", "2: there is no profile 'gone'"),
    ("\nextends: {path: a.yaml}", "2: `extends` needs a single value"),
    ("\nextends: ./top.yaml", "2: `extends` leads back to"),
    ("sandbox:\n  read:\n    - /usr\n    - gone", "4: `read` names"),
    ("sandbox:\n  write: {path: gone, optional: false}", "2: `write` names")])
def test_an_error_names_the_file_and_line_that_have_it(postern, text, error):
    base = write(postern.root / "base.yaml", text + "\n")
    top = write(postern.root / "top.yaml", "extends: base.yaml\npolicy: {deny: b.test}\n")
    assert f"{base}:{error}" in complaint(postern, top)


def test_depth_and_number_are_bounded(postern):
    for number in range(40):
        write(postern.root / f"deep{number}.yaml", f"extends: deep{number + 1}.yaml\n")
        write(postern.root / f"wide{number}.yaml", "")
    assert "deep8.yaml:1: `extends` goes 8 files" in complaint(postern, postern.root / "deep0.yaml")
    wide = postern.configure(extends=[f"wide{number}.yaml" for number in range(40)])
    assert "32 files at most" in complaint(postern, wide)


def test_the_sandbox_cannot_change_a_layer_or_read_a_password_in_one(postern):
    base = write(postern.work / "etc/base.yaml", "policy: {deny: a.test}\n")
    way = write(postern.work / "way.yaml", "network: {parent_proxy: 'http://me:made-up@p.test:1'}")
    sh(postern, "no 'echo > etc/base.yaml'; no rm etc/base.yaml; no mv etc other; "
       "no grep made-up way.yaml", extends=[base, way], network={"parent_proxy": "none"})
    assert base.read_text() == "policy: {deny: a.test}\n"


def test_a_reload_reads_the_layers_again(postern, origin):
    base = write(postern.root / "base.yaml", "")
    proxy = postern.serve(allow=["api.test"], extends=base)
    assert proxy.get(origin.url).status == 200
    base.write_text("policy: {deny: api.test}\n")
    proxy.reload(allow=["api.test"], extends=base)
    assert proxy.get(origin.url).status == 403
    base.unlink()
    proxy.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "was not reloaded" in proxy.log.read_text(), "the refusal")
    assert proxy.get(origin.url).status == 403 and len(origin.requests) == 1


def test_an_optional_path_is_shown_if_it_is_there(postern):
    sandbox = {"read": [{"path": "here", "optional": True}, {"path": "gone", "optional": True}],
               "write": {"path": "~/gone", "optional": True}}
    file = write(postern.root / "here/a")
    assert sh(postern, f"cat {file}; no touch {file}", sandbox=sandbox).stdout == "made-up\n"
    assert "postern.yaml:" in refusal(postern, sandbox={"read": "gone"})


@pytest.mark.parametrize("kind", ["env", "file"])
def test_an_absent_credentials_hosts_take_no_other_key(postern, origin, kind):
    need("curl")
    key = postern.home / "key"
    source = {"type": "env", "name": "LATE"} if kind == "env" else {"type": "file", "path": key}
    config = config_with(postern, optional=True, source=source)
    result = sh(postern, 'test -z "$KEY"; curl -s -H "Authorization: Bearer theirs" '
                "https://api.test/; curl -fsS https://api.test/", **config)
    assert "foreign_credential" in result.stdout and result.stdout.endswith(origin.greeting)
    assert len(origin.requests) == 1
    assert "'api' is left out" in postern.output("check", "--strict", "-c", postern.config_file)

    write(key, SECRET)
    sh(postern, 'curl -fsS -H "Authorization: Bearer $KEY" https://api.test/',
       env={"LATE": SECRET}, **config)
    assert origin.requests[-1].header("Authorization") == f"Bearer {SECRET}"


def test_a_sandbox_cannot_supply_an_absent_credential(postern):
    config = config_with(postern, optional=True,
                         source={"type": "file", "path": postern.work / "key"})
    for _ in range(2):
        sh(postern, 'test -z "$KEY"; no "echo theirs > key"; no rm key', **config)


def test_a_daemon_keeps_an_optional_variable_over_a_reload(postern, origin):
    config = config_with(postern, optional=True)
    proxy = postern.serve(**config)
    proxy.reload(**config)
    assert proxy.get(origin.url, {"Authorization": f"Bearer {proxy.env['KEY']}"}).status == 200
    assert origin.requests[0].header("Authorization") == f"Bearer {SECRET}"
