"""Logins to a real PostgreSQL, by real clients that hold only a placeholder."""

import contextlib
import json
import queue
import socket
import threading

import pytest
from credentials.test_canary import SEARCH
from credentials.test_sources_vault import CREATE
from credentials.test_workspace_secrets import answering, project
from support import PATIENCE, PYTHON, need_module, wait_for
from support.control import HOLD, Control
from support.protocols import postgres as pg
from support.protocols.wire import Connection
from support.services.origins import unused_address
from support.services.pki import Authority
from support.services.servers import Postgres, Vault
from support.sessions import create
from support.shell import sh

PASSWORD = "Zq7made:up/4f1c9a77e2b05d38"
IN_URL = PASSWORD.replace(":", "%3A").replace("/", "%2F")
UNPREPARED = "I\u00adX\u00a0\u2168-made-up"
DB = "db.test:5432"
RULE = {"host": DB, "protocol": "postgres"}
HBA = """host all by_md5 all md5
host all in_clear all password
host replication all all scram-sha-256
host all all all scram-sha-256
"""
WHO = ("select current_user, current_database(), ssl from pg_stat_ssl "
       "where pid = pg_backend_pid()")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("postgres")
    pki, address = Authority(directory / "pki"), unused_address()
    with contextlib.closing(Postgres(directory, address, pki.issue("db.test", "other.test"),
                                     HBA)) as made:
        made.sql(f"""create role app login replication password '{PASSWORD}';
            create role in_clear login password '{PASSWORD}';
            create role unicode login password '{UNPREPARED}';
            create role own login password 'its-own';
            set password_encryption = md5; create role by_md5 login password '{PASSWORD}';
            create database shop; create database payroll; create database "shop two";""")
        made.pki = pki
        made.network = {
            "hosts": dict.fromkeys(["db.test", "other.test", "unnamed.test"], address),
            "private": [address], "ca_file": str(pki.certificate_file)}
        yield made


@pytest.fixture
def config(postern, server):
    def make(allow=(RULE,), password=PASSWORD, policy={}, **credential):
        postern.env["REAL"] = password
        keys = {"hosts": [DB], "user": "app", "env": "PGPASSWORD",
                "source": {"type": "env", "name": "REAL"}} | credential
        return {"policy": {"allow": list(allow), "credentials": ["db"], **policy},
                "credentials": {"db": {k: v for k, v in keys.items() if v is not None}},
                "network": server.network}

    return make


@contextlib.contextmanager
def untouched(server):
    before = server.connections()
    yield
    assert server.connections() == before


def psql(words="", query=WHO, host="db.test"):
    """A line of a script, which prints the rows or the error."""
    return f'psql -XAtw "host={host} user=app dbname=shop {words}" -c "{query}" 2>&1 || true\n'


def connect(proxy, *words, minor=0, tls=True, password=None):
    """Logs in through CONNECT, and gives the connection and the messages."""
    connection = proxy.tunnel("db.test", 5432)
    if tls:
        connection.send(pg.SSL_REQUEST)
        assert connection.read(1) == b"S"
        connection.start_tls("db.test", proxy.ca_file)
    connection.send(pg.startup(*words or ("user", "app", "database", "shop"), minor=minor))
    return connection, pg.log_in(connection, password or proxy.env["PGPASSWORD"])


def test_psql_logs_in_with_a_placeholder(postern, config):
    modes = ["sslmode=disable", "", "sslmode=verify-full channel_binding=require", "user=anyone"]
    result = sh(postern, "".join(map(psql, modes)), **config(allow=[DB]))
    assert result.stdout == "app|shop|t\n" * 4
    records = postern.audit("request")
    assert [(r["decision"], r["protocol"], r["actions"], r["credential"]) for r in records] == [
        ("allow", "postgres", "database shop", "db")] * 4
    assert [(r.get("reason"), r["bytes_in"] > 0) for r in postern.audit("close")] == [
        (None, True)] * 4
    assert PASSWORD not in json.dumps(postern.audit())


@pytest.mark.parametrize("user, password", [
    ("by_md5", PASSWORD), ("in_clear", PASSWORD), ("unicode", UNPREPARED)])
