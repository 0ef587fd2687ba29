"""Slots in a path, a form and a JSON body."""

import gzip
import json
from urllib.parse import parse_qs, quote

import pytest
from support import need
from support.control import Control, send
from support.credentials import SECRET, config_with, serve_with
from support.protocols.wire import chunk

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
JSON = {"Content-Type": "application/json"}
AWKWARD = 'made-up/7Qw9 "e&R=t?4\\y+é#'


@pytest.mark.parametrize("secret, sent", [
    ("123456:made-up_7Qw9eRt4yUi0", "123456:made-up_7Qw9eRt4yUi0"), (AWKWARD, quote(AWKWARD, ""))])
def test_a_path_slot(postern, origin, secret, sent):
    origin.route("/bot*", lambda request: request.reply(
        request.target, 302, {"Location": request.path + "/"}))
    proxy = serve_with(postern, secret=secret, path="/bot{}/",
                       allow=[{"host": "api.test", "paths": ["/bot*/send/**"]}])
    key = proxy.env["KEY"]
    reply = proxy.get(f"https://api.test/bot{key}/send/{key}?q={key}", {"X-Key": key})
    request, = origin.requests
    assert (request.target, request.header("X-Key")) == (f"/bot{sent}/send/{key}?q={key}", key)
    assert reply.header("Location") == f"/bot{'*' * len(sent)}/send/{key}/"
    refused = proxy.get(f"https://api.test/bot{key}/delete")
    assert refused.reason == "not_allowed" and len(origin.requests) == 1
    assert postern.record("request")["path"].startswith("/botpostern_placeholder/")
    postern.record("close")
    assert sent not in reply.text
    assert not any(word in refused.text + str(postern.audit()) for word in (key[-32:], sent))


def test_a_question_shows_neither_value_nor_placeholder(postern, origin):
    config = config_with(postern, path="/bot{}/")
    config["policy"] |= {"ask": [{"host": "api.test", "methods": ["POST"]}], "no_approver": "hold"}
    proxy = postern.serve(**config)
    key = proxy.env["KEY"]
    waiting = send(proxy, method="POST", path=f"/bot{key}/send", body="hi")
    question = Control(postern).question()
    assert "/botpostern_placeholder/send" in str(question) and key[-32:] not in str(question)
    postern.output("answer", question["id"], "session")
    assert waiting.read_reply().status == 200
    assert origin.requests[0].path == f"/bot{SECRET}/send"
    assert key[-32:] not in str(postern.audit())


def test_no_other_key_stands_in_a_path_slot(postern, origins, origin):
    other = origins("other.test")
    config = config_with(postern, path="/bot{}/", allow=["api.test", "other.test"])
    proxy = postern.serve(**config)
    key = proxy.env["KEY"]
    for path in ("/bot1:x/a", "/bot1:x", "//bot1:x/a", "/%62ot1:x/a", "/BOT1:x/a", f"/bot{key}x/a",
                 "/a/../bot1:x/a"):
        assert proxy.get(origin.url + path).reason == "foreign_credential", path
    assert proxy.get(f"{origin.url}/bot{key}/../bot1:x/a").reason == "ambiguous_path"
    for url in (other.url, "http://api.test"):
        assert proxy.get(f"{url}/bot{key}/a").reason == "credential_misuse"
    config["policy"]["credentials"] = []
    proxy.reload(**config)
    assert proxy.get(f"{origin.url}/bot1:x/a").reason == "foreign_credential"
    origin.assert_untouched()
    other.assert_untouched()
    assert proxy.get(f"{origin.url}/a/bot{key}/").status == 200
    assert origin.requests[0].path == f"/a/bot{key}/"


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_form_slot(behind, postern, origin, version):
    result = behind("sh", "-c", f"""{need("curl")} -sS {version} -H 'Expect: 100-continue' \
        -d "a=%2b+&api%5Fkey=$KEY&note=$KEY" https://api.test/echo; echo; echo $KEY""",
                    **config_with(postern, secret=AWKWARD, form="api_key"))
    key, body = result.stdout.split()[-1], origin.requests[0].body.decode()
    assert body == f"a=%2b+&api%5Fkey={quote(AWKWARD, '')}&note={key}"
    assert parse_qs(body)["api_key"] == [AWKWARD]
    assert "api%5Fkey=***" in result.stdout and "7Qw9" not in result.stdout + str(postern.audit())


