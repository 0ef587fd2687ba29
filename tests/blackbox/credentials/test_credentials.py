"""Placeholders become real values toward the origins that a credential names, and nowhere else."""

import base64
import concurrent.futures
import hashlib
import os

import pytest
from support import need, wait_for
from support.credentials import SECRET, bearer, config_with, serve_with
from support.protocols.wire import chunk


def test_the_origin_gets_the_value_and_the_client_a_placeholder(behind, postern, origin):
    script = 'echo "$KEY"; curl -sS -H "Authorization: Bearer $KEY" https://api.test/'
    need("curl")
    result = behind("sh", "-c", script, **config_with(postern, placeholder_prefix="sk-ant-"))
    placeholder, greeting = result.stdout.split("\n", 1)
    assert placeholder.startswith("sk-ant-") and SECRET not in placeholder
    assert greeting == origin.greeting
    assert origin.requests[0].header("Authorization") == f"Bearer {SECRET}"
    assert postern.record("request")["credential"] == "api"
    log = str(postern.audit())
    assert SECRET not in log and placeholder not in log


def test_git_pushes_with_the_placeholder_inside_basic(behind, postern, origins, origin):
    repository = origins.git(origin, auth=f"x-access-token:{SECRET}")
    # Over 1 MiB, git sends a four-byte probe and then a stream that it can't send again.
    script = """set -e
        git clone -q "https://x-access-token:$KEY@api.test/repo.git" clone && cd clone
        head -c 3000000 /dev/urandom >large && git add large
        git -c user.name=T -c user.email=t@example.test commit -qm Large && git push -q"""
    result = behind("sh", "-c", script, **config_with(postern))
    assert result.returncode == 0, result.stderr
    assert repository.git("log", "-1", "--format=%s") == "Large"
    assert any(request.body == b"0000" for request in origin.requests)


def test_only_the_slot_is_filled(postern, origin):
    proxy = serve_with(postern, header="X-API-KEY")
    key = proxy.env["KEY"]
    headers = {"User-Agent": key, "X-API-KEY": key}
    assert proxy.request("POST", f"https://api.test/{key}?q={key}", headers, key).status == 200
    request, = origin.requests
    assert ("X-API-KEY", SECRET) in request.headers
    assert (request.header("User-Agent"), request.body.decode()) == (key, key)
    assert request.target == f"/{key}?q={key}"


def test_any_of_several_headers_is_filled_and_guarded(postern, origin):
    proxy = serve_with(postern, header=["X-One", "X-Two"], always="{}")
    key = proxy.env["KEY"]
    assert proxy.get(origin.url, {"X-Two": "somebody-elses"}).reason == "foreign_credential"
    origin.assert_untouched()
    for headers in ({"X-One": key}, {"x-two": key}, {"X-On": key}):
        assert proxy.get(origin.url, headers).status == 200
    assert [(r.header("X-One"), r.header("X-Two"), r.header("X-On")) for r in origin.requests] == [
        (SECRET, None, None), (None, SECRET, None), (SECRET, None, key)]


def test_a_query_slot(postern, origin):
    proxy = serve_with(postern, query="key")
    assert proxy.get(f"https://api.test/m?z=%2b&key={proxy.env['KEY']}&a").status == 200
    assert origin.requests[0].target == f"/m?z=%2b&key={SECRET}&a"
    proxy.record("close")
    assert SECRET not in str(proxy.audit())


def test_always_serves_a_client_that_sends_nothing(postern, origin):
    proxy = serve_with(postern, always="Bearer {}")
    for method in ("GET", "TRACE"):
        proxy.request(method, "https://api.test/")
    proxy.get("http://api.test/")
    received = [request.header("Authorization") for request in origin.requests]
    assert received == [f"Bearer {SECRET}", None, None]


def test_a_large_upload_is_injected_at_its_head_and_streamed(postern, origin):
    digest = hashlib.sha256()

    @origin.route("/upload")
    def receive(request):
        for piece in request.pieces:
            digest.update(piece)
        request.reply(digest.hexdigest())

    proxy = serve_with(postern)
    connection, piece = proxy.https("api.test"), os.urandom(1 << 20)
    connection.send_request("PUT", "/upload", bearer(proxy) | {"Transfer-Encoding": "chunked"})
    connection.send(chunk(piece))
    request, = wait_for(lambda: origin.requests, "the head, ahead of the body's end")
    assert request.header("Authorization") == f"Bearer {SECRET}"
    for _ in range(31):
        connection.send(chunk(piece))
    connection.send("0\r\n\r\n")
    assert connection.read_reply().text == hashlib.sha256(piece * 32).hexdigest()


@pytest.mark.parametrize("method, url", [
    ("GET", "https://other.test/v1/a"), ("GET", "http://api.test/v1/a"),
    ("TRACE", "https://api.test/v1/a"), ("GET", "https://api.test/admin")])
def test_a_placeholder_offered_elsewhere_is_misuse(postern, origins, origin, method, url):
    other = origins("other.test")
    proxy = serve_with(postern, allow=["api.test", "other.test"],
                       hosts=[{"host": "api.test", "paths": ["/v1/**"]}])
    reply = proxy.request(method, url, bearer(proxy))
    assert (reply.status, reply.reason) == (403, "credential_misuse")
    assert proxy.env["KEY"] not in reply.text + str(proxy.audit())
    origin.assert_untouched()
    other.assert_untouched()


