"""Who is behind an address, also while the API server is away."""

import json
import socket

import pytest

from support import wait_for
from support.kubernetes.kube_cluster import NO_TENANT, SERVICE, TENANT, helm_arguments
from support.kubernetes.kube_policies import (
    ADDRESS_ALONE, HOST, POLICY, WITH_KEY, echoes, load_yaml, open_tunnel)
from support.protocols.wire import Connection
from support.proxy import Proxy

pytestmark = [pytest.mark.xdist_group("kubernetes"), pytest.mark.timeout(240)]


def test_a_doubtful_address_gets_nothing(cluster, origin):
    cluster.policy(POLICY)
    node = cluster.node(kubernetes=ADDRESS_ALONE | {"reuse_delay": "1h"})
    refused = {
        "unknown_address": cluster.network(node),
        "no_label": cluster.pod(node, "unlabelled", policy=None),
        "host_network": cluster.pod(node, "on-host", hostNetwork=True),
        "pod_ending": cluster.pod(node, "ending").expect(),
        "shared_address": cluster.pod(node, "twin").expect()}
    refused["pod_ending"].delete(grace=600)
    cluster.pod(node, "twin", None, NO_TENANT, refused["shared_address"].ip)
    refused["shared_address"].take_address()
    gone = cluster.pod(node, "gone").expect()
    gone.delete()
    refused["reused_address"] = cluster.pod(node, "heir", address=gone.ip)
    node.record("session", session=refused["reused_address"].session)
    for cause, pod in refused.items():
        assert pod.expect(cause).get(origin.url).reason == "no_session"
        node.record("no_session", source=pod.ip, cause=cause)
    origin.assert_untouched()
    assert "hostNetwork" in refused["host_network"].event("HostNetwork")["message"]


def test_an_address_serves_again_once_it_is_one_pods(cluster, origin):
    cluster.policy(POLICY)
    cluster.policy({}, "nothing")
    node = cluster.node(kubernetes=ADDRESS_ALONE | {"reuse_delay": "100ms"})
    first = cluster.pod(node, "first").expect()
    first.password = None
    tunnel = open_tunnel(first)
    second = cluster.network(node, "second", address=first.ip)
    first.take_address()
    second.create("nothing").report()
    assert tunnel.read_to_end() == b""
    first.expect("shared_address")

    # A pod that has finished still shows its address.
    first.report(phase="Failed")
    second.take_address()
    assert second.expect().connect(HOST, 7)[1].reason == "not_allowed"
    assert node.sessions() == [second.session] and len(origin.connections) == 1

    second.delete()
    namesake = cluster.pod(node, "second").expect()
    open_tunnel(namesake)


def test_whoever_takes_an_address_unseen_lacks_the_pods_uid(cluster, origin):
    cluster.policy(POLICY)
    node = cluster.node()
    owner = cluster.pod(node, "owner").expect()
    newcomer = cluster.network(node, "newcomer", address=owner.ip).create("agent")
    assert newcomer.get(origin.url).status == 407
    newcomer.password = None
    assert (newcomer.get(origin.url).status, newcomer.cause) == (407, 407)
    origin.assert_untouched()


def test_a_connection_waits_for_the_kubelet_to_report_its_pod(cluster, origin):
    cluster.policy(POLICY)
    pod = cluster.network(cluster.node(kubernetes={"pod_wait": "1m"}), "early").create("agent")
    connection = pod.dial(HOST)
    connection.send_request("GET", f"http://{HOST}/", pod.login)
    pod.report()
    assert connection.read_reply().text == origin.greeting


def test_strangers_are_logged_within_a_bound(cluster):
    node = cluster.node()
    sources = [f"127.9.0.{number}" for number in range(1, 201)] + ["127.9.0.1"] * 100
    for at in range(0, len(sources), 25):
        for stranger in [socket.create_connection((node.address, SERVICE[1]), None, (source, 0))
                         for source in sources[at:at + 25]]:
            with Connection(stranger) as connection:
                connection.read_to_end()
    assert node.metric('turned_away_total{cause="unknown_address"}') == len(sources)
    node.stop()
    records = node.audit("no_session")
    assert sum(record["count"] for record in records) == len(sources)
    assert 130 <= len(records) <= 133  # a period may end meanwhile


