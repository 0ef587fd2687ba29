"""However many sessions flood, their sum has a bound and a quiet neighbour is served."""

import contextlib
import os
import select
import threading

import pytest
from support import PATIENCE, need, wait_for
from support.control import Control, send
from support.guests.vsock import create_guest
from support.metrics import samples
from support.protocols import http2
from support.services.origin import echo_bytes
from support.sessions import create
from limits.test_limits import ANY, endless, half_a_handshake, refusal_of, reset_all
from limits.test_limits import served_throughout, slow_head, unread_download, unread_streams
from limits.test_limits import wait_until_served
from limits.test_name_table import POLICY as NAMES, SHARED, echoes, look_up

MIB = 1 << 20
MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")


def gauge(postern, name):
    return samples(postern)[name,]


def make_flooders(postern, count):
    return [create(postern, f"flooder-{number}") for number in range(count)]


def take_all(flooder, take, at_once=1):
    """Until it is refused, and then it sits still. Gives the refusal."""
    for _ in range(400):
        for _ in range(at_once):
            with contextlib.suppress(OSError):
                take(flooder)
        if refusal := refusal_of(flooder):
            return refusal
    pytest.fail("the flood was never refused")


def ask_for_new_names(flooder, count):
    for _ in range(count):
        name = f"n{len(flooder.connections)}.{flooder.session}.test"
        connection = flooder.dial("x")
        with contextlib.suppress(BrokenPipeError):  # a flood may be turned away unread
            connection.send(f"GET http://{name}/ HTTP/1.0\r\n\r\n")


def take_all_look_ups(flooder):
    """Until one has failed, which with a silent resolver is a refusal."""
    replies = select.poll()
    while not replies.poll(10):
        assert len(flooder.connections) < 1000, "the flood was never refused"
        ask_for_new_names(flooder, 10)
        for connection in flooder.connections[-10:]:
            replies.register(connection.socket, select.POLLIN)


def ends_in_a_reset(connection):
    try:
        while connection.read_some():
            pass
    except ConnectionResetError:
        return True
    return False


@pytest.mark.parametrize("workers", [1, 3])
def test_no_number_of_floods_takes_a_neighbours_descriptors(postern, origin, workers):
    origin.listen(7000, echo_bytes)
    neighbour = postern.serve(policy=ANY, daemon={"workers": workers},
                              wrapper=[need("prlimit"), "--nofile=512"])
    tunnel = neighbour.tunnel("api.test", 7000)
    flooders = make_flooders(postern, 24)
    for flooder in flooders:
        assert "its share of the 512" in take_all(flooder, lambda proxy: proxy.dial(), 8)
        assert neighbour.get(origin.url).status == 200
    assert create(postern, "newcomer").get(origin.url).status == 200
    tunnel.send("still here")
    assert tunnel.read(10) == b"still here"
    assert 256 < gauge(postern, "descriptors") < gauge(postern, "descriptors_limit") == 512
    assert not postern.audit(session="default", reason="limit_exceeded")
    wait_for(lambda: any("to make room" in record["detail"] for record
                         in postern.audit(session="flooder-0", reason="limit_exceeded")))


@pytest.mark.parametrize("stall", [slow_head, half_a_handshake, unread_download, unread_streams])
def test_no_number_of_floods_takes_a_neighbours_memory(postern, origin, stall):
    origin.route("/endless", endless)
    neighbour = postern.serve(policy=ANY, daemon={"workers": 2, "memory": "16MiB"})
    flooders = make_flooders(postern, 10)
    with served_throughout(neighbour, origin):
        for flooder in flooders:
            assert "(`daemon.memory`)" in take_all(flooder, stall)
        wait_for(lambda: gauge(postern, "memory_bytes") < 16 * MIB)
    assert gauge(postern, "memory_limit_bytes") == 16 * MIB
    for flooder in flooders:
        reset_all(flooder)
    wait_for(lambda: gauge(postern, "memory_bytes") < MIB)
    wait_until_served(flooders[0])


