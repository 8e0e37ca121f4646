"""Plays each hostile case through a fresh proxy whose memory the kernel limits, without rules and with them."""

import contextlib
import resource
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .hostile_cases import CASES, Case, Traffic
from .messages import GET
from .rig import Argument, Rig, output, table
from .servers import DOWNLOAD_MB, MEMORY_CAP_MIB, Proxy, capped, tunnel, wait_for, web_origin

PEAK_MIB, TIME_CAP, CONNECTIONS = 256, 30, 5000

#: A peer that has heard nothing for this many seconds takes the other's turn to be over.
QUIET_SECONDS = 0.5

#: With rules, a peer gives up after sending for this many seconds. The proxy reads no faster than the rules run, and a
#: million messages would take them minutes.
TURN_SECONDS = 8

EDIT_ALL = ["--rule", "dir:up => .edited = 1", "--rule", "dir:down => .edited = 1"]

#: Plays one case, given the origin's listener, the proxy, and whether that has rules.
Play = Callable[[socket.socket, Proxy, bool], None]


@dataclass
class Outcome:
    summary: str
    note: str
    has_passed: bool


def exchange(origin: socket.socket, proxy: Proxy, up: bytes, down: bytes) -> None:
    """Both must arrive unchanged."""

    def play(connection: socket.socket, send: bytes, expect: bytes, sends_first: bool) -> None:
        with connection:
            connection.settimeout(TIME_CAP)
            if sends_first:
                connection.sendall(send)
            arrived.append(connection.makefile("rb").read(len(expect)) == expect)
            if not sends_first:
                connection.sendall(send)

    arrived: list[bool] = []
    client = tunnel(origin, proxy)
    server = threading.Thread(target=play, args=[origin.accept()[0], down, up, False])
    server.start()
    play(client, up, down, True)
    server.join()
    assert arrived == [True, True], "the traffic was changed or cut"


def exchange_anyhow(origin: socket.socket, proxy: Proxy, up: bytes, down: bytes) -> None:
    """For a proxy with rules, which may change the traffic, answer by itself, or cut the connection."""

    last_heard = time.perf_counter()

    def discard(connection: socket.socket) -> None:
        nonlocal last_heard
        with contextlib.suppress(OSError):
            while connection.recv(1 << 20):
                last_heard = time.perf_counter()

    with tunnel(origin, proxy) as client, origin.accept()[0] as server:
        for connection in (client, server):
            connection.settimeout(TIME_CAP)
            threading.Thread(target=discard, args=[connection], daemon=True).start()
        for connection, traffic in ((client, up), (server, down)):
            rest, deadline = memoryview(traffic), time.perf_counter() + TURN_SECONDS
            with contextlib.suppress(ConnectionError):
                while rest and time.perf_counter() < deadline:
                    if select.select([], [connection], [], 0.1)[1]:
                        rest = rest[connection.send(rest) :]
            last_heard = time.perf_counter()
            while time.perf_counter() < min(last_heard + QUIET_SECONDS, deadline):
                time.sleep(0.05)
        for connection in (client, server):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def never_read(origin: socket.socket, proxy: Proxy, _: bool) -> None:
    """The server must be made to wait."""
    with tunnel(origin, proxy) as connection, origin.accept()[0] as server:
        connection.sendall(GET)
        server.recv(len(GET), socket.MSG_WAITALL)
        server.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        server.settimeout(2)
        with contextlib.suppress(TimeoutError):
            for _block in range(1000):
                server.sendall(bytes(1 << 20))
            raise AssertionError("the proxy took 1 GiB that nobody read")


