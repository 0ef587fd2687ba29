"""A registry's and an LFS server's tokens stay outside, and no other key passes for one."""

import base64
import functools
import gzip
import hashlib
import json
import random
import secrets
import threading
import zlib

import pytest
from credentials.test_canary import SEARCH
from support import PYTHON, need, wait_for
from support.clocks import Clocks
from support.credentials import SECRET, config_with, serve_with
from support.services.containers import Registry, TokenServer, write_image
from support.services.origin import stream

TOKEN = "issued-made-up-3Fh8Kq1Zr6Tb9Wm2"
THEIRS = "somebody-elses-0123456789abcdef"
HUB = ["registry.test", "auth.test"]
ASK = "https://auth.test/token?service=registry.test&scope=repository:a/b:pull"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
LFS = {"Content-Type": "application/vnd.git-lfs+json"}
BATCH = "/repo.git/info/lfs/objects/batch"
WANTED = json.dumps({"operation": "download", "objects": [{"oid": "a" * 64, "size": 1}]})


def basic(password, user="tess"):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def holding(token):
    return {"Authorization": f"Bearer {token}"}


def challenge(origin, realm="https://auth.test/token"):
    origin.route("/v2/", lambda request: request.reply(status=401, headers={
        "WWW-Authenticate": f'Bearer realm="{realm}",service="registry.test"'}))


def answer(origin, path, document, **options):
    origin.route(path, lambda request: request.reply(json.dumps(document), **options))


@pytest.fixture
def real(origins, pki, scratch):
    tokens = TokenServer(origins("auth.test"), pki.issue("signer.test"),
                         {"tess": SECRET, "mallory": THEIRS})
    origins.add(functools.partial(Registry, directory=scratch / "registry", tokens=tokens,
                                  root=pki.certificate_file), "registry.test")
    return tokens


class Hub:
    """A registry and its token server that do as the test says, and a host beside them."""

    def __init__(self, postern, origins):
        self.registry, self.auth, self.other = map(origins, [*HUB, "other.test"])
        self._postern = postern
        challenge(self.registry)
        answer(self.auth, "/token*", {"token": TOKEN, "expires_in": 300})

    def config(self, **options):
        return config_with(self._postern, **{"allow": [*HUB, "other.test"], "hosts": HUB} | options)

    def serve(self, launch=None, **options):
        self.proxy = self._postern.serve(**self.config(**options), **(launch or {}))
        assert self.proxy.get("https://registry.test/v2/").status == 401
        return self.proxy

    def ask(self, url=ASK, headers=None):
        return self.proxy.get(url, basic(self.proxy.env["KEY"]) | (headers or {}))

    def token(self, *arguments):
        return json.loads(self.ask(*arguments).text)["token"]

    def use(self, token, host="registry.test"):
        return self.proxy.get(f"https://{host}/v2/a/b/tags/list", holding(token))

    def keys(self):
        return [key for each in self.registry.requests if (key := each.header("Authorization"))]


@pytest.fixture
def hub(postern, origins):
    return Hub(postern, origins)


def test_skopeo_pushes_and_pulls(behind, postern, real):
    need("skopeo")
    layer = write_image(postern.work / "image", random.Random(5).randbytes(1 << 20))
    result = behind("sh", "-ec", """
        copy() { skopeo --insecure-policy --tmpdir . copy -q --preserve-digests "$@"; }
        export REGISTRY_AUTH_FILE=auth.json
        copy --dest-creds "tess:$KEY" dir:image docker://registry.test/public/app:1
        copy --dest-creds "tess:$KEY" dir:image docker://registry.test/own/app:1
        copy --src-creds "tess:$KEY" docker://registry.test/own/app:1 dir:own
        copy docker://registry.test/public/app:1 dir:anonymous
        ! copy docker://registry.test/own/app:1 dir:refused
        """, **config_with(postern, allow=HUB, hosts=HUB))
    assert result.returncode == 0, result.stderr
    for name in ("own", "anonymous"):
        assert (postern.work / name / layer).read_bytes() == (
            postern.work / "image" / layer).read_bytes()
    log = postern.audit()
    assert {each.get("credential") for each in log if each.get("method") == "PUT"} == {"api"}
    assert not any(word in str(log) for word in [*real.issued, "postern_placeholder"])


