"""Shipping the audit log over OTLP/HTTP."""

import json
import subprocess
import threading
from datetime import datetime

import pytest
from support import PATIENCE, need, need_npm, wait_for
from support.audit_log import Stream
from support.services.otlp import Collector, plain

OTLP = {"otlp": {"endpoint": "https://collector.test"}}


@pytest.fixture
def collector(origins):
    return Collector(origins("collector.test"))


def logged(postern):
    return sorted(postern.output("audit", "export").splitlines())


def ship(postern, audit=OTLP):
    return postern.cli("audit", "ship", "-c", postern.configure(audit=audit))


def answer(status, headers=(), body=""):
    return lambda request: request.reply(body, status, headers) or True


def test_the_daemon_ships_as_it_goes_and_at_its_end(postern, collector, origin):
    postern.env["OTLP_AUTH"] = "Bearer made-up"
    headers = {"Authorization": {"type": "env", "name": "OTLP_AUTH"}, "X-Tenant": "a"}
    proxy = postern.serve(allow=["api.test"], audit={
        "otlp": OTLP["otlp"] | {"headers": headers}, "rotate_size": "4KiB"})
    for _ in range(20):
        proxy.get(origin.url)
    wait_for(lambda: sum('"event":"close"' in line for line in collector.lines) == 20)
    proxy.stop()
    assert collector.lines == logged(postern) and '"final":true' in "".join(collector.lines)
    request = collector.origin.requests[0]
    assert (request.header("Authorization"), request.header("X-Tenant")) == ("Bearer made-up", "a")


def test_runs_that_overlap_ship_each_record_once(postern, collector):
    config = postern.configure(audit=OTLP)
    runs = [postern.start("run", "-c", config, "--", "true") for _ in range(3)]
    assert [run.wait(PATIENCE) for run in runs] == [0] * 3
    assert collector.records and ship(postern).returncode == 0
    assert collector.lines == logged(postern)


def test_an_outage_holds_up_no_traffic_and_loses_nothing(postern, collector, origin):
    mended = threading.Event()
    collector.refuse = lambda request: mended.wait(PATIENCE) and answer(503)(request)
    proxy = postern.serve(allow=["api.test"], audit=OTLP)
    wait_for(lambda: collector.origin.requests)
    assert [proxy.get(origin.url).status for _ in range(5)] == [200] * 5
    assert collector.records == []
    collector.refuse = lambda request: False
    mended.set()
    wait_for(lambda: "shipped again" in proxy.log.read_text())
    proxy.stop()
    assert "answered 503" in proxy.log.read_text() and collector.lines == logged(postern)


def test_a_run_ends_without_its_collector_and_the_next_catches_up(postern, collector):
    collector.refuse = lambda request: request.hang_up() or True
    result = postern.run("true", audit=OTLP)
    assert result.returncode == 0 and "have not been shipped" in result.stderr
    collector.refuse = lambda request: False
    assert postern.run("true", audit=OTLP).returncode == 0
    assert ship(postern).returncode == 0 and collector.lines == logged(postern)


def test_labels_go_on_each_record_across_restarts(postern, collector):
    stream = Stream(postern.state / "audit", "build", labels={"team": "red"})
    assert ship(postern).stdout == "Shipped 1 record.\n"
    stream.request(1, "a.test")
    Stream(postern.state / "audit", "plain", at=2)
    assert ship(postern).stdout == "Shipped 3 records.\n"
    labels = [plain(record["attributes"]).get("postern.label.team") for record in collector.records]
    assert labels == ["red", "red", "red", None]


def test_a_rotation_that_is_under_way_or_given_up_loses_nothing(postern, collector):
    stream = Stream(postern.state / "audit", "build")
    following = stream.path.with_stem(f"{stream.path.stem}-{3:012}")
    following.touch()
    assert ship(postern).stdout == "Shipped 1 record.\n"
    following.unlink()
    stream.request(1, "a.test")
    assert ship(postern).stdout == "Shipped 2 records.\n"
    assert collector.lines == logged(postern)


@pytest.mark.parametrize("status", [400, 401, 429, 500])
def test_a_refused_batch_is_kept(postern, collector, status):
    Stream(postern.state / "audit", "build")
    collector.refuse = answer(status, {"Retry-After": "120"})
    result = ship(postern)
    assert result.returncode == 1 and f"answered {status}" in result.stderr
    collector.refuse = lambda request: False
    assert ship(postern).returncode == 0 and collector.lines == logged(postern)


@pytest.mark.parametrize("status, headers", [(500, {}), (429, {"Retry-After": "120"})])
def test_a_collector_that_said_no_is_not_asked_again_at_once(postern, collector, status, headers):
    Stream(postern.state / "audit", "build")
    collector.refuse = answer(status, headers)
    proxy = postern.serve(audit=OTLP)
    wait_for(lambda: f"answered {status}" in proxy.log.read_text())
    proxy.stop()
    assert len(collector.origin.requests) == 1


