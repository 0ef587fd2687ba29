"""The fixtures of the black-box tests. tests/README.md describes them."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import isolation, wait_for
from support.product import Postern, find_binary
from support.services.dns import DnsServer
from support.services.origins import Origins
from support.services.pki import Authority


@pytest.fixture(scope="session", autouse=True)
def network_namespace():
    isolation.enter_network_namespace()


@pytest.fixture
def scratch():
    # Short enough for socket paths, and not under /tmp, which a sandbox replaces.
    path = Path(tempfile.mkdtemp(prefix="postern-", dir="/var/tmp")).resolve()
    path.chmod(0o755)
    yield path
    subprocess.run(["chmod", "-R", "u+rwX", path], check=False)

    # The broker of a killed supervisor goes on writing for a moment.
    def removed():
        shutil.rmtree(path, ignore_errors=True)
        return not path.exists()

    wait_for(removed, f"{path} to be removed")


@pytest.fixture
def pki(scratch):
    return Authority(scratch / "pki")


@pytest.fixture
def dns():
    server = DnsServer()
    yield server
    server.close()


@pytest.fixture
def origins(scratch, pki, dns):
    made = Origins(scratch / "origins", pki, dns)
    yield made
    made.close()


@pytest.fixture
def origin(origins):
    return origins("api.test")


@pytest.fixture
def postern(scratch, origins):
    product = Postern(find_binary(), scratch, origins)
    yield product
    product.close()


@pytest.fixture(params=["run", "serve"])
def behind(request, postern):
    """Runs a client behind Postern: once in a sandbox, and once with a daemon's variables."""

    def through_serve(*command, input=None, **config):
        proxy = postern.serve(**config)
        result = proxy.client(*command, input=input)
        proxy.stop()
        return result

    def through_run(*command, input=None, **config):
        return postern.run(*command, input=input, **config)

    launch = through_run if request.param == "run" else through_serve
    launch.mode = request.param
    return launch