def crowd(origin: socket.socket, proxy: Proxy, _: bool) -> None:
    """Twice as many as the limit, which say nothing. One that came before them must go on."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tunnel(origin, proxy) as connection, origin.accept()[0] as server, contextlib.ExitStack() as others:
        last = [others.enter_context(wait_for(proxy.port)) for _client in range(2 * CONNECTIONS)][-1]
        assert last.recv(1) == b""
        connection.sendall(GET)
        assert server.recv(len(GET), socket.MSG_WAITALL) == GET
    # The proxy has to notice that they left before it has room for another.
    time.sleep(1)


def long_stream(_origin: socket.socket, proxy: Proxy, _: bool) -> None:
    """Between nginx and curl, which keep to flow control, so that a proxy with rules has no cause to cut it."""
    curl = ["curl", "-sSk", "--http2", "-o", "/dev/null", "-w", "%{http_version} %{size_download}"]
    with web_origin(proxy.rig, http2=True) as (proxy.origin, _plain):
        assert output(*curl, *proxy.target("/large")) == f"2 {proxy.rig.scaled(DOWNLOAD_MB) * 10**6}"


def attempt(rig: Rig, case: Case | None, play: Play, has_rules: bool) -> Outcome:
    flags: list[Argument] = ["--max-connections", CONNECTIONS, *(EDIT_ALL if has_rules else [])]
    if case and case.profile:
        (rig.scratch / "hostile.toml").write_text(case.profile)
        flags += ["--profile", rig.scratch / "hostile.toml"]
    faults: list[str] = []
    with (
        socket.create_server(("127.0.0.1", 0)) as origin,
        Proxy(rig, "shadowtap", 0, flags=flags, cap_mib=MEMORY_CAP_MIB) as proxy,
    ):
        origin.settimeout(TIME_CAP)
        start = time.perf_counter()
        try:
            play(origin, proxy, has_rules)
            # It must still relay, and store what it relays.
            exchange(origin, proxy, GET.replace(b"/", b"/afterwards", 1), b"HTTP/1.1 204 No Content\r\n\r\n")
        except (AssertionError, OSError, subprocess.CalledProcessError) as error:
            faults.append(repr(error))
        peak = proxy.stop_and_watch(TIME_CAP)
    seconds = time.perf_counter() - start

    if proxy.process.returncode != 0:
        faults.append(f"it exited with {proxy.process.returncode}")
    if peak > PEAK_MIB:
        faults.append("it took too much memory")
    if seconds > TIME_CAP:
        faults.append("it took too long")
    for query, count in [
        ("afterwards kind:request", 1),
        *([case.stored] if case and case.stored and not has_rules else []),
    ]:
        if (stored := rig.records(proxy.stored, query)) != count:
            faults.append(f"{stored} of {count} are stored: {query}")
    noted = [*rig.ours(proxy.stored), "search", "note:* not name:upstream*", "--limit", 1, "--jq", ".notes[0]"]
    note = subprocess.run(list(map(str, noted)), stdout=subprocess.PIPE, text=True, check=False).stdout
    summary = f"{peak:.0f} MiB, {seconds:.1f} s" + "".join(f"; FAILED: {fault}" for fault in faults)
    return Outcome(summary, note.strip().strip('"'), not faults)


def require_cap() -> None:
    """Fails unless the cap refuses an allocation past it."""
    greedy = [*capped(MEMORY_CAP_MIB), sys.executable, "-c", f"bytearray({MEMORY_CAP_MIB} << 20)"]
    if "MemoryError" not in subprocess.run(list(map(str, greedy)), capture_output=True, text=True, check=False).stderr:
        raise SystemExit("this kernel does not enforce a limit on a process's data")


def play_traffic(traffic: Traffic) -> Play:
    return lambda origin, proxy, has_rules: (exchange_anyhow if has_rules else exchange)(origin, proxy, *traffic)


def plays(rig: Rig) -> Iterator[tuple[str, Play, Case | None]]:
    """Those that are wanted, with their titles. Their traffic is large, and so is made for one at a time."""
    for case in CASES:
        if rig.wants(case.title):
            yield case.title, play_traffic(case.traffic()), case
    for title, play in [
        ("HTTP/2: a long download", long_stream),
        ("A client that never reads", never_read),
        (f"{2 * CONNECTIONS:,} connections, with `--max-connections {CONNECTIONS}`", crowd),
    ]:
        if rig.wants(title):
            yield title, play, None


def run(rig: Rig) -> None:
    def rows() -> Iterator[list[str]]:
        for title, play, case in plays(rig):
            watched, edited = (attempt(rig, case, play, has_rules) for has_rules in (False, True))
            if not (watched.has_passed and edited.has_passed):
                failed.append(title)
            yield [title, watched.summary, edited.summary, watched.note]

    failed: list[str] = []
    require_cap()
    heading = f"Hostile traffic, within {PEAK_MIB} MiB and {TIME_CAP} s, under a limit of {MEMORY_CAP_MIB} MiB of writable memory"
    table(heading, ["Case", "Watched", "With rules that edit everything", "Its note"], rows())
    if failed:
        raise SystemExit(f"failed: {'; '.join(failed)}")
