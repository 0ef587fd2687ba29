"""`audit tail`, `query`, `report` and `export`, and the index behind them."""

import contextlib
import csv
import io
import json
import re
import shutil
import sqlite3
import subprocess

import pytest
from support import need, wait_for
from support.audit_log import Stream, stamp
from support.control import Control, send


@pytest.fixture
def log(postern):
    """Two sessions whose records interleave. Each request has a path of its own."""
    directory = postern.state / "audit"
    build = Stream(directory, "build", node="n1", labels={"team": "red", "ci": "yes"})
    agent = Stream(directory, "agent", at=1, node="n1", labels={"team": "blue", "ci": "yes"})
    build.request(2, "api.example.com", path="/a", credential="llm,forge")
    agent.request(3, "cdn.example.com", path="/b", close={"address": "2001:db8::1"})
    build.request(4, "example.com", "not_allowed", path="/c")
    agent.request(5, "cdn.example.com", "fronting_host", path="/d", other_name="hidden.test")
    agent.request(3700, "api.example.com", path="/e", credential="llm", close={"bytes_out": 5000})
    return build, agent


def paths(postern, *flags):
    return "".join(r["path"][1:] for r in postern.json("audit", "query", *flags) if "path" in r)


FILTERS = {
    "": "abcde", "--session build": "ac", "--session build --session agent": "abcde",
    "--session nobody": "", "--label team=blue": "bde", "--label ci=yes --label team=red": "ac",
    "--host API.example.com": "ae", "--host *.example.com": "abde", "--host hidden.test": "d",
    "--host hidden.test --host cdn.example.com": "bd", "--address 2001:DB8:0::1": "b",
    "--decision deny": "cd", "--reason not_allowed": "c", "--reason evasion": "d",
    "--credential forge": "a", "--credential llm --session agent": "e", "--path /c": "c",
    "--path /c --decision allow": "", f"--since {stamp(3)} --until {stamp(5)}": "bc",
    "--since 2026-03-01T12:00+01:00": "e", "--event request --limit 2": "de", "--limit 0": "",
}


def test_filters(postern, log):
    assert {flags: paths(postern, *flags.split()) for flags in FILTERS} == FILTERS


@pytest.mark.parametrize("flags, cause", [
    ("--decision maybe", "allow or deny"), ("--label team", "KEY=VALUE"),
    ("--since yesterday", "an age"), ("--until 2026-02-30", "an age"),
    ("--address example.com", "IP address"), ("--host a.test:443", "no port"),
    ("--limit many", "number"), ("--dir /nowhere", "not a directory")])
def test_a_bad_filter_is_bad_usage(postern, flags, cause):
    result = postern.cli("audit", "query", *flags.split())
    assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr


def test_a_flow_is_found_by_its_id(postern, log):
    build, _ = log
    build.add(10, "tunnel", id="x.9", decision="allow", reason="allowed", host="db.test", port=1)
    build.add(70, "progress", id="x.9", bytes_out=10, bytes_in=0)
    assert len(postern.json("audit", "query", "--id", "x.9")) == 2
    build.add(80, "close", id="x.9", bytes_out=25, bytes_in=0)
    found = postern.json("audit", "query", "--id", "x.9")
    assert [record["event"] for record in found] == ["tunnel", "progress", "close"]
    hosts = postern.json("audit", "report", "build")["hosts"]
    assert [host["bytes_out"] for host in hosts if host["host"] == "db.test"] == [25]