def test_the_oauth_form_and_its_refresh_token(postern, real):
    proxy = serve_with(postern, allow=HUB, hosts=HUB)
    assert proxy.get("https://registry.test/v2/").status == 401

    def post(form):
        return proxy.request("POST", real.realm, FORM, f"service=registry.test&client_id=t&{form}")

    def use(reply):
        return proxy.get("https://registry.test/v2/", holding(json.loads(reply.text)["token"]))

    key = proxy.env["KEY"]
    first = post(f"grant_type=password&access_type=offline&username=tess&password={key}")
    refresh = json.loads(first.text)["refresh_token"]
    second = post(f"grant_type=refresh_token&refresh_token={refresh}")
    assert [use(first).status, use(second).status] == [200, 200]
    assert len(real.issued) == 3 and not any(t in first.text + second.text for t in real.issued)
    assert proxy.get("https://registry.test/v2/", holding(refresh)).reason == "foreign_credential"

    theirs = post(f"grant_type=password&username=mallory&password={THEIRS}")
    assert (theirs.status, use(theirs).reason) == (200, "foreign_credential")
    postern.json("credential", "revoke", "api")
    assert post(f"grant_type=refresh_token&refresh_token={refresh}").reason == (
        "credential_unavailable")


def test_the_sandbox_cannot_find_a_token(postern, hub, origin):
    postern.unprivileged()
    need("curl")
    token, refresh, decoy = (secrets.token_hex(16) for _ in range(3))
    hub.auth.route("/token", lambda request: request.reply(
        json.dumps({"token": token, "refresh_token": refresh, "again": token}),
        headers={"Set-Cookie": f"t={token}"}))
    (postern.work / "decoy.txt").write_text(decoy)
    script = f"""
        curl -sS -o challenge https://registry.test/v2/
        curl -sS -u "tess:$KEY" -D head -o issued '{ASK}&offline_token=true'
        token=$(cut -d '"' -f 4 issued)
        curl -sS -H "Authorization: Bearer $token" -o echoed https://registry.test/echo
        exec "$@" """
    result = postern.run(
        "sh", "-ec", script, "sh", PYTHON, "-c", SEARCH,
        *(word[::-1] for word in (decoy, token, refresh)),
        **hub.config(allow=[*HUB, "api.test"]))
    assert result.returncode == 0, result.stderr
    assert hub.keys() == [f"Bearer {token}"]
    assert {needle for _, needle in json.loads(result.stdout)["found"]} == {decoy[::-1]}


def test_a_token_goes_only_to_the_registry_that_challenged(hub):
    proxy = hub.serve()
    token = hub.token()
    for host in ("other.test", "auth.test"):
        assert hub.use(token, host).reason == "credential_misuse"
    assert proxy.get("http://registry.test/v2/", holding(token)).reason == "credential_misuse"
    hub.other.assert_untouched()
    assert hub.use(token).status == 200
    assert hub.keys() == [f"Bearer {TOKEN}"] and len(hub.auth.requests) == 1


def test_another_host_cannot_claim_the_realm(hub):
    challenge(hub.other)
    hub.serve().get("https://other.test/v2/")
    assert hub.use(hub.token(), "other.test").reason == "credential_misuse"
    assert len(hub.other.requests) == 1


def test_a_realm_of_the_same_site_needs_no_common_credential(postern, origins):
    registry, auth = origins("registry.hub.test"), origins("auth.hub.test")
    challenge(registry, "https://auth.hub.test/token")
    answer(auth, "/token", {"access_token": TOKEN})
    proxy = serve_with(postern, allow=["*.hub.test"], hosts=["registry.hub.test"])
    proxy.get(f"{registry.url}/v2/")
    url = f"{auth.url}/token?service=registry.test"
    for reply, reason in ((proxy.get(url), None),
                          (proxy.get(url, basic(THEIRS)), "foreign_credential"),
                          (proxy.get(f"{url}&pass={THEIRS}"), "foreign_credential"),
                          (proxy.get(url, {"Cookie": f"id={THEIRS}"}), "foreign_credential")):
        token = json.loads(reply.text)["access_token"]
        assert proxy.get(registry.url, holding(token)).reason == reason
    assert [each.header("Authorization") for each in registry.requests] == [None, f"Bearer {TOKEN}"]


