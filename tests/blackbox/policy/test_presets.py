"""Presets. Every name here leads to an origin on loopback, or is only given to `explain`."""

import base64
import io
import json
import tarfile

import pytest
from support import need
from support.product import REPOSITORY
from support.sessions import create

FILES = sorted((REPOSITORY / "configs/presets").glob("*.yaml"))
FIXED = [file.stem for file in FILES if file.stem not in ("npm", "apt")]
KEYS = {name: f"made-up-{name.lower()}-0123456789" for name in (
    "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY", "GITHUB_TOKEN", "HF_TOKEN")}

ALLOWED = """
GET pypi.org/simple/requests/
GET files.pythonhosted.org/packages/a/b/c.whl
GET index.crates.io/se/rd/serde
GET static.crates.io/crates/serde/1.0.0/download
GET proxy.golang.org/golang.org/x/text/@v/list
GET storage.googleapis.com/proxy-golang-org-prod/a.zip
HEAD repo.maven.apache.org/maven2/a/b.pom
GET github.com/acme/widget.git/info/refs?service=git-upload-pack
GET api.github.com/repos/acme/widget/keys
GET huggingface.co/acme/model/resolve/main/config.json
POST huggingface.co/api/models/acme/model/paths-info/main
POST huggingface.co/api/datasets/imdb/paths-info/e6281661ce1c48d982bc483cf8a173c1bbeb5d31
POST api.anthropic.com/v1/messages
POST api.openai.com/v1/responses
POST generativelanguage.googleapis.com/v1beta/models/m:generateContent
POST huggingface.co/api/datasets/acme/set/paths-info/refs%2Fconvert%2Fparquet
GET huggingface.co/datasets/acme/set/resolve/main/a/b.parquet
GET hf.co/acme/model/resolve/main/config.json
GET cdn-lfs.hf.co/a
GET us.aws.cdn.hf.co/a
GET one.us.gcp.cdn.hf.co/a
GET results-receiver.actions.githubusercontent.com/rest/runs/1/logs
GET media.githubusercontent.com/media/acme/widget/main/a.bin
GET services.gradle.org/distributions/gradle-9.0-bin.zip
GET api.anthropic.com/api/claude_code/settings
GET chatgpt.com/backend-api/wham/usage
"""
NOT_ALLOWED = """
PUT crates.io/api/v1/crates/new
PUT repo.maven.apache.org/maven2/a/b.pom
GET storage.googleapis.com/other-bucket/a.zip
POST github.com/acme/widget.git/info/lfs/locks
POST api.github.com/gists
POST huggingface.co/api/models/acme/model/commit/main
POST cas-server.xethub.hf.co/v1/xorbs/default/0
POST huggingface.co/api/models/acme/paths-info/discussions
GET huggingface.co/api/invented
GET api.github.com/invented
POST api.anthropic.com/v1/tunnels
POST api.anthropic.com/v1/code/triggers
POST api.anthropic.com/v1/invented
GET api.anthropic.com/api/oauth/organizations/1/invented
POST api.openai.com/v1/webhook_endpoints
GET api.openai.com/v1/chat/completions
GET api.openai.com/v1/responses
GET api.openai.com/v1/responses/resp_1
POST api.openai.com/v1/alpha/search
GET chatgpt.com/backend-api/wham/tasks/list
POST chatgpt.com/backend-api/codex/invented
POST generativelanguage.googleapis.com/v1beta/webhooks
POST generativelanguage.googleapis.com/v1beta/models/m:invented
"""
# What each of these presets adds to the one that it includes.
ADDED = {
    "anthropic-files": "POST api.anthropic.com/v1/files\nGET api.anthropic.com/v1/files/1/content",
    "anthropic-batches": "GET api.anthropic.com/v1/messages/batches/1/results",
    "openai-files": "DELETE api.openai.com/v1/files/1\nPOST api.openai.com/v1/uploads/1/parts",
    "openai-batches": "POST api.openai.com/v1/batches",
    "gemini-files": "POST generativelanguage.googleapis.com/upload/v1beta/files",
    "gemini-batches": "POST generativelanguage.googleapis.com/v1beta/models/m:batchGenerateContent",
    "github": """
POST api.github.com/repos/acme/widget/pulls
PUT api.github.com/repos/acme/widget/pulls/1/merge
PATCH api.github.com/repos/acme/widget/issues/1
POST uploads.github.com/repos/acme/widget/releases/1/assets
"""}
LASTING_ACCESS = """
POST api.github.com/repos/acme/widget/hooks
POST api.github.com/orgs/acme/hooks
PUT api.github.com/repos/acme/widget/collaborators/stranger
POST api.github.com/repos/acme/widget/transfer
POST api.github.com/orgs/acme/invitations
POST api.github.com/user/codespaces
PATCH api.github.com/repos/acme/widget
PUT api.github.com/repos/acme/widget/actions/secrets/A
POST api.github.com/repos/acme/widget/invented
POST uploads.github.com/invented
"""
DENIED = """
POST upload.pypi.org/legacy/
POST pypi.org/_/oidc/mint-token
PUT crates.io/api/v1/me/tokens
POST github.com/login/device/code
POST api.github.com/user/keys
POST api.github.com/app/installations/1/access_tokens
POST api.github.com/orgs/acme/actions/runners/registration-token
GET huggingface.co/api/models/acme/model/xet-write-token/main
POST api.anthropic.com/api/oauth/claude_cli/create_api_key
GET api.anthropic.com/v1/organizations/api_keys
POST api.openai.com/v1/organization/admin_api_keys
POST api.openai.com/v1/realtime/client_secrets
POST generativelanguage.googleapis.com/v1alpha/auth_tokens
"""