@pytest.mark.parametrize("history", ["kept", "gone"])
def test_a_watch_that_was_cut_misses_nothing(api, cluster, history):
    cluster.policy(POLICY)
    cluster.policy(POLICY, "other")
    node = cluster.node()
    edited, deleted = cluster.pod(node, "edited"), cluster.pod(node, "deleted", "other")
    tunnels = [open_tunnel(pod.expect()) for pod in (edited, deleted)]
    node.link.set("held")
    cluster.policy({})
    deleted.delete()
    added = cluster.pod(node, "added", "other")
    if history == "gone":
        api.forget_history()
    assert all(map(echoes, tunnels))
    node.link.set("up")
    assert [tunnel.read_to_end() for tunnel in tunnels] == [b"", b""]
    added.expect()
    assert node.metric("lists_total") == {"kept": 1, "gone": 2}[history]


@pytest.mark.slow
def test_a_watch_that_falls_silent_is_noticed(cluster):
    cluster.policy(POLICY)
    node = cluster.node(kubernetes=ADDRESS_ALONE | {"outage_grace": "1s"})
    pod = cluster.pod(node, "a").expect()
    pod.password = None
    node.link.set("silent")
    wait_for(lambda: "fell silent" in node.log.read_text(), patience=90, interval=1)
    assert pod.cause == 407
    node.link.set("up")
    pod.expect()


@pytest.mark.slow
def test_a_list_that_is_too_long_comes_in_pages(api, cluster):
    cluster.policy(POLICY)
    node = cluster.idle_node()
    for number in range(36):
        api.call("POST", f"/api/v1/namespaces/{TENANT}/pods", {
            "metadata": {"name": f"large-{number}"}, "spec": {
                "nodeName": node.name,
                "containers": [{"name": "a", "image": "a", "args": ["x" * 1_000_000]}]}})
    first, last = cluster.pod(node, "a"), cluster.pod(node, "z")
    node.start(ready=False)
    wait_for(lambda: node.passes("readiness"), patience=180, interval=1)
    assert (first.expect().cause, last.expect().cause) == (200, 200)


def test_an_outage_keeps_old_pods_and_refuses_new_ones(cluster, origin):
    cluster.policy(POLICY)
    patient = cluster.node(kubernetes=ADDRESS_ALONE)
    wary = cluster.node(kubernetes=ADDRESS_ALONE | {"outage_grace": "1ms"})
    trusted, doubted = cluster.pod(patient, "trusted"), cluster.pod(wary, "doubted")
    trusted.password = doubted.password = None
    tunnels = [open_tunnel(pod.expect()) for pod in (trusted, doubted)]
    for node in (patient, wary):
        node.link.set("down")
        wait_for(lambda: node.metric("watching") == 0)
    new = cluster.pod(patient, "new")
    assert (new.cause, new.get(origin.url).status) == ("api_unreachable", 403)
    assert doubted.get(origin.url).status == 407 and not origin.requests

    doubted.password = doubted.uid
    assert [pod.get(origin.url).status for pod in (trusted, doubted)] == [200, 200]
    assert all(map(echoes, tunnels))
    assert patient.passes("readiness") and patient.passes("liveness")
    patient.link.set("up")
    new.expect()
    assert patient.log.read_text().count("does not give this node's pods") == 1


def test_sessions_outlast_the_death_of_the_api_server_and_etcd(api, cluster, origin):
    cluster.policy(POLICY)
    node = cluster.node()
    pod = cluster.pod(node, "a").expect()
    tunnel = open_tunnel(pod)
    api.close()
    try:
        wait_for(lambda: node.metric("watching") == 0)
        assert echoes(tunnel) and pod.get(origin.url).status == 200
    finally:
        api.start()
    cluster.pod(node, "b").expect()
    assert echoes(tunnel)
    cluster.policy({})
    assert tunnel.read_to_end() == b""