def test_other_logins_to_the_server(postern, config, user, password):
    assert sh(postern, psql(), **config(user=user, password=password)).stdout == f"{user}|shop|t\n"


DRIVERS = """
import asyncio, asyncpg, psycopg2, threading
connection = psycopg2.connect("host=db.test user=app dbname=shop sslmode=verify-full")
cursor = connection.cursor()
cursor.execute("select pg_backend_pid(), md5(%s), repeat('x', 3000000)", ["y" * 3000000])
pid, _, text = cursor.fetchone()
print(pid == connection.get_backend_pid(), len(text))

def cancel_until(done):
    while not done.wait(0.2):
        connection.cancel()

done = threading.Event()
threading.Thread(target=cancel_until, args=[done]).start()
try:
    cursor.execute("select pg_sleep(25)")
except psycopg2.errors.QueryCanceled:
    print("cancelled")
done.set()

async def main():
    other = await asyncpg.connect("postgres://app@db.test/shop?sslmode=verify-full")
    try:
        await other.execute("select pg_sleep(25)", timeout=0.5)
    except asyncio.TimeoutError:
        print(await other.fetchval("select current_user", timeout=10))
    await other.close()

asyncio.run(main())
"""


def test_drivers_query_and_cancel(postern, config):
    need_module("psycopg2", "python3-psycopg2")
    need_module("asyncpg", "python3-asyncpg")
    result = postern.run(PYTHON, "-c", DRIVERS, **config())
    assert result.stdout == "True 3000000\ncancelled\napp\n", result.stderr
    assert postern.audit("request", method="CANCEL", decision="allow", actions="database shop")


def test_the_sandbox_cannot_find_the_password(postern, config, server, origin, pki):
    postern.unprivileged()
    project(postern, {".env": f"DATABASE_URL=postgres://app:{IN_URL}@other.test/shop\n",
                      "decoy.txt": "made-up-decoy-41"})
    settings = config(allow=[RULE, "other.test:5432", "api.test"])
    network = settings["network"]
    settings["network"] = network | {"hosts": network["hosts"] | {"api.test": origin.address},
                                     "private": [*network["private"], origin.address]}
    roots = postern.root / "roots.pem"
    roots.write_text(server.pki.certificate_file.read_text() + pki.certificate_file.read_text())
    settings["network"]["ca_file"] = roots
    script = psql() + '. ./.env; psql -XAt "$DATABASE_URL" -c "select 1"; exec "$@"'
    result = postern.run("sh", "-c", script, "-", PYTHON, "-c", SEARCH,
                         PASSWORD[-16:][::-1], "made-up-decoy-41"[::-1],
                         flags=["--env", "KEY=none"], **settings)
    first, second, found = result.stdout.split("\n", 2)
    assert (first, second) == ("app|shop|t", "1")
    assert "decoy.txt" in found and PASSWORD[-16:][::-1] not in found


def test_rows_and_errors_do_not_repeat_the_password(postern, config):
    spelt = f"'{PASSWORD[:9]}' || '{PASSWORD[9:]}'"
    script = psql(query=f"select repeat({spelt}, 20000)") + psql(query=f"select ({spelt})::int")
    rows, error = sh(postern, script, **config()).stdout.split("\n", 1)
    assert rows == "*" * len(PASSWORD) * 20000 and f'"{"*" * len(PASSWORD)}"' in error


def test_the_logins_parameters_do_not_repeat_the_password(postern, config, server):
    server.sql(f"alter role app in database postgres set application_name = '{PASSWORD}'")
    proxy = postern.serve(**config())
    connection = proxy.tunnel("db.test", 5432)
    connection.send(pg.startup("user", "app", "database", "postgres"))
    received, read = [], connection.read
    connection.read = lambda count: received.append(read(count)) or received[-1]
    assert b"Z" in pg.log_in(connection, proxy.env["PGPASSWORD"])
    assert b"application_name\0" + b"*" * len(PASSWORD) + b"\0" in b"".join(received)