def requests_of(table):
    return [line.split() for line in table.strip().splitlines()]


def test_list_and_show(postern):
    listed = postern.json("preset", "list")
    assert [entry["name"] for entry in listed] == sorted(file.stem for file in FILES)
    assert all(entry["description"] for entry in listed)
    assert postern.output("preset", "show", "go") == (FILES[0].parent / "go.yaml").read_text()
    github = postern.json("preset", "show", "github")
    assert "{host: github.com, methods: [GET, HEAD]}" in github["allow"]
    assert github["credentials"] == ["github"]


def test_all_presets_go_together_without_a_warning(postern):
    postern.env |= KEYS
    result = postern.json("check", "-c", postern.configure(policy={"presets": FIXED}))
    assert (result["presets"], result["warnings"]) == (FIXED, [])


def test_a_mistyped_name(postern):
    for arguments in (["check", "--preset", "pipy"], ["preset", "show", "pipy"],
                      ["check", "-c", postern.configure(policy={"presets": ["pipy"]})]):
        result = postern.cli(*arguments)
        assert result.returncode == 2
        assert "there is no preset 'pipy'; " in result.stderr and "pypi" in result.stderr


def test_what_they_allow_and_refuse(postern, origins):
    hosts = sorted({url.split("/")[0] for table in (ALLOWED, NOT_ALLOWED, DENIED)
                    for _, url in requests_of(table)})
    origin = origins(hosts[0], aliases=hosts[1:])
    names = [name for name in FIXED if name not in ADDED]
    proxy = postern.serve(policy={"presets": names, "unlisted": "deny"}, env=KEYS)
    for table, reason in ((NOT_ALLOWED, "not_allowed"), (DENIED, "denied_by_rule")):
        for method, url in requests_of(table):
            assert proxy.request(method, f"https://{url}").reason == reason, url
    origin.assert_untouched()
    for method, url in requests_of(ALLOWED):
        assert proxy.request(method, f"https://{url}").status == 200, url

    for url, header, variable, source in (
            ("api.anthropic.com/v1/models", "x-api-key", "ANTHROPIC_API_KEY", None),
            ("api.anthropic.com/v1/models", "Authorization", "ANTHROPIC_API_KEY", None),
            ("api.openai.com/v1/models", "Authorization", "OPENAI_API_KEY", None),
            ("huggingface.co/api/whoami-v2", "Authorization", "HF_TOKEN", None),
            ("api.github.com/user", "Authorization", "GH_TOKEN", "GITHUB_TOKEN"),
            ("generativelanguage.googleapis.com/v1/models", "x-goog-api-key", "GEMINI_API_KEY",
             "GOOGLE_API_KEY")):
        assert "postern_placeholder" in proxy.env[variable]
        assert proxy.get(f"https://{url}", {header: proxy.env[variable]}).status == 200
        assert origin.requests[-1].header(header) == KEYS[source or variable]