@pytest.mark.parametrize("workers", [1, 3])
def test_no_number_of_floods_takes_a_neighbours_look_ups(postern, origins, dns, workers):
    origins("api.test", via="dns")
    dns.default = "SILENT"
    neighbour = postern.serve(policy=ANY, daemon={"workers": workers, "memory": "16MiB"})
    assert gauge(postern, "lookups_limit") == 256
    flooders = make_flooders(postern, 24)
    answer, dns.records["api.test"] = dns.records["api.test"], "SILENT"
    waiting = send(neighbour, "api.test")
    wait_for(lambda: ("api.test", "A") in dns.queries)
    for flooder in flooders:
        take_all_look_ups(flooder)
        name = f"beside-{flooder.session}.test"
        dns.records["api.test"] = dns.records[name] = answer
        assert neighbour.get(f"http://{name}/").status == 200
    assert waiting.read_reply().status == 200
    assert gauge(postern, "lookups") <= 256
    # The first had its look-ups before any other, and they were taken back.
    assert "too many other names" in flooders[0].connections[0].read_reply().text
    for flooder in flooders:
        Control(postern).call("DELETE", f"/v1/sessions/{flooder.session}")  # or the stop would wait


def test_a_reload_takes_memory_back_from_the_heaviest_and_the_cut_shows(postern, origin):
    origin.route("/endless", endless)
    origin.listen(7000, echo_bytes)
    neighbour = postern.serve(policy=ANY, daemon={"memory": "1GiB"})
    tunnel = neighbour.tunnel("api.test", 7000)
    flooder = create(postern, "flooder", "--listen", "127.0.0.1:0")
    for _ in range(100):
        flooder.dial().send("GET http://api.test/endless HTTP/1.0\r\n\r\n")
    wait_for(lambda: gauge(postern, "memory_bytes") > 20 * MIB)
    wait_for(lambda: len(origin.requests) == 100)
    assert flooder.connections[-1].read(12) == b"HTTP/1.1 200"
    neighbour.reload(policy=ANY, daemon={"memory": "16MiB"})
    assert "restart" not in neighbour.log.read_text()
    cut = postern.record("close", session="flooder", reason="limit_exceeded")
    assert "to make room" in cut["detail"] and "16 MiB" in cut["detail"]
    wait_for(lambda: gauge(postern, "memory_bytes") < 16 * MIB)
    assert ends_in_a_reset(flooder.connections[-1])
    tunnel.send("still here")
    assert tunnel.read(10) == b"still here"
    reset_all(flooder)


def test_a_tunnel_that_is_taken_back_is_reset_at_both_ends(postern, origin):
    endings = []

    def await_the_end(connection):
        connection.send("hello")
        endings.append(ends_in_a_reset(connection))

    origin.listen(7000, await_the_end)
    postern.serve(policy=ANY, daemon={"workers": 1}, wrapper=[need("prlimit"), "--nofile=256"])
    first, tunnels = create(postern, "first", "--listen", "127.0.0.1:0"), []
    for _ in range(60):
        tunnels.append(first.tunnel("api.test", 7000))
        assert tunnels[-1].read(5) == b"hello"
    for flooder in make_flooders(postern, 4):
        take_all(flooder, lambda proxy: proxy.dial(), 8)
    assert ends_in_a_reset(tunnels[-1])
    assert all(wait_for(lambda: list(endings)))
    reset_all(first)


def still_echoes(tunnel):
    with contextlib.suppress(OSError):
        tunnel.send("?")
        return tunnel.read_some() == b"?"
    return False


