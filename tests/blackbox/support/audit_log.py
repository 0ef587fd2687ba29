"""Audit directories with made-up records, for the commands that read them."""

import hashlib
import json
from datetime import datetime, timedelta

START = datetime(2026, 3, 1, 10)


def stamp(seconds):
    return (START + timedelta(seconds=seconds)).isoformat(timespec="milliseconds") + "Z"


class Stream:
    """One session in a stream of its own. `at` is seconds after START."""

    def __init__(self, directory, session, at=0, **opening):
        directory.mkdir(parents=True, exist_ok=True)
        self.name = hashlib.sha256(f"{session}{at}".encode()).hexdigest()[:12]
        self.session, self.id = session, f"id{self.name}"
        begun = (START + timedelta(seconds=at)).strftime("%Y%m%dT%H%M%SZ")
        self.path = directory / f"{begun}-{self.name}.jsonl"
        self.seq, self.prev = 0, "0" * 64
        self.add(at, "session", state="started", **opening)

    def add(self, at, event, **fields):
        self.seq += 1
        line = json.dumps({"v": 1, "stream": self.name, "seq": self.seq, "time": stamp(at),
                           "event": event, "session": self.session, "session_id": self.id,
                           **fields, "prev": self.prev}, separators=(",", ":")).encode()
        self.prev = hashlib.sha256(line).hexdigest()
        with self.path.open("ab") as file:
            file.write(line + b"\n")

    def request(self, at, host, reason="allowed", close=None, **fields):
        """A decision and, if it allows, its close. Gives the flow's id."""
        flow = f"{self.id}.{self.seq}.1"
        allowed = reason in ("allowed", "approved")
        self.add(at, "request", **{
            "id": flow, "decision": "allow" if allowed else "deny", "reason": reason, "host": host,
            "port": 443, "method": "GET", "path": "/", **fields})
        if allowed:
            self.add(at + 0.5, "close", **{"id": flow, "address": "192.0.2.1", "bytes_out": 100,
                                           "bytes_in": 200, "duration_ms": 500, **(close or {})})
        return flow
