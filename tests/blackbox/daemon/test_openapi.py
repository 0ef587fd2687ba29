"""Holds the control API to configs/openapi.yaml."""

import re
import signal
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from support import need_module
from support.control import HOLD, Control, send
from support.credentials import config_with
from support.live import live_run
from support.product import REPOSITORY


def closed(node):
    """Lets no object have a field that the file does not describe."""
    if isinstance(node, list):
        return [closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    extra = {"additionalProperties": False} if "properties" in node else {}
    return extra | {key: closed(value) for key, value in node.items()}


class Described:
    def __init__(self):
        need_module("yaml", "python3-yaml")
        need_module("jsonschema", "python3-jsonschema")
        import yaml

        self.spec = closed(yaml.safe_load((REPOSITORY / "configs/openapi.yaml").read_text()))
        self.operations = {
            (method.upper(), path): operation for path, item in self.spec["paths"].items()
            for method, operation in item.items() if method != "parameters"}

    def resolve(self, node):
        if "$ref" not in node:
            return node
        _, _, kind, name = node["$ref"].split("/")
        return self.spec["components"][kind][name]

    def check(self, value, schema):
        from jsonschema import Draft202012Validator

        Draft202012Validator(schema | {"components": self.spec["components"]}).validate(value)

    def parameters(self, operation, place):
        resolved = map(self.resolve, operation.get("parameters", []))
        return {each["name"]: each["schema"] for each in resolved if each["in"] == place}

    def reply_headers(self, operation):
        headers = self.resolve(operation["responses"]["200"]).get("headers", {})
        return {name: self.resolve(header)["schema"] for name, header in headers.items()}

    def check_exchange(self, operation, document, reply):
        responses = operation["responses"]
        content = self.resolve(responses.get(str(reply.status), responses["default"]))["content"]
        kind = reply.header("Content-Type").split(";")[0]
        self.check(reply.json() if kind == "application/json" else reply.text,
                   content[kind]["schema"])
        if reply.status == 200 and "requestBody" in operation:
            body = self.resolve(operation["requestBody"])["content"]["application/json"]
            self.check(document, body["schema"])


@pytest.fixture(scope="module")
def described():
    return Described()


def test_the_file_the_code_and_the_manual_have_the_same_routes(described):
    code = (REPOSITORY / "app/control/api.cpp").read_text()
    manual = (REPOSITORY / "docs/reference/control-api.md").read_text()
    assert set(re.findall(r'Route\{"([A-Z]+)",\s+"(\S+)"', code)) == set(described.operations)
    assert set(re.findall(r"^\| `([A-Z]+) (/v1/\S+)`", manual, re.M)) == set(described.operations)


def test_the_file_and_the_code_have_the_same_query_parameters(postern, described):
    postern.serve()
    for (method, route), operation in described.operations.items():
        refusal = Control(postern).call(method, re.sub("[{}]", "", route) + "?absent=1").json()
        taken = set(refusal["message"].split("this route takes ")[1].split(", ")) - {"none"}
        assert taken == set(described.parameters(operation, "query")), route


def test_every_operation_and_event_is_as_described(postern, origin, described):
    config = config_with(postern, allow=[])
    config["policy"] |= HOLD
    daemon = postern.serve(hooks={"evasion": {"command": ["false"]}}, **config)
    control = Control(postern)
    events, called = control.events(), {("GET", "/v1/events")}

    unused = {(*key, name) for key, operation in described.operations.items() for name in [
        *described.parameters(operation, "query"), *described.parameters(operation, "header"),
        *described.reply_headers(operation)]} - {("GET", "/v1/events", "approver")}

    def call(method, route, document=None, status=200, query={}, headers={}, **names):
        target = route.format(**{"session": "a"} | names)
        if query:
            target += "?" + urlencode(query, doseq=True).replace("True", "true")
        operation = described.operations[method, route]
        reply = control.call(method, target, document, headers)
        assert reply.status == status, (route, reply.text)
        described.check_exchange(operation, document, reply)
        if status != 200:
            return reply
        called.add((method, route))
        schemas = described.reply_headers(operation)
        given = {name: reply.header(name) for name in schemas if reply.header(name)}
        for place in ("query", "header"):
            schemas |= described.parameters(operation, place)
        for name, value in (query | headers | given).items():
            described.check(value, schemas[name])
            unused.discard((method, route, name))
        return reply

    def if_unchanged():
        return {"If-Match": call("GET", "/v1/sessions/{session}/policy").header("ETag")}

    listener = {"type": "listen", "address": "0", "password": "made-up", "sources": ["127.0.0.1"]}
    policy = {"allow": ["api.test"], "credentials": ["api"], "budget": {"upload": "1MiB"}}
    call("POST", "/v1/sessions", {"name": "a", "exit": listener, "policy": policy, "ttl": "1h",
                                  "labels": {"team": "red"}, "approval_scope": "ci"})
    call("POST", "/v1/sessions", {"name": "a", "exit": listener}, status=409)
    call("GET", "/v1/sessions/{session}", status=404, session="absent")
    call("PUT", "/v1/sessions/{session}/policy", {"policy": "credentials: [api]"})
    call("POST", "/v1/sessions/{session}/rules", {"list": "deny", "rule": "other.test"},
         headers=if_unchanged())
    call("POST", "/v1/sessions/{session}/rules", {"list": "allow", "rule": "more.test"})
    call("POST", "/v1/sessions/{session}/forget", {"rule": "more.test"}, headers=if_unchanged())
    form = call("GET", "/v1/sessions/{session}/policy").json()
    call("PUT", "/v1/sessions/{session}/policy", form, headers=if_unchanged())
    edited = form | {"allow": ["a.test", {"rule": "b.test"}]}
    call("PUT", "/v1/sessions/{session}/policy", edited)
    call("PUT", "/v1/sessions/{session}/policy", form)
    required = described.spec["components"]["schemas"]["EditedPolicy"]["required"]
    for key in form:
        partial = {name: form[name] for name in form if name != key}
        call("PUT", "/v1/sessions/{session}/policy", partial, 400 if key in required else 200)
    call("PUT", "/v1/sessions/{session}/policy", form, 412, headers={"If-Match": '"a.1"'})
    call("PATCH", "/v1/sessions/{session}", {"ttl": "2h", "labels": {"job": "7", "old": None}})
    for _ in range(2):
        call("POST", "/v1/sessions", {"name": "c", "exit": listener, "tenant": "red"},
             headers={"Idempotency-Key": "job-7"})
    link = call("GET", "/v1/sessions", query={"limit": 1}).header("Link")
    cursor = dict(parse_qsl(urlsplit(link[1:link.index(">")]).query))["cursor"]
    call("GET", "/v1/sessions",
         query={"tenant": "red", "label": ["a=b"], "state": "active", "cursor": cursor})
    call("POST", "/v1/sessions/{session}/forget", {"rule": "more.test"}, status=404)
    exported = call("GET", "/v1/sessions/{session}/export").json()
    call("POST", "/v1/sessions", {"name": "b", "exit": listener, "from": exported})
    for verb in ("freeze", "thaw"):
        call("POST", "/v1/sessions/{session}/" + verb)
        call("POST", "/v1/" + verb, {"labels": {"team": "red"}})
    held = send(daemon)
    question = control.question()["id"]
    for route in ["health", "metrics", "ca", "sessions", "questions", "sessions/{session}",
                  *("sessions/{session}/" + part for part in ("env", "policy", "usage"))]:
        call("GET", "/v1/" + route)
    call("POST", "/v1/questions/{question}/answer", {"answer": "always"}, question=question)
    assert held.read_reply().status == 200
    assert held.get(headers={"Host": "hidden.test"}).reason == "fronting_host"
    call("POST", "/v1/credentials/{credential}/revoke", {}, credential="api")
    owned = "/v1/tenants/{tenant}/credentials"
    credential = {"hosts": ["api.test"], "source": {"type": "value", "value": "made-up-key"}}
    call("PUT", owned + "/{name}", credential, tenant="red", name="api")
    call("GET", owned, tenant="red")
    call("DELETE", owned + "/{name}", tenant="red", name="api")
    call("GET", "/v1/tenants")
    call("DELETE", "/v1/tenants/{tenant}", status=409, tenant="red")
    call("DELETE", "/v1/tenants/{tenant}", query={"end_sessions": True}, tenant="red")
    call("POST", "/v1/approvals/reload")
    digest = call("POST", "/v1/reload").json()["config_digest"]
    assert call("GET", "/v1/health").json()["config_digest"] == digest
    sound = postern.config_file.read_text()
    postern.config_file.write_text("polcy: {}")
    assert call("POST", "/v1/reload", status=422).json()["line"] == 1
    postern.config_file.write_text(sound)
    call("POST", "/v1/ca/rotate", {"overlap": "1h"})
    call("DELETE", "/v1/sessions/{session}")
    changes = {"exec": {"command": ["true"], "term": "xterm"}, "reload": None,
               "mounts": {"path": "/usr", "write": False}, "published": {"port": "0:3000"},
               "host-ports": {"port": "5432", "remove": False}}
    for part, document in changes.items():
        refusal = call("POST", "/v1/sessions/{session}/" + part, document, 409, session="b")
        assert refusal.json()["error"] == "not_a_run"
    daemon.process.send_signal(signal.SIGHUP)
    with live_run(postern) as run:
        control = Control(postern, run.socket)
        for part, document in changes.items():
            call("POST", "/v1/sessions/{session}/" + part, document, session="dev")
    assert called == set(described.operations) and unused == set()

    schemas = described.operations["GET", "/v1/events"]["responses"]["200"]["x-events"]
    unseen = set(schemas)
    while unseen:
        name, data = events.next()
        described.check(data, schemas[name])
        unseen.discard(name)