def test_refusals_are_printed_and_reach_no_server(postern, config, server):
    allow = [{"host": DB, "databases": ["shop*", "pay*"]}, {**RULE, "host": "other.test:5432"}]
    policy = {"deny": [{"host": DB, "databases": ["payroll"]}], "unlisted": "deny"}
    cases = [
        (psql("password=guess"), "foreign_credential"),
        (psql("user=own password=its-own sslmode=disable"), "foreign_credential"),
        (psql(host="other.test"), "credential_misuse"),
        (psql("dbname=payroll"), "denied_by_rule"),
        (psql("dbname=postgres"), "databases: [postgres]"),
        (psql("replication=database"), "denied_by_rule"),
        (psql("dbname=shop" + "p" * 60), "at most 63 bytes"),
        (psql("options=endpoint=elsewhere"), "fronting_host"),
        (psql("options='-D /'"), "only settings"),
        (psql("sslmode=require", host="unnamed.test"), "not_allowed: no rule allows unnamed.test"),
        (psql("sslmode=disable", host="unnamed.test"), "not_allowed: no rule allows unnamed.test")]
    with untouched(server):
        result = sh(postern, "echo ---\n".join(line for line, _ in cases),
                    **config(allow=allow, policy=policy))
    for printed, (_, expected) in zip(result.stdout.split("---\n"), cases, strict=True):
        assert "FATAL:  Postern" in printed and expected in printed
    assert not postern.audit(decision="allow") and not postern.audit("credential", action="mint")
    assert postern.record("request", reason="denied_by_rule")["protocol"] == "postgres"


def test_rules_name_databases(postern, config):
    rules = config(allow=[{"host": DB, "databases": ["shop%20t*"]}])
    script = psql("dbname='shop two' options='-c search_path=a --work_mem=5MB'",
                  "select current_database(), current_setting('work_mem')") + psql()
    allowed, refused = sh(postern, script, **rules).stdout.split("\n", 1)
    assert allowed == "shop two|5MB" and "no rule allows `database shop`" in refused

    def explain(database):
        return json.loads(postern.cli("explain", "--json", "-c", postern.config_file,
                                      f"postgres://db.test/{database}").stdout)

    assert explain("shop%20two")["credentials"] == ["db"] and explain("shop")["decision"] == "deny"
    assert 'protocol: postgres, databases: [shop%20two]' in postern.output(
        "learn", "-c", postern.config_file)
    replay = postern.cli("audit", "replay", "--policy", postern.configure(**config()))
    assert "database shop" in replay.stdout and "two" not in replay.stdout


def test_a_question_names_the_database_and_once_covers_its_cancel(postern, config, server):
    proxy = postern.serve(**config(policy={"ask": [{"host": DB, "databases": ["pay*"]}], **HOLD}))
    assert b"Z" in connect(proxy)[1]
    control, logins = Control(postern), queue.Queue()
    with untouched(server):
        threading.Thread(target=lambda: logins.put(connect(proxy, "user", "payroll"))).start()
        question = control.question()
    assert question["actions"] == "database payroll"
    assert question["rule"] == "{host: db.test:5432, protocol: postgres, databases: [payroll]}"
    postern.output("answer", question["id"], "once")
    connection, seen = logins.get(timeout=PATIENCE)
    connection.send(pg.message(b"Q", b"select current_database()\0"))
    assert pg.read_until(connection)[b"D"].endswith(b"payroll")
    canceller = proxy.tunnel("db.test", 5432)
    canceller.send(pg.cancel(seen[b"K"]))
    assert proxy.record("request", method="CANCEL")["reason"] == "approved"


def test_a_login_takes_no_read_only_answer(postern, config, server):
    policy = {"ask": [{"host": DB, "databases": ["*"]}], **HOLD}
    proxy, logins = postern.serve(**config(policy=policy)), queue.Queue()
    with untouched(server):
        threading.Thread(target=lambda: logins.put(connect(proxy)), daemon=True).start()
        question = Control(postern).question()
        refused = postern.cli("answer", question["id"], "session", "--read-only")
        assert refused.returncode and "PostgreSQL or SSH login" in refused.stderr
    postern.output("answer", question["id"], "session")
    assert b"Z" in logins.get(timeout=PATIENCE)[1]


