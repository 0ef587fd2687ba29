"""A real API server for each file, with network namespaces as pods."""

import os

import pytest

from support import missing
from support.kubernetes.kube_api import ApiServer
from support.kubernetes.kube_cluster import Cluster, install_chart
from support.kubernetes.kube_policies import HOST
from support.services.origin import echo_bytes


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    if os.geteuid() != 0:
        missing("joining network namespaces to a node takes root")
    server = ApiServer(tmp_path_factory.mktemp("kubernetes"))
    try:
        server.start()
        install_chart(server)
        yield server
    finally:
        server.close()


@pytest.fixture
def origin(origins):
    made = origins(HOST)
    made.listen(7, echo_bytes)
    return made


@pytest.fixture
def cluster(api, scratch, origins, origin):
    with Cluster(api, scratch, origins) as made:
        yield made