@pytest.mark.parametrize("realm, headers", [
    ("https://other.test/file", {}), ("https://auth.test/file", {"X-Forwarded-Prefix": "/file"}),
    ('https://auth.test/token",realm="https://auth.test/file', {}),
    ("https://auth.test/token", {})])
def test_an_uploaded_file_is_no_token_reply(hub, realm, headers):
    proxy = hub.serve()
    challenge(hub.registry, realm)
    proxy.get("https://registry.test/v2/", headers)
    for origin in (hub.other, hub.auth):
        answer(origin, "/file", {"token": THEIRS})
        for key in ({}, basic(proxy.env["KEY"])) if origin is hub.auth else ({},):
            for query in ("service=registry.test", "service=registry.test&scope=repository:a:pull"):
                token = json.loads(proxy.get(f"{origin.url}/file?{query}", key).text)["token"]
                assert hub.use(token).reason == "foreign_credential"
    assert hub.keys() == []


@pytest.mark.parametrize("url, headers", [
    (f"{ASK}&more=1", {}), (ASK.replace("/token", "/token/"), {}), (ASK, {"Cookie": "a=b"})])
def test_an_unusual_request_does_not_bring_the_token_inside(hub, url, headers):
    proxy = hub.serve()
    token = hub.token(url, headers)
    assert TOKEN not in token and hub.use(token).reason == "foreign_credential"
    proxy.reload(**hub.config(foreign="allow"))
    assert hub.use(token).status == 200
    assert hub.keys() == [f"Bearer {TOKEN}"]


def test_no_spelling_of_the_realm_brings_a_token_inside(hub):
    answer(hub.auth, "/*", {"token": TOKEN, "refresh_token": THEIRS})
    proxy = hub.serve()
    key, asked = basic(proxy.env["KEY"]), "service=registry.test"
    for path in ("/%74oken", "/%2574oken", "//token", "/token/", "/TOKEN", "/token.json",
                 "/token;a", "/token/a", "/./token", "/a/../token"):
        for reply in (proxy.get(f"https://auth.test{path}?{asked}", key),
                      proxy.request("POST", f"https://auth.test{path}", key | FORM, asked)):
            assert TOKEN not in reply.text and THEIRS not in reply.text, path
            assert hub.use(json.loads(reply.text)["token"]).reason == "foreign_credential"
    assert hub.keys() == []


def test_a_token_request_needs_no_challenge(postern, origin):
    answer(origin, "/issue", {"token": TOKEN})
    proxy = serve_with(postern)
    key, url = basic(proxy.env["KEY"]), f"{origin.url}/issue"
    for asked in ("scope=repository:a/b:pull,push", "scope=a+registry:catalog:*", "offline_token=1",
                  "scope=repository(plugin):a:pull", "service=a&access_type=offline"):
        for reply in (proxy.get(f"{url}?{asked}", key),
                      proxy.request("POST", url, key | FORM, asked)):
            assert json.loads(reply.text)["token"].startswith("postern_placeholder_issued_"), asked


def test_an_ordinary_call_is_no_token_request(postern, origin):
    answer(origin, "/list", {"token": TOKEN})
    answer(origin, "/search", [{"token": 1}])
    origin.route("/text", lambda request: request.reply("OK"))
    origin.route("/form", lambda request: request.reply(f"token={TOKEN}"))
    origin.route("/size", lambda request: request.reply(str(len(request.read_body()))))
    proxy = serve_with(postern)
    key, scope = basic(proxy.env["KEY"]), "scope=repository:acme/app"
    assert TOKEN in proxy.get(f"{origin.url}/list?{scope}", key).text
    assert TOKEN in proxy.request("POST", f"{origin.url}/list", key | FORM, scope).text
    assert proxy.get(f"{origin.url}/search?{scope}:pull", key).text == '[{"token": 1}]'
    assert proxy.get(f"{origin.url}/text?{scope}:pull", key).text == "OK"
    assert proxy.get(f"{origin.url}/form?{scope}:pull", key).reason == "origin_failed"
    large = "a" * (5 << 20)
    assert proxy.request("POST", f"{origin.url}/size", key | FORM, large).text == str(len(large))


