"""What is meant to exhaust the proxy, or to make it lose something."""

import contextlib
import functools
import gzip
import os
import random
import resource
import socket
import statistics
import subprocess
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator

from .proxies import client
from .rig import Rig, milliseconds, output, spawn, table
from .servers import Proxy, game_origin, wait_for

MEMORY_CAP_MIB, TIME_CAP, CONNECTIONS = 256, 30, 5000

GET = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
UPGRADE = b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n\r\n"
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"


def response(body: bytes, headers: bytes = b"") -> bytes:
    return b"HTTP/1.1 200 OK\r\n%bContent-Length: %d\r\n\r\n%b" % (headers, len(body), body)


def frame(first_byte: int, payload: bytes, length: int | None = None) -> bytes:
    return bytes([first_byte, 127]) + (length or len(payload)).to_bytes(8) + payload


def cases() -> Iterator[tuple[str, bytes, bytes]]:
    """Each as what the client sends and what the server does."""
    zeros, deflater = bytes(1 << 30), zlib.compressobj(wbits=-15)
    yield "gzip of 1 GiB", GET, response(gzip.compress(zeros, 6), b"Content-Encoding: gzip\r\n")
    bomb = deflater.compress(zeros) + deflater.flush(zlib.Z_SYNC_FLUSH)[:-4]
    yield "permessage-deflate of 1 GiB", UPGRADE, SWITCH + frame(0xC2, bomb)
    yield "A `Content-Length` of 9 GB", GET, b"HTTP/1.1 200 OK\r\nContent-Length: 9000000000\r\n\r\n" + zeros[: 1 << 20]
    yield (
        "A frame that promises 2^62 bytes, and sends 200 MiB",
        UPGRADE,
        SWITCH + frame(0x82, zeros[: 200 << 20], 1 << 62),
    )
    yield (
        "A msgpack array that promises 2^32 items",
        GET,
        response(b"\xdd\xff\xff\xff\xff", b"Content-Type: application/msgpack\r\n"),
    )
    yield (
        "JSON nested 5,000,000 deep",
        GET,
        response(b"[" * 5_000_000 + b"]" * 5_000_000, b"Content-Type: application/json\r\n"),
    )
    yield "A head of 100 MiB", GET, b"HTTP/1.1 200 OK\r\nX: " + b"x" * (100 << 20)
    yield "1,000,000 requests with no answer", GET * 1_000_000, b""
    opening = SWITCH + frame(0x81, b'0{"sid":"s"}')
    yield (
        "A packet that promises 10^9 attachments",
        UPGRADE,
        opening + frame(0x81, b'451000000000-["e"]') + frame(0x82, b"\4") * 100_000,
    )
    asking = b"".join(frame(0x81, b'42%d["e"]' % number) for number in range(1_000_000))
    yield "1,000,000 events that get no ack", UPGRADE, opening + asking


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
    server = threading.Thread(target=lambda: play(origin.accept()[0], down, up, False))
    server.start()
    play(tunnel(origin, proxy), up, down, True)
    server.join()
    assert arrived == [True, True]


def tunnel(origin: socket.socket, proxy: Proxy) -> socket.socket:
    connection = wait_for(proxy.port)
    connection.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % origin.getsockname()[1])
    assert connection.recv(99).startswith(b"HTTP/1.1 200")
    return connection


def never_read(origin: socket.socket, proxy: Proxy) -> None:
    """The server must be made to wait."""
    with tunnel(origin, proxy) as connection, origin.accept()[0] as server:
        connection.sendall(GET)
        server.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        server.settimeout(2)
        with contextlib.suppress(TimeoutError):
            for _ in range(1000):
                server.sendall(bytes(1 << 20))
            raise AssertionError("the proxy took 1 GiB that nobody read")