def test_idle_http2_origins_go_before_a_tunnel(postern, origins):
    names = [f"n{number}.test" for number in range(40)]
    origins.add(http2.ScriptedOrigin, "h2.test", aliases=names)
    origins("api.test").listen(7000, echo_bytes)
    first = postern.serve(policy=ANY, daemon={"workers": 1},
                          wrapper=[need("prlimit"), "--nofile=160"])
    flooders = make_flooders(postern, 4)
    tunnel = first.tunnel("api.test", 7000)
    for name in names:
        client = http2.connect(first, name)
        assert client.get("/").status == 200
        first.connections[-1].reset()
    for flooder in flooders:
        take_all(flooder, lambda proxy: proxy.dial(), 8)
    postern.record(session="flooder-0", reason="limit_exceeded")
    assert still_echoes(tunnel)
    assert not postern.audit(session="default", reason="limit_exceeded")


def test_quiet_sessions_may_fill_the_room_and_lose_no_more_than_is_needed(postern, origin):
    origin.listen(7000, echo_bytes)
    postern.serve(policy=ANY, daemon={"workers": 1}, wrapper=[need("prlimit"), "--nofile=128"])
    tunnels = []

    def add_session():
        tunnels.append(create(postern, f"quiet-{len(tunnels)}").tunnel("api.test", 7000))
        still_echoes(tunnels[-1])

    for _ in range((128 - int(gauge(postern, "descriptors"))) // 4):  # two are the session's own
        add_session()
    assert all(map(still_echoes, tunnels)) and len(tunnels) > 15
    add_session()
    postern.record(reason="limit_exceeded")
    assert sum(map(still_echoes, tunnels)) >= len(tunnels) - 2


def test_unread_pages_of_postern_internal_stop_at_the_limit(postern):
    postern.env["REAL"] = "made-up-secret-7be1"
    api = {"hosts": ["api.test"], "source": {"type": "env", "name": "REAL"},
           "file": {"path": "~/key", "template": "{}" + "x" * 250_000}}
    proxy = postern.serve(credentials={"api": api}, policy={"credentials": ["api"]},
                          daemon={"session_memory": "8MiB"})
    client = http2.connect(proxy, "postern.internal")
    streams = [client.h2.get_next_available_stream_id() + 2 * number for number in range(90)]
    for stream in streams:  # in one write
        client.h2.send_headers(stream, client.head("/files/api"), end_stream=True)
    client.flush()
    client.until(lambda: all(n in client.streams and client.streams[n].headers for n in streams))
    statuses = [client.streams[stream].status for stream in streams]
    assert set(statuses) == {200, 429} and statuses.count(200) <= 34


def test_a_predecessor_keeps_its_flows_under_its_own_bound(postern, origin):
    origin.route("/endless", endless)
    old = postern.serve(policy=ANY, daemon={"memory": "1GiB"})
    heavy = create(postern, "heavy")
    for _ in range(100):
        unread_download(heavy)
    wait_for(lambda: len(origin.requests) == 100 and gauge(postern, "memory_bytes") > 20 * MIB)
    neighbour = postern.serve(flags=["--takeover"], policy=ANY, daemon={"memory": "16MiB"})
    assert gauge(postern, "memory_limit_bytes") == 16 * MIB
    assert gauge(postern, "memory_bytes") < MIB
    assert neighbour.get(origin.url).status == heavy.get(origin.url).status == 200
    assert len(heavy.connections[99].read(8 * MIB)) == 8 * MIB
    assert not postern.audit(reason="limit_exceeded")
    reset_all(heavy)
    assert old.process.wait(PATIENCE) == 0


def test_a_busy_run_meets_no_limit(postern, origin):
    """Each origin's handler waits for all the others, so that they are open at once."""
    streams, uploads, size = 200, 8, 12 * MIB
    all_open = threading.Barrier(streams + uploads, timeout=4 * PATIENCE)

    def download(request):
        request.start_stream()
        request.send_chunk(bytes(MIB // 4))
        all_open.wait()
        request.end_stream()

    def upload(request):
        all_open.wait()
        request.reply(str(len(request.read_body())))

    origin.route("/down", download)
    origin.route("/up", upload)
    (postern.work / "big").write_bytes(bytes(size))
    curl = f"{need('curl')} -fsS --no-progress-meter --parallel --parallel-max 300"
    result = postern.run(
        "sh", "-c",
        f"{curl} --parallel-immediate -H Expect: -T big 'https://api.test/up?[1-{uploads}]' & "
        f"{curl} 'https://api.test/down?[1-{streams // 2}]' | wc -c >a & "
        f"{curl} --http1.1 --parallel-immediate 'https://api.test/down?[1-{streams // 2}]' "
        "| wc -c >b; wait", allow=["api.test"])
    assert result.stdout == str(size) * uploads, result.stderr
    assert sum(int((postern.work / name).read_text()) for name in "ab") == streams * MIB // 4
    assert not postern.audit(reason="limit_exceeded")


def test_a_body_that_is_held_counts_toward_the_bound(postern, origin):
    proxy = postern.serve(
        allow=[{"host": "api.test", "paths": "/graphql", "graphql": {"mutations": ["a"]}}])
    connection = proxy.https("api.test")
    connection.send("POST /graphql HTTP/1.1\r\nHost: api.test\r\nContent-Type: application/json\r\n"
                    f"Content-Length: {4 * MIB}\r\n\r\n" + " " * (3 * MIB))
    wait_for(lambda: gauge(postern, "memory_bytes") > 3 * MIB)
    connection.reset()
    wait_for(lambda: gauge(postern, "memory_bytes") == 0)
    origin.assert_untouched()


@pytest.mark.parametrize("limit, session, bound", [
    (512 * MIB, MACHINE, 256 * MIB), ("max", 8 * MIB, MACHINE // 4),
    ("max", MACHINE // 4, MACHINE // 8 * 3), ("max", MACHINE, MACHINE // 2)])
def test_the_default_bound_follows_the_cgroup_and_the_machine(postern, limit, session, bound):
    groups = postern.root / "cgroup"
    (groups / "memory").mkdir(parents=True)
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        (groups / file).write_text(f"{limit}\n")
    postern.serve(wrapper=[need("unshare"), "-Urm", "sh", "-c",
                           'mount --bind "$0" /sys/fs/cgroup && exec "$@"', groups],
                  daemon={"session_memory": f"{session >> 10}KiB"})
    assert gauge(postern, "memory_limit_bytes") == bound


def test_a_bound_that_is_too_small_is_an_error(postern):
    result = postern.cli("check", "-c", postern.configure(daemon={"memory": "1MiB"}))
    assert result.returncode != 0 and "at least 16MiB" in result.stderr + result.stdout


def test_sessions_that_keep_the_approver_busy_leave_it_to_a_neighbour(postern, origin):
    hook = {"command": ["sh", "-c", "grep -q flooder && exec sleep 600; echo once"],
            "timeout": "10m"}
    neighbour = postern.serve(hooks={"approver": hook})
    flooders = make_flooders(postern, 5)
    for flooder in flooders:
        ask_for_new_names(flooder, 8)
    Control(postern).questions(40)
    assert neighbour.get(origin.url).status == 200


def test_name_tables_have_a_bound_together_and_leave_room_for_a_neighbours(postern, origins):
    origins("db.test", aliases=["a.tcp.test"]).listen(7000, echo_bytes)
    postern.serve(policy=NAMES, daemon={"memory": "16MiB"})
    long = "x" * 60
    kept = []
    for number in range(3):
        flooder = create_guest(postern, f"flooder-{number}", f"{number}.sock")
        addresses = look_up(flooder, *(f"n{name}.{long}.tcp.test" for name in range(4200)))
        assert addresses[-1] == SHARED
        kept.append(len(set(addresses)))
        assert echoes(flooder, look_up(flooder, "db.test")[0])
    assert kept[0] > kept[1] > kept[2] > 1000
    assert MIB < gauge(postern, "memory_bytes") < 4 * MIB
    neighbour = create_guest(postern)
    assert echoes(neighbour, look_up(neighbour, "a.tcp.test")[0])
