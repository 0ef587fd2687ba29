"""The metrics, the alert rules and the dashboard, as promtool and Prometheus read them."""

import json
import re
import subprocess
from urllib.parse import quote

import pytest
from support import PATIENCE, need, need_module, wait_for
from support.control import Control
from support.credentials import bearer, config_with
from support.metrics import PORT, metrics_port, scrape
from support.product import REPOSITORY

ALERTS = REPOSITORY / "configs/prometheus/alerts.yaml"
DASHBOARD = REPOSITORY / "configs/grafana/dashboard.json"


def promtool(*arguments, input=None):
    result = subprocess.run([need("promtool"), *arguments], input=input, capture_output=True,
                            text=True, timeout=2 * PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr


def alerts():
    need_module("yaml", "python3-yaml")
    import yaml

    [group] = yaml.safe_load(ALERTS.read_text())["groups"]
    return {rule["alert"]: rule for rule in group["rules"]}


def dashboard_queries():
    return [target["expr"] for panel in json.loads(DASHBOARD.read_text())["panels"]
            for target in panel.get("targets", [])]


@pytest.fixture
def metrics(postern):
    postern.serve()
    return Control(postern).call("GET", "/v1/metrics").text


def test_promtool_finds_no_fault_in_the_metrics(metrics):
    promtool("check", "metrics", input=metrics)


def test_the_rules_and_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"query:{at}", "expr": query.replace("$__rate_interval", "5m")}
             for at, query in enumerate(dashboard_queries())]
    assert rules
    (tmp_path / "queries.yaml").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    promtool("check", "rules", ALERTS, tmp_path / "queries.yaml")


def test_each_metric_and_label_value_that_they_name_exists(metrics):
    code = (REPOSITORY / "app/control/metrics.cpp").read_text()
    of_nodes = re.findall(r'family\("(kubernetes_\w+)"', code)  # only a node's daemon has these
    queries = [*dashboard_queries(), *(rule["expr"] for rule in alerts().values())]
    for name, matchers in re.findall(r"postern_(\w+)(?:\{([^}]*)\})?", " ".join(queries)):
        lines = re.findall(rf"^postern_{name}\b.*", metrics, re.M)
        assert lines or name in of_nodes, name
        for label, values in re.findall(r'(\w+)=~?"([\w|]+)"', matchers):
            for value in values.split("|"):
                assert any(f'{label}="{value}"' in line for line in lines), (name, label, value)


def test_the_manual_has_each_metric_and_alert(metrics):
    manual = (REPOSITORY / "docs/reference/metrics.md").read_text()
    names = [*re.findall(r"^# TYPE postern_(\w+)", metrics, re.M), *alerts()]
    assert [name for name in names if f"`{name}`" not in manual] == []


def slow(name):
    return {f'{name}_bucket{{le="{bound}"}}': values
            for bound, values in [("0.1", "0+1x70"), ("1", "0+9x70"), ("+Inf", "0+9x70")]}


# What sets each alert off: a value for each minute, in promtool's notation.
FAULTS = {
    "PosternDown": {"up": "1 0+0x69", "postern_build_info": "1"},
    "PosternStuck": {'postern_stuck{part="broker"}': "1+0x70"},
    "PosternAuditLogUnwritable": {"postern_audit_writable": "0+0x70"},
    "PosternAuditRecordsLost": {"postern_audit_lost_records_total": "0+0x40 3+0x29"},
    "PosternAuditDiskFilling": {"postern_audit_disk_free_bytes": "9+0x70",
                                "postern_audit_disk_size_bytes": "100+0x70"},
    "PosternSharesShort": {"postern_memory_bytes": "75+0x70",
                           "postern_memory_limit_bytes": "100+0x70"},
    "PosternShippingBehind": {"postern_audit_shipping_lag_seconds": "0+60x70"},
    "PosternShippingRejected": {"postern_audit_rejected_records_total": "0+0x40 1+0x29"},
    "PosternSessionsNotRestored": {'postern_sessions{state="failed"}': "1+0x70"},
    "PosternCredentialsFailing": {
        'postern_failures_total{protocol="http",reason="credential_unavailable"}': "0+1x70"},
    "PosternOriginsFailing": {
        'postern_failures_total{protocol="tcp",reason="connect_failed"}': "0+100x70",
        'postern_decisions_total{decision="allow",reason="allowed"}': "0+600x70"},
    "PosternSlow": slow("postern_decision_seconds"),
    "PosternOverloaded": slow("postern_worker_delay_seconds"),
    "PosternEvasion": {'postern_evasion_alerts_total{action="alert"}': "0+0x65 1+0x4"},
    "PosternHookFailing": {'postern_hook_failures_total{hook="approver"}': "0+0x65 1+0x4"},
    "PosternReloadFailed": {"postern_config_last_reload_failed": "1+0x70"},
    "PosternRestartNeeded": {"postern_config_keys_needing_restart": "1+0x70"},
    "PosternPodsUnwatched": {"postern_kubernetes_watching": "0+0x70"},
}


