"""Allowed traffic leaves through a parent: tinyproxy, the same behind TLS, or microsocks."""

import subprocess
from base64 import b64encode
from types import SimpleNamespace

import pytest
from support import listens, need, wait_for
from support.clients import stdout_of
from support.live import live_run
from support.services.origin import echo_bytes
from support.services.origins import unused_address

PASSWORD = "made-up-parent-password"
SCHEMES = ["http", "https", "socks5"]


@pytest.fixture
def far(origins):
    """An origin whose name only the parent can look up."""
    return origins("far.test", via=None, private=False)


@pytest.fixture
def parent(scratch, pki, far):
    address, started = unused_address(), []
    hosts, log = scratch / "parent-hosts", scratch / "parent.log"
    hosts.write_text(f"{far.address} far.test\n")

    def start(port, *command):
        need("/usr/share/doc/libnss-wrapper", "libnss-wrapper")
        with log.open("ab") as output:
            started.append(subprocess.Popen(
                command, stdout=output, stderr=output,
                env={"LD_PRELOAD": "libnss_wrapper.so", "NSS_WRAPPER_HOSTS": str(hosts)}))
        wait_for(lambda: listens(address, port))

    def url(scheme, login=f"me:{PASSWORD}@"):
        if scheme == "socks5":
            start(1080, need("microsocks"), "-i", address, "-u", "me", "-P", PASSWORD)
            return f"socks5://{login}{address}"
        config = scratch / "tinyproxy.conf"
        config.write_text(f"Listen {address}\nPort 3128\nTimeout 30\nBasicAuth me {PASSWORD}\n"
                          "ConnectPort 443\nConnectPort 5432\n")
        start(3128, need("tinyproxy", "tinyproxy-bin"), "-d", "-c", config)
        if scheme == "http":
            return f"http://{login}{address}:3128"
        identity = pki.issue(address)
        start(443, need("socat"),
              f"OPENSSL-LISTEN:443,bind={address},fork,verify=0,cert={identity.certificate_file},"
              f"key={identity.key_file}", f"TCP:{address}:3128")
        return f"https://{login}{address}"

    yield SimpleNamespace(url=url, address=address, log=log)
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_http_https_and_tunnels_go_through_the_parent(postern, parent, far, scheme):
    far.listen(5432, echo_bytes)
    proxy = postern.serve(allow=["far.test", {"host": "far.test:5432", "protocol": "tcp"}],
                          network={"parent_proxy": parent.url(scheme)})
    for url in ("http://far.test/", "https://far.test/"):
        assert proxy.get(url).text == far.greeting
    tunnel = proxy.tunnel("far.test", 5432)
    tunnel.send("ping")
    assert tunnel.read(4) == b"ping"
    assert [request.header("Proxy-Authorization") for request in far.requests] == [None, None]
    assert proxy.record("close")["parent_proxy"] == parent.address
    assert PASSWORD not in str(proxy.audit())


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_wrong_password_is_named_and_nothing_goes_around_the_parent(
        postern, parent, far, dns, origins, scheme):
    dns.records["far.test"] = [far.address]
    origins.private.append(f"{far.address}/32")
    proxy = postern.serve(allow=["far.test"],
                          network={"parent_proxy": parent.url(scheme, "me:wrong@")})
    reply = proxy.get("https://far.test/")
    assert reply.reason == "connect_failed" and "parent proxy" in reply.text
    assert proxy.get("http://far.test/").status in (401, 502)
    far.assert_untouched()


def test_the_parent_never_hears_of_a_refused_name(postern, parent, far):
    proxy = postern.serve(policy={"unlisted": "deny"}, network={"parent_proxy": parent.url("http")})
    assert {proxy.get(f"{s}://far.test/").reason for s in ("http", "https")} == {"not_allowed"}
    assert "far.test" not in parent.log.read_text()
    far.assert_untouched()


def test_a_name_that_is_private_here_is_not_handed_to_the_parent(postern, parent, far, dns):
    dns.records["far.test"] = [far.address]
    proxy = postern.serve(allow=["far.test", "localhost"],
                          network={"parent_proxy": parent.url("http")})
    for url in ("http://far.test/", "https://far.test/", "http://localhost/"):
        assert proxy.get(url).reason == "private_address", url
    far.assert_untouched()