def crowd(origin: socket.socket, proxy: Proxy) -> None:
    """Twice as many as the limit, which say nothing. One that came before them must go on."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tunnel(origin, proxy) as connection, origin.accept()[0] as server, contextlib.ExitStack() as others:
        last = [others.enter_context(wait_for(proxy.port)) for _ in range(2 * CONNECTIONS)][-1]
        assert last.recv(1) == b""
        connection.sendall(GET)
        assert server.recv(len(GET), socket.MSG_WAITALL) == GET


def hostile(rig: Rig) -> None:
    def rows() -> Iterator[list[str]]:
        plays: list[tuple[str, Callable[[socket.socket, Proxy], None]]] = [
            *((title, functools.partial(exchange, up=up, down=down)) for title, up, down in cases()),
            ("A client that never reads", never_read),
            (f"{2 * CONNECTIONS:,} connections, with `--max-connections {CONNECTIONS}`", crowd),
        ]
        flags = ["--max-connections", str(CONNECTIONS)]
        for title, play in plays:
            with socket.create_server(("127.0.0.1", 0)) as origin, Proxy(rig, "shadowtap", 0, flags=flags) as proxy:
                start = time.perf_counter()
                play(origin, proxy)
                time.sleep(0.5)
                peak = proxy.resident_kib("VmHWM") / 1024
            assert proxy.process.returncode == 0 and peak < MEMORY_CAP_MIB and time.perf_counter() - start < TIME_CAP, (
                title,
                peak,
            )
            notes = output(
                *rig.ours(proxy.stored), "search", "note:* not name:upstream*", "--limit", 1, "--jq", ".notes[0]"
            )
            yield [title, f"{peak:.0f} MiB", notes.strip().strip('"')]

    table(f"Hostile traffic, within {MEMORY_CAP_MIB} MiB and {TIME_CAP} s", ["Case", "Peak", "Its note"], rows())


def kills(rig: Rig, times: int = 100) -> None:
    """Each capture is killed amid calls at an easy pace, which leaves the most in memory for longest."""
    rng, ages = random.Random(1), list[float]()
    for _ in range(times):
        with socket.create_server(("127.0.0.1", 0)) as origin, Proxy(rig, "shadowtap", 0) as proxy:
            with tunnel(origin, proxy) as connection, origin.accept()[0] as server:
                heard, end = list[float](), time.perf_counter() + rng.uniform(0.2, 0.6)
                while time.perf_counter() < end:
                    for sender, message, receiver in ((connection, GET, server), (server, response(b"{}"), connection)):
                        sender.sendall(message)
                        receiver.recv(len(message), socket.MSG_WAITALL)
                        heard.append(time.perf_counter())
                    time.sleep(rng.uniform(0, 0.004))
                proxy.process.kill()
                killed = time.perf_counter()
            proxy.process.wait()
        ages.append(max((killed - moment for moment in heard[rig.records(proxy.stored) :]), default=0))
    oldest, usual = milliseconds(max(ages)), milliseconds(statistics.median(ages))
    print(f"\nKills: over {times}, the oldest message lost was {oldest} old, and {usual} at the median")
    assert max(ages) < 0.1


def soak(rig: Rig, messages: int = 5_000_000) -> None:
    """Three kinds of client at once. The upstream is killed under them, or just after them, again and again."""
    queries = {"calls": "protocol:shadowverse-api", "events": "name:PlayActions", "echoes": "kind:message"}
    heard, rng, samples = Counter[str](), random.Random(1), list[tuple[int, int]]()
    with Proxy(rig, "shadowtap", 0) as proxy:
        while 2 * heard.total() < messages:
            assert len(samples) < 500, "the clients are getting nowhere"
            with game_origin(rig) as proxy.origin:
                clients = {work: spawn(*client(rig, work, proxy, 1.5), stdout=subprocess.PIPE) for work in queries}
                time.sleep(rng.uniform(1.5, 3))
            heard.update({work: int(process.communicate()[0].split()[0]) for work, process in clients.items()})
            time.sleep(1)
            samples.append((proxy.resident_kib() // 1024, len(os.listdir(f"/proc/{proxy.process.pid}/fd"))))
        peak = proxy.resident_kib("VmHWM") // 1024
    print(f"\nSoak: {len(samples)} restarts of the upstream; peak {peak} MiB; (MiB, descriptors) after each: {samples}")
    for work, query in queries.items():
        up, down = (
            rig.records(proxy.stored, f"{query} dir:{way} not is:undecoded not note:cut*") for way in ("up", "down")
        )
        print(f"{work}: the clients heard {heard[work]:,} answers; stored are {up:,} up and {down:,} down")
        assert up >= down >= heard[work]
    print(
        f"{rig.records(proxy.stored):,} records in all, {rig.records(proxy.stored, 'kind:error'):,} of them broken connections"
    )