def test_a_hooks_read_only_answer_refuses_the_login(postern, config, server):
    hook = {"command": ["echo", '{"answer": "session", "read_only": true}']}
    with untouched(server):
        result = sh(postern, psql(), hooks={"approver": hook},
                    **config(policy={"ask": [{"host": DB, "databases": ["*"]}]}))
    assert "prompt_denied" in result.stdout and "PostgreSQL or SSH login" in result.stderr


def test_a_cancel_key_is_the_sessions_own(postern, config, server):
    proxy = postern.serve(**config())
    connection, seen = connect(proxy, "user", "app", "database", "shop", "_pq_.x", "1", minor=9)
    assert seen[b"v"] == b"\0\3\0\2\0\0\0\1_pq_.x\0" and len(seen[b"K"]) == 36
    connection.send(pg.message(b"Q", b"select pg_sleep(25)\0"))
    wait_for(lambda: server.sql("select 1 from pg_stat_activity where wait_event = 'PgSleep' "
                                f"and pid = {int.from_bytes(seen[b'K'][:4], 'big')}"))

    def cancel_through(exit):
        canceller = exit.tunnel("db.test", 5432)
        canceller.send(pg.cancel(seen[b"K"]))
        assert canceller.read_to_end() == b""

    with untouched(server):
        cancel_through(create(postern, "other"))
    assert proxy.record("request", method="CANCEL", session="other")["decision"] == "deny"
    cancel_through(proxy)
    assert b"C57014" in pg.read_until(connection)[b"E"]


def test_odd_greetings(postern, config, server):
    proxy = postern.serve(**config())
    with untouched(server):
        for sent, expected in [
                (pg.SSL_REQUEST + pg.startup("user", "app"), b"sent more behind"),
                (pg.startup("user", "app", "database", "a", "Database", "b"), b"twice"),
                (pg.startup("database", "shop"), b"no user"),
                (b"GET / HTTP/1.1\r\n\r\n", b"protocol_mismatch")]:
            connection = proxy.tunnel("db.test", 5432)
            connection.send(sent)
            assert expected in pg.read_until(connection)[b"E"]
        connection = proxy.tunnel("db.test", 5432)
        connection.send(pg.SSL_REQUEST)
        assert connection.read(1) == b"S"
        connection.start_tls("other.test", proxy.ca_file).send(pg.startup("user", "app"))
        assert b"fronting_sni" in pg.read_until(connection)[b"E"]

    declined, _ = proxy.socks("db.test", 5432)
    declined.send(pg.GSS_REQUEST)
    assert declined.read(1) == b"N"
    direct = proxy.tunnel("db.test", 5432).start_tls("db.test", proxy.ca_file, ["postgresql"])
    for connection in (declined, direct):
        connection.send(pg.startup("user", "shop"))
        assert b"Z" in pg.log_in(connection, proxy.env["PGPASSWORD"])


@pytest.mark.parametrize("change", ["deny", "credential", "freeze"])
def test_taking_away_closes_the_connection(postern, config, server, change):
    proxy = postern.serve(**config())
    placeholder = proxy.env["PGPASSWORD"]
    connection, _ = connect(proxy)
    if change == "freeze":
        postern.output("session", "freeze", "default")
    else:
        proxy.reload(**config(policy={"deny": [{"host": DB, "databases": ["shop"]}]}
                              if change == "deny" else {"credentials": []}))
    assert proxy.record("close")["reason"] in ("revoked", "frozen")
    with contextlib.suppress(OSError):
        assert connection.read_some() == b""
    if change == "credential":
        with untouched(server):
            for password, reason in (("its-own", b"foreign_"), (placeholder, b"_unavailable")):
                other = proxy.tunnel("db.test", 5432)
                other.send(pg.startup("user", "own") + pg.message(b"p", password.encode() + b"\0"))
                assert reason in pg.read_until(other)[b"E"]