def rule_test(series, firing):
    def of_target(name):
        metric, _, labels = name.rstrip("}").partition("{")
        return f'{metric}{{job="any",instance="host",{labels}}}'

    expected = [{"labels": f'{{alertname="{name}",instance="host"}}', "value": 1}
                for name in firing]
    return {"interval": "1m",
            "input_series": [{"series": of_target(name), "values": values}
                             for name, values in series.items()],
            "promql_expr_test": [{
                "expr": 'count by (alertname, instance) (ALERTS{alertstate="firing"})',
                "eval_time": "70m", "exp_samples": expected}]}


def test_each_fault_fires_its_alert_alone_and_a_sound_daemon_none(metrics, tmp_path):
    assert FAULTS.keys() == alerts().keys()
    sound = {name: f"{value}+0x70" for name, value in re.findall(r"^(\w\S+) (\S+)$", metrics, re.M)}
    sound |= {"up": "1+0x70",
              "postern_audit_disk_free_bytes": sound["postern_audit_disk_size_bytes"],
              'postern_failures_total{protocol="http",reason="dns_failed"}': "0+30x70",
              'postern_failures_total{protocol="tcp",reason="bad_request"}': "0+300x70",
              'postern_decisions_total{decision="allow",reason="allowed"}': "0+600x70"}
    tests = [rule_test(sound, []), rule_test({"up": "0+0x70"}, []),
             *(rule_test(series, [name]) for name, series in FAULTS.items())]
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yaml")


@pytest.fixture
def prometheus(postern):
    """Starts a server that scrapes a daemon, and gives a function that asks it."""
    servers = []

    def start(daemon):
        config, log = postern.root / "prometheus.yaml", postern.root / "prometheus.log"
        config.write_text(json.dumps({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [{"job_name": "any", "static_configs": [
                {"targets": [f"127.0.0.1:{metrics_port(daemon)}"]}]}]}))
        with log.open("w") as errors:
            servers.append(subprocess.Popen(
                [need("prometheus"), f"--config.file={config}", "--web.listen-address=127.0.0.1:0",
                 f"--storage.tsdb.path={postern.root}/series"], env={}, stderr=errors))
        wait_for(lambda: "Server is ready" in log.read_text(), "Prometheus")
        port = int(re.search(r'"Listening on" .*address=127.0.0.1:(\d+)', log.read_text())[1])

        def ask(query):
            reply = scrape(port, f"/api/v1/query?query={quote(query)}")
            assert reply.status == 200, (query, reply.text)
            return [sample["metric"] for sample in reply.json()["data"]["result"]]

        return ask

    yield start
    for server in servers:
        server.kill()
        server.wait()


def test_prometheus_sees_the_first_failure_and_answers_the_dashboard(postern, origin, prometheus):
    daemon = postern.serve(**PORT, **config_with(postern, source={"type": "command",
                                                                  "argv": ["false"]}))
    ask = prometheus(daemon)
    wait_for(lambda: ask("count_over_time(postern_ready[1m]) > 1"), "two scrapes")

    def alerting():
        # The machine's own disk may be nearly full, and its load high.
        return {alert["alertname"] for alert in ask("ALERTS")} - {
            "PosternAuditDiskFilling", "PosternSlow", "PosternOverloaded"}

    assert alerting() == set()
    assert daemon.get(origin.url).status == 200
    assert daemon.get(origin.url, bearer(daemon)).reason == "credential_unavailable"
    wait_for(lambda: alerting() == {"PosternCredentialsFailing"}, "the alert")
    queries = [re.sub(r"\$job|\$instance", ".*", query).replace("$__rate_interval", "5m")
               for query in dashboard_queries()]
    # These draw only what has happened.
    quiet = ["interruptions_total", "evasion_alerts_total", "hook_failures_total"]
    assert [re.search(r"postern_(\w+)", query)[1] for query in queries if not ask(query)] == quiet
    daemon.stop()
    wait_for(lambda: "PosternDown" in alerting(), "the alert")
