"""Usage is read from replies, and held to `budget.tokens`."""

import gzip
import json
import threading

import pytest
from support.control import HOLD, Control
from support.llm import (CHAT, GENERATE, JSON, LONG, MESSAGES, RESPONSES, RULE, encoded, image,
                         message, post, serve, text)
from support.services.models import EVENTS, event_text
from support.services.origin import stream

FORGED = {"usage": {"input_tokens": 9999}}
START = {"type": "message_start", "message": {"usage": {
    "input_tokens": 100, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 50,
    "output_tokens": 1}}}
DELTA = {"type": "content_block_delta", "delta": {"text": "a completion " * 40}}
END = {"type": "message_delta", "usage": {"output_tokens": 20}}
RESPONSE = {"usage": {"input_tokens": 1150, "output_tokens": 20, "total_tokens": 1170,
                      "input_tokens_details": {"cached_tokens": 1000, "cache_write_tokens": 50}}}
COMPLETION = {"usage": {"prompt_tokens": 1100, "completion_tokens": 20,
                        "prompt_tokens_details": {"cached_tokens": 1000}}}
CANDIDATE = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {
    "promptTokenCount": 1100, "cachedContentTokenCount": 1000, "candidatesTokenCount": 5,
    "thoughtsTokenCount": 15}}
EARLY = {"usageMetadata": {"promptTokenCount": 1100, "cachedContentTokenCount": 1000}}

# Each says 100 in, 20 out and 1,000 cached. The number is what it wrote to the cache.
REPLIES = [
    (MESSAGES, json.dumps({"content": [{"input": FORGED}, text(json.dumps(FORGED))],
                           "usage": START["message"]["usage"] | END["usage"]}), 50),
    (MESSAGES, event_text([START, DELTA, END | {"usage": {"output_tokens": 9}}, END]), 50),
    (MESSAGES, json.dumps({"usage": {"input_tokens": 40, "output_tokens": 5, "iterations": [
        {"type": "compaction", "input_tokens": 60, "output_tokens": 15,
         "cache_read_input_tokens": 1000},
        {"type": "message", "input_tokens": 40, "output_tokens": 5}]}}), 0),
    (RESPONSES, json.dumps(RESPONSE, indent=2), 50),
    (RESPONSES, event_text([{"type": "response.created", "response": {"usage": None}}, {
        "type": "response.incomplete", "response": {"output": [text(LONG)]} | RESPONSE}]), 50),
    (CHAT, json.dumps(COMPLETION), 0),
    (CHAT, ": hello\n\n" + event_text([{"usage": None}, COMPLETION]) + "data: [DONE]\n\n", 0),
    (GENERATE, json.dumps(CANDIDATE), 0),
    (GENERATE, json.dumps([EARLY, CANDIDATE]), 0),
    (GENERATE, event_text([EARLY, CANDIDATE]).replace("\n", "\r\n"), 0),
    (GENERATE, event_text([{"usageMetadata": {"promptTokenCount": 1100}}, CANDIDATE]), 0),
]


def last_close(postern):
    return postern.record("close", id=postern.audit("request")[-1]["id"])


def counts(record):
    return [record[f"tokens_{kind}"] for kind in ("in", "out", "cached", "cache_write")]


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_usage_in_each_form(postern, provider, coding):
    proxy = serve(postern)
    for path, body, written in REPLIES:
        sent = gzip.compress(body.encode()) if coding == "gzip" else body.encode()
        provider.route(path, stream(*(sent[at:at + 997] for at in range(0, len(sent), 997)),
                                    headers={"Content-Encoding": coding}))
        reply = post(proxy, path, {"model": "gemini-x"}, {"Accept-Encoding": "br, gzip, zstd"})
        assert reply.body == sent and provider.requests[-1].header("Accept-Encoding") == "gzip"
        closed = last_close(postern)
        assert counts(closed) == [100, 20, 1000, written], body[:300]
        assert closed["model"] == "gemini-x" and "tokens_estimated" not in closed
    assert "completion " not in str(postern.audit())


def test_no_event_waits_and_a_reply_that_is_cut_short_is_not_free(postern, provider):
    half, never = threading.Event(), threading.Event()
    first, second = event_text([START]), event_text([DELTA])
    provider.route(MESSAGES, stream(first + second[:30], half, second[30:], never, headers=EVENTS))
    connection = serve(postern).https("api.test")
    connection.send_request("POST", MESSAGES, JSON, encoded(message(stream=True)))
    connection.read_until(second[:30])
    half.set()
    connection.read_until(second[30:])
    connection.reset()
    closed = last_close(postern)
    never.set()
    assert counts(closed) == [100, 131, 1000, 50] and closed["tokens_estimated"]