def test_a_tenants_credential_with_a_ttl(postern, server):
    postern.serve(network=server.network)
    registered = Control(postern).call("PUT", "/v1/tenants/red/credentials/db", {
        "hosts": [DB], "user": "app", "env": "PGPASSWORD", "ttl": "3s",
        "source": {"type": "value", "value": PASSWORD}})
    assert registered.status == 200, registered
    session = create(postern, "a", "--tenant", "red", policy={"allow": [DB], "credentials": ["db"]})
    assert session.env["PGSSLROOTCERT"] == session.env["SSL_CERT_FILE"]
    assert b"Z" in connect(session)[1]
    assert session.record("close")["reason"] == "revoked"
    with untouched(server):
        assert b"credential_unavailable" in connect(session)[1][b"E"]


def test_a_budget_counts_queries(postern, config):
    proxy = postern.serve(**config(policy={"budget": {"upload": 2000}}))
    connect(proxy)[0].send(pg.message(b"Q", b" " * 3000 + b"\0"))
    assert proxy.record("close")["reason"] == "budget_exceeded"


def test_a_client_with_its_own_password(postern, server):
    allow = [{"host": DB, "databases": ["shop"]}, {"host": "other.test:5432", "protocol": "tcp"}]
    script = psql("user=own password=its-own") + psql("user=own password=wrong")
    right, wrong = sh(postern, script, allow=allow, network=server.network).stdout.split("\n", 1)
    assert right == "own|shop|t" and 'password authentication failed for user "own"' in wrong


def test_a_tunnel_to_a_database_is_left_alone(postern, server):
    result = sh(postern, psql("user=own password=its-own sslmode=require channel_binding=require"),
                allow=[{"host": DB, "protocol": "tcp"}], network=server.network)
    assert result.stdout == "own|shop|t\n"
    assert postern.record("tunnel")["protocol"] == "tcp"


@pytest.mark.parametrize("cause", ["file", "rule"])
def test_another_login_does_not_take_tls_from_a_tunnel(postern, server, cause):
    allow = [{"host": DB, "protocol": "tcp"}]
    if cause == "file":
        project(postern, {".env": URL.replace("db.test", "other.test")})
    else:
        allow.append({**RULE, "host": "other.test:5432"})
    script = "".join(psql("user=own password=its-own " + mode) for mode in ("sslmode=require", ""))
    assert sh(postern, script, allow=allow, network=server.network).stdout == "own|shop|t\n" * 2
    assert "PGSSLROOTCERT" not in postern.serve(allow=allow).env


@pytest.mark.parametrize("query, allow, is_set", [
    ("", [DB], False),
    ("?sslmode=verify-ca", [DB], True),
    ("", [RULE, {"host": DB, "protocol": "tcp"}], True),
    ("", [RULE, {"host": "a.test:22", "protocol": "tcp"}, {"host": "b.test", "protocol": "tls"}],
     True),
    ("", [RULE, {"host": "a.test:6432", "protocol": "tls"}], False)])
def test_when_libpq_is_given_the_ca(postern, query, allow, is_set):
    project(postern, {".env": f"DATABASE_URL=postgres://app:{IN_URL}@db.test/shop{query}\n"})
    assert sh(postern, 'echo "${PGSSLROOTCERT+set}"', allow=allow).stdout == "set" * is_set + "\n"


def test_the_server_is_verified_unless_the_credential_says_plaintext(postern, config):
    hosts = [DB, "unnamed.test:5432"]
    result = sh(postern, psql(host="unnamed.test"), **config(allow=hosts, hosts=hosts))
    assert "origin_tls_failed" in result.stdout and "hostname mismatch" in result.stdout
    plain = psql("sslmode=disable")
    assert sh(postern, plain + psql(), **config(plaintext=True)).stdout == (
        "app|shop|f\napp|shop|t\n")
    for user in ("by_md5", "in_clear"):
        assert "only over TLS" in sh(postern, plain, **config(plaintext=True, user=user)).stdout


def scram_until_proof(connection, iterations=4096):
    connection.send(pg.authentication(10, b"SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0"))
    first = pg.read_message(connection)[1]
    assert first.startswith(b"SCRAM-SHA-256-PLUS\0") and b"p=tls-server-end-point,," in first
    connection.send(pg.authentication(
        11, b"r=%sx,s=c2FsdA==,i=%d" % (first.partition(b",r=")[2], iterations)))


