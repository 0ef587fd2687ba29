"""Which certificates of origins count, outside the sandbox and inside."""

import shutil
import ssl
import subprocess

import pytest
from support import PYTHON, need
from support.services.pki import Authority


@pytest.fixture
def company(postern):
    return Authority(postern.root / "company", "Company")


@pytest.fixture
def intranet(origins, company):
    return origins("intra.test", aliases=["raw.test"],
                   identity=company.issue("intra.test", "raw.test"))


def test_an_unknown_ca_is_refused_with_the_cure(postern, intranet):
    reply = postern.serve(allow=["intra.test"]).get(intranet.url)
    assert reply.reason == "origin_tls_failed" and "`network.ca_file`" in reply.text
    assert not intranet.requests


@pytest.mark.parametrize("kind", ["hashed directory", "plain directory", "link", "file"])
def test_the_users_own_roots_count_for_origins_and_inside(postern, company, intranet, kind):
    roots = postern.work / "roots"
    roots.mkdir()
    file = shutil.copy(company.certificate_file, roots / "company.pem")
    if kind == "link":
        file = file.rename(postern.work / "company.pem")
        (roots / "company.pem").symlink_to(file)
    if kind == "hashed directory":
        subprocess.run([need("openssl"), "rehash", roots], check=True)
    variable = {"SSL_CERT_FILE": str(file)} if kind == "file" else {
        "SSL_CERT_DIR": f"{postern.root}/missing::{roots}"}
    # They lie in the workspace, where the sandbox must not add to them.
    result = postern.run(
        "sh", "-c", f"{need('curl')} -sS https://intra.test https://raw.test; echo >>{file}",
        allow=["intra.test", {"host": "raw.test", "protocol": "tls"}], env=variable)
    assert result.stdout == intranet.greeting * 2 and "Read-only" in result.stderr
    assert file.read_text() == company.certificate_file.read_text()


def test_a_sandbox_cannot_make_a_missing_directory_of_roots(postern, company, intranet):
    shutil.copy(company.certificate_file, postern.work / "own.pem")
    roots = postern.work / "tls/roots"
    env = {"SSL_CERT_DIR": f"{roots}:{postern.root}/missing"}
    postern.run("sh", "-c", "mv tls old; mkdir -p tls/roots; cp own.pem tls/roots", env=env)
    result = postern.run(need("curl"), "-sS", intranet.url, allow=["intra.test"], env=env)
    assert "origin_tls_failed" in result.stdout and not intranet.requests
    assert not list(roots.iterdir()) and not (postern.root / "missing").exists()


def test_a_file_that_openssl_would_pass_over_is_not_trusted(postern, pki, company, intranet):
    roots = postern.root / "roots"
    roots.mkdir()
    shutil.copy(pki.certificate_file, roots / "other.pem")
    subprocess.run([need("openssl"), "rehash", roots], check=True)
    shutil.copy(company.certificate_file, roots / "company.pem")
    proxy = postern.serve(allow=["intra.test"], env={"SSL_CERT_DIR": str(roots)})
    assert proxy.get(intranet.url).reason == "origin_tls_failed"
    assert not intranet.requests


FETCHES = {
    "curl": ["-sS"], "wget": ["-qO-"],
    PYTHON: ["-c", "import sys, urllib.request as u; "
                   "print(u.urlopen(sys.argv[1]).read().decode(), end='')"]}


@pytest.mark.parametrize("client", FETCHES)
def test_ca_file_counts_inside_under_a_tls_rule(behind, origin, client):
    result = behind(need(client), *FETCHES[client], origin.url,
                    allow=[{"host": "api.test", "protocol": "tls"}])
    assert result.stdout == origin.greeting


def test_ca_file_reaches_node_and_guests_but_its_key_does_not(postern, company, intranet):
    both = postern.root / "both.pem"
    both.write_text(company.key_file.read_text() + company.certificate_file.read_text())
    result = postern.run("sh", "-ec", f"""
        {need('node')} -e 'https.get("https://raw.test", reply => reply.pipe(process.stdout))'
        {need('curl')} -sS http://postern.internal/ca.pem
        cat /run/postern/*.pem""", allow=[{"host": "raw.test", "protocol": "tls"}],
                         network={"ca_file": both})
    assert result.stdout.startswith(intranet.greeting) and "PRIVATE" not in result.stdout
    assert result.stdout.count(company.certificate_file.read_text()) == 3


@pytest.mark.parametrize("name, pattern, valid", [
    ("my_bucket.store.test", "*.store.test", True), ("_a.store.test", "*.store.test", True),
    ("a.my_zone.test", "*.my_zone.test", True), ("my_host.test", "my_host.test", True),
    ("my_bucket.eu.store.test", "*.store.test", False), ("my_host.test", "*.test", False),
    ("my_bucket.store.test", "*.other.test", False), ("my_bucket.store.test", "store.test", False),
    ("my_bucket.store.test", "my*.store.test", False)])
def test_underscores_are_verified_as_curl_does(postern, origins, pki, name, pattern, valid):
    origin = origins(name, identity=pki.issue(pattern))
    result = postern.run(need("curl"), "-sS", origin.url, allow=[name])
    assert (origin.greeting if valid else "origin_tls_failed") in result.stdout
    assert len(origin.requests) == valid
    direct = subprocess.run([need("curl"), "-q", "-s", "--cacert", pki.certificate_file,
                             "--resolve", f"{name}:443:{origin.address}", origin.url],
                            env={}, capture_output=True)
    # Older releases of curl take a wildcard within a label, which browsers never did.
    assert (direct.returncode == 0) == valid or pattern.startswith("my*")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_an_origin_that_wants_a_client_certificate_gets_the_cure_named(
        postern, origin, company, version):
    origin.context.maximum_version, origin.context.verify_mode = version, ssl.CERT_REQUIRED
    origin.context.load_verify_locations(company.certificate_file)
    proxy = postern.serve(allow=["api.test"])
    for method, body in (("GET", None), ("POST", bytes(20_000))):
        reply = proxy.request(method, origin.url, body=body)
        assert reply.status == 502
        assert "`client_certificate`" in reply.text and "`protocol: tls`" in reply.text

    stranger = Authority(postern.root / "stranger", "Stranger").issue_client("me")
    proxy.reload(policy={"allow": ["api.test"], "credentials": ["mine"]}, credentials={"mine": {
        "hosts": ["api.test"], "client_certificate": stranger.certificate_file,
        "source": {"type": "file", "path": stranger.key_file}}})
    assert "did not accept the client certificate" in proxy.get(origin.url).text
    assert not origin.requests