def with_only(**usage):
    """What Gemini answers to a request that chooses the reply's `fields`."""
    candidate = {"content": {"parts": [{"text": "a" * 400}]}, "finishReason": "STOP"}
    return stream(json.dumps({"candidates": [candidate], "usageMetadata": usage}))


def test_a_reply_without_usage_is_estimated(postern, provider):
    proxy = serve(postern)
    prompt = message(text("a" * 4000), max_tokens=5000)
    chunks = event_text([{"choices": [{"delta": {"content": "four"}}]}] * 50)
    picture = {"image_url": {"url": "data:image/png;base64," + "A" * 100_000}}
    asked = {"contents": [{"parts": [{"text": "a" * 4000}]}]}
    gemini_batch = {"batch": {"inputConfig": {"requests": {"requests": [
        {"request": asked}, {"request": asked | {"generationConfig": {"maxOutputTokens": 50}}}]}}}}
    running = {"usageMetadata": {"promptTokenCount": 7000, "candidatesTokenCount": 40}}
    for path, document, handler, least_in, out in (
            (CHAT, prompt | {"stream": True}, stream(chunks), 1000, 51),
            (CHAT, message(picture), stream(chunks), 1000, 51),
            (CHAT, prompt, stream('{"usage": {"prompt_tokens": 0}}'), 1000, 1),
            (CHAT, prompt, stream("?" * 1000, headers={"Content-Encoding": "br"}), 1000, 11),
            (CHAT, prompt, lambda request: (request.read_body(), request.hang_up()), 1000, 5000),
            (RESPONSES, prompt | {"background": True}, stream('{"usage": null}'), 1000, 5000),
            ("/v1/messages/batches", {"requests": [{"params": prompt}] * 2}, stream("{}"), 2000,
             10_000),
            ("/v1beta/models/m:batchGenerateContent", gemini_batch, stream("{}"), 2000, 4096 + 50),
            (GENERATE, prompt, stream(event_text([running])), 6990, 40),
            (GENERATE, prompt, with_only(candidatesTokenCount=200), 1000, 200),
            (GENERATE, prompt, with_only(promptTokenCount=7000), 6990, 101)):
        provider.route(path, handler)
        post(proxy, path, document)
        closed = last_close(postern)
        assert least_in < closed["tokens_in"] < least_in + 100 and closed["tokens_estimated"]
        assert closed["tokens_out"] == out, path


def test_what_no_model_ran_for_is_free(postern, provider):
    proxy = serve(postern, budget={"tokens": 1})
    provider.route(MESSAGES, lambda request: request.reply('{"type": "error"}', 429))
    provider.route("/v1/messages/count_tokens", stream('{"input_tokens": 500}'))
    assert post(proxy, MESSAGES, message(text(LONG), {"image_url": "https://a.test"})).status == 403
    assert post(proxy, MESSAGES, message()).reason is None
    assert post(proxy, "/v1/messages/count_tokens", message()).status == 200
    assert post(proxy, CHAT, message()).status == 200


def test_the_budget_refuses_what_comes_after_it_is_spent(postern, provider, origins):
    other = origins("other.test")
    proxy = serve(postern, "other.test", budget={"tokens": 20})
    begun, body = proxy.https("api.test"), encoded(message(text(LONG)))
    begun.send_request("POST", MESSAGES, JSON | {"Content-Length": len(body)})
    begun.send(body[:-10])
    postern.record("request")
    assert [post(proxy, CHAT, message()).status for _ in range(2)] == [200, 200]

    reply = post(proxy, CHAT, message())
    assert (reply.status, reply.reason) == (429, "budget_exceeded")
    assert reply.header("X-Should-Retry") == "false"
    assert "spent 20 tokens" in reply.json()["error"]["message"]
    begun.send(body[-10:])
    assert begun.read_reply().reason == "budget_exceeded"
    assert len(provider.whole) == 2
    assert proxy.get(other.url).status == proxy.get(provider.url + "/v1/models").status == 200


def test_a_request_that_waited_for_a_question_is_held_to_the_budget(postern, provider):
    proxy = postern.serve(allow=[RULE], policy=HOLD | {"budget": {"tokens": 10}})
    held = proxy.https("api.test")
    held.send_request("POST", MESSAGES, JSON, encoded(message(image())))
    question = Control(postern).question()
    assert post(proxy, CHAT, message()).status == 200
    postern.output("answer", question["id"], "once")
    assert held.read_reply().reason == "budget_exceeded"
    assert len(provider.whole) == 1