def test_a_json_slot(postern, origin):
    proxy = serve_with(postern, secret=AWKWARD, json="api_key")
    key = proxy.env["KEY"]
    text = '{"in": {"api_key": "K"}, "s": "\\",\\"api_key\\":",\n "api\\u005fkey" : %s , "n": 1.50}'
    text = text.replace("K", key)
    connection = proxy.https("api.test")
    for _ in range(2):
        connection.send_request("POST", "/echo", JSON | {"Transfer-Encoding": "chunked"})
        body = (text % f'"{key}"').encode()
        connection.send(chunk(body[:-20]) + chunk(body[-20:]) + b"0\r\n\r\n")
        assert b"7Qw9" not in connection.read_reply().body
    filled = text % json.dumps(AWKWARD, ensure_ascii=False)
    assert [request.body.decode() for request in origin.requests] == [filled] * 2


def test_a_body_of_another_type_or_to_another_host_is_left_alone(postern, origins, origin):
    other = origins("other.test")
    proxy = serve_with(postern, json="api_key", allow=["api.test", "other.test"])
    body = json.dumps({"api_key": proxy.env["KEY"]})
    for server, headers in ((origin, FORM), (origin, {"Content-Type": "text/plain"}),
                            (other, JSON)):
        assert proxy.request("POST", server.url, headers, body).status == 200
        assert server.requests[-1].body.decode() == body


@pytest.mark.parametrize("slot, headers, cases", [
    ("form", FORM, {
        "api_key=theirs": "foreign_credential", "API-KEY=theirs": "foreign_credential",
        "a=1;api_key=theirs": "foreign_credential", "api_key=@@x": "foreign_credential",
        "api_key=@@&api_key=theirs": "bad_request", "api_key=@@&api_key[]=@@": "bad_request",
        "api_key=@@" + "&a" * 5000: "limit_exceeded"}),
    ("json", JSON, {
        '{"api_key": "theirs"}': "foreign_credential", '{"api_key": ["@@"]}': "foreign_credential",
        '{"api_key": "@@", "api_key": "theirs"}': "bad_request",
        '{"api_key": "@@",}': "bad_request",
        '{"api_key": "@@", "api_\\u212aey": "theirs"}': "bad_request"})])
def test_a_body_that_could_hold_another_key_is_refused(postern, origin, slot, headers, cases):
    proxy = serve_with(postern, **{slot: "api_key"})
    key = proxy.env["KEY"]
    for body, reason in cases.items():
        reply = proxy.request("POST", origin.url, headers, body.replace("@@", key))
        assert reply.reason == reason and key not in reply.text, body
    good = f"api_key={key}" if slot == "form" else json.dumps({"api_key": key})
    for more, body, reason in (
            ({"Content-Encoding": "gzip"}, gzip.compress(good.encode()), "bad_request"),
            ({"Content-Type": headers["Content-Type"] + "; charset=utf-16"}, good, "bad_request"),
            ({"Content-Length": str(5 << 20)}, None, "limit_exceeded")):
        assert proxy.request("POST", origin.url, headers | more, body).reason == reason
    assert proxy.request("POST", "http://api.test/", headers, good).reason == "credential_misuse"
    origin.assert_untouched()


@pytest.mark.parametrize("options", [
    {"path": "bot{}/"}, {"path": "/bot"}, {"path": "/{}/{}"}, {"path": "/a{}b"}, {"path": "/../{}"},
    {"path": "/*/{}"}, {"form": "a=b"}, {"json": "k", "form": "k"}, {"json": "k", "header": "X"},
    {"form": "k", "always": "{}"}])
def test_a_bad_slot_is_an_error_with_its_line(postern, options):
    config = postern.configure(**config_with(postern, **options))
    result = postern.cli("check", "-c", config)
    assert result.returncode != 0 and f"{config.name}:" in result.stdout + result.stderr
    assert any(f"`{key}`" in result.stdout + result.stderr for key in options)
