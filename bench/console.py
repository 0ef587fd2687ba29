#!/usr/bin/python3
"""Times what the console's page asks for, on the made-up log of audit.py.

Exits 1 if a request takes a second or more.
"""

import http.client
import json
import statistics
import subprocess
import sys
import time
from urllib.parse import urlsplit

from audit import write_log
from common import exit_with, make_parser, positive, scratch_directory

WHOLE_LOG = "since=2026-03-01T10:00&until=2026-03-03T10:00&width=300&limit=10"
REQUESTS = {
    "the timeline and top destinations": f"traffic?{WHOLE_LOG}",
    "the same for one session": f"traffic?{WHOLE_LOG}&session=job-3",
    "the latest denials": "records?decision=deny&limit=10",
    "the open flows": "open-flows?limit=200",
    "the latest flows": "records?event=request&event=tunnel",
    "the sessions": "sessions?limit=1000",
    "search: nothing typed": "records?",
    "search: fronting": "records?text=fronting",
    "search: e": "records?text=e",
    "search: host:*.example.com decision:deny": "records?host=*.example.com&decision=deny",
    "search: a path that no record has": "records?text=/absent",
}


def fetch(url: str, route: str) -> bytes:
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    login = {"Authorization": f"Bearer {parts.fragment.removeprefix('token=')}"}
    connection.request("GET", f"/api/{route}", headers=login)
    with connection.getresponse() as reply:
        body = reply.read()
    if reply.status != 200:
        sys.exit(f"{route}: {body.decode()}")
    return body


def time_requests(url: str, times: int) -> float:
    """Gives the slowest median."""
    while json.loads(fetch(url, "chain"))["running"]:
        time.sleep(0.2)
    slowest = 0.0
    for name, route in REQUESTS.items():
        seconds = []
        for _ in range(times):
            began = time.perf_counter()
            fetch(url, route)
            seconds.append(time.perf_counter() - began)
        slowest = max(slowest, statistics.median(seconds))
        print(f"{statistics.median(seconds) * 1000:8.0f} ms  {name}", flush=True)
    return slowest


def main() -> int:
    parser = make_parser("bench console", __doc__)
    parser.add_argument("--records", type=positive, default=1_000_000)
    parser.add_argument("--times", type=positive, default=5, help="runs of each request")
    options = parser.parse_args()
    with scratch_directory(options) as scratch:
        directory, key = scratch / "audit", scratch / "key.pem"
        directory.mkdir()
        key.write_bytes(write_log(directory, options.records))
        began = time.perf_counter()
        command = [options.binary, "console", "--dir", directory, "--public-key", key]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as console:
            try:
                url = console.stdout.readline().strip() if console.stdout else ""
                if not url:
                    return 1
                print(f"{time.perf_counter() - began:8.1f} s   the first start, which indexes "
                      f"{options.records:,} records", flush=True)
                return 0 if time_requests(url, options.times) < 1 else 1
            finally:
                console.terminate()


if __name__ == "__main__":
    exit_with(main)
