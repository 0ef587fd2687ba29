"""The chart, and a pod's session from its start to its end."""

import json
import resource
import signal
from pathlib import Path

import pytest

from support import need, wait_for
from support.kubernetes.kube_cluster import (
    CHART, EXAMPLES, KEY, NO_TENANT, OTHER_TENANT, SERVICE, TENANT, helm_arguments, publish_files,
    write_volume)
from support.kubernetes.kube_policies import HOST, POLICY, WITH_KEY, echoes, load_yaml, open_tunnel
from support.kubernetes.kube_runtime import ContainerNode
from support.proxy import Proxy
from support.services.issuers import TokenServer
from support.services.otlp import Collector, plain

pytestmark = [pytest.mark.xdist_group("kubernetes"), pytest.mark.timeout(240)]


def test_the_example_pod_uses_a_key_that_it_never_holds(api, cluster, origin, scratch, pki):
    node = cluster.node()
    api.run("kubectl", "apply", "--namespace", TENANT, "--filename", EXAMPLES / "pod.yaml")
    pod = cluster.network(node, "agent-1")
    api.call("POST", f"{pod.path}/binding",
             {"metadata": {"name": pod.name}, "target": {"name": node.name}})
    stored = api.get(pod.path)
    container, = stored["spec"]["containers"]
    write_volume(api, TENANT, stored["spec"]["volumes"][0], scratch / "postern")
    pod.report()
    shell, script = container["command"][:2]
    need("curl")
    result = pod.run(
        shell, scratch / script[1:], "sh", "-c",
        f'curl -sS -H "x-api-key: $LLM_API_KEY" {origin.url} && env',
        env={container["env"][0]["name"]: stored["metadata"]["uid"],
             "POSTERN_TRUST_DIR": str(scratch / "trust")})
    assert result.stdout.startswith(origin.greeting), result.stderr
    assert origin.requests[0].header("x-api-key") == KEY and KEY not in result.stdout
    assert node.record("request", session=f"{TENANT}.agent-1")["source"] == pod.ip
    assert (scratch / "trust/ca.pem").read_text() == (
        node.ca_file.read_text() + pki.certificate_file.read_text())


def test_the_charts_pod_runs_with_the_rights_that_it_asks_for(cluster, origin):
    cluster.policy(WITH_KEY)
    node = cluster.idle_node(ContainerNode).start()
    pod = cluster.pod(node, "a" * 253).expect()
    key = pod.key
    assert pod.get(origin.url, key).status == 200 and node.sessions() == [pod.session]
    assert node.postern.state.stat().st_uid == 65532

    node.stop()
    assert node.start().sessions() == [pod.session] and pod.get(origin.url, key).status == 200
    assert [request.header("x-api-key") for request in origin.requests] == [KEY, KEY]
    assert len(node.audit("request", session=pod.session, host=HOST)) == 2


def test_each_node_serves_its_own_pods_under_one_ca(cluster, origin):
    cluster.policy(WITH_KEY)
    first, second = cluster.node(), cluster.node()
    here, there = cluster.pod(first, "here").expect(), cluster.pod(second, "there").expect()
    assert (first.sessions(), second.sessions()) == ([here.session], [there.session])
    assert here.key != there.key

    # A Service that is not node-local would do this.
    astray = cluster.network(first, address=f"{first.subnet}.99")
    astray.password = there.uid
    there.report(podIPs=[{"ip": astray.ip}], podIP=astray.ip)
    there.expect("reused_address")
    assert astray.get(origin.url).reason == "no_session"
    origin.assert_untouched()

    last = cluster.pod(second, "last").expect()
    last.ca_file = first.ca_file
    assert [pod.get(origin.url, pod.key).status for pod in (here, last)] == [200, 200]


