"""Each message on the WebSocket of /responses is a request to a model."""

import queue

import pytest
from support import PATIENCE, wait_for
from support.control import HOLD, Control
from support.llm import LONG, RESPONSES, RULE, URL, encoded, serve
from support.protocols.websocket import CLOSE, FINAL, HANDSHAKE, PING, TEXT, Socket, frame

COMPLETED = {"type": "response.completed",
             "response": {"usage": {"input_tokens": 70, "output_tokens": 30}}}


def create(*input, model="m"):
    return {"type": "response.create", "input": list(input), "model": model}


@pytest.fixture
def served(provider):
    """The provider's end of each WebSocket, and in `messages` what arrived whole."""
    sockets = queue.Queue()
    sockets.messages = []

    def handle(request):
        socket = Socket.accept(request)
        sockets.put(socket)
        while asked := socket.receive():
            sockets.messages.append(asked)
            if not asked.get("unanswered"):
                socket.send(COMPLETED)

    provider.route(RESPONSES, handle)
    return sockets


def connect(proxy):
    return Socket.open(proxy.https("api.test"), RESPONSES,
                       {"Sec-WebSocket-Extensions": "permessage-deflate"})


def test_a_refused_message_gets_an_error_and_the_next_goes_on(postern, provider, served):
    socket = connect(serve(postern, deny=[{"host": "api.test", "llm": {"models": ["big"]}}]))
    assert not provider.requests[0].header("Sec-WebSocket-Extensions")
    for refused, code in (
            (create({"image_url": URL}), "not_allowed"),
            (create({"image_url": URL}, LONG), "not_allowed"),
            (create({"type": "additional_tools", "tools": [{"type": "web_search"}]}),
             "not_allowed"),
            ({"type": "response.steer", "input": [{"image_url": URL}]}, "not_allowed"),
            (create(model="big"), "denied_by_rule"),
            ("not an object", "bad_request")):
        socket.send(refused)
        event = socket.receive()
        assert (event["type"], event["error"]["code"]) == ("error", code)
    socket.send(create(LONG))
    assert socket.receive() == COMPLETED and served.messages == [create(LONG)]
    closed = postern.record("close", tokens_out=30)
    assert (closed["model"], closed["tokens_in"]) == ("m", 70)


def test_fragments_and_pings_hide_nothing(postern, provider, served):
    socket = connect(serve(postern))
    for document in (create({"image_url": URL}), create("fine")):
        payload = encoded(document)
        frames = [frame(TEXT if at == 0 else 0, payload[at:at + 3], bytes([at, 1, 2, 3]))
                  for at in range(0, len(payload), 3)]
        socket.connection.send(frame(FINAL | PING, b"here", socket.key).join(frames))
        socket.send_frame(FINAL, b"")
    assert [socket.receive()["type"] for _ in range(2)] == ["error", "response.completed"]
    assert served.messages == [create("fine")]
    assert set(served.get().controls) == {(PING, b"here")}


def test_a_long_message_that_is_refused_late_never_ends(postern, provider, served):
    socket = connect(serve(postern))
    socket.send(create(LONG, {"image_url": URL}))
    assert "other.test" in socket.receive()["error"]["message"]
    assert socket.receive() is None and socket.controls == [(CLOSE, (1008).to_bytes(2, "big"))]
    socket.connection.close()
    assert provider.connections[0].closed.wait(PATIENCE) and not served.messages


def test_an_error_waits_for_the_end_of_the_providers_message(postern, provider, served):
    socket = connect(serve(postern))
    far = served.get()
    far.send_frame(TEXT, b'{"type": ')
    assert socket.connection.read(2 + 9)
    socket.send(create({"image_url": URL}))
    postern.record("request", decision="deny")
    far.send_frame(FINAL, b'"late"}')
    assert socket.connection.read(2 + 7).endswith(b'"late"}')
    assert socket.receive()["type"] == "error"


def test_a_message_waits_for_its_question(postern, provider, served):
    socket = connect(postern.serve(allow=[RULE], policy=HOLD))
    socket.send(create({"image_url": URL}))
    question = Control(postern).question()
    assert question["host"] == "other.test" and not served.messages
    postern.output("answer", question["id"], "once")
    assert socket.receive() == COMPLETED


def test_the_budget_holds_within_one_socket(postern, provider, served):
    socket = connect(serve(postern, budget={"tokens": 150}))
    for expected in ("response.completed", "response.completed", "error"):
        socket.send(create())
        event = socket.receive()
        assert event["type"] == expected
    assert event["error"]["code"] == "budget_exceeded" and len(served.messages) == 2


def test_leaving_before_the_usage_is_not_free(postern, provider, served):
    socket = connect(serve(postern))
    socket.send(create("a" * 4000) | {"unanswered": True})
    far = served.get()
    wait_for(lambda: served.messages, "the message")
    far.send({"type": "response.output_text.delta", "delta": "b" * 400})
    socket.receive()
    socket.connection.reset()
    closed = postern.record("close", tokens_estimated=True)
    assert 1000 < closed["tokens_in"] < 1100 and closed["tokens_out"] == 101


def test_what_cannot_be_read(postern, provider, served):
    proxy = serve(postern)
    assert proxy.https("api.test").get("/v1/messages", HANDSHAKE).reason == "not_allowed"
    provider.assert_untouched()
    socket = connect(proxy)
    socket.send_frame(FINAL | 0x40 | TEXT, b"compressed")
    assert socket.connection.read_to_end() == b"" and not served.messages
    assert "extension" in postern.record("close", reason="bad_request")["detail"]