@pytest.mark.parametrize("coding, pack", [("gzip", gzip.compress), ("deflate", zlib.compress)])
@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_compressed_reply_in_chunks(hub, coding, pack, version):
    body = pack(json.dumps({"Token": TOKEN, "pad": "x" * 100_000}).encode())
    hub.auth.route("/token", stream(body[:9], body[9:], headers={"Content-Encoding": coding}))
    proxy = hub.serve()
    got = proxy.client(need("curl"), "-sS", "--compressed", version, "-r", "0-50", "-u",
                       f"tess:{proxy.env['KEY']}", ASK)
    assert got.returncode == 0 and TOKEN not in got.stdout, got.stderr
    assert hub.auth.requests[0].header("Range") is None
    assert hub.use(json.loads(got.stdout)["Token"]).status == 200
    assert hub.keys() == [f"Bearer {TOKEN}"]


def test_a_compression_under_a_mere_label_brings_no_token_inside(postern, origin):
    body = gzip.compress(json.dumps({"token": TOKEN, "echo": SECRET, "pad": "x" * 99}).encode())
    origin.route("/token", stream(body, headers={"Content-Encoding": "UTF-8"}))
    proxy = serve_with(postern)
    reply = proxy.get(f"{origin.url}/token?scope=repository:a:pull", basic(proxy.env["KEY"]))
    got = json.loads(reply.body)
    assert TOKEN not in got["token"] and got["echo"] == "*" * len(SECRET)


def test_a_reply_that_cannot_be_read_is_withheld(hub):
    hub.serve()
    whole, large = (json.dumps({"token": TOKEN, "pad": "x" * n}).encode() for n in (1, 5 << 20))
    for body, coding in ((whole[:-1], "identity"), (f"token={TOKEN}", "identity"), (whole, "br"),
                         (json.dumps({"token": [TOKEN]}), "identity"), (large, "identity"),
                         (gzip.compress(large), "gzip"), (gzip.compress(whole)[:-4], "gzip")):
        hub.auth.route("/token", stream(body, headers={"Content-Encoding": coding}))
        reply = hub.ask()
        assert (reply.status, reply.reason) == (502, "origin_failed") and TOKEN not in reply.text


def test_an_expired_token_is_not_sent(postern, hub):
    clocks = Clocks(postern)
    hub.serve({"wrapper": clocks.wrapper})
    token = hub.token()
    for seconds in (200, 301):
        clocks.shift_wall(seconds)
        hub.use(token)
    assert hub.keys() == [f"Bearer {TOKEN}", "Bearer expired"]


@pytest.mark.parametrize("end", ["revoke", "ttl", "fewer hosts"])
def test_a_token_ends_with_its_credential(postern, hub, end):
    hub.registry.route("/v2/blob", stream("begun", threading.Event()))
    proxy = hub.serve(**({"ttl": "3s"} if end == "ttl" else {}))
    token = hub.token()
    download = proxy.https("registry.test")
    download.send_request("GET", "/v2/blob", holding(token))
    download.read_until("begun")
    if end == "revoke":
        postern.json("credential", "revoke", "api")
    if end == "fewer hosts":
        proxy.reload(**hub.config(hosts=["registry.test"]))
    wait_for(lambda: any(each.get("reason") == "revoked" for each in postern.audit()), "the close")
    assert hub.use(token).reason == "credential_unavailable"
    assert hub.keys() == [f"Bearer {TOKEN}"]


def test_a_placeholder_is_of_one_session(postern, hub):
    proxy = hub.serve()
    token = hub.token()
    proxy.stop()
    hub.serve()
    hub.use(token)
    assert hub.keys() == ["Bearer expired"]