def test_an_edit_reaches_open_connections_on_every_node(cluster, origin):
    cluster.policy(POLICY)
    cluster.policy(POLICY, "untouched")
    first, second = cluster.node(), cluster.node()
    pods = [cluster.pod(first, "a").expect(), cluster.pod(second, "b").expect()]
    bystander = cluster.pod(first, "c", "untouched").expect()
    tunnels, kept = [open_tunnel(pod) for pod in pods], open_tunnel(bystander)

    version = cluster.policy({"allow": [HOST]})
    for pod, tunnel in zip(pods, tunnels):
        assert f"resourceVersion {version}." in pod.event("PolicyApplied")["message"]
        assert pod.connect(HOST, 7)[1].reason == "not_allowed"
        assert tunnel.read_to_end() == b""
        assert pod.get(origin.url).status == 200
    assert echoes(kept)

    bystander.label("agent")
    assert kept.read_to_end() == b""
    assert len(first.audit("session", state="started")) == 2
    connection = bystander.expect().https(HOST)
    bystander.label(None)
    assert connection.read_to_end() == b"" and bystander.cause == "no_label"


def test_a_bad_policy_closes_the_pod_and_tells_its_owner(api, cluster, origin):
    node = cluster.node()
    pod = cluster.pod(node, "a").expect("policy_missing")
    assert "no ConfigMap agent with the key policy.yaml" in pod.event("PolicyMissing")["message"]
    cluster.policy({**POLICY, "allow": [HOST, {"host": "db.test:7", "protocol": "tcp"}],
                    "credentials": ["llm"]})
    key, connection = pod.expect().key, pod.https(HOST)
    assert connection.get("/", key).status == 200

    cluster.policy("unlisted: deny\nalow: [a.test]\n")
    event = pod.event("PolicyInvalid")
    assert event["type"] == "Warning"
    assert "configmap/agent:2" in event["message"] and "'allow'" in event["message"]
    assert "PolicyInvalid" in api.run("kubectl", "describe", "pod", "a", "-n", TENANT).stdout
    assert connection.read_to_end() == b""
    assert pod.get(origin.url).reason == "no_session" and len(origin.requests) == 1
    wait_for(lambda: node.metric('hindered_pods{cause="policy_invalid"}') == 1)

    cluster.policy(WITH_KEY)
    assert pod.expect().get(origin.url, key).status == 200
    cluster.policy("# " + "x" * 65536)
    pod.expect("policy_invalid")
    cluster.policy(WITH_KEY)
    pod.expect()
    api.call("DELETE", f"/api/v1/namespaces/{TENANT}/configmaps/agent")
    pod.expect("policy_missing")


def test_a_namespace_has_only_what_the_operator_gave_it(cluster, origin):
    node = cluster.node()
    for namespace in (OTHER_TENANT, NO_TENANT):
        cluster.policy(WITH_KEY, namespace=namespace)
    cluster.policy({"allow": ["10.96.0.1:443"]}, "inward", OTHER_TENANT)
    greedy = cluster.pod(node, "greedy", namespace=OTHER_TENANT).expect("policy_invalid")
    assert "there is no credential 'llm'" in greedy.event("PolicyInvalid")["message"]
    inward = cluster.pod(node, "inward", "inward", OTHER_TENANT).expect("policy_invalid")
    assert "may not open 10.96.0.1" in inward.event("PolicyInvalid")["message"]
    outsider = cluster.pod(node, "outsider", namespace=NO_TENANT).expect("not_a_tenant")
    # The ConfigMap of that name in another namespace is not its own.
    borrower = cluster.pod(node, "borrower").expect("policy_missing")
    for pod in (greedy, inward, outsider, borrower):
        assert pod.get(origin.url).reason == "no_session"
    origin.assert_untouched()

    node.configure(tenants={OTHER_TENANT: {"credentials": ["llm"]}, NO_TENANT: {}})
    node.process.send_signal(signal.SIGHUP)
    assert greedy.expect().get(origin.url, greedy.key).status == 200
    outsider.expect("policy_unreadable")
    wait_for(lambda: "it answered 403" in node.log.read_text())
    assert node.metric("unwatched_policies") == 1

    node.configure(tenants=None)
    node.process.send_signal(signal.SIGHUP)
    greedy.expect("not_a_tenant")


