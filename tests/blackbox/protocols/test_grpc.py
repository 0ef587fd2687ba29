"""grpcio on both sides of Postern."""

import json
import subprocess
from pathlib import Path

import pytest
from support import PATH, PATIENCE, PYTHON, need_module
from support.credentials import SECRET, config_with
from support.protocols.http2 import ScriptedOrigin, connect

# As text, since a sandbox can't see the tests' directory.
SERVICE = Path(__file__).parents[1] / "support/services/grpc_service.py"
PROGRAM = [PYTHON, "-I", "-c", SERVICE.read_text()]


class Service:
    def __init__(self, name, address, identity):
        need_module("grpc", "python3-grpcio")
        self.process = subprocess.Popen(
            [*PROGRAM, "serve", address, identity.key_file, identity.certificate_file],
            env={"PATH": PATH}, stdout=subprocess.PIPE, text=True)
        assert self.said() == "ready"

    def said(self):
        return self.process.stdout.readline().strip()

    def close(self):
        """Gives what it has printed since."""
        self.process.kill()
        return "" if self.process.stdout.closed else self.process.communicate(timeout=PATIENCE)[0]


@pytest.fixture
def service(origins):
    return origins.add(Service, "api.test")


def results(finished):
    assert finished.returncode == 0, finished.stderr
    return [json.loads(line) for line in finished.stdout.splitlines()]


@pytest.mark.parametrize("port", [443, 80])
def test_all_four_kinds_of_call_and_a_status(behind, service, port):
    finished = behind(*PROGRAM, "call", f"api.test:{port}", "Unary=hi", "Up", "Down", "Chat=a,b,c",
                      "Fail", allow=["api.test"])
    assert results(finished) == [["HI", {"sum": "7"}], "3000000", 3000000, ["a", "b", "c"],
                                 {"code": "NOT_FOUND", "details": "no such book", "reason": None}]


def test_a_denial_is_a_status_and_the_channel_goes_on(postern, service):
    proxy = postern.serve(allow=[{"host": "api.test", "paths": ["/t.Test/Unary"]}])
    denied, upload, allowed = results(
        proxy.client(*PROGRAM, "call", "api.test:443", "Token", "Up", "Unary=hi"))
    assert (denied["code"], denied["reason"]) == ("PERMISSION_DENIED", "not_allowed")
    assert "{host: api.test, methods: [POST], paths: [/t.Test/Token]}" in denied["details"]
    assert upload["code"] == "PERMISSION_DENIED" and allowed[0] == "HI"
    assert service.close() == ""


def test_a_credential_and_masking(postern, service):
    proxy = postern.serve(**config_with(postern))
    # Each of these messages ends as the secret begins, and its echo must not wait for more.
    words = ["s", "ask", "sk-made"]
    token, chat, zipped, leak = results(proxy.client(
        *PROGRAM, "call", "api.test:443", "Token", "Chat=" + ",".join(words), "Zipped",
        "Zipped=leak"))
    assert service.said() == SECRET and token[0] == "*" * len(SECRET)
    assert chat == words and zipped[0] == "a" * 2000
    assert (leak["code"], leak["reason"]) == ("UNAVAILABLE", "origin_failed")


@pytest.mark.parametrize("cause,code,reason", [("revoked", "PERMISSION_DENIED", "revoked"),
                                               ("origin dies", "UNAVAILABLE", "origin_failed")])
def test_a_stream_that_is_cut_says_why(postern, service, cause, code, reason):
    proxy = postern.serve(allow=["api.test"])
    with subprocess.Popen([*PROGRAM, "call", "api.test:443", "Endless"], text=True,
                          env={"PATH": PATH} | proxy.env, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == "begun\n"
        if cause == "revoked":
            postern.output("session", "deny", "default", "api.test")
            assert service.said() == "cancelled"
        else:
            service.close()
        error = json.loads(client.stdout.readline())
    assert (error["code"], error["reason"]) == (code, reason)


def test_a_trailers_only_reply_stays_one_block(postern, origins):
    block = [(":status", "200"), ("content-type", "application/grpc"), ("grpc-status", "5")]
    origins.add(ScriptedOrigin, "api.test").route(
        "*", lambda peer, request: peer.send_headers(request, block, end=True))
    client = connect(postern.serve(allow=["api.test"]))
    call = client.start("/t.Test/Fail", [("content-type", "application/grpc")], "POST", end=False)
    client.until(lambda: call.headers)
    assert call.headers == block and call.ended and not call.trailers


def test_a_spent_budget_is_resource_exhausted(postern, origin):
    client = connect(postern.serve(allow=["api.test"], policy={"budget": {"upload": "10B"}}))
    reply = client.post("/a.B/C", "", [("content-type", "application/grpc")])
    assert (reply.header("grpc-status"), reply.reason) == ("8", "budget_exceeded")
    origin.assert_untouched()
