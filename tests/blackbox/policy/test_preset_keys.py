"""Where a preset's key goes, and whose keys its hosts take. Every name leads to loopback."""

import http.server
import json
import threading

import pytest
from support.sessions import create
from daemon.test_serve import reload
from sessions.test_restart import restart

KEY = "made-up-key-0123456789abcdef"
THEIRS = "somebody-elses-made-up-token"
OPTIONAL = {"presets": ["github", "huggingface"], "unlisted": "deny"}
URLS = ["https://api.github.com/user", "https://github.com/acme/widget",
        "https://huggingface.co/api/whoami-v2"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def forge(origins):
    return origins("github.com", aliases=["api.github.com", "uploads.github.com", "huggingface.co"])


def assert_anonymous_only(proxy, forge):
    before = len(forge.requests)
    for url in URLS:
        assert proxy.get(url, bearer(THEIRS)).reason == "foreign_credential", url
    assert len(forge.requests) == before
    for url in URLS:
        assert proxy.get(url).text == forge.greeting, url


def test_with_no_token_only_anonymous_requests_pass(postern, forge):
    assert_anonymous_only(postern.serve(policy=OPTIONAL), forge)
    for env, anonymous in (({}, True), ({"GH_TOKEN": KEY}, False)):
        explained = json.loads(
            postern.output("explain", "--json", "--preset", "github", URLS[0], env=env))
        assert explained["anonymous"] == anonymous
        assert explained["credentials"] == ([] if anonymous else ["github"])
    assert "has a key is refused" in postern.output("explain", "--preset", "github", URLS[0])


def test_with_no_token_nothing_is_uploaded_to_githubs_storage(postern):
    for method, host in (("POST", "lfs.github.com"), ("PUT", "github-cloud.s3.amazonaws.com")):
        for env, status in (({}, 1), ({"GH_TOKEN": KEY}, 0)):
            assert postern.cli("explain", "--preset", "github", method, f"https://{host}/a",
                               env=env).returncode == status


def test_so_it_is_for_a_sessions_own_presets_and_after_a_restart(postern, forge):
    daemon = postern.serve(env={"GH_TOKEN": KEY})
    session = create(postern, "own", policy=OPTIONAL)
    assert_anonymous_only(session, forge)
    restart(postern, daemon)
    assert_anonymous_only(session, forge)


def test_and_for_a_tenant_with_whom_the_token_is_not_shared(postern, forge):
    postern.serve(policy=OPTIONAL, env={"GH_TOKEN": KEY, "HF_TOKEN": KEY})
    assert_anonymous_only(create(postern, "theirs", "--tenant", "acme"), forge)


def test_the_configs_credential_decides_for_its_own_hosts_alone(postern, forge):
    own = {"hosts": ["api.github.com"], "env": "GH_TOKEN", "foreign": "allow",
           "source": {"type": "env", "name": "MINE"}}
    proxy = postern.serve(policy=OPTIONAL, credentials={"github": own}, env={"MINE": KEY})
    assert proxy.get(URLS[1], bearer(THEIRS)).reason == "foreign_credential"
    forge.assert_untouched()
    assert proxy.get(URLS[0], bearer(THEIRS)).status == 200


def test_a_reload_keeps_a_token_from_the_environment(postern, forge):
    proxy = postern.serve(policy=OPTIONAL, env={"GH_TOKEN": KEY, "GITHUB_TOKEN": "another"})
    placeholder = proxy.env["GH_TOKEN"]
    # The variable is remembered even through a config that does not use it.
    for policy in (OPTIONAL, {}, OPTIONAL):
        postern.configure(policy=policy)
        assert "reloaded the config" in reload(proxy)
        if policy:
            assert proxy.get(URLS[0], bearer(placeholder)).status == 200
            assert forge.requests[-1].header("Authorization") == f"Bearer {KEY}"
            assert proxy.get(URLS[0], bearer(THEIRS)).reason == "foreign_credential"
    assert len(forge.requests) == 2


def test_a_reload_keeps_a_parent_proxys_password_from_the_environment(postern, origin):
    parent = {"url": f"http://me@{origin.address}:3128",
              "password": {"type": "env", "name": "WORD"}}
    heads = []
    origin.listen(3128, lambda connection: heads.append(connection.read_some()))
    proxy = postern.serve(allow=["far.test"], network={"parent_proxy": parent}, env={"WORD": "up"})
    assert "reloaded the config" in reload(proxy)
    proxy.get("https://far.test/")
    assert b"Basic bWU6dXA=" in heads[0]


@pytest.mark.parametrize("preset, variable, key, header, usual, path", [
    ("anthropic-files", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "x-api-key",
     "api.anthropic.com", "/v1/files"),
    ("claude", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "Authorization",
     "api.anthropic.com", "/v1/models"),
    ("openai", "OPENAI_BASE_URL", "OPENAI_API_KEY", "Authorization", "api.openai.com/v1",
     "/models"),
    ("openai", "OPENAI_API_BASE", "OPENAI_API_KEY", "Authorization", "api.openai.com/v1",
     "/models"),
    ("gemini", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "x-goog-api-key",
     "generativelanguage.googleapis.com", "/v1beta/models"),
    ("huggingface", "HF_ENDPOINT", "HF_TOKEN", "Authorization", "huggingface.co", "/api/whoami-v2"),
])
def test_a_key_goes_only_to_the_gateway(postern, origins, preset, variable, key, header, usual,
                                        path):
    provider, gateway = origins(usual.split("/")[0]), origins("gateway.test")
    base = gateway.url + "/team"
    # Even where the policy would let a request through.
    proxy = postern.serve(policy={"presets": [preset], "unlisted": "learn"},
                          env={variable: base + "/", key: KEY})
    ours = {header: proxy.env[key]}
    for url in (f"https://{usual}{path}", f"{gateway.url}/other{path}",
                f"http://gateway.test/team{path}"):
        assert proxy.get(url, ours).reason == "credential_misuse", url
    for url in (f"https://{usual}{path}", base + path):
        assert proxy.get(url, {header: THEIRS}).reason == "foreign_credential", url
    provider.assert_untouched()
    gateway.assert_untouched()
    assert proxy.get(base + path, ours).reason is None
    assert gateway.requests[-1].header(header) == KEY
    assert proxy.record("request", decision="allow")["reason"] == "allowed"


def test_codexs_key_leaves_all_its_usual_hosts(postern):
    postern.env |= {"OPENAI_BASE_URL": "https://gateway.test/v1", "OPENAI_API_KEY": KEY}
    credentials = postern.json("check", "--preset", "codex")["summary"]["credentials"]
    assert {each["name"]: each["hosts"] for each in credentials} == {
        "openai": ["gateway.test"], "codex": ["gateway.test"]}


def test_the_sandbox_is_told_of_a_gateway_without_tls(postern, origin):
    origin.listen(4000)
    result = postern.run(
        "sh", "-c", 'curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1/models',
        flags=["--preset", "anthropic"],
        env={"ANTHROPIC_BASE_URL": "http://api.test:4000", "ANTHROPIC_API_KEY": KEY})
    assert result.stdout == origin.greeting and origin.requests[0].header("x-api-key") == KEY


def test_a_gateway_on_localhost_gets_the_key_through_its_host_port(postern):
    seen = []

    class Gateway(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["x-api-key"])
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        postern.run(
            "sh", "-c", 'curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1/models',
            flags=["--preset", "anthropic", "--host-port", server.server_port],
            env={"ANTHROPIC_BASE_URL": f"http://localhost:{server.server_port}",
                 "ANTHROPIC_API_KEY": KEY})
    assert seen == [KEY]


@pytest.mark.parametrize("value", [
    "gateway.test", f"https://me:{KEY}@gateway.test", f"https://gateway.test/?key={KEY}",
    "https://*.test", "https://gateway.test/a/../b"])
def test_a_variable_that_names_no_gateway_is_an_error(postern, value):
    result = postern.cli("check", "--preset", "openai", env={"OPENAI_BASE_URL": value})
    assert result.returncode == 2 and "preset openai: OPENAI_BASE_URL " in result.stderr
    assert KEY not in result.stderr


def test_the_usual_url_in_the_variable_changes_nothing(postern):
    env = {"OPENAI_BASE_URL": "https://API.openai.com:443/v1/"}
    assert (postern.output("preset", "show", "codex", env=env)
            == postern.output("preset", "show", "codex"))


@pytest.mark.parametrize("variable, value", [
    ("GH_HOST", "acme.ghe.test"), ("GITHUB_SERVER_URL", "https://forge.test")])
def test_another_servers_token_stays_off_github(postern, forge, variable, value):
    proxy = postern.serve(policy=OPTIONAL, env={"GH_TOKEN": KEY, variable: value})
    assert "GH_TOKEN" not in proxy.env and f"{variable} names another" in proxy.log.read_text()
    assert_anonymous_only(proxy, forge)
    postern.env |= {"GH_TOKEN": KEY, variable: "https://github.com/"}
    assert postern.json("check", "--preset", "github")["credentials"] == ["github"]


def test_a_session_with_a_model_preset_comes_back(postern, origins):
    api = origins("api.openai.com")
    options = {"policy": {"presets": ["openai"]}, "env": {"OPENAI_API_KEY": KEY}}
    daemon = postern.serve(**options)
    session = create(postern, "own", policy={"presets": ["openai"]})
    ours = bearer(session.env["OPENAI_API_KEY"])
    restart(postern, daemon, **options)
    assert session.get(api.url + "/v1/models", bearer(THEIRS)).reason == "foreign_credential"
    api.assert_untouched()
    assert session.get(api.url + "/v1/models", ours).status == 200
    assert api.requests[0].header("Authorization") == f"Bearer {KEY}"