def test_a_ceiling_bounds_a_pod_and_admits_no_namespace(cluster, origin):
    node = cluster.node()
    cluster.policy(POLICY)
    pod = cluster.pod(node, "a").expect()
    node.configure(tenants={"*": {"ceiling": ["other.test"]}})
    node.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in node.log.read_text(), "the reload")
    assert pod.get(origin.url).reason == "above_tenant_ceiling"
    cluster.pod(node, "outsider", namespace=NO_TENANT).expect("not_a_tenant")
    origin.assert_untouched()


def test_a_secret_may_come_late_and_rotate(cluster, origin):
    node = cluster.node()
    cluster.policy(WITH_KEY)
    publish_files(node.secret_directory, {})
    pod = cluster.pod(node, "a").expect("session_failed")
    assert "secrets/llm" not in pod.event("SessionFailed")["message"]
    assert "secrets/llm/key" in node.log.read_text()

    publish_files(node.secret_directory, {"key": KEY})
    node.process.send_signal(signal.SIGHUP)  # in place of waiting for the next try
    key = pod.expect().key
    for value in (KEY, "sk-made-up-successor-9Zp27"):
        publish_files(node.secret_directory, {"key": value})
        wait_for(lambda: pod.get(origin.url, key).status == 200
                 and origin.requests[-1].header("x-api-key") == value, interval=0.2)


def test_a_pod_that_is_ended_for_evasion_gets_no_new_session(cluster, origin):
    cluster.policy({**POLICY, "on_evasion": "end"})
    node = cluster.node()
    pod = cluster.pod(node, "a").expect()
    pod.https(HOST).send_request("GET", "/", {"Host": "elsewhere.test"})
    pod.event("SessionEnded")
    cluster.policy(POLICY)
    cluster.pod(node, "later").expect()
    assert pod.get(origin.url).reason == "no_session" and not origin.requests


def test_a_pod_that_gets_a_new_address_keeps_its_session(cluster, origin):
    cluster.policy(WITH_KEY)
    node = cluster.node()
    pod = cluster.pod(node, "a").expect()
    key, connection = pod.key, pod.https(HOST)
    moved = cluster.network(node, "a")
    moved.password = pod.uid
    moved.report()
    assert connection.read_to_end() == b"" and pod.cause == "reused_address"
    assert moved.get(origin.url, key).status == 200


def test_a_proxy_with_no_room_for_a_client_loses_only_that_client(cluster, origin):
    cluster.policy(POLICY)
    node = cluster.node()
    pod = cluster.pod(node, "a").expect()
    tunnel = open_tunnel(pod)
    proxy, = (pid for pid in Proxy(node.postern, "", node.process).pids()
              if Path(f"/proc/{pid}/comm").read_text() == "postern-proxy\n")
    limits = resource.prlimit(proxy, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy, resource.RLIMIT_NOFILE, (1, limits[1]))
    assert pod.dial().read_to_end() == b""
    resource.prlimit(proxy, resource.RLIMIT_NOFILE, limits)
    assert echoes(tunnel) and pod.get(origin.url).status == 200


@pytest.mark.parametrize("end", [
    lambda pod: pod.delete(), lambda pod: pod.delete(grace=600),
    lambda pod: pod.report(phase="Succeeded")], ids=["deleted", "terminating", "finished"])
