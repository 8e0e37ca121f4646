"""What is meant to make the proxy lose something: kills, and a long soak with an upstream that keeps dying."""

import json
import os
import random
import socket
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .messages import CLIENT_PREFACE, OK_FIELDS, POST_FIELDS, SERVER_PREFACE, http2_body, http2_head, response
from .proxies import EDIT_CALLS, client, oha_command
from .rig import PROFILES, Argument, Rig, milliseconds, spawn, table
from .servers import MEMORY_CAP_MIB, Proxy, game_origin, http2_origin, tunnel

KILLS, SOAK_MESSAGES = 100, 5_000_000

#: The soak's limit on writable memory, which counts the untouched stacks of about forty threads.
SOAK_MEMORY_CAP_MIB = 512

#: For how long the clients run between two starts of the upstream.
ROUND_SECONDS = 1.5

#: A message has arrived once this has, which is the end of its body. No rule changes it.
BODY_END = b'"end"}'
BODY = b'{"gold":1,"last":' + BODY_END

#: A profile whose script passes the bytes on.
SCRIPT_PROFILE = """
name = "scripted"
script = "local function same(bytes) return bytes end return { same = { decode = same, encode = same } }"
request.layers = ["script", "json"]
response.layers = ["script", "json"]
"""

#: For each kind of client in the soak, the query that finds its messages.
SOAK_QUERIES = {
    "calls": "protocol:shadowverse-api",
    "keyed": "protocol:keyed",
    "scripted": "protocol:scripted",
    "events": "name:PlayActions",
    "echoes": "kind:message not protocol:grpc",
    "http2": "protocol:http .rows",
    "grpc": "protocol:grpc kind:message",
}

SOAK_FLAGS: list[Argument] = [
    *EDIT_CALLS,
    *("--rule", "protocol:scripted dir:down .rows => .rows[0].number = 9"),
    *("--rule", 'protocol:grpc kind:message dir:down => .["2"] = 9'),
    *("--profile", PROFILES / "keyed.toml", "--profile", PROFILES / "scripted.toml"),
]


@dataclass
class Victim:
    """A kind of capture that is killed."""

    title: str
    #: Gives the request and the response of the connection's call of that number.
    call: Callable[[int], tuple[bytes, bytes]]
    flags: list[Argument]


def http1_call(_: int) -> tuple[bytes, bytes]:
    media_type = b"Content-Type: application/json\r\n"
    request = b"POST / HTTP/1.1\r\nHost: localhost\r\n%bContent-Length: %d\r\n\r\n%b" % (media_type, len(BODY), BODY)
    return request, response(BODY, media_type)


def http2_call(number: int) -> tuple[bytes, bytes]:
    stream = 2 * number + 1
    request, answer = (http2_head(stream, fields) + http2_body(stream, BODY) for fields in (POST_FIELDS, OK_FIELDS))
    return (request, answer) if number else (CLIENT_PREFACE + request, SERVER_PREFACE + answer)


def receive(connection: socket.socket) -> None:
    received = b""
    connection.settimeout(5)
    while BODY_END not in received:
        more = connection.recv(1 << 16)
        assert more, "the proxy hung up"
        received += more