@pytest.mark.parametrize("name", ADDED)
def test_what_a_wider_preset_adds(postern, origins, name):
    requests = requests_of(ADDED[name])
    hosts = sorted({url.split("/")[0] for _, url in requests})
    origin = origins(hosts[0], aliases=hosts[1:])
    narrow = "github-read" if name == "github" else name.split("-")[0]
    proxy = postern.serve(policy={"presets": [name], "unlisted": "deny"}, env=KEYS)
    session = create(postern, "narrow", policy={"presets": [narrow], "unlisted": "deny"})
    for method, url in requests:
        assert session.request(method, f"https://{url}").reason == "not_allowed", url
    origin.assert_untouched()
    for method, url in requests:
        assert proxy.request(method, f"https://{url}").status == 200, url


def test_github_grants_no_lasting_access(postern, origins):
    origin = origins("api.github.com", aliases=["uploads.github.com"])
    proxy = postern.serve(policy={"presets": ["github"]}, env=KEYS)
    for method, url in requests_of(LASTING_ACCESS):
        assert proxy.request(method, f"https://{url}").reason == "not_allowed", url
    origin.assert_untouched()


def test_git_clones_from_hugging_face_and_cannot_push(postern, origins):
    repository = origins.git(origins("huggingface.co"), "acme/model.git")
    result = postern.run(
        "sh", "-c", f"git clone -q {repository.url} && git -C model push origin main:new",
        flags=["--preset", "huggingface"])
    assert (postern.work / "model/README").exists() and "not_allowed" in result.stderr
    assert "new" not in repository.git("branch")


def test_an_api_preset_does_not_start_without_its_key(postern):
    result = postern.run("touch", "ran", flags=["--preset", "openai"])
    assert result.returncode == 125 and "preset openai needs OPENAI_API_KEY" in result.stderr
    assert not (postern.work / "ran").exists()


@pytest.mark.parametrize("name", ["openai", "mine"])
def test_the_configs_own_credential_comes_first(postern, name):
    own = {"hosts": ["api.openai.com"], "env": "OPENAI_API_KEY",
           "source": {"type": "env", "name": "OTHER"}}
    postern.env["OTHER"] = "made-up"
    policy = {"presets": ["openai"], "credentials": ["mine"] if name == "mine" else []}
    result = postern.json("check", "-c", postern.configure(policy=policy, credentials={name: own}))
    assert (result["credentials"], result["warnings"]) == ([name], [])


def test_git_pushes_with_the_token(postern, origins):
    token = KEYS["GITHUB_TOKEN"]
    repository = origins.git(origins("github.com"), "acme/widget.git", f"x-access-token:{token}")
    script = (f"git clone -q {repository.url} && git -C widget push -q origin main:refs/heads/new")
    options = {"env": {"GH_TOKEN": token}}
    refused = postern.run("sh", "-c", script, flags=["--preset", "github-read"], **options)
    assert refused.returncode != 0 and (postern.work / "widget/README").exists()
    assert "! [remote rejected] main -> new (Postern: not_allowed" in refused.stderr
    assert "new" not in repository.git("branch")
    pushed = postern.run("sh", "-c", "env; mkdir again; cd again; " + script,
                         flags=["--preset", "github"], **options)
    assert pushed.returncode == 0 and token not in pushed.stdout
    assert "new" in repository.git("branch")


def serve_package(registry, base, name):
    manifest = {"name": name, "version": "1.0.0"}
    content, packed = json.dumps(manifest).encode(), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    tarball = f"{base}/{name}/-/package-1.0.0.tgz"
    versions = {"1.0.0": manifest | {"dist": {"tarball": registry.url + tarball}}}
    document = json.dumps({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions})
    registry.route(f"{base}/{name.replace('/', '%2f')}", lambda request: request.reply(document))
    registry.route(tarball, lambda request: request.reply(packed.getvalue()))