def test_a_pods_end_closes_its_flows_and_revokes_its_tokens(cluster, origins, origin, postern, end):
    issuer = TokenServer(origins, postern)
    node = cluster.idle_node(
        credentials={"minted": {"hosts": [HOST], "env": "TOKEN", "source": issuer.source}},
        tenants={TENANT: {"credentials": ["minted"]}})
    node.postern.env["CLIENT_SECRET"] = postern.env["CLIENT_SECRET"]
    cluster.policy({"allow": [HOST], "credentials": ["minted"]})
    pod = cluster.pod(node.start(), "a").expect()
    connection = pod.https(HOST)
    bearer = {"Authorization": "Bearer " + pod.internal("/env.json").json()["TOKEN"]}
    assert connection.get("/", bearer).status == 200

    end(pod)
    assert connection.read_to_end() == b""
    assert wait_for(lambda: issuer.revoked) == issuer.issued
    assert node.record("session", state="ended")["cause"] == "sandbox_gone"
    assert pod.get(origin.url, bearer).reason == "no_session" and len(origin.requests) == 1


def test_shipped_records_name_the_pod_and_its_namespace(api, cluster, origins, origin):
    collector = Collector(origins("collector.test"))
    rendered = load_yaml(api.run("helm", "template", *helm_arguments(
        "--set=otlp.endpoint=https://collector.test", "--show-only=templates/config.yaml")).stdout)
    node = cluster.node(audit=json.loads(rendered[0]["data"]["postern.yaml"])["audit"])
    cluster.policy(WITH_KEY)
    pod = cluster.pod(node, "a").expect()
    assert pod.get(origin.url, pod.key).status == 200
    pod.delete(grace=600)
    pod.expect("pod_ending")
    node.stop()
    shipped = [plain(record["attributes"]) for record in collector.records]
    of_pod = [each for each in shipped
              if "postern.session_id" in each or each.get("postern.cause") == "pod_ending"]
    assert {each["postern.event"] for each in of_pod} >= {
        "session", "policy", "request", "credential", "close", "no_session"}
    assert {(each.get("k8s.namespace.name"), each.get("k8s.pod.name")) for each in of_pod} == {
        (TENANT, "a")}


def test_the_account_may_do_no_more_than_it_needs(api):
    def rights(namespace, account):
        lines = api.run("kubectl", "auth", "can-i", "--list", "--no-headers", "-n", namespace,
                        f"--as=system:serviceaccount:postern:{account}").stdout.splitlines()
        return {" ".join(line.split()) for line in lines}

    everybodys = rights(NO_TENANT, "default")
    pods = {"pods [] [] [list watch]"}
    assert rights(NO_TENANT, "postern") - everybodys == pods
    assert rights(TENANT, "postern") - everybodys == pods | {
        "configmaps [] [] [list watch]", "events [] [] [create]"}


def test_the_chart_and_the_template_leave_pods_one_exit(api):
    daemon_set = api.get("/apis/apps/v1/namespaces/postern/daemonsets/postern")
    labels = daemon_set["spec"]["template"]["metadata"]["labels"]
    service = api.get("/api/v1/namespaces/postern/services/postern")["spec"]
    assert service["internalTrafficPolicy"] == "Local" and service["publishNotReadyAddresses"]
    assert service["selector"].items() <= labels.items()
    only_postern = [{"ports": [{"port": SERVICE[1], "protocol": "TCP"}], "to": [{
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "postern"}},
        "podSelector": {"matchLabels": service["selector"]}}]}]
    for tenant in (TENANT, OTHER_TENANT):
        policy = api.get(f"/apis/networking.k8s.io/v1/namespaces/{tenant}/networkpolicies/postern")
        assert policy["spec"] == {
            "podSelector": {}, "policyTypes": ["Ingress", "Egress"], "egress": only_postern}

    template = load_yaml((EXAMPLES / "sandbox-template.yaml").read_text())[0]["spec"]
    assert template["networkPolicy"]["egress"] == only_postern
    api.call("POST", "/apis/node.k8s.io/v1/runtimeclasses",
             {"metadata": {"name": "gvisor"}, "handler": "runsc"})
    admit_as_restricted(api, "sandbox", template["podTemplate"])
    admit_as_restricted(api, "example", load_yaml((EXAMPLES / "pod.yaml").read_text())[1])