def test_directories_merge_by_time_however_long_the_answer(postern):
    flags = []
    for host in ("one", "two"):
        stream = Stream(postern.root / host, host)
        for number in range(600):
            stream.request(1 + number // 7, "a.test", "not_allowed", other_name="b.test")
        flags += ["--dir", postern.root / host]
    found = postern.json("audit", "query", "--host", "a.test", "--host", "b.test", *flags, *flags)
    assert len({record["id"] for record in found}) == len(found) == 1200
    assert [record["time"] for record in found] == sorted(record["time"] for record in found)


def test_the_index_follows_the_files(postern, log):
    build, agent = log
    assert paths(postern) == "abcde"
    build.request(3800, "new.test", path="/f")
    with build.path.open("ab") as file:
        file.write(b'{"v":1,"half a li')
    assert paths(postern) == "abcdef"
    subprocess.run([need("zstd"), "-q", "--rm", agent.path], check=True)
    assert paths(postern, "--host", "cdn.example.com") == "bd"
    build.path.write_bytes(build.path.read_bytes().replace(b"api.example", b"ipa.example"))
    assert paths(postern, "--host", "ipa.example.com") == "a"
    build.path.unlink()
    assert paths(postern) == "bde"
    assert "no session 'build'" in postern.cli("audit", "report", "build").stderr
    (postern.state / "audit/index.sqlite").write_bytes(b"not a database" * 500)
    assert paths(postern) == paths(postern, "--reindex") == "bde"


def test_a_read_only_copy_is_searched_and_left_alone(postern, log):
    directory = postern.state / "audit"
    directory.chmod(0o500)
    assert paths(postern, "--dir", directory, "--decision", "deny") == "cd"
    assert len(list(directory.iterdir())) == 2


def test_queries_that_start_together_agree(postern, log):
    queries = [postern.start("audit", "query", "--json", stdout=subprocess.PIPE) for _ in range(4)]
    assert [len(json.loads(query.communicate()[0])) for query in queries] == [10] * 4


def test_lines_that_are_no_records_are_passed_over_with_a_warning(postern, log):
    with log[0].path.open("ab") as file:
        file.write(b'\n[]\n{"time":"2026-03-01","event":"\x1b[2J"}\n{"time":"soon","event":"x"}\n')
    log[0].request(3800, "new.test", path="/f")
    result = postern.cli("audit", "query", "--json")
    assert len(json.loads(result.stdout)) == 12 and "4 lines could not be read" in result.stderr


def test_tail_follows_old_and_new_streams(postern, log):
    output = postern.root / "tail.txt"
    with output.open("w") as file:
        postern.start("audit", "tail", "-f", "-n", "1", "--label", "team=red", "--event", "request",
                      stdout=file)
    wait_for(lambda: "/c" in output.read_text())
    log[1].request(3800, "other.test", path="/x")
    log[0].request(3801, "old.test", path="/f")
    Stream(postern.state / "audit", "late", 3802, labels={"team": "red"}).request(
        3803, "new.test", "not_allowed", path="/g")
    wait_for(lambda: output.read_text().count("\n") == 3)
    assert sorted(line.split()[1:5] for line in output.read_text().splitlines()) == [
        ["build", "ALLOW", "GET", "old.test:443/f"], ["build", "DENY", "GET", "example.com:443/c"],
        ["late", "DENY", "GET", "new.test:443/g"]]


def test_a_report_of_real_traffic(postern, origins):
    origins("api.test"), origins("asked.test")
    assert postern.run(need("curl"), "-sS", "https://api.test/", allow=["api.test"]).returncode == 0
    proxy = postern.serve(policy={"allow": ["api.test"], "deny": ["no.test"],
                                  "no_approver": "hold"})
    proxy.request("POST", "https://api.test/echo", body="x" * 3000)
    proxy.get("https://api.test/", {"Host": "hidden.test"})
    for _ in range(2):
        proxy.get("http://no.test/")
    held = send(proxy, "asked.test", "GET", "/")
    postern.output("answer", Control(postern).question()["id"], "session")
    held.read_reply()
    assert postern.json("audit", "report")["live"] is True
    proxy.stop()

    report = postern.json("audit", "report", "default")
    assert (report["allowed"], report["denied"], report["live"]) == (2, 3, False)
    assert [(host["host"], host["first_seen"]) for host in report["hosts"]] == [
        ("api.test", False), ("asked.test", True), ("no.test", True)]
    assert 3000 < report["hosts"][0]["bytes_out"] < report["bytes_out"]
    [evasion], [denial], [question] = report["evasions"], report["denials"], report["questions"]
    assert (evasion["reason"], evasion["other_name"]) == ("fronting_host", "hidden.test")
    assert (denial["host"], denial["count"]) == ("no.test", 2)
    assert question["outcome"] == "session" and question["by"].startswith("uid ")
    text = postern.output("audit", "report")
    assert all(part in text for part in ("first time", "fronting_host", question["by"]))


def test_a_report_follows_each_token(postern, log):
    build, _ = log
    build.add(6, "credential", credential="forge", lease="l1", action="mint", outcome="ok")
    build.request(7, "forge.test", close={"lease": "l1"})
    build.add(9, "credential", credential="forge", lease="l1", action="revoke", outcome="ok",
              cause="session_ended")
    [token] = postern.json("audit", "report", build.id)["tokens"]
    assert (token["credential"], token["lease"], token["uses"]) == ("forge", "l1", 1)
    assert [event["action"] for event in token["events"]] == ["mint", "revoke"]
    assert "cause session_ended" in postern.output("audit", "report", "build")


def test_the_sandboxs_text_stays_text(postern):
    nasty = "\x1b]0;x\x07\x9b2J\r\n\u202e"
    stream = Stream(postern.state / "audit", "s" + nasty, labels={nasty: nasty}, program=nasty)
    stream.request(1, nasty, "fronting_sni", path=nasty, method=nasty, detail=nasty)
    stream.add(2, "prompt", question="q", outcome=nasty, by=nasty, **{nasty: 1})
    stream.add(3, "credential", credential=nasty, lease=nasty, action=nasty, detail=nasty)
    for command in (["tail"], ["query"], ["report"], ["export", "--format", "csv"]):
        text = postern.output("audit", *command)
        assert "\\x1b" in text and re.fullmatch(r"([ -~]*\r?\n)+", text), command


def test_csv_has_no_formulas(postern):
    stream = Stream(postern.state / "audit", "s")
    cells = {"=1+1": "'=1+1", "+x": "'+x", "-x": "'-x", "@x": "'@x", " =x": " '=x",
             "\t=x": "\\x09=x", "/a;=x": "/a;'=x", '/a,"b"': '/a,"b"', "/a=b": "/a=b"}
    for text in cells:
        stream.request(1, "a.test", "not_allowed", path=text)
    exported = postern.output("audit", "export", "--format", "csv", "--event", "request")
    rows = list(csv.DictReader(io.StringIO(exported)))
    assert [row["path"] for row in rows] == list(cells.values())
    assert (rows[0]["port"], rows[0]["status"]) == ("443", "")


def test_jsonl_is_the_log_itself(postern, log):
    assert postern.output("audit", "export", "--session", "build") == log[0].path.read_text()


def test_ocsf_has_what_each_class_requires(postern, log):
    log[0].add(6, "dns", host="a.test")
    log[0].add(7, "tunnel", id="t", decision="deny", reason="not_allowed", host="::1", port=22)
    export = ("audit", "export", "--format", "ocsf")
    events = [json.loads(line) for line in postern.output(*export).splitlines()]
    assert {event["type_uid"] for event in events} == {99, 400102, 400105, 400203, 400301}
    for event in events:
        assert event["type_uid"] == event["class_uid"] * 100 + event["activity_id"]
        assert event["category_uid"] == (4 if event["class_uid"] else 0)
        assert event["metadata"]["version"] and event["metadata"]["product"]["name"] == "Postern"
        assert event["time"] > 1.7e12 and "ci=yes" in event["metadata"]["labels"]
        assert not event["class_uid"] or event["src_endpoint"]["hostname"] == "n1"
    [fronting] = [event for event in events if event.get("status_code") == "fronting_host"]
    assert (fronting["severity_id"], fronting["action_id"]) == (4, 2)
    assert fronting["http_request"]["url"]["path"] == "/d"
    assert fronting["unmapped"]["other_name"] == "hidden.test"
    close = json.loads(postern.output(*export, "--event", "close", "--since", stamp(3600)))
    assert close["dst_endpoint"] == {"hostname": "api.example.com", "port": 443, "ip": "192.0.2.1"}
    assert close["traffic"]["bytes_out"] == 5000


def test_ocsf_has_only_the_methods_of_its_list(postern):
    stream = Stream(postern.state / "audit", "build")
    for at, method in enumerate(("PATCH", "PROPFIND", "get")):
        stream.request(at, "a.test", method=method)
    lines = postern.output("audit", "export", "--format", "ocsf", "--event", "request").splitlines()
    assert [(event["http_request"].get("http_method"), event.get("activity_name"))
            for event in map(json.loads, lines)] == [
        ("PATCH", None), (None, "PROPFIND"), (None, "get")]


def test_an_index_that_was_copied_is_not_believed(postern, log):
    everything = postern.json("audit", "query")
    with contextlib.closing(sqlite3.connect(postern.state / "audit/index.sqlite")) as index, index:
        index.execute("DELETE FROM records WHERE path IS NOT NULL")
    assert len(postern.json("audit", "query")) < len(everything)
    copy = shutil.copytree(postern.state / "audit", postern.root / "copy")
    assert postern.json("audit", "query", "--dir", copy) == everything
