#!/usr/bin/python3
"""Times `postern audit verify` against sha256sum, and indexed queries, on a made-up log.

The log is written as Postern writes it: chained, signed, rotated at 64 MiB and listed in a ledger.
Ten million records need about 7 GB of disk with their index. Exits 1 if a target is missed.
"""

import base64
import hashlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from common import exit_with, make_parser, positive, scratch_directory

START = 1_772_359_200  # 2026-03-01T10:00:00Z
STREAMS = 4
FLOWS_A_SESSION = 2_500
FLOWS_A_CHECKPOINT = 50
FLOWS_A_SECOND = 10
ROTATE_SIZE = 64 << 20
HOSTS = 2_000


def stamp(milliseconds: int) -> str:
    clock = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(START + milliseconds // 1000))
    return f"{clock}.{milliseconds % 1000:03}Z"


class Notary:
    def __init__(self, directory: Path) -> None:
        self.key = Ed25519PrivateKey.generate()
        public = self.key.public_key()
        raw = public.public_bytes(Encoding.Raw, PublicFormat.Raw)
        self.id = hashlib.sha256(raw).hexdigest()[:16]
        self.pem = public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        self.ledger, self.prev = directory / f"{self.id}.ledger", "0" * 64

    def sign(self, text: str) -> str:
        return base64.b64encode(self.key.sign(text.encode())).decode()

    def note(self, **fields: object) -> None:
        text = json.dumps({"v": 1, **fields, "prev": self.prev}, separators=(",", ":"))[:-1]
        line = f'{text},"signature":"{self.sign("postern-ledger 1 " + text)}"}}'
        self.prev = hashlib.sha256(line.encode()).hexdigest()
        with self.ledger.open("a") as file:
            file.write(line + "\n")


class Writer:
    def __init__(self, directory: Path, stream: str, notary: Notary) -> None:
        self.directory, self.stream, self.notary = directory, stream, notary
        self.seq, self.prev, self.time = 0, "0" * 64, stamp(0)
        name = self.file_name("")
        self.file = (directory / name).open("wb")
        notary.note(time=self.time, event="opened", stream=stream, seq=0, file=name)

    def file_name(self, suffix: str) -> str:
        return f"{self.time[:19].replace('-', '').replace(':', '')}Z-{self.stream}{suffix}.jsonl"

    def add(self, event: str, members: str) -> None:
        self.seq += 1
        line = (f'{{"v":1,"stream":"{self.stream}","seq":{self.seq},"time":"{self.time}",'
                f'"event":"{event}",{members},"prev":"{self.prev}"}}').encode()
        self.prev = hashlib.sha256(line).hexdigest()
        self.file.write(line + b"\n")

    def checkpoint(self, final: str = "false") -> None:
        if self.file.tell() >= ROTATE_SIZE:
            name = self.file_name(f"-{self.seq + 2:012}")
            self.add("rotate", f'"next":"{name}"')
            self.file.close()
            self.file = (self.directory / name).open("wb")
        signature = self.notary.sign(
            f"postern-checkpoint 1 {self.stream} {self.seq} {self.prev} {self.time} {final}")
        self.add("checkpoint", f'"signed_seq":{self.seq},"signed_hash":"{self.prev}",'
                 f'"signed_time":"{self.time}","final":{final},"key":"{self.notary.id}",'
                 f'"signature":"{signature}"')

    def seal(self) -> None:
        self.checkpoint("true")
        self.file.close()
        self.notary.note(time=self.time, event="sealed", stream=self.stream, seq=self.seq,
                         hash=self.prev)


def write_flow(writer: Writer, session: str, flow_id: str, chance: random.Random) -> None:
    host = int(HOSTS ** chance.random())  # a few hosts get most of the traffic
    luck = chance.random()
    reason = "fronting_host" if luck < 0.0001 else "not_allowed" if luck < 0.03 else "allowed"
    credential = ',"credential":"llm"' if host == 1 else ""
    writer.add("request", f'{session},"id":"{flow_id}","policy":1,'
               f'"decision":"{"allow" if reason == "allowed" else "deny"}","reason":"{reason}",'
               f'"rule":"*.example.com","host":"h{host}.example.com","port":443,"method":"GET",'
               f'"path":"/v1/items/{int(luck * 1e9)}","inspected":true,"intake":"capture"'
               f'{credential}')
    if reason == "allowed":
        writer.add("close", f'{session},"id":"{flow_id}","address":"192.0.2.{host % 250}",'
                   f'"status":200,"bytes_out":{int(luck * 4000)},"bytes_in":5120,"duration_ms":0')


def write_log(directory: Path, records: int) -> bytes:
    """Gives the public key."""
    notary, chance = Notary(directory), random.Random(1)
    for number in range(STREAMS):
        writer, flows = Writer(directory, f"benchstream{number}", notary), 0
        while writer.seq < records / STREAMS:
            name = flows // FLOWS_A_SESSION * STREAMS + number
            session_id = hashlib.sha256(str(name).encode()).hexdigest()[:16]
            session = f'"session":"job-{name}","session_id":"{session_id}"'
            writer.time = stamp(flows * 1000 // FLOWS_A_SECOND)
            if flows % FLOWS_A_SESSION == 0:
                writer.add("session", f'{session},"state":"started",'
                           f'"labels":{{"team":"t{name % 20}"}},"node":"bench"')
            flows += 1
            write_flow(writer, session, f"{session_id}.{flows}.1", chance)
            if flows % FLOWS_A_CHECKPOINT == 0:
                writer.checkpoint()
        writer.seal()
    return notary.pem


@dataclass
class Timing:
    seconds: float
    peak_mib: float
    lines: int


def measure(command: list[str], times: int) -> Timing:
    """The median time of a command that must succeed, start-up and output included."""
    seconds = []
    for _ in range(times):
        with tempfile.TemporaryFile() as output:
            began = time.perf_counter()
            process = subprocess.Popen(command, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds.append(time.perf_counter() - began)
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            if process.returncode != 0:
                sys.exit(f"{' '.join(command)} failed: {output.read(2000).decode()}")
            lines = sum(1 for _ in output)
    return Timing(statistics.median(seconds), usage.ru_maxrss / 1024, lines)


QUERIES = [
    "query --session {session}",
    "query --host h1500.example.com",
    "query --reason evasion",
    "query --session {session} --decision deny",
    "query --label team=t3 --host h40.example.com",
    "query --since 2026-03-01T10:01 --until 2026-03-01T10:02",
    "query --address 192.0.2.77 --limit 1000",
    "query --credential llm --limit 1000",
    "query --host *.example.com --decision deny --limit 1000",
    "query --decision deny --reason allowed",
    "tail",
    "report {session}",
]


def run(binary: str, scratch: Path, records: int, times: int) -> bool:
    directory, key = scratch / "audit", scratch / "key.pem"
    directory.mkdir()
    key.write_bytes(write_log(directory, records))
    os.sync()
    files = sorted(directory.glob("*.jsonl"))
    print(f"{records:,} records in {len(files)} files, "
          f"{sum(path.stat().st_size for path in files) / 1e6:,.0f} MB; median of {times}")

    def audit(arguments: str) -> list[str]:
        return [binary, "audit", *arguments.split(), "--dir", str(directory)]

    baseline = measure(["sha256sum", *map(str, files)], times)
    verify = measure([*audit("verify --strict"), "--public-key", str(key)], times)
    ratio = verify.seconds / baseline.seconds
    print(f"{baseline.seconds:8.3f} s  sha256sum")
    print(f"{verify.seconds:8.3f} s  verify: {ratio:.2f} times sha256sum (target: 3), "
          f"at most {verify.peak_mib:.0f} MiB", flush=True)
    build = measure(audit("query --limit 1"), 1)
    print(f"{build.seconds:8.3f} s  building the index: "
          f"{(directory / 'index.sqlite').stat().st_size / 1e6:,.0f} MB, "
          f"at most {build.peak_mib:.0f} MiB")
    slowest, late_session = 0.0, records * 9 // 10 // (2 * FLOWS_A_SESSION)
    for query in QUERIES:
        query = query.format(session=f"job-{late_session}")
        timing = measure(audit(query), times)
        slowest = max(slowest, timing.seconds)
        print(f"{timing.seconds:8.3f} s  {query}: {timing.lines:,} lines", flush=True)
    print(f"{slowest:8.3f} s  the slowest query (target: 1)")
    return ratio <= 3 and slowest < 1


def main() -> int:
    parser = make_parser("bench audit", __doc__)
    parser.add_argument("--records", type=positive, default=10_000_000)
    parser.add_argument("--times", type=positive, default=3, help="runs of each command")
    options = parser.parse_args()
    with scratch_directory(options) as scratch:
        met = run(str(options.binary), scratch, options.records, options.times)
    print("The targets are met." if met else "A target is missed.")
    return 0 if met else 1


if __name__ == "__main__":
    exit_with(main)
