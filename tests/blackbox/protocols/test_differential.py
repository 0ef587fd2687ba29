"""Real origins read generated requests just as Postern judged and logged them.

POSTERN_DIFFERENTIAL=N sends N connections to each origin, and POSTERN_SEED=N chooses others.
"""

import contextlib
import json
import os
import random
from collections import Counter, namedtuple
from pathlib import Path

import pytest

from support import need, wait_for
from support.protocols import http2
from support.protocols.odd_requests import OddRequests
from support.services.origins import unused_address
from support.services.servers import Server

HOST = "api.test"
CONNECTIONS = int(os.environ.get("POSTERN_DIFFERENTIAL", 150))
SEED = int(os.environ.get("POSTERN_SEED", 1))

# `length` is None unless the origin took the request for a whole one.
Seen = namedtuple("Seen", "method target length")


def start_nginx(origins, _):
    address = unused_address()
    # nginx reads a body only in order to pass it on, so it passes each to itself.
    nginx = origins.nginx(HOST, address=address, directives=f"""
        listen {address}:8443 ssl http2; listen {address}:81;
        keepalive_requests 1000000; keepalive_timeout 1h; underscores_in_headers on;
        location / {{
          if ($server_port = 81) {{ access_log off; return 200; }}
          proxy_pass http://{address}:81;
        }}""")
    return lambda: [
        Seen(*entry["request"].split(" ")[:2],
             int(entry["length"] or 0) if entry["status"] == 200 else None)
        for entry in nginx.requests]


def start_node(origins, directory):
    def start(_, address, identity):
        server = Server()
        script = Path(__file__).parents[1] / "support/services/recording_origin.js"
        server.start(directory, [need("node"), script, address, identity.certificate_file,
                                 identity.key_file], "ready")
        return server

    def seen():
        notes = map(json.loads, (directory / "seen.log").read_text().split("\n")[:-1])
        return list({note.pop("number"): Seen(**note) for note in notes}.values())

    origins.add(start, HOST)
    return seen


def send_http1(proxy, requests):
    ways = {"proxy": proxy.dial, "connect": lambda: proxy.tunnel(HOST, 80),
            "socks": lambda: proxy.socks(HOST, 80)[0], "tls": lambda: proxy.https(HOST)}
    way = requests.random.choice(list(ways))
    with ways[way]() as client:
        # After a refusal, Postern may close before the rest is sent.
        with contextlib.suppress(ConnectionError):
            for piece in requests.http1(HOST, "http" if way == "proxy" else None):
                client.send(piece)
        with contextlib.suppress(OSError):
            client.half_close()
        client.read_to_end()


def send_http2(proxy, requests, port, with_trailers):
    ca_file = proxy.ca_file
    with proxy.tunnel(HOST, port).start_tls(HOST, ca_file, alpn=["h2"]) as connection:
        client, bodies = http2.Peer(connection), []
        for _ in range(requests.random.randint(1, 5)):
            head, pieces, trailers = requests.http2(connection.host, with_trailers)
            stream = http2.Stream(client.h2.get_next_available_stream_id())
            client.streams[stream.id] = stream
            client.send_headers(stream, head, end=not pieces and not trailers)
            bodies.append((stream, pieces, trailers))
        requests.random.shuffle(bodies)
        for stream, pieces, trailers in bodies:
            with contextlib.suppress(http2.h2.exceptions.StreamClosedError):
                for piece in pieces:
                    client.send_data(stream, piece)
                if trailers:
                    client.send_headers(stream, trailers, end=True)
                elif pieces:
                    client.send_data(stream, b"", end=True)
        for stream, _, _ in bodies:
            client.finish(stream)


@pytest.mark.timeout(120 + CONNECTIONS)
@pytest.mark.parametrize("start_origin", [start_nginx, start_node], ids=["nginx", "node"])
def test_an_origin_sees_exactly_what_the_log_allowed(postern, origins, scratch, start_origin):
    seen_so_far = start_origin(origins, scratch / "node")
    proxy = postern.serve(policy={
        "allow": [HOST, f"{HOST}:8443"], "deny": [{"host": HOST, "paths": ["/denied/**"]}]})
    requests = OddRequests(random.Random(SEED), HOST)
    for _ in range(CONNECTIONS):
        if requests.random.randrange(3):
            send_http1(proxy, requests)
        else:
            port = requests.random.choice([443, 8443])
            # nginx ends an HTTP/2 connection on which a request has trailers.
            send_http2(proxy, requests, port, port == 443 or start_origin is start_node)
    proxy.stop()

    allowed = postern.audit("request", decision="allow")
    closes = {record["id"]: record for record in postern.audit("close")}
    sound = [record for record in allowed if requests.made[record["path"]].is_sound]
    assert [closes[record["id"]] for record in sound
            if closes[record["id"]].get("status") != 200] == []

    def whole():
        return Counter(seen for seen in seen_so_far() if seen.length is not None)

    wait_for(lambda: whole().total() >= len(sound), "the origin's log")
    sent = [(record["method"], requests.made[record["path"]]) for record in sound]
    assert whole() == Counter(
        Seen(method, request.target, len(request.body)) for method, request in sent)
    # A request whose body turns out to be broken has been allowed, and may have begun to arrive.
    begun = Counter((seen.method, seen.target.partition("?")[0]) for seen in seen_so_far())
    assert begun <= Counter((record["method"], record["path"]) for record in allowed)
    assert not [path for _, path in begun if path.lower().startswith("/denied/")]

    reasons = Counter(record["reason"] for record in postern.audit("request"))
    print(f"{len(requests.made)} made, {len(sound)} arrived whole: {dict(reasons)}")
    assert len(sound) > len(requests.made) / 3
    assert reasons["bad_request"] and reasons["denied_by_rule"]