def kill(rig: Rig, victim: Victim, rng: random.Random) -> float:
    """Kills a capture amid calls at an easy pace, which leaves the most in memory for longest.

    Returns the age of the oldest message that was lost.
    """
    with (
        socket.create_server(("127.0.0.1", 0)) as origin,
        Proxy(rig, "shadowtap", 0, flags=victim.flags, cap_mib=MEMORY_CAP_MIB) as proxy,
    ):
        with tunnel(origin, proxy) as connection, origin.accept()[0] as server:
            heard, end = list[float](), time.perf_counter() + rng.uniform(0.2, 0.6)
            for peer in (connection, server):
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while time.perf_counter() < end:
                request, answer = victim.call(len(heard) // 2)
                for sender, message, receiver in ((connection, request, server), (server, answer, connection)):
                    sender.sendall(message)
                    receive(receiver)
                    heard.append(time.perf_counter())
                time.sleep(rng.uniform(0, 0.004))
            proxy.process.kill()
            killed = time.perf_counter()
        proxy.process.wait()
    assert "--rule" not in victim.flags or rig.records(proxy.stored, "is:edited"), "the rule edited nothing"
    assert "--profile" not in victim.flags or rig.records(proxy.stored, "protocol:scripted"), "the script read nothing"
    return max((killed - moment for moment in heard[rig.records(proxy.stored, ".last=end") :]), default=0)


def kills(rig: Rig) -> None:
    def rows() -> Iterator[list[str]]:
        for victim in victims:
            if rig.wants(victim.title):
                ages = [kill(rig, victim, rng) for _ in range(rig.scaled(KILLS // len(victims)))]
                oldest.append(max(ages))
                yield [victim.title, str(len(ages)), milliseconds(max(ages)), milliseconds(statistics.median(ages))]

    profile = rig.scratch / "same.toml"
    profile.write_text(SCRIPT_PROFILE)
    rule: list[Argument] = ["--rule", "dir:down => .gold = 2"]
    victims = [
        Victim("HTTP/1.1", http1_call, []),
        Victim("HTTP/1.1, with a rule", http1_call, rule),
        Victim("HTTP/2", http2_call, []),
        Victim("HTTP/2, with a rule", http2_call, rule),
        Victim("HTTP/2, with a rule and a script", http2_call, [*rule, "--profile", profile]),
    ]
    rng, oldest = random.Random(1), list[float]()
    table("Kills, and the age of the oldest message that each cost", ["Capture", "Kills", "At worst", "Median"], rows())
    assert max(oldest, default=0) < 0.1


def soak_round(rig: Rig, proxy: Proxy, rng: random.Random) -> dict[str, int]:
    """Runs every kind of client, and kills the upstream under them or just after them. Returns the answers they heard."""
    clients: dict[str, subprocess.Popen[str]] = {}
    with game_origin(rig) as proxy.origin, http2_origin(rig) as http2_port:
        for work in SOAK_QUERIES:
            command = client(rig, work, proxy, ROUND_SECONDS)
            if work in ("http2", "grpc"):
                # At a limited rate, since oha would otherwise dial a dead upstream as fast as it can.
                command = [*oha_command(rig, work, ROUND_SECONDS), "-c", 2, "-p", 8, "-q", 5000]
                command += ["-x", f"http://127.0.0.1:{proxy.port}", f"https://127.0.0.1:{http2_port}/shop.Cards/List"]
            clients[work] = spawn(*command, stdout=subprocess.PIPE)
        time.sleep(rng.uniform(1, 2) * ROUND_SECONDS)

    heard = {}
    for work, process in clients.items():
        said = process.communicate(timeout=60)[0]
        is_oha = work in ("http2", "grpc")
        heard[work] = json.loads(said)["statusCodeDistribution"].get("200", 0) if is_oha else int(said.split()[0])
    return heard


def soak(rig: Rig) -> None:
    """Every kind of client at once, through one proxy with rules, profiles and a cap on its memory."""
    heard, rng, samples = Counter[str](), random.Random(1), list[tuple[int, int]]()
    with Proxy(rig, "shadowtap", 0, flags=SOAK_FLAGS, cap_mib=SOAK_MEMORY_CAP_MIB) as proxy:
        while 2 * heard.total() < rig.scaled(SOAK_MESSAGES):
            assert len(samples) < 500, "the clients are getting nowhere"
            heard.update(soak_round(rig, proxy, rng))
            time.sleep(1)
            assert proxy.process.poll() is None, f"the proxy exited with {proxy.process.returncode}"
            samples.append((proxy.resident_kib() // 1024, len(os.listdir(f"/proc/{proxy.process.pid}/fd"))))
        peak = proxy.resident_kib("VmHWM") // 1024
    print(f"\nSoak: {len(samples)} restarts of the upstream; peak {peak} MiB; (MiB, descriptors) after each: {samples}")
    is_whole = proxy.process.returncode == 0
    for work, query in SOAK_QUERIES.items():
        up, down, edited = (
            rig.records(proxy.stored, f"{query} {which} not is:undecoded not note:cut*")
            for which in ("dir:up", "dir:down", "is:edited")
        )
        print(
            f"{work}: the clients heard {heard[work]:,} answers; stored are {up:,} up and {down:,} down, {edited:,} edited"
        )
        is_whole &= up >= down >= heard[work] > 0
    broken = rig.records(proxy.stored, "kind:error")
    print(f"{rig.records(proxy.stored):,} records in all, {broken:,} of them broken connections")
    assert is_whole, "something is missing"
