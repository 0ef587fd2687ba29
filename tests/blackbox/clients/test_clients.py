"""Real clients reach TLS origins through both `run` and `serve`, with no settings of their own."""

import glob
import random
import re
import time
from pathlib import Path

import pytest
from support import PYTHON, need, need_module, wait_for
from support.clients import assert_inspected, stdout_of

COMMIT = "git -c user.name=Tess -c user.email=tess@example.test commit -qm Add"

STRICT_CONTEXT = """
import ssl, sys
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
"""

URLLIB = STRICT_CONTEXT + """
import urllib.request
print(urllib.request.urlopen(sys.argv[1], b"posted", context=context).read().decode(), end="")
"""

REQUESTS = """
import ssl, sys, requests, urllib3

class Strict(requests.adapters.HTTPAdapter):
    context = urllib3.util.ssl_.create_urllib3_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT

    def init_poolmanager(self, *arguments, **options):
        super().init_poolmanager(*arguments, ssl_context=self.context, **options)

    def proxy_manager_for(self, proxy, **options):
        return super().proxy_manager_for(proxy, ssl_context=self.context, **options)

session = requests.Session()
session.mount("https://", Strict())
session.get(sys.argv[1]).raise_for_status()
print(session.post(sys.argv[1], data=iter([b"pos", b"ted"])).text, end="")
"""

HTTPX = """
import httpx, sys
print(httpx.post(sys.argv[1], content=iter([b"pos", b"ted"])).text, end="")
"""

FETCH = """
fetch(process.argv[1], {method: 'POST', body: 'posted'})
  .then(reply => reply.text()).then(text => process.stdout.write(text));
"""

# Node before 22.21 ignores proxy variables, so without capture it needs a dispatcher.
DISPATCHER = """
const undici = require('undici');
undici.setGlobalDispatcher(new undici.ProxyAgent(process.env.HTTPS_PROXY));
"""


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_curl(behind, origin, postern, scheme):
    result = behind(need("curl"), "-sS", "--http1.1", f"{scheme}://api.test/a", allow=["api.test"])
    assert stdout_of(result) == origin.greeting
    assert origin.requests[0].connection.tls == (scheme == "https")
    assert postern.record("request", decision="allow", path="/a")["inspected"] is True


def test_curl_through_socks5(behind, origin, postern):
    # A sandbox has the same listener on its own loopback.
    proxy = "${https_proxy#http://}" if behind.mode == "serve" else "127.0.0.1:1022"
    result = behind("sh", "-c", f"{need('curl')} -sSv -x socks5h://{proxy} {origin.url}",
                    allow=["api.test"])
    assert stdout_of(result) == origin.greeting
    assert "SOCKS" in result.stderr
    assert_inspected(postern, "api.test")


def test_wget(behind, origin, postern):
    result = behind(need("wget"), "-nv", "-O-", origin.url, "http://api.test", allow=["api.test"])
    assert stdout_of(result) == 2 * origin.greeting
    assert [request.connection.tls for request in origin.requests] == [True, False]
    assert_inspected(postern, "api.test")


def test_a_client_whose_clock_is_two_hours_behind(behind, origin):
    found = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    library = need(found[0] if found else "/usr/lib/faketime/libfaketime.so.1", "libfaketime")
    script = f"date +%s && {need('curl')} -sS {origin.url}"
    result = behind("env", f"LD_PRELOAD={library}", "FAKETIME=-2h", "sh", "-c", script,
                    allow=["api.test"])
    clock, greeting = stdout_of(result).split("\n", 1)
    assert int(clock) < time.time() - 7000
    assert greeting == origin.greeting


@pytest.mark.parametrize("mode", ["run", "serve"])
def test_proxy_variables_are_http_urls_in_both_cases(postern, mode):
    if mode == "run":
        printed = stdout_of(postern.run("env", flags=["--no-capture"]))
        env = dict(line.split("=", 1) for line in printed.splitlines())
    else:
        env = postern.serve().env
    url = env["https_proxy"]
    assert url.startswith("http://127.0.0.1:")
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        assert env[name] == env[name.upper()] == url
    assert not [value for value in env.values() if value.startswith("socks")]
    assert env["NODE_USE_ENV_PROXY"] == "1"
    assert f"-Dhttps.proxyPort={url.rpartition(':')[2]}" in env["JAVA_TOOL_OPTIONS"].split()