def test_npm_installs_from_the_users_mirrors_and_cannot_publish(postern, origins):
    need("npm")
    mirror, scoped = origins("mirror.test"), origins("scoped.test")
    serve_package(mirror, "/npm/all", "plain")
    serve_package(scoped, "", "@acme/widget")
    login = base64.b64encode(b"made:up").decode()
    (postern.home / ".npmrc").write_text(
        "registry=https://mirror.test/npm/all/\n@acme:registry=https://scoped.test\n"
        f"//scoped.test/:_auth={login}\n")
    (postern.work / "package.json").write_text('{"name": "app", "version": "1.0.0"}')
    result = postern.run("sh", "-c", """
        npm install --no-audit --no-update-notifier plain @acme/widget >&2 && cat ~/.npmrc
        for request in 'PUT npm/all/app' 'PUT npm/all/-/user/org.couchdb.user:a' 'GET other/a'; do
          curl -so /dev/null -w '%header{x-postern-reason}\\n' -X ${request% *} \
            https://mirror.test/${request#* }
        done""", flags=["--preset", "npm"])
    assert (postern.work / "node_modules/@acme/widget/package.json").exists()
    assert (postern.work / "node_modules/plain/package.json").exists()
    assert login not in result.stdout
    assert result.stdout.split()[-3:] == ["not_allowed", "denied_by_rule", "not_allowed"]
    assert {(r.method, r.path[:9]) for r in mirror.requests} == {("GET", "/npm/all/")}


def test_npm_takes_nothing_from_the_workspace(postern):
    need("npm")
    (postern.home / ".npmrc").write_text("registry=https://me:made-up@mirror.test:8443/\n")
    (postern.work / ".npmrc").write_text("registry=https://planted.test/\n")
    for program in ("npm", "node"):
        (postern.work / program).write_text(f"#!/bin/sh\ntouch {postern.work}/ran\n")
        (postern.work / program).chmod(0o755)
    shown = postern.output("preset", "show", "npm", env={
        "PATH": f"{postern.work}:.:{postern.env['PATH']}", "NPM_CONFIG_USERCONFIG": ".npmrc",
        "npm_execpath": "npm-cli.js", "npm_config_registry": "https://planted.test/"})
    assert "allow {host: mirror.test:8443, methods: [GET, HEAD]" in shown
    assert "planted" not in shown and "made-up" not in shown
    assert not (postern.work / "ran").exists()
    (postern.home / ".npmrc").write_text("@acme:registry=ftp://mirror.test/\n")
    assert "`@acme:registry` is not an HTTP URL" in postern.cli("preset", "show", "npm").stderr
    without = postern.cli("check", "--preset", "npm", env={"PATH": str(postern.home)})
    assert without.returncode == 2 and "npm, which is not on PATH" in without.stderr


def test_apt_takes_its_hosts_from_the_sources(postern):
    need("apt-get", "apt")
    etc = postern.root / "apt"
    (etc / "sources.list.d").mkdir(parents=True)
    (etc / "mirrors").write_text("# nearest first\nhttps://three.test/d/\tpriority:1\n")
    (etc / "sources.list").write_text(
        "deb [arch=amd64] http://me:made-up@one.test:8080/debian stable main\n"
        f"# deb http://old.test/debian stable main\ndeb mirror+file:{etc}/mirrors stable main\n"
        "deb file:/srv/local stable main\n")
    (etc / "sources.list.d/two.sources").write_text(
        "Types: deb\nURIs: https://two.test\nSuites: stable\nComponents: main\n\n"
        "Types: deb\nURIs: https://off.test\nSuites: stable\nComponents: main\nEnabled: no\n")
    (etc / "apt.conf").write_text(f'Dir::Etc "{etc}";\n')
    postern.env["APT_CONFIG"] = str(etc / "apt.conf")
    assert sorted(postern.json("preset", "show", "apt")["allow"]) == [
        f"{{host: {host}, methods: [GET, HEAD], paths: [{path}/**]}}"
        for host, path in (("one.test:8080", "/debian"), ("three.test", "/d"), ("two.test", ""))]


def test_a_sessions_own_policy_gets_only_the_configs_credentials(postern):
    postern.serve(flags=["--preset", "openai"], env=KEYS)
    policy = postern.root / "policy.yaml"

    def create(name, presets):
        policy.write_text(f"presets: [{presets}]")
        return postern.cli("session", "create", name, "--policy", policy, "--listen", "127.0.0.1:0")

    assert create("one", "pypi, openai, github").returncode == 0
    assert "files.pythonhosted.org" in postern.output("session", "show", "one")
    variables = postern.json("session", "env", "one")
    assert "OPENAI_API_KEY" in variables and "GH_TOKEN" not in variables
    refused = create("two", "anthropic")
    assert refused.returncode != 0 and "--preset anthropic" in refused.stderr