def actions(href, **header):
    download = {"href": href, "header": header}
    return {"objects": [{"oid": "a" * 64, "actions": {"download": download}}]}


def header_in(reply):
    return json.loads(reply.text)["objects"][0]["actions"]["download"]["header"]


def test_git_lfs_uploads_verifies_and_downloads(behind, postern, origins, origin):
    need("git-lfs")
    repository = origins.git(origin, auth=f"tess:{SECRET}")
    storage, objects, tokens, seen = origins("storage.test"), {}, {}, []

    @origin.route("/repo.git/info/lfs/*")
    def batch(request):
        if request.header("Authorization") != basic(SECRET)["Authorization"]:
            return request.reply(status=401, headers={"LFS-Authenticate": 'Basic realm="lfs"'})
        if request.path != BATCH:
            return request.reply(status=404)
        asked = json.loads(request.read_body())
        for each in asked["objects"]:
            each["authenticated"], each["actions"] = True, {}
            for verb in ["download"] if asked["operation"] == "download" else ["upload", "verify"]:
                path = f"/{verb}/{each['oid']}"
                tokens[path] = "RemoteAuth " + secrets.token_hex(20)
                each["actions"][verb] = {
                    "href": (storage if verb == "upload" else origin).url + path, "expires_in": 600,
                    "header": {"Authorization": tokens[path], "X-Grant": tokens[path][::-1]}}
        request.reply(gzip.compress(json.dumps({"objects": asked["objects"]}).encode()),
                      headers=LFS | {"Content-Encoding": "gzip"})

    def transfer(request):
        _, verb, oid = request.path.split("/")
        if (request.header("Authorization"), request.header("X-Grant")[::-1]) != (
                tokens[request.path],) * 2:
            return request.reply(status=403)
        seen.append(verb)
        if verb == "upload":
            objects[oid] = request.read_body()
        request.reply(objects[oid] if verb == "download" else b"")

    for server, path in ((storage, "/upload/*"), (origin, "/verify/*"), (origin, "/download/*")):
        server.route(path, transfer)
    content = random.Random(3).randbytes(1 << 20)
    (postern.work / "model.bin").write_bytes(content)
    result = behind("sh", "-ec", """
        export GIT_TRACE=1 GIT_CURL_VERBOSE=1 LFS_DEBUG_HTTP=1
        url="https://tess:$KEY@api.test/repo.git"
        git clone -q "$url" first; cd first
        git lfs track '*.bin'; sleep 0.2; cp ../model.bin .; git add -A
        git -c user.name=T -c user.email=t@example.test commit -qm Add; git push -q
        git clone -q "$url" ../second
        """, **config_with(postern, allow=["api.test", "storage.test"]))
    assert result.returncode == 0, result.stderr
    assert seen == ["upload", "verify", "download"]
    assert repository.git("rev-list", "--count", "main") == "2"
    assert objects == {hashlib.sha256(content).hexdigest(): content}
    assert (postern.work / "second/model.bin").read_bytes() == content
    assert "RemoteAuth postern_placeholder_issued_" in result.stderr
    assert not any(token.split()[1] in result.stderr for token in tokens.values())


@pytest.mark.parametrize("anonymous", [False, True])
def test_an_actions_header_goes_only_to_its_href(postern, origins, origin, anonymous):
    storage, other = origins("storage.test"), origins("other.test")
    answer(origin, BATCH, actions(f"{storage.url}/echo", **holding(TOKEN), **LFS))
    proxy = serve_with(postern, allow=["api.test", "storage.test", "other.test"])
    key = {} if anonymous else basic(proxy.env["KEY"])
    header = header_in(proxy.request("POST", origin.url + BATCH, LFS | key, WANTED))
    assert TOKEN not in str(header) and header["Content-Type"] == LFS["Content-Type"]
    assert [proxy.get(url, header).reason for url in (other.url, origin.url)] == [
        "credential_misuse"] * 2
    for path in ("/", "/echoes", "/echo/../b", "/echo/%2e%2e/b", "/echo/..;/b", "/b;/echo"):
        assert proxy.get(storage.url + path, header).reason == "credential_misuse", path
    other.assert_untouched()
    storage.assert_untouched()
    assert f"Bearer {'*' * len(TOKEN)}" in proxy.get(f"{storage.url}/echo", header).text
    assert storage.requests[0].header("Authorization") == f"Bearer {TOKEN}"