def test_curl_uploads_to_nginx_and_downloads_again(behind, origins, postern):
    nginx = origins.nginx("files.test")
    content = random.Random(1).randbytes(5 << 20)
    (postern.work / "up").write_bytes(content)
    url = f"{nginx.url}/stored"
    stdout_of(behind(need("curl"), "-fsS", "-T", "up", url, "--next", "-fsS", "-o", "down", url,
                     allow=["files.test"]))
    assert (nginx.files / "stored").read_bytes() == content
    assert (postern.work / "down").read_bytes() == content
    wait_for(lambda: len(nginx.requests) == 2)
    assert {entry["sni"] for entry in nginx.requests} == {"files.test"}


def test_curl_is_refused_an_unlisted_host(behind, origin):
    result = behind(need("curl"), "-fsS", origin.url, policy={"unlisted": "deny"})
    assert result.returncode != 0
    assert "403" in result.stderr
    origin.assert_untouched()


def test_a_redirect_is_judged_on_its_own(behind, origin, origins, postern):
    cdn = origins("cdn.test")
    origin.route("/", lambda request: request.reply(status=302, headers={"Location": cdn.url}))
    result = behind(need("curl"), "-fsSL", origin.url, allow=["api.test"],
                    policy={"unlisted": "deny"})
    assert result.returncode != 0
    assert len(origin.requests) == 1
    assert postern.record(host="cdn.test", decision="deny")["reason"] == "not_allowed"
    cdn.assert_untouched()


def test_git_clone(behind, origin, origins, postern):
    repository = origins.git(origin)
    stdout_of(behind(need("git"), "clone", repository.url, "clone", allow=["api.test"]))
    assert (postern.work / "clone" / "README").read_text() == "hello from git\n"


def test_git_pushes_more_than_it_buffers(behind, origin, origins, postern):
    repository = origins.git(origin, auth="tess:made-up")
    (postern.work / "large").write_bytes(random.Random(2).randbytes(4 << 20))
    url = repository.url.replace("://", "://tess:made-up@")
    script = (f"git clone -q {url} clone && cd clone && cp ../large . && git add -A && {COMMIT}"
              " && git push -q origin HEAD:topic && git rev-parse HEAD")
    pushed = stdout_of(behind("sh", "-c", script, allow=["api.test"])).strip()

    assert repository.git("rev-parse", "topic") == pushed
    probe, pack = [r for r in origin.requests if r.path.endswith("/git-receive-pack")]
    assert probe.body == b"0000"
    assert pack.chunked and len(pack.body) > 4 << 20


def test_python_urllib_with_strict_certificate_checks(behind, origin):
    result = behind(PYTHON, "-c", URLLIB, origin.url, allow=["api.test"])
    assert stdout_of(result) == origin.greeting
    assert origin.requests[0].body == b"posted"


def test_python_requests_with_strict_certificate_checks(behind, origin):
    need_module("requests", "python3-requests")
    result = behind(PYTHON, "-c", REQUESTS, origin.url, allow=["api.test"])
    assert stdout_of(result) == origin.greeting
    assert [request.body for request in origin.requests] == [b"", b"posted"]


def test_python_httpx(behind, origin):
    need_module("httpx", "python3-httpx")
    result = behind(PYTHON, "-c", HTTPX, origin.url, allow=["api.test"])
    assert stdout_of(result) == origin.greeting
    assert origin.requests[0].body == b"posted"


def test_node_fetch(behind, origin):
    command = [need("node"), "-e", FETCH]
    if behind.mode == "serve":
        need("/usr/share/nodejs/undici", "node-undici")
        command = ["env", "NODE_PATH=/usr/share/nodejs", need("node"), "-e", DISPATCHER + FETCH]
    assert stdout_of(behind(*command, origin.url, allow=["api.test"])) == origin.greeting
    assert origin.requests[0].body == b"posted"


def test_each_test_that_the_matrix_names_exists():
    here = Path(__file__).parents[1]
    named = set(re.findall(r"`(test_\w+)`", (here / "../../docs/reference/clients.md").read_text()))
    defined = {name for file in here.glob("*/test_*.py")
               for name in re.findall(r"^def (test_\w+)", file.read_text(), re.MULTILINE)}
    assert named and named <= defined
