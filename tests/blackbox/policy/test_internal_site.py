"""http://postern.internal/, from which a sandbox sets itself up."""

import json

from support import need

SITE = "http://postern.internal"
SECRET = "made-up-secret-7c1f09e2"
CREDENTIALS = {
    name: {"hosts": ["api.test"], "env": variable, "source": {"type": "env", "name": "REAL"}}
    for name, variable in (("api", "API_KEY"), ("unused", "UNUSED_KEY"))}


def test_the_pages_are_answered_whatever_the_rules_and_never_dialled(postern, origins, dns, pki):
    impostor = origins("postern.internal")
    postern.env["REAL"] = SECRET
    proxy = postern.serve(credentials=CREDENTIALS, policy={
        "credentials": ["api"], "allow": [{"host": "postern.internal:443", "protocol": "tcp"}]})
    placeholder = proxy.env["API_KEY"]

    assert proxy.get(f"{SITE}/ca.pem").text == (
        proxy.ca_file.read_text() + pki.certificate_file.read_text())
    assert proxy.get(f"{SITE}/env").text == f"export API_KEY={placeholder}\n"
    assert proxy.get(f"{SITE}/env.list").text == f"API_KEY={placeholder}\n"
    assert json.loads(proxy.get("https://postern.internal/env.json").text) == {
        "API_KEY": placeholder}
    more = json.loads(proxy.get(f"{SITE}/env.json?trust&proxy").text)
    assert more["SSL_CERT_FILE"] == "/run/postern/bundle.pem"
    assert more["https_proxy"] == "http://127.0.0.1:1022"
    connection, code = proxy.socks("POSTERN.internal.", 8080)
    assert code == 0 and "/ca.pem" in connection.get("/").text
    assert proxy.get(f"{SITE}/nothing").status == 404
    refused = proxy.request("POST", f"{SITE}/env", body=b"x")
    assert (refused.status, refused.header("Allow")) == (405, "GET")

    postern.output("session", "update", "default", "--policy", "-", input="credentials: [unused]")
    assert list(json.loads(proxy.get(f"{SITE}/env.json").text)) == ["UNUSED_KEY"]
    impostor.assert_untouched()
    assert not dns.queries and not postern.audit("prompt")


def test_the_script_is_all_that_a_bare_shell_needs(postern, origin):
    postern.env["REAL"] = SECRET
    script = f"""eval "$(curl -fsS {SITE}/setup.sh)" &&
        curl -fsS -H "Authorization: Bearer $API_KEY" {origin.url}"""
    need("curl")
    result = postern.run(
        "env", "-i", "POSTERN_TRUST_DIR=/tmp/some where", "/bin/sh", "-c", script,
        credentials=CREDENTIALS, policy={"credentials": ["api"], "allow": ["api.test"]})
    assert result.stdout == origin.greeting
    assert origin.requests[0].header("Authorization") == f"Bearer {SECRET}"