def test_no_spelling_of_a_batch_brings_a_token_inside(postern, origin):
    answer(origin, "/*", actions(f"{origin.url}/file", **holding(TOKEN)))
    proxy = serve_with(postern)
    for path in (*(BATCH + end for end in (".json", "/", ";a")), BATCH.upper(),
                 BATCH.replace("batch", "%62atch"), BATCH.replace("lfs", "lfs;a"),
                 f"{BATCH}/a/.."):
        for kind in (LFS, {"Content-Type": "application/json"}):
            reply = proxy.request("POST", origin.url + path, kind | basic(proxy.env["KEY"]), WANTED)
            assert "postern_placeholder_issued_" in header_in(reply)["Authorization"], path


def test_a_repositorys_name_makes_no_batch(postern, origin):
    origin.route("/acme/*", lambda request: request.reply("OK"))
    proxy = serve_with(postern)
    for name in ("spring-batch", "My%20App", "objects/batch"):
        assert proxy.request("POST", f"{origin.url}/acme/{name}.git/info/lfs/verify",
                             LFS | basic(proxy.env["KEY"]), "{}").text == "OK"


def test_a_credential_that_comes_back_in_an_action_keeps_its_hosts(postern, origins, origin):
    storage = origins("storage.test")
    answer(origin, BATCH, actions(f"{storage.url}/a", **basic(SECRET)))
    proxy = serve_with(postern, allow=["api.test", "storage.test"])
    key = basic(proxy.env["KEY"])
    assert header_in(proxy.request("POST", origin.url + BATCH, LFS | key, WANTED)) == key
    assert proxy.get(f"{storage.url}/a", key).reason == "credential_misuse"
    storage.assert_untouched()


def test_no_batch_reply_launders_a_key(postern, origins, origin):
    other, planted = origins("other.test"), actions(f"{origin.url}/a", **holding(THEIRS))
    for server, path in ((other, BATCH), (origin, "/files/objects/batch")):
        answer(server, path, planted)
    origin.route(BATCH, lambda request: request.reply(request.read_body()))
    config = config_with(postern, allow=["api.test", "other.test"])
    config["credentials"]["second"] = config["credentials"]["api"] | {
        "hosts": ["other.test"], "env": "SECOND"}
    config["policy"]["credentials"].append("second")
    proxy = postern.serve(**config)
    echoed = json.dumps({"operation": "download"} | planted)
    for url, key, body in ((other.url + BATCH, "SECOND", WANTED),
                           (origin.url + BATCH, "KEY", echoed),
                           (f"{origin.url}/files/objects/batch", "KEY", WANTED)):
        for headers in (LFS, LFS | basic(proxy.env[key])):
            header = header_in(proxy.request("POST", url, headers, body))
            assert proxy.get(f"{origin.url}/a", header).reason == "foreign_credential"
    assert not any(request.path == "/a" for request in origin.requests)


def test_the_oldest_tokens_are_forgotten(postern, origin):
    def batch(request):
        request.reply(json.dumps({"objects": [
            actions(origin.url, **holding(secrets.token_hex(16)))["objects"][0]
            for _ in range(int(request.header("X-Count")))]}))

    origin.route(BATCH, batch)
    proxy = serve_with(postern)

    def issue(count):
        return proxy.request("POST", origin.url + BATCH, LFS | {"X-Count": str(count)}, WANTED)

    assert issue(1025).reason == "origin_failed"
    headers = [header_in(issue(1024)) for _ in range(5)]
    for header in headers[:2]:
        proxy.get(origin.url, header)
    assert [r.header("Authorization") == "Bearer expired" for r in origin.requests[-2:]] == [
        True, False]