def admit_as_restricted(api, namespace, template):
    api.add_namespace(namespace)
    api.call("PATCH", f"/api/v1/namespaces/{namespace}",
             {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})
    path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All&fieldValidation=Strict"
    return api.call("POST", path, {
        "metadata": template["metadata"] | {"name": "a"},
        "spec": template["spec"] | {"serviceAccountName": "default"}})


def test_the_charts_values(api):
    def complaint(setting):
        return api.run("helm", "template", *helm_arguments("--set-json", setting),
                       check=False).stderr

    assert "netwrkPolicy" in complaint("netwrkPolicy={}")
    assert "set service.clusterIP" in complaint('service.clusterIP=""')
    assert "own namespace can't be a tenant" in complaint("tenants.postern={}")

    rendered = load_yaml(api.run("helm", "template", *helm_arguments(
        "--set=state.hostPath=", "--show-only=templates/daemonset.yaml")).stdout)
    admitted = admit_as_restricted(api, "hardened", rendered[0]["spec"]["template"])
    assert admitted["spec"]["priority"] == 1_000_000_000

    # A second release shares nothing with the first, on a node or in the cluster.
    router = [{"from": [{"namespaceSelector": {"matchLabels": {"role": "router"}}}]}]
    api.run("helm", "install", "postern", CHART, "--namespace=second", "--create-namespace",
            "--set=image.repository=a,service.clusterIP=10.96.0.51", "--set-json",
            f"tenants.hardened={{}},networkPolicy.ingress={json.dumps(router)}")
    opened = api.get("/apis/networking.k8s.io/v1/namespaces/hardened/networkpolicies/postern")
    assert opened["spec"]["ingress"] == router
    assert sorted(volume["hostPath"]["path"]
                  for each in api.get("/apis/apps/v1/daemonsets")["items"]
                  for volume in each["spec"]["template"]["spec"]["volumes"]
                  if "hostPath" in volume) == [
        "/var/lib/postern/postern.postern", "/var/lib/postern/second.postern"]

    secret = "/api/v1/namespaces/postern/secrets/postern-ca"
    before = api.get(secret)["data"]
    try:
        api.run("helm", "upgrade", *helm_arguments("--set-json", 'tenants={"*": {}}'))
        assert api.get(secret)["data"] == before
        api.run("kubectl", "auth", "can-i", "watch", "configmaps", "-n", NO_TENANT,
                "--as=system:serviceaccount:postern:postern")
        # This namespace is no longer listed, and its pods must not be let out for that.
        assert api.run("kubectl", "get", "configmap", "postern", "-n", OTHER_TENANT,
                       check=False).returncode == 1
        api.get(f"/apis/networking.k8s.io/v1/namespaces/{OTHER_TENANT}/networkpolicies/postern")
    finally:
        api.run("helm", "upgrade", *helm_arguments())


@pytest.mark.parametrize("settings, status, words", [
    ({"server": "http://127.0.0.1:1"}, 2, "use https"),
    ({"proxy_url": "10.96.0.50:3128"}, 2, "write http://HOST:PORT"),
    ({"pod_wait": "2m"}, 2, "at most 1m"),
    ({}, 1, "set NODE_NAME"),
    ({"node": "a"}, 1, "set `kubernetes.server`"),
    ({"node": "a", "server": "https://127.0.0.1:1", "token_file": "absent"}, 1, "account's token")])
def test_settings_that_cannot_work_are_refused(postern, settings, status, words):
    usual = {"listen": "127.0.0.1:0", "proxy_url": "http://10.96.0.50:3128"}
    result = postern.cli("serve", "-c", postern.configure(kubernetes=usual | settings))
    assert result.returncode == status and words in result.stderr
