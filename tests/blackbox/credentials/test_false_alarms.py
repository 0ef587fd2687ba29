"""What ordinary clients do after a redirect, or with a presigned URL, is no misuse."""

import json

import pytest
from credentials.test_issued_tokens import BATCH, LFS, TOKEN, WANTED, actions, answer, header_in
from credentials.test_workspace_secrets import answering, made_up, project
from support import need
from support.credentials import SECRET, bearer, config_with, serve_with

BOTH = ["api.test", "cdn.test"]


def redirect(origin, path, location):
    origin.route(path, lambda request: request.reply(status=302, headers={"Location": location}))


def keys_at(origin, header="Authorization"):
    return [request.header(header) for request in origin.requests]


@pytest.fixture
def cdn(origins, origin):
    made = origins("cdn.test")
    redirect(origin, "/file", "https://cdn.test/first?sig=1")
    redirect(made, "/first", "second")
    return made


def test_curl_repeats_its_header_at_a_cdn(behind, postern, origin, cdn):
    result = behind("sh", "-c", f'{need("curl")} -sSL -H "X-Api-Key: $KEY" https://api.test/file',
                    **config_with(postern, allow=BOTH, header="X-Api-Key"))
    assert result.stdout == cdn.greeting
    assert keys_at(origin, "X-Api-Key") == [SECRET] and keys_at(cdn, "X-Api-Key") == [None, None]


@pytest.mark.parametrize("location, path", [
    ("https://cdn.test/a/../b", "/b"), ("//cdn.test/../a/./b/..", "/a/")])
def test_curl_resolves_dot_segments(postern, origin, cdn, location, path):
    redirect(origin, "/dots", location)
    proxy = serve_with(postern, allow=BOTH, header="X-Api-Key")
    proxy.client(need("curl"), "-sSL", "-H", f"X-Api-Key: {proxy.env['KEY']}", f"{origin.url}/dots")
    assert [(each.path, each.header("X-Api-Key")) for each in cdn.requests] == [(path, None)]


def test_a_token_may_be_redirected_away_from_its_path(postern, origin, cdn):
    answer(origin, BATCH, actions(f"{cdn.url}/first", Authorization=TOKEN))
    proxy = serve_with(postern, allow=BOTH)
    header = header_in(proxy.request("POST", origin.url + BATCH, LFS | bearer(proxy), WANTED))
    assert [proxy.get(cdn.url + path, header).status for path in ("/first", "/second")] == [
        302, 200]
    assert keys_at(cdn) == [TOKEN, None]


def test_only_that_redirect_excuses_a_placeholder(postern, origins, origin, cdn):
    other, closed = origins("other.test"), origins("closed.test")
    redirect(other, "/file", "https://cdn.test/first")
    redirect(origin, "/closed", closed.url)
    proxy = serve_with(postern, allow=[*BOTH, "other.test"])
    for url in (f"{other.url}/file", f"{origin.url}/file"):
        proxy.get(url)
    assert proxy.get(f"{cdn.url}/first", bearer(proxy)).reason == "credential_misuse"
    for path in ("/file", "/closed"):
        proxy.get(origin.url + path, bearer(proxy))
    for url in (f"{cdn.url}/elsewhere", f"{other.url}/first"):
        assert proxy.get(url, bearer(proxy)).reason == "credential_misuse"
    assert proxy.get(closed.url, bearer(proxy)).status == 403
    cdn.assert_untouched()
    closed.assert_untouched()
    assert proxy.get(f"{cdn.url}/first", bearer(proxy)).status == 302


def test_a_redirect_among_the_credentials_hosts_keeps_the_value(postern, origin, cdn):
    proxy = serve_with(postern, allow=BOTH, hosts=BOTH)
    for url in (f"{origin.url}/file", f"{cdn.url}/first"):
        proxy.get(url, bearer(proxy))
    assert keys_at(cdn) == [f"Bearer {SECRET}"]


def test_so_it_is_for_an_issued_token(postern, origin, cdn):
    answer(origin, BATCH, actions(f"{origin.url}/file", Authorization=TOKEN))
    proxy = serve_with(postern, allow=BOTH)
    header = header_in(proxy.request("POST", origin.url + BATCH, LFS | bearer(proxy), WANTED))
    assert proxy.get(f"{cdn.url}/first", header).reason == "credential_misuse"
    for url in (f"{origin.url}/file", f"{cdn.url}/first"):
        assert proxy.get(url, header).status == 302
    assert (keys_at(origin)[-1], keys_at(cdn)) == (TOKEN, [None])


def test_and_for_a_workspace_key(postern, origin, cdn):
    key = made_up()
    project(postern, {".env": f"SERVICE_KEY={key}\n"})
    hook, asked = answering(postern, "session")
    result = postern.run("sh", "-c", f""". ./.env
        {need("curl")} -sSL -H "X-Api-Key: $SERVICE_KEY" https://api.test/file
        """, allow=BOTH, hooks=hook)
    assert result.stdout == cdn.greeting, result.stderr
    assert keys_at(origin, "X-Api-Key") == [key] and keys_at(cdn, "X-Api-Key") == [None, None]
    assert len(asked()) == 1 and "cdn.test" not in json.dumps(asked())


PRESIGNED = ["X-Amz-Credential=id&X-Amz-Signature=1", "AWSAccessKeyId=id&Expires=1&Signature=1",
             "X-Goog-Credential=id&X-Goog-Signature=1", "GoogleAccessId=id&Expires=1&Signature=1",
             "sv=2024-11-04&sig=1"]
CLOUDFRONT = "Expires=1&Signature=1&Key-Pair-Id=id"


def test_always_adds_nothing_to_a_presigned_request(postern, origin):
    proxy = serve_with(postern, always="Bearer {}", foreign="allow")
    for query in (*PRESIGNED, CLOUDFRONT, "signature=1"):
        assert proxy.get(f"{origin.url}/a?{query}").status == 200
    assert keys_at(origin) == [None] * 6 + [f"Bearer {SECRET}"]


def test_a_signature_is_still_a_foreign_key(postern, origin):
    proxy = serve_with(postern, always="Bearer {}")
    for query in PRESIGNED:
        assert proxy.get(f"{origin.url}/a?{query}").reason == "foreign_credential", query
    origin.assert_untouched()
    assert proxy.get(f"{origin.url}/a?{CLOUDFRONT}").status == 200
    assert keys_at(origin) == [None]