def test_batches_shrink_to_what_the_collector_takes(postern, collector):
    stream = Stream(postern.state / "audit", "build")
    for number in range(20):
        stream.request(number, "a.test")
    collector.refuse = lambda request: len(request.body) > 15_000 and answer(413)(request)
    assert ship(postern).returncode == 0
    assert len(collector.batches) > 2 and collector.lines == logged(postern)


@pytest.mark.parametrize("status", [400, 413])
def test_a_record_that_the_collector_refuses_is_skipped_and_named(postern, collector, status):
    stream = Stream(postern.state / "audit", "build")
    for number in range(300):
        stream.request(number, "a.test", path="/poison" if number in (7, 8, 299) else "/")
    refuse = answer(status, body='{"code":3,"message":"line too long"}')
    collector.refuse = lambda request: b"/poison" in request.body and refuse(request)
    result = ship(postern)
    assert (result.returncode, result.stdout) == (0, "Shipped 598 records.\n")
    assert collector.lines == [line for line in logged(postern) if "/poison" not in line]
    assert f"record {stream.name}.16 is not shipped" in result.stderr
    assert result.stderr.count(f"answered {status}: line too long") == 3
    asked = len(collector.origin.requests)
    assert asked < 70
    assert ship(postern).stdout == "Shipped 0 records.\n"
    assert len(collector.origin.requests) == asked


def test_the_collectors_words_are_shown_without_the_secret(postern, collector):
    Stream(postern.state / "audit", "build")
    collector.refuse = answer(401, body="unknown token made-up-token\x1b[0m")
    headers = {"Authorization": "Bearer made-up-token"}
    result = ship(postern, {"otlp": OTLP["otlp"] | {"headers": headers}})
    assert "answered 401: unknown token ***\\x1b[0m" in result.stderr


def test_a_partial_success_is_reported_and_not_sent_again(postern, collector):
    Stream(postern.state / "audit", "build")
    collector.refuse = answer(200, body='{"partialSuccess":{"rejectedLogRecords":"1"}}')
    assert "rejected some records" in ship(postern).stderr
    assert ship(postern).stdout == "Shipped 0 records.\n"


OFFICIAL = """
const {LoggerProvider, SimpleLogRecordProcessor} = require("@opentelemetry/sdk-logs");
const {OTLPLogExporter} = require("@opentelemetry/exporter-logs-otlp-http");
const {resourceFromAttributes} = require("@opentelemetry/resources");
const [url, resource, record] = JSON.parse(process.argv[1]);
const provider = new LoggerProvider({
  resource: resourceFromAttributes(resource),
  processors: [new SimpleLogRecordProcessor({exporter: new OTLPLogExporter({url})})]});
provider.getLogger("postern.audit").emit({...record, timestamp: new Date(record.timestamp)});
provider.shutdown();
"""


def comparable(value):
    """Without what may differ between encoders: defaults, the form of integers, and the clock."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: int(item) if key == "intValue" else comparable(item) for key, item in value.items()
            if (key, item) != ("droppedAttributesCount", 0) and key != "observedTimeUnixNano"}


def test_the_encoding_is_that_of_the_official_exporter(postern, collector):
    modules = need_npm("@opentelemetry/exporter-logs-otlp-http")
    stream = Stream(postern.state / "audit", "build", labels={"team": "r\u00e9d"})
    ship(postern)
    stream.request(1.25, "a.test", "fronting_host", path='/"q"', inspected=True)
    ship(postern)
    ours = collector.batches[-1]

    line = stream.path.read_text().splitlines()[-1]
    fields = json.loads(line)
    record = {
        "timestamp": datetime.fromisoformat(fields["time"]).timestamp() * 1000, "body": line,
        "severityNumber": 17, "severityText": "ERROR", "eventName": "postern.request",
        "attributes": {"log.record.uid": f"{stream.name}.2"} | {
            f"postern.{key}": value for key, value in fields.items()
            if key not in ("v", "time", "prev")} | {"postern.label.team": "r\u00e9d"}}
    resource = plain(ours["resourceLogs"][0]["resource"]["attributes"])
    url = f"http://{collector.origin.address}/v1/logs"
    subprocess.run([need("node", "nodejs"), "-e", OFFICIAL, json.dumps([url, resource, record])],
                   env={"NODE_PATH": str(modules)}, check=True, timeout=PATIENCE)
    assert len(collector.batches) == 3 and resource["service.name"] == "postern"
    assert comparable(ours) == comparable(collector.batches[-1])
