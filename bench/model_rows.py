"""The rows that compare an `llm` rule with a plain rule for the same host."""

import contextlib
import functools
import http.client
import os
import queue
import socket
import ssl
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from common import PATIENCE, Failure
from contenders import Contender, Running, Starter, Work, postern
from conversation import MODEL, agent_request, encode
from figures import Figure
from generator import Run
from http_origin import HttpOrigin, Replier
from stage import OPEN_HOST, ORIGIN_ADDRESS, Stage
from traffic_rows import WARM_UP_SECONDS, Comparison, Latency

JUDGED, PLAIN, TWIN, DIRECT = "Postern", "plain rule", "its twin", "no proxy"
USAGE = {"input_tokens": 12, "cache_read_input_tokens": 1_000_000, "output_tokens": 1}
MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": MODEL, "content": [],
           "usage": USAGE}
EVENTS_A_REPLY = 200


def short_request(content: object, **fields: object) -> bytes:
    return encode(dict(fields, model=MODEL, messages=[{"role": "user", "content": content}]))


STREAM_REQUEST = short_request("Go on.", stream=True)
FETCHING_REQUEST = short_request(
    [{"type": "image", "source": {"type": "url", "url": "https://unlisted.bench.test/"}}])


def event(kind: str, **fields: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (kind.encode(), encode(dict(type=kind, **fields)))


EVENTS = [event("message_start", message=MESSAGE),
          *(event("content_block_delta", index=0,
                  delta={"type": "text_delta", "text": f" and then step {number}"})
            for number in range(EVENTS_A_REPLY - 3)),
          event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 800}),
          event("message_stop")]


class Handler(Replier):
    server: "ModelApi"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if body == STREAM_REQUEST:
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.server.streams.put(self.connection)
            self.server.streams.join()
        elif body in (agent_request(), FETCHING_REQUEST):
            self.reply("application/json", encode(MESSAGE))
        else:
            self.send_error(400, "The origin got a wrong request")


class ModelApi(HttpOrigin):
    """Lends the socket of a streamed reply through `streams`, until `task_done`."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage, (ORIGIN_ADDRESS, 0), Handler)
        self.streams: queue.Queue[socket.socket] = queue.Queue()


class Agent:
    """Makes one request at a time, on one connection."""

    def __init__(self, name: str, contender: Contender, api: ModelApi, streamed: bool) -> None:
        self.name, self.api, self.streamed = name, api, streamed
        address, _, port = contender.routes[0][0].partition(":")
        tls = ssl.create_default_context(cafile=contender.ca_file)
        self.http = http.client.HTTPSConnection(address, int(port), timeout=PATIENCE, context=tls)
        if contender.connect:
            self.http.set_tunnel(OPEN_HOST, api.server_port)
        else:
            tls.check_hostname = False  # it dials the origin by its address

    def post(self, body: bytes, status: int = 200) -> http.client.HTTPResponse:
        self.http.request("POST", "/v1/messages", body, {"Content-Type": "application/json"})
        reply = self.http.getresponse()
        if reply.status != status:
            raise Failure(f"{self.name}: status {reply.status} instead of {status}: "
                          + reply.read(300).decode(errors="replace"))
        return reply

    def time_request(self) -> list[float]:
        began = time.perf_counter()
        if self.post(agent_request()).read() != encode(MESSAGE):
            raise Failure(f"{self.name}: wrong body")
        return [time.perf_counter() - began]

    def time_events(self) -> list[float]:
        """This thread plays both ends, and writes no event until the one before has arrived."""
        reply = self.post(STREAM_REQUEST)
        origin, delays = self.api.streams.get(timeout=PATIENCE), []
        for sent in EVENTS:
            chunk = b"%x\r\n%s\r\n" % (len(sent), sent)
            began = time.perf_counter()
            origin.sendall(chunk)
            received = reply.read(len(sent))
            delays.append(time.perf_counter() - began)
            if received != sent:
                raise Failure(f"{self.name}: wrong event {received!r}")
        origin.sendall(b"0\r\n\r\n")
        self.api.streams.task_done()
        if reply.read():
            raise Failure(f"{self.name}: bytes came after the last event")
        return delays

    def run(self, seconds: float) -> Run:
        began = time.monotonic()
        times: list[float] = []
        try:
            while not times or time.monotonic() - began < seconds:
                times += self.time_events() if self.streamed else self.time_request()
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f"{self.name}: {error!r}") from error
        return Run(len(times), time.monotonic() - began, statistics.median(times),
                   sorted(times)[len(times) * 99 // 100])


def proxy(stage: Stage, work: Work, port: int, llm: bool, binary: Path | None = None) -> Running:
    host = f"{OPEN_HOST}:{port}"
    return postern(stage, work, binary=binary,
                   more_rules=[{"host": host, "llm": {}} if llm else host])


def direct(stage: Stage, _: Work, port: int) -> Running:
    return contextlib.nullcontext(
        Contender(0, [(f"{ORIGIN_ADDRESS}:{port}", "")], stage.ca_file, connect=False))


class ModelComparison(Comparison):
    streamed = False

    @contextlib.contextmanager
    def warmed(self, stage: Stage, name: str) -> Iterator[tuple[Contender, Agent]]:
        with contextlib.ExitStack() as stack:
            stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, {stage.load_core})
            api = ModelApi(stage)
            stack.enter_context(api.serving())
            contender = stack.enter_context(self.starters[name](stage, self.work, api.server_port))
            agent = Agent(name, contender, api, self.streamed)
            stack.callback(agent.http.close)
            # A rule that judged nothing would give a fine figure.
            agent.post(FETCHING_REQUEST, 200 if name in (PLAIN, TWIN, DIRECT) else 403).read()
            agent.http.close()
            agent.run(WARM_UP_SECONDS)
            yield contender, agent


class EventDelay(ModelComparison, Latency):
    streamed = True

    def __call__(self, stage: Stage) -> list[Figure]:
        """The noise is how far two proxies with the same plain rule usually lie apart."""
        median, p99 = super().__call__(stage)
        twins = zip(median.samples[TWIN], median.samples[PLAIN])
        noise = statistics.median(abs(twin / plain - 1) for twin, plain in twins)
        return [replace(median, noise=noise), p99]


def model_comparisons() -> dict[str, Comparison]:
    plain = functools.partial(proxy, llm=False)
    starters: dict[str, Starter] = {JUDGED: functools.partial(proxy, llm=True), PLAIN: plain}
    return {
        "llm-request": ModelComparison("Model request of 4 MiB", Work(), starters, {(PLAIN,): 2.0}),
        "llm-events": EventDelay("Added delay of a model's event", Work(),
                                 starters | {TWIN: plain, DIRECT: direct}, {(PLAIN,): 1.0}),
    }
