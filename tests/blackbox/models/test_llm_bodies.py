"""How an `llm` rule reads: as a stream, compressed, in forms and files, or not at all."""

import gzip
import json
import random
import zlib

import pytest
from support import need, wait_for
from support.llm import (CHAT, GENERATE, JSON, LONG, MESSAGES, RESPONSES, RULE, URL, encoded, form,
                         image, message, post, serve, text)
from support.protocols.wire import chunk
from support.services.models import zstd

CODINGS = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd}


def noise(size):
    """Text that stays long when it is compressed."""
    return random.Random(1).randbytes(size // 2).hex()


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("size", [10, 2 << 20])
def test_the_provider_never_has_a_refused_url_or_the_whole_request(postern, provider, coding, size):
    proxy, headers = serve(postern), {"Content-Encoding": coding}
    refused = CODINGS[coding](encoded(message(text(noise(size)), image())))
    assert post(proxy, MESSAGES, refused, headers).reason == "not_allowed"
    if size == 10:
        provider.assert_untouched()
    wait_for(lambda: all(each.closed.is_set() for each in provider.connections), "the cut")
    assert not provider.whole and len(provider.received) < len(refused)
    assert URL.encode() not in provider.received

    allowed = CODINGS[coding](encoded(message(text(noise(size)))))
    assert post(proxy, MESSAGES, allowed, headers).status == 200
    assert provider.whole == [allowed]


def test_a_provider_that_stops_at_the_documents_end_never_sees_it(postern, provider):
    proxy = serve(postern)
    document = encoded({"input": LONG, "tools": [{"type": "web_search"}]})
    assert post(proxy, RESPONSES, document + b" " * (1 << 20)).reason == "not_allowed"
    assert not provider.received.rstrip().endswith(b"}")


@pytest.mark.parametrize("ending", ["", '"', '"}}', '"} {}', '", "type": "a", "type": "b"}'])
def test_a_long_request_that_ends_badly(postern, provider, ending):
    assert post(serve(postern), RESPONSES, '{"input": "' + "a" * (1 << 20) + ending).status == 400
    assert not provider.whole
    assert postern.record("request", decision="deny")["reason"] == "bad_request"


def test_32_mib_in_chunks_go_on_as_they_are_judged(postern, provider):
    arrived, block = [], encoded(text(LONG)) + b","
    provider.route(MESSAGES, lambda r: (arrived.extend(map(len, r.pieces)), r.reply()))
    connection = serve(postern).https("api.test")
    connection.send_request("POST", MESSAGES, JSON | {"Transfer-Encoding": "chunked"})
    connection.send(chunk('{"messages": [{"content": ['))
    for sent in range(1, (32 << 20) // len(block) + 2):
        connection.send(chunk(block))
        wait_for(lambda: sum(arrived) > sent * len(block), "all that was sent")
    connection.send(chunk('{}]}], "model": "m"}') + chunk(""))
    assert connection.read_reply().status == 200
    assert postern.record("close", model="m")["bytes_out"] > 32 << 20


@pytest.mark.parametrize("document, status", [(message(text(LONG)), 200),
                                              (message(text(LONG), image()), 403)],
                         ids=["allowed", "refused"])
def test_curl_over_http2(postern, provider, document, status):
    result = serve(postern).client(
        need("curl"), "-sS", "--http2", "-w", "%{http_version} %{http_code}", "-o", "reply",
        "--json", "@-", provider.url + MESSAGES, input=json.dumps(document))
    assert result.stdout == f"2 {status}", result.stderr
    assert len(provider.whole) == (status == 200)


def test_a_body_that_is_held_whole_for_its_signature_is_read_once(postern, provider):
    aws = {"services": ["bedrock"], "regions": ["us-east-1"]}
    postern.env["KEYS"] = "ASIAMADEUPKEYID00001:madeUp/Secret+Key0123456789"
    proxy = postern.serve(policy={"allow": [RULE], "unlisted": "deny", "credentials": ["api"]},
                          credentials={"api": {"hosts": ["api.test"], "aws": aws,
                                               "source": {"type": "env", "name": "KEYS"}}})
    signed = {"X-Amz-Date": "20270101T000000Z", "Authorization": (
        f"AWS4-HMAC-SHA256 Credential={proxy.env['AWS_ACCESS_KEY_ID']}/20270101/us-east-1/bedrock/"
        f"aws4_request, SignedHeaders=host;x-amz-date, Signature={'0' * 64}")}
    # No part of it can be read twice and still be JSON.
    nested = "a"
    for _ in range(100):
        nested = {"a": "b" * 5000, "c": nested}
    document = message({"d": nested})
    assert post(proxy, MESSAGES, document, signed).status == 200
    assert provider.whole == [encoded(document)]
    assert "ASIAMADEUPKEYID00001" in provider.requests[0].header("Authorization")
    assert post(proxy, MESSAGES, message({"d": nested}, image()), signed).reason == "not_allowed"


def test_a_forms_part_may_say_that_it_is_not_encoded(postern, provider):
    proxy, (body, headers) = serve(postern), form(("model", "m"))
    for coding, status in (("8bit", 200), ("7BIT", 200), ("binary", 200), ("base64", 400)):
        marked = body.replace(b'"\r\n', f'"\r\nContent-Transfer-Encoding: {coding}\r\n'.encode())
        assert post(proxy, "/v1/audio/transcriptions", marked, headers).status == status


def test_what_cannot_be_read_is_refused(postern, provider):
    proxy, clean = serve(postern, "other.test"), encoded(message())
    bare = zlib.compressobj(wbits=-15, level=0)
    for path, body, headers, reason in [
        *((MESSAGES, body, {}, "bad_request") for body in (
            "{", "[]", '"text"', "{}{}", b"\xef\xbb\xbf{}", b'{"a": "\xff"}', "{/**/}",
            '{"a":' + "[" * 200 + "]" * 200 + "}", '{"model": "a", "model": "b"}', '{"Model": "a"}',
            '{"model": "two words"}', '{"model": 4}', '{"_method": "DELETE"}',
            '{"me\\u017f\\u017fages": []}', '{"tools": [{"type": "web_fetch", "type": "custom"}]}',
            '{"tools": [{"type": "web_fetch", "allowedDomains": ["other.test"]}]}',
            '{"%stools": []}' % ("_" * 300))),
        *((MESSAGES, message(image(url)), {}, "bad_request") for url in (
            "https://other.test\\@evil.test/", "https://other.test@evil.test/", "other.test/a",
            "https://other.test\t.evil.test/", "gs://bucket/a", " https://other.test/",
            "https://other%2etest/", "https://straße.test/", "https:///evil.test/")),
        (MESSAGES, message(image(URL + "a" * 9000)), {}, "limit_exceeded"),
        (MESSAGES, clean, {"Content-Type": "application/x-www-form-urlencoded"}, "bad_request"),
        (MESSAGES, clean, {"Content-Type": "application/json; charset=utf-16"}, "bad_request"),
        (MESSAGES, clean, {"Content-Encoding": "br"}, "bad_request"),
        (MESSAGES, clean, {"Content-Encoding": "deflate"}, "bad_request"),
        (MESSAGES, gzip.compress(clean)[:-4], {"Content-Encoding": "gzip"}, "bad_request"),
        (MESSAGES, zstd(clean) + zstd(clean), {"Content-Encoding": "zstd"}, "bad_request"),
        (MESSAGES, b" " + (bare.compress(clean) + bare.flush())[1:],
         {"Content-Encoding": "deflate"}, "bad_request"),
        (MESSAGES, zstd(b"{" + b" " * (65 << 20) + b"}"), {"Content-Encoding": "zstd"},
         "limit_exceeded"),
        (MESSAGES, clean, {"X-HTTP-Method-Override": "PUT"}, "bad_request"),
        ("/v1/messages;/files", clean, {}, "ambiguous_path"),
        ("/v1/Messages/", clean, {}, "ambiguous_path"),
        ("/v1beta/models/%67emini:generateContent", clean, {}, "ambiguous_path"),
        ("/v1/images/edits", form(("a", "b\n--mark\r\n"))[0], form()[1], "bad_request"),
        ("/v1/images/edits", *form(('a"; name="model', "b")), "bad_request"),
        ("/v1/images/edits", form(("a", "b"))[0][:-5], form()[1], "bad_request"),
    ]:
        assert post(proxy, path, body, headers).reason == reason, (path, body, headers)
    provider.assert_untouched()


def test_too_many_urls(postern, provider):
    urls = [{"image_url": f"http://other.test/{n}"} for n in range(4097)]
    assert post(serve(postern, "other.test"), RESPONSES, {"input": urls}).reason == "limit_exceeded"
    provider.assert_untouched()


def test_a_refusal_has_each_apis_own_form(postern, provider):
    proxy = serve(postern)
    anthropic, openai, gemini = (post(proxy, path, message(image())).json()
                                 for path in (MESSAGES, CHAT, GENERATE))
    for document in (anthropic, openai, gemini):
        assert "reach other.test:443: no rule allows" in document["error"].pop("message")
    assert anthropic == {"type": "error", "error": {"type": "permission_error"}}
    assert openai == {"error": {"type": "permission_error", "param": None, "code": "not_allowed"}}
    assert gemini == {"error": {"code": 403, "status": "PERMISSION_DENIED"}}


def test_a_batch_is_judged_by_its_file_when_that_is_uploaded_and_when_it_runs(postern, provider):
    proxy = serve(postern)
    line = json.dumps({"url": CHAT, "body": message({"image_url": {"url": URL}})})
    saved = "\ufeff" + json.dumps({"body": message()}) + "\r\n\r\n" + line

    def upload(purpose, content=saved):
        return post(proxy, "/v1/files", *form(("file", content), ("purpose", purpose)))

    def run(file):
        return post(proxy, "/v1/batches", {"input_file_id": file.json()["id"]})

    assert "other.test" in upload("batch").text
    assert "batch_file" in upload("batch", "not\nrequests").text
    provider.assert_untouched()
    assert "batch_file" in run(upload("user_data")).text

    postern.output("session", "allow", "default", "other.test")
    file = upload("batch")
    assert run(file).status == 200
    postern.output("session", "deny", "default", "other.test")
    assert run(file).reason == "denied_by_rule"
    assert [request.path for request in provider.requests].count("/v1/batches") == 1