def after_proof(reply):
    def act(connection):
        scram_until_proof(connection)
        pg.read_message(connection)
        connection.send(reply + pg.message(b"Z", b"I"))

    return act


def echo_password(connection):
    connection.send(pg.authentication(3))
    password = pg.read_message(connection)[1]
    connection.send(pg.message(b"E", b"SFATAL\0C28P01\0Mnot " + password + b"\0"))


@pytest.mark.parametrize("reply, act, expected", [
    (b"N", None, b"offers no TLS"),
    (b"S" + pg.authentication(0), None, b"origin_tls_failed"),
    (b"S", lambda connection: scram_until_proof(connection, 2**31), b"iterations"),
    (b"S", after_proof(pg.authentication(0)), b"left out a step"),
    (b"S", after_proof(pg.authentication(3)), b"left out a step"),
    (b"S", after_proof(pg.authentication(12, b"v=AAAA") + pg.authentication(0)), b"is wrong"),
    (b"S", lambda connection: connection.send(pg.authentication(7)), b"a method other than"),
    (b"S", echo_password, b"Mnot " + b"*" * len(PASSWORD) + b"\0")])
def test_a_server_that_misbehaves(postern, config, server, reply, act, expected):
    address, rest = unused_address(), queue.Queue()

    def serve(listener):
        with listener.accept()[0] as sock:
            assert sock.recv(8) == pg.SSL_REQUEST
            sock.sendall(reply)
            if act:
                sock = server.pki.issue("db.test").server_context().wrap_socket(sock, True)
            with Connection(sock) as connection:
                if act:
                    pg.read_greeting(connection)
                    act(connection)
                try:
                    rest.put(connection.read_some())
                except OSError:
                    rest.put(b"")

    with socket.create_server((address, 5432)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        network = server.network | {"hosts": {"db.test": address}, "private": [address]}
        client, seen = connect(postern.serve(**config() | {"network": network}))
        client.close()
        assert expected in seen[b"E"] and rest.get(timeout=PATIENCE) == b""
    postern.record("close")
    assert PASSWORD not in json.dumps(postern.audit())


URL = (f"DATABASE_URL='postgres://app:{IN_URL}@db.test/shop"
       "?sslmode=verify-full&channel_binding=require'\n")
BY_URL = f'. ./.env; psql -XAtw "$DATABASE_URL" -c "{WHO}" 2>&1 || true\n'


@pytest.mark.parametrize("allowed", [DB, RULE, None])
def test_a_database_url_works_once_its_host_is_allowed(postern, server, allowed):
    project(postern, {".env": URL})
    hooks, asked = answering(postern, "session")
    result = sh(postern, BY_URL + "cat .env", allow=[allowed] if allowed else [],
                network=server.network, hooks=hooks)
    assert result.stdout.startswith("app|shop|t\n") and PASSWORD[-16:] not in result.stdout
    assert [q["rule"] for q in asked()] == (
        [] if allowed else ["{host: db.test:5432, protocol: postgres}"])
    assert postern.record("request")["credential"].startswith("workspace:DATABASE_URL:")


@pytest.mark.parametrize("name, text, prelude", [
    (".env", f"PGHOST=db.test\nPGUSER=app\nPGPASSWORD={PASSWORD}\n", "set -a; . ./.env; "),
    (".pgpass", "db.test:5432:*:app:" + PASSWORD.replace(":", "\\:") + "\n",
     "cp .pgpass ~/pass; chmod 600 ~/pass; export PGPASSFILE=~/pass; ")])
def test_other_files_that_name_a_login(postern, server, name, text, prelude):
    project(postern, {name: text})
    result = sh(postern, prelude + psql() + f"cat {name}", allow=[DB], network=server.network)
    assert result.stdout.startswith("app|shop|t\n") and PASSWORD[-16:] not in result.stdout


def test_a_files_password_goes_only_where_the_user_wrote(postern, server):
    project(postern, {".env": URL, "notes.txt": IN_URL})
    rules = {"allow": [RULE, {**RULE, "host": "other.test:5432"}], "network": server.network}
    # In one step, since a line that comes after the file was replaced would be held back.
    sh(postern, 'mkdir a; echo "B=postgres://app:$(cat notes.txt)@other.test/shop" >a/new\n'
                "echo C=postgres://own:Zq7planted4f1c9a77@db.test/shop >>a/new; mv a/new a/.env")
    with untouched(server):
        result = sh(postern, """. ./.env; . a/.env; A=${DATABASE_URL%&*}
            for url in "$A&host=other.test" "$A&user=postgres" "$B" "$C"; do
              psql -Xw "$url" -c "select 1" 2>&1 || true; done""", **rules)
        assert "--allow '{host: db.test:5432, protocol: postgres}'" in sh(
            postern, BY_URL, policy={"unlisted": "deny"}, network=server.network).stdout
    assert [r["reason"] for r in postern.audit("request")] == (
        ["credential_misuse"] * 3 + ["credential_unavailable"]), result.stdout


def test_a_files_login_is_foreign_at_a_credentials_host(postern, config, server):
    server.sql("create role boss login superuser password 'Zq7boss4f1c9a77e2b0'")
    project(postern, {".env": "DATABASE_URL=postgres://boss:Zq7boss4f1c9a77e2b0@db.test/shop\n"})
    with untouched(server):
        assert "foreign_credential" in sh(postern, BY_URL, **config()).stdout
    assert sh(postern, psql(), **config()).stdout == "app|shop|t\n"


def test_each_session_gets_a_role_from_vault(postern, config, server, tmp_path):
    with contextlib.closing(Vault(tmp_path)) as vault:
        vault("sys/mounts/db", type="database")
        vault("db/config/pg", plugin_name="postgresql-database-plugin", allowed_roles="*",
              connection_url=f"postgresql://postgres:made-up@{server.address}/postgres")
        vault("db/roles/agent", db_name="pg", default_ttl=6, max_ttl=600,
              creation_statements=CREATE)
        first = postern.serve(**config(password="root", user=None, protocol="postgres", source={
            "type": "vault", "url": vault.url, "token": {"type": "env", "name": "REAL"},
            "path": "db/creds/agent", "field": ["username", "password"]}))
        second = create(postern, "second")

        def role_of(proxy):
            connection, _ = connect(proxy)
            connection.send(pg.message(b"Q", b"select current_user\0"))
            return pg.read_until(connection)[b"D"][6:].decode()

        def roles():
            return set(server.sql("select rolname from pg_roles where rolname like 'v-%'").split())

        mine, theirs = role_of(first), role_of(second)
        assert mine != theirs and roles() == {mine, theirs}
        first.record("credential", action="refresh", session="default")
        assert role_of(first) == mine
        postern.output("session", "end", "second")
        wait_for(lambda: roles() == {mine}, "the ended session's role to go")
        first.stop()
        wait_for(lambda: not roles(), "the last role to go")


@pytest.mark.parametrize("text, expected", [
    ("policy: {allow: [{host: db.test, databases: [a]}]}", "needs a port"),
    ("policy: {allow: [{host: db.test:1, databases: []}]}", "is empty"),
    ("policy: {allow: [{host: db.test:1, databases: [a b]}]}", "not one database"),
    ("policy: {allow: [{host: db.test:1, protocol: tcp, databases: [a]}]}", "protocol: postgres"),
    ("policy: {deny: [{host: db.test:1, methods: [GET], databases: [a]}]}", "means nothing"),
    ("credentials: {a: {hosts: [db.test], user: a, source: {type: env, name: A}}}", "a port")])
def test_bad_config(postern, text, expected):
    postern.config_file.write_text(f"version: 1\n{text}\n")
    result = postern.cli("check", "-c", postern.config_file)
    assert result.returncode and ":2: " in result.stderr and expected in result.stderr


def test_a_ceiling_bounds_the_databases(postern, config, server):
    rules = config() | {"ceiling": [{"host": DB, "databases": ["shop"]}]}
    with untouched(server):
        assert "above_ceiling" in sh(postern, psql("dbname=payroll"), **rules).stdout
    assert sh(postern, psql(), **rules).stdout == "app|shop|t\n"
