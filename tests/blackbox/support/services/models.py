"""Stand-ins for the model APIs. An agent's has it call some tools, then ends."""

import gzip
import json
import subprocess

from .. import need
from ..protocols.websocket import Socket

DONE = "the stand-in is done"
EVENTS = {"Content-Type": "text/event-stream"}


def zstd(data, *flags):
    return subprocess.run([need("zstd"), "-q", *flags], input=data, capture_output=True,
                          check=True).stdout


def read_json(request):
    body, coding = request.read_body(), request.header("Content-Encoding")
    if coding:
        body = zstd(body, "-d") if coding == "zstd" else gzip.decompress(body)
    return json.loads(body)


def event_text(events):
    return "".join((f"event: {event['type']}\n" if "type" in event else "")
                   + f"data: {json.dumps(event)}\n\n" for event in events)


def _send_events(request, events):
    """Compressed, if the client takes that."""
    text = event_text(events).encode()
    if "gzip" not in (request.header("Accept-Encoding") or ""):
        return request.reply(text, headers=EVENTS)
    request.reply(gzip.compress(text), headers=EVENTS | {"Content-Encoding": "gzip"})


def messages_api(command, outputs, then=()):
    """A handler for Anthropic's /v1/messages. After the shell command, the agent calls the tools
    of `then`, each a name and its input. What they gave joins `outputs`. The handler's `add` takes
    a further shell command, for the next prompt."""
    calls = [("Bash", {"command": command}), *then]

    def handle(request):
        asked = read_json(request)
        results = [part for message in asked["messages"] if isinstance(message["content"], list)
                   for part in message["content"] if part["type"] == "tool_result"]
        outputs.extend(str(part["content"]) for part in results[-1:])
        if len(results) >= len(calls) or not any(
                tool["name"] == "Bash" for tool in asked.get("tools", [])):
            block, stop = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": DONE}
        else:
            name, given = calls[len(results)]
            block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
            stop = "tool_use"
        usage = {"input_tokens": 100, "cache_read_input_tokens": 1000, "output_tokens": 1}
        _send_events(request, [
            {"type": "message_start", "message": {
                "id": f"msg_{len(results)}", "type": "message", "role": "assistant",
                "model": asked["model"], "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop},
             "usage": {"output_tokens": 10}},
            {"type": "message_stop"}])

    handle.add = lambda command: calls.append(("Bash", {"command": command}))
    return handle


def _shell_call(command):
    arguments = {"cmd": command, "login": False, "yield_time_ms": 30000}
    return {"type": "function_call", "name": "exec_command", "arguments": json.dumps(arguments)}


def responses_api(command, outputs, then=(), websocket=False):
    """The same for OpenAI's /responses, where `then` has scripts for Codex's `exec` tool. Without
    `websocket` it declines one, so the client falls back."""
    items = [_shell_call(command),
             *({"type": "custom_tool_call", "name": "exec", "input": script} for script in then)]
    results = {}

    def events_for(asked):
        for item in asked["input"]:
            if item.get("type", "").endswith("_call_output") and item["call_id"] not in results:
                results[item["call_id"]] = item
                outputs.append(str(item["output"]))
        item = {"type": "message", "role": "assistant", "id": "msg_1",
                "content": [{"type": "output_text", "text": DONE}]}
        # Codex also asks for a thread's title, in a format of its own.
        if len(results) < len(items) and "format" not in asked.get("text", {}):
            item = items[len(results)] | {"call_id": f"call_{len(results)}"}
        usage = {"input_tokens": 1100, "input_tokens_details": {"cached_tokens": 1000},
                 "output_tokens": 10, "output_tokens_details": {"reasoning_tokens": 0},
                 "total_tokens": 1110}
        done = [] if asked.get("generate") is False else [item]
        return [{"type": "response.created", "response": {"id": "resp_1"}},
                *({"type": "response.output_item.done", "item": item} for item in done),
                {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}}]

    def handle(request):
        if request.method == "POST":
            return _send_events(request, events_for(read_json(request)))
        if not websocket:
            return request.reply(status=426)
        socket, request.messages = Socket.accept(request), []
        while asked := socket.receive():
            request.messages.append(asked)
            for event in events_for(asked):
                socket.send(event)
        request.hang_up()

    handle.add = lambda command: items.append(_shell_call(command))
    return handle