def test_plaintext_is_an_opt_in(postern, origin):
    proxy = serve_with(postern, plaintext=True)
    assert proxy.get("http://api.test/", bearer(proxy)).status == 200
    assert origin.requests[0].header("Authorization") == f"Bearer {SECRET}"


@pytest.mark.parametrize("tls", [True, False])
def test_a_borrowed_host_field_draws_no_credential(postern, origins, origin, tls):
    other = origins("other.test")
    proxy = serve_with(postern, allow=["api.test", "other.test"], always="Bearer {}",
                       plaintext=True)
    connection = proxy.https("other.test") if tls else proxy.tunnel("other.test", 80)
    assert connection.get("/", {"Host": "api.test"} | bearer(proxy)).reason == "fronting_host"
    origin.assert_untouched()
    other.assert_untouched()


def test_an_origin_that_fails_verification_gets_nothing(postern, origins, pki):
    origin = origins("api.test", identity=pki.issue("other.test"))
    proxy = serve_with(postern)
    assert proxy.get("https://api.test/", bearer(proxy)).reason == "origin_tls_failed"
    assert origin.requests == []


FOREIGN = [
    ("/", {"Authorization": "Bearer sk-theirs"}), ("/", {"x-api-key": "sk-theirs"}),
    ("/", {"Authorization": "Basic " + base64.b64encode(b"them:theirs").decode()}),
    ("/", {"Cookie": "session=sk-theirs"}), ("/?access_token=sk-theirs", {}),
    ("/", {"X-Tenant": "sk-theirs"})]


def test_an_upload_under_another_key_is_foreign(postern, origin):
    proxy = serve_with(postern, foreign_names=["X-Tenant"])
    for target, headers in FOREIGN:
        reply = proxy.request("POST", f"https://api.test{target}", bearer(proxy) | headers, "data")
        assert (reply.status, reply.reason) == (403, "foreign_credential"), (target, headers)
    assert "sk-theirs" not in str(proxy.audit())
    origin.assert_untouched()


def test_foreign_allow_lifts_that(postern, origin):
    proxy = serve_with(postern, foreign="allow")
    assert proxy.get("https://api.test/", {"Authorization": "Bearer sk-theirs"}).status == 200
    assert origin.requests[0].header("Authorization") == "Bearer sk-theirs"


def test_a_placeholder_is_worthless_in_another_session(postern, origin):
    stolen = postern.run("sh", "-c", 'printf %s "$KEY"', **config_with(postern)).stdout
    proxy = serve_with(postern)
    assert stolen and stolen != proxy.env["KEY"]
    reply = proxy.get("https://api.test/", {"Authorization": f"Bearer {stolen}"})
    assert reply.reason == "foreign_credential"
    origin.assert_untouched()


def test_naming_a_credential_allows_no_host(postern, origin):
    proxy = serve_with(postern, allow=[])
    assert proxy.get("https://api.test/", bearer(proxy)).reason == "no_approver"
    origin.assert_untouched()


def test_a_placeholder_file(postern, origin):
    file = {"path": "~/.netrc", "template": "machine api.test login agent password {}\n"}
    result = postern.run(need("curl"), "-sS", "--netrc", origin.url,
                         **config_with(postern, file=file))
    assert result.stdout == origin.greeting
    pair = base64.b64encode(f"agent:{SECRET}".encode()).decode()
    assert origin.requests[0].header("Authorization") == f"Basic {pair}"


def test_a_rotated_file_keeps_the_placeholder(postern, origin):
    path = postern.home / "key"
    path.write_text("first-value\n")
    proxy = serve_with(postern, source={"type": "file", "path": path})

    def received():
        proxy.get("https://api.test/", bearer(proxy))
        return origin.requests[-1].header("Authorization")

    assert received() == "Bearer first-value"
    path.write_text("second-value\n")
    wait_for(lambda: received() == "Bearer second-value", "the rotated value")


def test_a_command_runs_once_for_many_requests_and_again_after_a_401(postern, origin):
    runs = postern.home / "runs"
    script = f"echo >>{runs}; echo value-$(wc -l <{runs})"
    origin.route("/expired", lambda request: request.reply(status=401))
    proxy = serve_with(postern, source={"type": "command", "argv": ["sh", "-c", script]})
    headers, connections = bearer(proxy), [proxy.https("api.test") for _ in range(10)]
    assert not runs.exists()
    with concurrent.futures.ThreadPoolExecutor(10) as pool:
        assert set(pool.map(lambda c: c.get("/", headers).status, connections)) == {200}
    assert proxy.get("https://api.test/expired", headers).status == 401
    proxy.get("https://api.test/", headers)
    received = [request.header("Authorization") for request in origin.requests]
    assert received == ["Bearer value-1"] * 11 + ["Bearer value-2"]


def test_a_failing_source_sends_no_request(postern, origin):
    argv = ["sh", "-c", f"echo {SECRET}; echo {SECRET} >&2; exit 3"]
    proxy = serve_with(postern, source={"type": "command", "argv": argv})
    reply = proxy.get("https://api.test/", bearer(proxy))
    assert (reply.status, reply.reason) == (503, "credential_unavailable")
    assert "status 3" in reply.text
    assert SECRET not in reply.text + str(proxy.audit()) + proxy.log.read_text()
    assert origin.requests == []


def test_an_unset_variable_stops_run_with_its_name(postern, origin):
    result = postern.run("echo", "started",
                         **config_with(postern, source={"type": "env", "name": "ABSENT_KEY"}))
    assert (result.returncode, result.stdout) == (125, "")
    assert "ABSENT_KEY is not set" in result.stderr