def test_a_dual_stack_pod_is_known_by_either_address(api, cluster):
    rendered = load_yaml(api.run("helm", "template", *helm_arguments(
        "--set=service.clusterIP=fd00:96::50", "--set=service.port=3129",
        "--show-only=templates/config.yaml")).stdout)
    settings = json.loads(rendered[0]["data"]["postern.yaml"])["kubernetes"]
    node = cluster.node(kubernetes={key: settings[key] for key in ("listen", "proxy_url")})
    cluster.policy(POLICY)
    pod = cluster.network(node, "a").create("agent")
    pod.report(podIP="127.0.0.1", podIPs=[{"ip": "127.0.0.1"}, {"ip": "::1"}])
    for address in ("127.0.0.1:3129", "[::1]:3129"):
        client = Proxy(node.postern, address)
        wait_for(lambda: client.get("http://postern.internal/", pod.login).status == 200)
        variables = client.get("http://postern.internal/env.json?proxy", pod.login).json()
        assert variables["https_proxy"] == f"http://pod:{pod.uid}@[fd00:96::50]:3129"


def test_a_restart_keeps_sessions_even_during_an_outage(cluster, origin):
    cluster.policy(WITH_KEY)
    node = cluster.node(kubernetes=ADDRESS_ALONE)
    kept, deleted, ended = (cluster.pod(node, name).expect() for name in ("kept", "gone", "ended"))
    key = kept.key
    node.postern.output("session", "end", ended.session)
    ended.event("SessionEnded")
    node.process.kill()
    node.process.wait()
    deleted.delete()

    node.link.set("down")
    node.start(ready=False)
    assert node.passes("liveness") and not node.passes("readiness")
    assert kept.get(origin.url, key).status == 200
    # Nobody knows what became of the addresses meanwhile.
    heir = cluster.network(node, address=deleted.ip)
    assert heir.get(origin.url).status == 407 and len(origin.requests) == 1

    node.link.set("up")
    wait_for(lambda: node.passes("readiness"))
    node.record("session", session=deleted.session, cause="sandbox_gone")
    assert ended.cause == "session_ended" and node.sessions() == [kept.session]
    assert kept.key == key


def test_the_token_is_read_anew_and_the_server_is_verified(api, cluster, pki):
    cluster.policy(POLICY)
    node = cluster.idle_node()
    roots = node.token_file.with_name("ca.crt")
    roots.write_text(pki.certificate_file.read_text())
    node.start(ready=False)
    wait_for(lambda: "certificate" in node.log.read_text())
    assert not node.passes("readiness")
    roots.write_text(api.ca_file.read_text())
    cluster.pod(node, "before").expect()

    node.token_file.write_text("an-expired-token")
    node.link.set("held")
    node.link.set("up")
    wait_for(lambda: "it answered 401" in node.log.read_text())
    node.token_file.write_text(api.token_of("postern", "postern"))
    cluster.pod(node, "after").expect()


def test_a_pod_with_deeply_nested_metadata_hinders_no_other(api, cluster):
    cluster.policy(POLICY)
    node = cluster.idle_node()
    fields = {}
    for _ in range(200):
        fields = {'f:"]}': fields}

    def add_deep_pod(name):
        pod = cluster.pod(node, name)
        stored = api.call("PATCH", pod.path, {"metadata": {"managedFields": [{
            "manager": "deep", "operation": "Update", "apiVersion": "v1",
            "fieldsType": "FieldsV1", "fieldsV1": fields}]}})
        assert stored["metadata"]["managedFields"][0]["fieldsV1"] == fields
        return pod

    listed = add_deep_pod("listed")
    node.start()
    for pod in (listed, add_deep_pod("watched"), cluster.pod(node, "plain")):
        pod.expect()
    assert node.metric("lists_total") == 1
