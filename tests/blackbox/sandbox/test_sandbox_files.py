"""What the sandbox of `run` sees: system, home, environment, toolchains, and Postern's files."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from support import PATH, PATIENCE, PYTHON, need
from support.shell import program, refusal, running, sh, write


def key_from(source):
    return {"policy": {"credentials": ["key"]},
            "credentials": {"key": {"hosts": ["api.test"], "env": "KEY", "source": source}}}


def environment(postern, **options):
    listing = sh(postern, "env -0", **options).stdout
    return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)


@pytest.mark.parametrize("unprivileged", [False, True])
def test_only_the_working_directory_reaches_the_host(postern, unprivileged):
    if unprivileged:
        postern.unprivileged()
    write(postern.root / "neighbour" / "file")
    write(postern.home / ".ssh" / "id_ed25519")
    result = sh(postern, f"""
        echo kept > file; pwd; ls -A /tmp; ls -A -I "postern*" /run; ls -A -I .pki ~
        mktemp >/dev/null
        no test -w /usr; no test -w /etc; no grep -q . /etc/shadow
        no test -e {postern.root}/neighbour; no test -e {postern.state}; touch ~/made""")
    assert result.stdout.split() == [str(postern.work)]
    assert [path.name for path in postern.work.iterdir()] == ["file"]
    assert [path.name for path in postern.home.iterdir()] == [".ssh"]


def test_read_and_write_add_paths(postern):
    data = write(postern.home / "data" / "set").parent
    out = write(postern.root / "out" / "old").parent
    write(postern.work / "src" / "frozen" / "file")
    sh(postern, f"""
        cp ~/data/set {out}/new; no touch ~/data/new; no touch src/frozen/file; no mv src other""",
       flags=["--read", data, "--write", out, "--read", "src/frozen"])
    assert (out / "new").read_text() == "made-up\n"


def test_a_path_that_cannot_be_given_is_refused(postern):
    assert "does not exist" in refusal(postern, flags=["--read", "missing"])
    assert "contains the home" in refusal(postern, flags=["--read", postern.home])
    assert "state directory" in refusal(
        postern, flags=["--read", write(postern.state / "audit" / "x").parent])
    (postern.work / "data").symlink_to(write(postern.home / ".ssh" / "key").parent)
    assert "symbolic link" in refusal(postern, flags=["--read", "data"])


@pytest.mark.parametrize("directory", ["home", "root"])
def test_a_working_directory_that_contains_the_home_is_refused(postern, directory):
    assert "contains the home" in refusal(postern, cwd=getattr(postern, directory))


def test_the_home_lasts_per_project_until_it_is_reset(postern):
    project = write(postern.home / "code" / "project" / "file").parent
    sh(postern, "mkdir -p ~/cache/sealed; echo hi > ~/history; chmod -R a-w ~/cache", cwd=project)
    assert sh(postern, "cat ~/history", cwd=project).stdout == "hi\n"
    sh(postern, "no test -e ~/history")
    sh(postern, "no test -e ~/history; touch ~/passing", cwd=project, flags=["--fresh"])

    home = Path(postern.output("home", "path", project).strip())
    assert (home / "history").exists() and not (home / "passing").exists()
    postern.output("home", "reset", cwd=project)
    assert not home.exists() and (project / "file").exists()
    assert "no private home" in postern.output("home", "reset", cwd=project)
    sh(postern, "no test -e ~/history", cwd=project)


def test_a_home_s_path_that_cannot_be_printed_is_a_failure(postern):
    with open("/dev/full", "w") as full:
        assert postern.start("home", "path", stdout=full).wait() == 1


def test_a_home_in_use_is_shared_and_not_reset(postern):
    with running(postern, "touch ~/first"):
        result = postern.cli("home", "reset")
        assert result.returncode == 1 and "is using its home" in result.stderr
        sh(postern, "test -e ~/first")


def test_a_link_left_in_the_home_does_not_move_a_mount(postern):
    elsewhere = postern.root / "elsewhere"
    elsewhere.mkdir()
    sh(postern, f"ln -s {elsewhere} ~/tools")
    tool = program(postern.home / "tools" / "bin" / "tool", "echo works")
    assert sh(postern, "tool", env={"PATH": f"{tool.parent}:{PATH}"}).stdout == "works\n"
    assert list(elsewhere.iterdir()) == []


def test_the_environment_is_a_short_list_plus_what_is_passed(postern):
    host = {"AWS_SECRET_ACCESS_KEY": "made-up", "SSH_AUTH_SOCK": "/made/up", "LC_TOKEN": "made-up",
            "TZ": "Asia/Tokyo", "WANTED": "a b"}
    inside = environment(postern, env=host,
                         flags=["--env", "WANTED", "--env", "SET=x=y", "--env", "UNSET"])
    assert {name: inside[name] for name in [*host, "SET", "UNSET"] if name in inside} == {
        "TZ": "Asia/Tokyo", "WANTED": "a b", "SET": "x=y"}
    assert (inside["HOME"], inside["PATH"]) == (str(postern.home), PATH)
    assert "POSTERN_STATE_DIR" not in inside


@pytest.mark.parametrize("passed, message", [
    ("REAL", "source reads"), ("KEY=mine", "placeholder"), ("=x", "NAME=VALUE")])
def test_env_refuses(postern, passed, message):
    assert message in refusal(postern, flags=["--env", passed], env={"REAL": "made-up-secret"},
                              **key_from({"type": "env", "name": "REAL"}))


def test_every_trust_variable_names_a_file_with_our_ca(postern):
    names = ("SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO DENO_CERT "
             "CARGO_HTTP_CAINFO AWS_CA_BUNDLE GRPC_DEFAULT_SSL_ROOTS_FILE_PATH npm_config_cafile")
    sh(postern, f"""
        ours=$(sed -n 3p "$NODE_EXTRA_CA_CERTS"); test -n "$ours"
        for name in {names}; do
            grep -qF "$ours" "$(printenv $name)"
            test "$(grep -c BEGIN "$(printenv $name)")" -gt 1
        done""")


def test_the_systems_bundle_has_our_ca_too(postern, origin):
    result = sh(postern, f"env -u CURL_CA_BUNDLE -u SSL_CERT_FILE {need('curl')} -sS {origin.url}",
                allow=["api.test"])
    assert result.stdout == origin.greeting


def test_a_key_in_the_hosts_bundle_stays_outside(postern):
    key = "-----BEGIN PRIVATE KEY-----\nbWFkZS11cA==\n-----END PRIVATE KEY-----\n"
    roots = Path(need("/etc/ssl/certs/ca-certificates.crt", "ca-certificates")).read_text()
    bundle = write(postern.root / "bundle.pem", roots + key)
    sh(postern, 'no grep -q PRIVATE "$SSL_CERT_FILE"', env={"SSL_CERT_FILE": str(bundle)})


def test_java_trusts_our_ca(postern, origin):
    need("javac", "default-jdk-headless")
    write(postern.work / "Get.java", """class Get {
        public static void main(String[] words) throws Exception {
            java.net.URI.create(words[0]).toURL().openStream().transferTo(System.out);
            System.out.flush();
        }}""")
    result = sh(postern, f"java Get.java {origin.url}", allow=["api.test"])
    assert result.stdout == origin.greeting


def test_a_placeholder_file_is_there_only_while_its_credential_is(postern):
    config = key_from({"type": "env", "name": "REAL"})
    config["credentials"]["key"]["file"] = {"path": "~/.tool/auth", "template": "key={}"}
    sh(postern, 'test "$(cat ~/.tool/auth)" = "key=$KEY"; touch ~/.tool/state',
       env={"REAL": "made-up-secret"}, **config)
    assert sh(postern, "ls ~/.tool").stdout == "state\n"


def test_toolchains_on_path_work_without_their_credentials(postern):
    # These have the layout of nvm, pyenv, rustup and pipx, whose installers need the internet.
    home = postern.home
    node = home / ".nvm/versions/node/v22.0.0"
    program(node / "lib/node_modules/npm/cli", "echo npm")
    (node / "bin").mkdir()
    (node / "bin/npm").symlink_to("../lib/node_modules/npm/cli")
    program(home / ".pyenv/shims/python", 'exec "$PYENV_ROOT/versions/3.13/bin/python"')
    program(home / ".pyenv/versions/3.13/bin/python", "echo python")
    program(home / ".cargo/bin/rustup", "exec ~/.rustup/toolchains/stable/bin/rustc")
    program(home / ".rustup/toolchains/stable/bin/rustc", "echo rustc")
    pipx = home / ".local/share/pipx/venvs/black"
    write(pipx / "lib/name", "black\n")
    (home / ".local/bin").mkdir()
    (home / ".local/bin/black").symlink_to(program(pipx / "bin/black", f"cat {pipx}/lib/name"))
    program(home / "project/bin/script", "echo script")
    for secret in (node / "etc/npmrc", ".cargo/credentials.toml", ".npmrc", "project/.env",
                   ".local/share/keyrings/login"):
        write(home / secret, "_authToken=canary\n")

    path = [node / "bin", *(home / d for d in (".pyenv/shims", ".cargo/bin", ".local/bin",
                                               "project/bin")), home, PATH]
    result = sh(postern, """
        npm; python; rustup; black; script
        no grep -r canary ~; no touch ~/.nvm/x; no touch ~/.cargo/bin/x; mkdir ~/.cargo/registry""",
                env={"PATH": ":".join(map(str, path)), "PYENV_ROOT": str(home / ".pyenv")})
    assert result.stdout.split() == ["npm", "python", "rustc", "black", "script"]


def test_a_real_virtual_environment_outside_the_project_works(postern):
    venv = postern.home / "envs" / "one"
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", venv], check=True)
    result = sh(postern, "python -c 'import sys; print(sys.prefix)'",
                env={"PATH": f"{venv}/bin:{PATH}"})
    assert result.stdout == f"{venv}\n"


def test_links_in_the_workspace_bring_nothing_into_view(postern):
    private = program(postern.home / "private" / "bin" / "tool", "echo canary")
    (postern.work / "bin").mkdir()
    (postern.work / "bin" / "tool").symlink_to(private)
    (postern.work / "linked").symlink_to(private.parent)
    sh(postern, f"no test -e {private}",
       env={"PATH": f"{postern.work}/bin:{postern.work}/linked:{PATH}"})


def test_posterns_own_files_are_out_of_reach_in_the_working_directory(postern):
    work = postern.work
    postern.config_file = write(work / "conf" / "deep" / "postern.yaml")
    postern.env |= {"POSTERN_STATE_DIR": str(work / "state"), "XDG_CONFIG_HOME": str(work / "xdg")}
    secret = write(work / "keys" / "token", "canary-made-up\n", 0o600)
    sh(postern, """
        no grep -r canary-made .; test -z "$(ls -A state)$(ls -A log)"
        no touch state/x; no touch log/x; no touch xdg/postern/config.yaml
        for file in conf/deep/postern.yaml keys/token; do
            no "echo x > $file"; no rm $file; no mv $file moved; no ln $file linked
        done
        for directory in conf conf/deep keys state log xdg; do no mv $directory moved; done
        touch conf/deep/other""",
       audit={"dir": work / "log"}, **key_from({"type": "file", "path": secret}))
    assert secret.read_text() == "canary-made-up\n"
    assert list((work / "log").glob("*.jsonl"))


def test_a_credentials_command_cannot_be_changed(postern):
    script = program(postern.work / "tools" / "mint", "echo made-up-secret")
    sh(postern, "no 'echo x > tools/mint'; no mv tools moved",
       **key_from({"type": "command", "argv": [script]}))


def test_a_config_behind_a_link_in_the_workspace_is_refused(postern):
    (postern.work / "link.yaml").symlink_to(postern.config_file)
    postern.config_file = postern.work / "link.yaml"
    assert "real path" in refusal(postern)


@pytest.mark.parametrize("name, how", [("token", "rename"), ("token", "remake"),
                                       ("postern.yaml", "remove")])
def test_the_run_ends_when_the_host_uncovers_a_secret_or_the_config(postern, name, how):
    postern.config_file = postern.work / "postern.yaml"
    source = key_from({"type": "file", "path": write(postern.work / "token", mode=0o600)})
    file = postern.work / name
    with running(postern, "true", **source) as process:
        if how == "rename":
            os.replace(write(postern.work / "new"), file)
        else:
            file.unlink()
        if how == "remake":
            write(file)
        assert process.wait(PATIENCE) == 125
    assert f"{file} was replaced or removed from outside" in process.notes


def test_the_run_goes_on_when_a_change_uncovers_nothing(postern):
    secret = write(postern.work / "keys" / "token", mode=0o600)
    edited, removed = write(postern.work / ".env"), write(postern.work / "app" / ".env")
    with running(postern, "true", flags=["--hide", ".env", "--hide", "keys"],
                 **key_from({"type": "file", "path": secret})) as process:
        os.replace(write(postern.work / "keys" / "new"), secret)
        edited.write_text("in place")
        removed.unlink()
    assert (process.returncode, process.notes) == (0, "")


def test_posterns_own_binary_cannot_be_swapped_in_the_working_directory(postern):
    (postern.work / "out").mkdir()
    postern.binary = Path(shutil.copy(postern.binary, postern.work / "out" / "postern"))
    sh(postern, "no rm out/postern; no chmod 0 out/postern; no mv out moved; touch out/other")


def test_hide_masks_files_and_directories(postern):
    key = "-----BEGIN PRIVATE KEY-----\ncanary\n"
    secrets = {".env": "canary", "app/.env": "canary", "keys/a.pem": key, "vault/x/id_rsa": key}
    harmless = {".env.example": "", "keys/public.crt": "", "ca.pem": "-----BEGIN CERTIFICATE-----",
                ".npmrc": "_authToken=${NPM_TOKEN}", "node_modules/x/test.key": key[:28]}
    for name, text in (secrets | harmless).items():
        write(postern.work / name, text)

    sh(postern, """
        no grep -r canary .; no 'echo x > .env'; no rm .env; no mv keys moved; no touch vault/new
        test -f keys/public.crt""",
                flags=["--hide", ".env", "--hide", "**/keys/*.pem"], sandbox={"hide": ["vault/"]})
    assert all((postern.work / name).read_text() == text for name, text in secrets.items())


def test_hide_misses_nothing_in_a_large_tree(postern):
    for number in range(500):
        (postern.work / f"d{number}").mkdir()
    write(postern.work / "node_modules/a/b/c/.env", "canary")
    sh(postern, "no grep -r canary .", flags=["--hide", ".env"])


def test_a_socket_in_the_workspace_is_named_and_can_be_hidden(postern):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(postern.work / "db.sock"))
        assert "sockets of the host: db.sock" in sh(postern, "test -S db.sock").stderr
        sh(postern, "no test -S db.sock", flags=["--hide", "*.sock"])
