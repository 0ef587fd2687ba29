"""The `github_app` source, with real git and gh against a strict stand-in for GitHub."""

import pytest
from support import need
from support.credentials import config_with, credential
from support.services.issuers import GitHub, new_key

CLONE = 'git clone -q "https://x-access-token:$KEY@github.test/acme/{0}.git" && cd {0}'
PUSH = "git -c user.name=T -c user.email=t@example.test commit -q --allow-empty -m New && git push"


@pytest.fixture
def github(origins, postern):
    return GitHub(origins, postern)


def config(postern, github, contents, env="KEY"):
    source = github.source | {"installation_id": 5678, "repositories": ["widget"],
                              "permissions": {"contents": contents}}
    return config_with(postern, allow=["github.test"], hosts=["github.test"], env=env,
                       source=source)


def test_git_pushes_to_its_repository_and_cannot_read_another(behind, postern, github):
    script = f"({CLONE.format('widget')} && {PUSH}) && ! ({CLONE.format('vault')})"
    result = behind("sh", "-c", script, **config(postern, github, "write"))
    assert result.returncode == 0, result.stderr
    assert github.repositories["widget"].git("log", "-1", "--format=%s") == "New"
    assert github.minted == [{"repositories": ["widget"], "permissions": {"contents": "write"}}]
    assert github.tokens == {}
    assert postern.record("credential", action="mint")["scope"] == "contents:write on widget"


def test_a_read_token_cannot_push(postern, github):
    result = postern.run("sh", "-c", f"{CLONE.format('widget')} && cat README && {PUSH}",
                         **config(postern, github, "read"))
    assert result.stdout == "hello from git\n" and "403" in result.stderr
    assert github.repositories["widget"].git("log", "-1", "--format=%s") == "Begin"


def test_gh(behind, postern, github):
    result = behind(need("gh"), "api", "--hostname", "github.test", "repos/acme/widget", "--jq",
                    ".full_name", **config(postern, github, "read", env="GH_ENTERPRISE_TOKEN"))
    assert result.stdout == "acme/widget\n", result.stderr
    assert github.tokens == {}


def test_the_installation_is_found_from_a_repository(postern, github):
    source = github.source | {"repositories": ["acme/widget"]}
    assert credential(postern, "test", source=source).returncode == 0
    assert (github.minted, github.tokens) == ([{"repositories": ["widget"]}], {})


def test_githubs_refusals_are_passed_on(postern, github):
    def complaint(**settings):
        return credential(postern, "test", source=github.source | settings).stderr

    assert "not installed on acme/other" in complaint(repositories=["acme/other"])
    assert "422: The permissions" in complaint(installation_id=5678, permissions={"pages": "read"})
    (postern.home / "app.pem").write_text(new_key()[1])
    assert "401: A JSON web token" in complaint(installation_id=5678)
    (postern.home / "app.pem").write_text("not a key")
    assert "`private_key`: it is not a private key" in complaint(installation_id=5678)
    assert github.minted == []