def test_exceptions_and_fixed_hosts_are_dialled_directly(postern, origins):
    excepted, fixed = origins("a.corp.test", via="dns"), origins("fixed.test")
    other = origins("notcorp.test", via="dns")
    proxy = postern.serve(allow=["*.test"], network={"parent_proxy": {
        "url": f"http://{unused_address()}:3128", "except": ["corp.test"]}})
    for origin in (excepted, fixed):
        assert proxy.get(origin.url).text == origin.greeting
    assert proxy.get(other.url).reason == "connect_failed"
    other.assert_untouched()


def test_the_password_can_come_from_a_variable(postern, parent, far):
    settings = {"url": parent.url("http", "me@"), "password": {"type": "env", "name": "LOGIN"}}
    proxy = postern.serve(allow=["far.test"], network={"parent_proxy": settings},
                          env={"LOGIN": PASSWORD})
    assert proxy.get(far.url).text == far.greeting


def test_run_takes_the_hosts_proxy_and_keeps_its_password_outside(postern, parent, far):
    env = {"HTTPS_PROXY": parent.url("http"), "no_proxy": "localhost, <local>,.corp.test"}
    result = postern.run("sh", "-c", f"{need('curl')} -sS {far.url}; env", env=env,
                         allow=["far.test"])
    assert result.stdout.startswith(far.greeting) and PASSWORD not in result.stdout
    assert postern.run("env", flags=["--env", "HTTPS_PROXY"], env=env).returncode == 125


@pytest.mark.parametrize("named_by", ["variable", "config"])
def test_a_runs_reload_keeps_the_parent_and_its_password(postern, parent, far, named_by):
    network = {}
    if named_by == "variable":
        postern.env["HTTPS_PROXY"] = parent.url("http")
    else:
        postern.env["LOGIN"] = PASSWORD
        network["parent_proxy"] = {"url": parent.url("http", "me@"),
                                   "password": {"type": "env", "name": "LOGIN"}}
    with live_run(postern, network=network) as run:
        postern.configure(allow=["far.test"], network=network)
        for _ in range(2):
            run.must("reload")
            assert run.first(f"{need('curl')} -sS {far.url}") == far.greeting
        assert PASSWORD not in run.must("exec", "env")


def test_gnomes_spelling_of_a_socks_proxy_is_read_as_socks5(postern, parent, far):
    env = {"all_proxy": parent.url("socks5").replace("socks5:", "socks:") + ":1080/"}
    result = postern.run(need("curl"), "-sS", far.url, env=env, allow=["far.test"])
    assert result.stdout == far.greeting, result.stderr


def test_the_config_can_turn_the_hosts_proxy_off(postern, origins):
    origin = origins("api.test", via="dns")
    result = postern.run(need("curl"), "-sS", origin.url, allow=["api.test"],
                         env={"https_proxy": f"http://{unused_address()}:3128"},
                         network={"parent_proxy": "none"})
    assert result.stdout == origin.greeting


@pytest.mark.parametrize("url", [f"ftp://me:{PASSWORD}@proxy.test", f"http://me:{PASSWORD}"])
def test_a_bad_url_is_refused_without_being_repeated(postern, url):
    checked = postern.cli("check", "-c", postern.configure(network={"parent_proxy": url}))
    ran = postern.run("true", env={"https_proxy": url})
    assert (checked.returncode, ran.returncode) == (2, 125)
    for result in (checked, ran):
        assert "proxy's URL" in result.stderr and PASSWORD not in result.stderr


def test_a_credentials_issuer_is_reached_through_the_parent(postern, parent, far):
    far.route("/token", lambda request: request.reply('{"access_token": "made-up-token"}'))
    postern.env["CLIENT"] = "made-up-secret"
    source = {"type": "oauth2", "token_url": "https://far.test/token", "client_id": "agent",
              "client_secret": {"type": "env", "name": "CLIENT"}}
    config = postern.configure(network={"parent_proxy": parent.url("http")}, credentials={
        "api": {"hosts": ["far.test"], "env": "KEY", "source": source}})
    postern.output("credential", "test", "api", "-c", config)
    assert [request.path for request in far.requests] == ["/token"]


