"""The closing list's suggestions for protocols besides plain HTTP work when pasted."""

import json
import shlex

from credentials.test_workspace_secrets import made_up, project
from names.test_records import SERVICE, zone  # noqa: F401
from protocols import test_ssh_git as ssh
from protocols.test_postgres import config, psql, server, untouched  # noqa: F401
from protocols.test_ssh_git import forge  # noqa: F401
from sandbox.test_closing_list import COMMIT, advice, allow, sh
from support import need
from support.credentials import config_with
from support.protocols.websocket import Socket

JSON = "-H 'Content-Type: application/json'"


def post(path, **body):
    return f"c {JSON} -d {shlex.quote(json.dumps(body))} https://api.test{path}; "


def test_ssh(postern, forge):  # noqa: F811
    script = (f"git clone -q {ssh.URL} /tmp/w && cd /tmp/w && {COMMIT} && "
              "git push -q origin @:refs/heads/topic")
    start = "{host: git.test:22, protocol: ssh, git: {repos: [acme/app]"
    fetching = advice(sh(postern, script, **ssh.config(forge)).stderr)
    assert fetching == allow(start + "}}")
    pushing = advice(sh(postern, script, fetching, **ssh.config(forge)).stderr)
    assert pushing == allow(start + ", push: [refs/heads/**]}}")
    assert "topic" not in forge.app.git("branch")
    assert "blocked" not in sh(postern, script, fetching + pushing, **ssh.config(forge)).stderr
    assert "topic" in forge.app.git("branch")


def test_postgres(postern, config, server):  # noqa: F811
    script = psql() + psql("dbname='shop two'")
    with untouched(server):
        flags = advice(sh(postern, script, **config(allow=[])).stderr)
    assert flags == allow("{host: db.test:5432, protocol: postgres, databases: [shop, shop%20two]}")
    assert sh(postern, script, flags, **config(allow=[])).stdout == "app|shop|t\napp|shop two|t\n"


def test_graphql_and_mcp_with_one_row_for_all_that_read_alike(postern, origin):
    script = "".join(post("/graphql", query=f"mutation{{{name}}}") for name in "abcd") + "".join(
        post("/rpc", jsonrpc="2.0", id=1, method="tools/call", params={"name": name})
        for name in ("t0", "t1", "t2", "t3"))
    rules = [{"host": "api.test", "paths": "/graphql", "graphql": {}},
             {"host": "api.test", "paths": "/rpc", "mcp": {}}]
    refused = sh(postern, script, allow=rules).stderr
    origin.assert_untouched()
    assert refused.splitlines()[1:-1] == ["  api.test:443  not_allowed (8 times)"]
    assert advice(refused) == allow(
        "{host: api.test, paths: [/graphql], graphql: {mutations: [a, b, c, d]}}",
        "{host: api.test, paths: [/rpc], mcp: {tools: [t0, t1, t2, t3]}}")
    assert "blocked" not in sh(postern, script, advice(refused), allow=rules).stderr
    assert len(origin.requests) == 8


def test_a_websocket(postern, origin):
    origin.route("/live", Socket.accept)
    script = ("c -m 1 -H 'Connection: Upgrade' -H 'Upgrade: websocket' "
              "-H 'Sec-WebSocket-Version: 13' -H 'Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==' "
              "http://api.test/live")
    flags = advice(sh(postern, script).stderr)
    origin.assert_untouched()
    assert flags == allow("{host: api.test, methods: [GET], paths: [/live], websocket: true}")
    assert sh(postern, script, flags).stdout == "101 "


def test_a_look_up_opens_no_host_for_writing(postern, zone, origins):  # noqa: F811
    need("dig")
    raw = origins("all.test")
    script = (f"dig +short {SERVICE} SRV cluster.db.test TXT all.test MX; "
              "printf '\\1\\2\\3\\4' | curl -s -m 1 telnet://all.test:80")
    refused = sh(postern, script, network=zone.network)
    assert refused.stdout == ""
    raw.assert_untouched()
    flags = advice(refused.stderr)
    assert flags == allow("{host: all.test:80, protocol: tcp}",
                          "{host: cluster.db.test, methods: [GET], paths: [/]}")
    again = sh(postern, script, flags, network=zone.network)
    assert again.stdout.count("shard.db.test") == 2 and "blocked" not in again.stderr
    assert raw.connections


def test_no_line_repeats_a_secret_or_a_credentials_placeholder(postern, origin):
    value = made_up()
    project(postern, {".env": f"JWT_SECRET={value}\n", "notes.txt": value})
    result = sh(postern, """printenv KEY; for host in api.test other.test; do
        c -d x https://$host/$(cat notes.txt); c -d x https://$host/a/$KEY; done""",
                **config_with(postern))
    random_part = result.stdout.split()[0][-32:]
    session = postern.record("session", state="started")["session_id"]
    said = result.stderr + postern.output("audit", "report", session)
    assert "POST /a/postern_placeholder" in result.stderr and "secret_leak" in result.stderr
    assert value not in said and random_part not in said
    assert len(origin.requests) == 1
