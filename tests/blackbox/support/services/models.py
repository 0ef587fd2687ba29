"""Stand-ins for two model APIs. Each has the agent run one shell command, then ends."""

import json

DONE = "the stand-in is done"


def _send_events(request, events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    request.reply(text, headers={"Content-Type": "text/event-stream"})


def messages_api(command, outputs):
    """A handler for Anthropic's /v1/messages. What the command printed joins `outputs`."""

    def handle(request):
        asked = json.loads(request.read_body())
        results = [part for message in asked["messages"] if isinstance(message["content"], list)
                   for part in message["content"] if part["type"] == "tool_result"]
        outputs.extend(str(part["content"]) for part in results)
        if results or not any(tool["name"] == "Bash" for tool in asked.get("tools", [])):
            block, stop = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": DONE}
        else:
            block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
            stop = "tool_use"
        usage = {"input_tokens": 1, "output_tokens": 1}
        _send_events(request, [
            {"type": "message_start", "message": {
                "id": f"msg_{len(results)}", "type": "message", "role": "assistant",
                "model": asked["model"], "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"}])

    return handle


def responses_api(command, outputs):
    """The same for OpenAI's /responses. It declines WebSocket, so the client falls back."""

    def handle(request):
        if request.method != "POST":
            return request.reply(status=426)
        results = [item for item in json.loads(request.read_body())["input"]
                   if item.get("type") == "function_call_output"]
        outputs.extend(str(item["output"]) for item in results)
        item = {"type": "function_call", "call_id": "call_1", "name": "exec_command",
                "arguments": json.dumps({"cmd": command, "login": False})}
        if results:
            item = {"type": "message", "role": "assistant", "id": "msg_1",
                    "content": [{"type": "output_text", "text": DONE}]}
        _send_events(request, [
            {"type": "response.created", "response": {"id": "resp_1"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "resp_1"}}])

    return handle