# A tool inside that is set to use the parent itself

@pytest.fixture
def named_parent(parent, origins):
    """Gives the parent's URL with a name, for the config and for a tool that has no password."""
    origins.hosts["proxy.corp.test"] = parent.address

    def urls(scheme):
        url = parent.url(scheme).replace(parent.address, "proxy.corp.test")
        return url, url.replace(f"me:{PASSWORD}@", "").replace("socks5:", "socks5h:")

    return urls


def test_git_with_the_companys_proxy_in_its_config_clones(postern, named_parent, origins, far):
    origins.git(far)
    url, bare = named_parent("http")
    result = postern.run(need("git"), "-c", f"http.proxy={bare}", "clone", f"{far.url}/repo.git",
                         allow=["far.test"], network={"parent_proxy": url})
    stdout_of(result)
    records = postern.audit("request")
    assert records and all(r["host"] == "far.test" and r["inspected"] for r in records)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_each_destination_that_it_names_is_judged(postern, parent, named_parent, far, scheme):
    url, bare = named_parent(scheme)
    script = f"""
        for url in https://far.test/ http://far.test/ https://other.test/ http://other.test/; do
            curl -s -o /dev/null -w '%{{http_code}} ' -x {bare} $url; done
        curl -s -x {bare} -H 'Host: other.test' https://far.test/"""
    result = postern.run("sh", "-c", script, allow=["far.test"], policy={"unlisted": "deny"},
                         network={"parent_proxy": url})
    assert result.stdout.startswith("200 200 000 ") and "fronting_host" in result.stdout
    assert len(postern.audit(host="other.test", reason="not_allowed")) == 2
    assert len(far.requests) == 2 and "other.test" not in parent.log.read_text()


def test_a_parent_behind_tls_is_stood_in_for_too(postern, parent, far):
    proxy = postern.serve(allow=["far.test"], policy={"unlisted": "deny"},
                          network={"parent_proxy": parent.url("https")})
    ca_file = proxy.ca_file
    inner = proxy.tunnel(parent.address, 443).start_tls(parent.address, ca_file)
    assert inner.get("https://far.test/", {"Host": "far.test"}).text == far.greeting
    assert inner.request("CONNECT", "other.test:443").status == 403


def test_no_rule_makes_the_parent_a_way_round(postern, parent, far):
    proxy = postern.serve(allow=[{"host": f"{parent.address}:3128", "protocol": "tcp"}],
                          policy={"unlisted": "deny"}, network={"parent_proxy": parent.url("http")})
    login = {"Proxy-Authorization": "Basic " + b64encode(f"me:{PASSWORD}".encode()).decode()}
    for target, reason in (("far.test:443", "not_allowed"),
                           (f"{parent.address}:3128", "bad_request")):
        assert proxy.tunnel(parent.address, 3128).request("CONNECT", target, login).reason == reason
    assert "far.test" not in parent.log.read_text()
    far.assert_untouched()


@pytest.mark.parametrize("name", ["{address}", "alias.corp.test"])
def test_no_rule_opens_a_tunnel_to_the_parent_under_another_name(
        postern, parent, named_parent, origins, name):
    host, origins.hosts["alias.corp.test"] = name.format(address=parent.address), parent.address
    url, _ = named_parent("http")
    rule = {"host": f"{host}:1024-65535", "protocol": "tcp", "addresses": [parent.address]}
    proxy = postern.serve(allow=[rule], policy={"unlisted": "deny"}, network={"parent_proxy": url})
    _, reply = proxy.connect(host, 3128)
    assert reply.reason == "private_address" and "call it proxy.corp.test:3128" in reply.text
    assert parent.log.read_text().count("Connect (") <= 1  # the fixture's wait for it to listen


def test_a_parent_on_loopback_is_stood_in_for_at_its_host_port(postern, origin):
    result = postern.run(need("curl"), "-sS", "-x", "http://127.0.0.1:3128", origin.url,
                         flags=["--host-port", 3128], allow=["api.test"],
                         network={"parent_proxy": "http://localhost:3128"})
    assert stdout_of(result) == origin.greeting
