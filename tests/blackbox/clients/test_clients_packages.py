"""Package managers install from local registries, told nothing but where the registry is."""

import shutil

import pytest
from support import PYTHON, need, need_module
from support.clients import WITH_TOOLS, assert_inspected, stdout_of
from support.services import registries
from support.services.registries import GREETING


@pytest.fixture
def registry(origins):
    return origins.nginx("registry.test")


@pytest.fixture
def install(behind, postern, registry):
    """Runs a script that must fetch the package and print its content."""

    def run(script, **config):
        # An ordinary user's files, as in a sandbox: apt gives up root, and with it their access.
        user = postern.launcher() if behind.mode == "serve" else []
        result = behind(*user, "sh", "-ec", script, allow=[registry.name], **config)
        assert stdout_of(result).endswith(GREETING)
        assert_inspected(postern, registry.name)

    return run


@pytest.mark.parametrize("settings", ["", "cafile=$PWD/company.pem"], ids=["plain", "cafile"])
def test_npm_installs_a_scoped_package(install, registry, postern, pki, settings):
    registries.npm(registry)
    shutil.copy(pki.certificate_file, postern.work / "company.pem")
    (postern.work / "package.json").write_text("{}")
    install(f"""
        echo "{settings}" > ~/.npmrc
        {need("npm")} install --registry {registry.url} --no-audit --no-update-notifier @scope/greet
        cat node_modules/@scope/greet/greeting""")
    assert registry.requests[0]["request"].startswith("GET /@scope%2fgreet ")


def test_pip(install, registry):
    need_module("pip", "python3-pip")
    registries.pypi(registry)
    install(f"""
        {PYTHON} -m pip install --disable-pip-version-check -i {registry.url}/simple -t site greet
        cat site/greet/greeting""")


def test_uv(install, registry):
    registries.pypi(registry)
    install(f"""
        {need("uv")} pip install -p {PYTHON} -i {registry.url}/simple --target site greet
        cat site/greet/greeting""", **WITH_TOOLS)


def test_cargo(install, registry, postern):
    registries.crates(registry)
    (postern.work / "lib.rs").touch()
    (postern.work / "Cargo.toml").write_text("""
        package = {name = "project", version = "0.1.0"}
        lib = {path = "lib.rs"}
        dependencies = {greet = {version = "1", registry = "local"}}""")
    install(f"""
        CARGO_REGISTRIES_LOCAL_INDEX=sparse+{registry.url}/index/ {need("cargo", "cargo-web")} fetch
        cat ~/.cargo/registry/src/*/greet-1.0.0/greeting""")


def test_go(install, registry):
    registries.go(registry)
    install(f"""
        export GOPROXY={registry.url} GOSUMDB=off
        {need("go", "golang-go")} mod download example.test/greet@latest
        cat ~/go/pkg/mod/example.test/greet@v1.0.0/greeting""")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_apt(install, registry, postern, scheme):
    registries.apt(registry)
    (postern.work / "sources.list").write_text(f"deb [trusted=yes] {scheme}://registry.test/ ./\n")
    (postern.work / "lists").mkdir()
    # Only root can write to apt's own directories.
    apt = (f"{need('apt-get', 'apt')} -o Dir::Etc::SourceList=$PWD/sources.list"
           " -o Dir::Etc::SourceParts=- -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD"
           " -o Dir::State::Status=/dev/null")
    install(f"""
        {apt} update --error-on=any
        {apt} download greet
        dpkg-deb -x greet_1.0_all.deb unpacked
        cat unpacked/greeting""")
