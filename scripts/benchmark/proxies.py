"""shadowtap against the other proxies. Each run has a fresh process, and the proxies take turns."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .rig import OHA, PROFILES, PROXELAR, RELEASE, Argument, Rig, install_crate, output, spawn, table
from .servers import (
    DOWNLOAD_MB,
    Name,
    Proxy,
    game_origin,
    grpc_message,
    http2_origin,
    json_of,
    wait_for,
    web_origin,
)

OURS: list[Name] = ["shadowtap", RELEASE]
FORWARD: list[Name] = [*OURS, "proxelar", "mitmdump"]
ALL: list[Name] = [*FORWARD, "nginx"]

#: An addon for mitmdump that reads what `keyed.toml` and `scripted.toml` describe.
ADDON = Path(__file__).with_name("keyed_addon.py")

EDIT_CALLS = ["--rule", "protocol:shadowverse-api dir:down => .data_headers.servertime = 0"]

#: oha's options for 32 requests in flight over HTTP/2.
HTTP2_STREAMS: list[Argument] = ["-c", 4, "-p", 8]


@dataclass
class Run:
    figures: dict[str, float]
    #: The round trips that shadowtap must have stored, and the queries that each count them.
    count: int = 0
    queries: Sequence[str] = ("kind:response status:200",)


Results = dict[Name, dict[str, float]]


def compare(
    rig: Rig,
    names: Sequence[Name],
    origin: int,
    measure: Callable[[Proxy], Run],
    flags: Mapping[Name, Sequence[Argument]] | None = None,
    http2: bool = False,
) -> Results:
    runs: dict[Name, list[dict[str, float]]] = {name: [] for name in names if rig.has(name)}
    for name in list(runs) * rig.runs:
        if len(runs[name]) == rig.runs_of(name):
            continue
        with Proxy(rig, name, origin, flags=(flags or {}).get(name, ()), http2=http2) as proxy:
            run = measure(proxy)
        for query in run.queries if proxy.is_ours else ():
            if (stored := proxy.rig.records(proxy.stored, query)) != run.count:
                raise SystemExit(f"{run.count} round trips were made, and {name} has {stored} of: {query}")
        runs[name].append(run.figures)
    return {name: {key: statistics.median(run[key] for run in done) for key in done[0]} for name, done in runs.items()}


def rate(proxy: Proxy, work: float, seconds: float, cpu_before: float) -> dict[str, float]:
    """A backlog is not speed, so shadowtap's time runs until it has stored everything and exited."""
    usage = proxy.stop()
    drain = usage.seconds if proxy.is_ours else 0
    return {"rate": work / (seconds + drain), "cpu": (usage.cpu - cpu_before) / work * 1e6, "memory": usage.peak_mib}


def oha_command(rig: Rig, protocol: str, seconds: float) -> list[Argument]:
    """Posts 1 KB again and again. The protocol is `http1`, `http2` or `grpc`."""
    body = rig.scratch / f"request.{protocol}"
    body.write_bytes(grpc_message(1024) if protocol == "grpc" else json_of(1024).encode())
    return [
        OHA, "--no-tui", "--output-format", "json", "--insecure", "-w", "-z", f"{int(seconds * 1000)}ms",
        "--http-version", "1.1" if protocol == "http1" else "2", "-m", "POST", "-D", body,
        *(["-T", "application/grpc", "-H", "te: trailers"] if protocol == "grpc" else ["-T", "application/json"]),
    ]  # fmt: skip


def oha(
    rig: Rig, target: Sequence[str], *options: Argument, protocol: str = "http1", seconds: float | None = None
) -> Any:
    report = json.loads(output(*oha_command(rig, protocol, seconds or rig.seconds), *options, *target))
    if report["errorDistribution"] or list(report["statusCodeDistribution"]) != ["200"]:
        raise SystemExit(f"{target}: {report['errorDistribution']} {report['statusCodeDistribution']}")
    return report


def row(work: str, results: Results, key: str, unit: str, goal: str = "") -> list[str]:
    def shown(value: float) -> str:
        return f"{value:,.{1 if value < 20 else 0}f}{unit}"

    def ratio(name: Name) -> str:
        times = results["shadowtap"][key] / results[name][key]
        return f"1/{1 / times:.0f} of {name}" if 0 < times < 0.1 else f"{times:.2f}× {name}"

    ratios = ", ".join(ratio(name) for name in ALL[1:] if name in results and key != "memory")
    return [work, *(shown(results[name][key]) if name in results else "" for name in ALL), ratios, goal]


def loaded(work: str, results: Results, goal: str, cpu_goal: str = "") -> Iterator[list[str]]:
    yield row(work, results, "rate", "/s", goal)
    yield row("… CPU for each", results, "cpu", " µs", cpu_goal)
    yield row("… peak memory", results, "memory", " MiB", "under 96 MiB")


def web_rows(rig: Rig, origin: int, plain_origin: int) -> Iterator[list[str]]:
    def requests(proxy: Proxy, *options: Argument) -> Run:
        cpu, report = proxy.cpu(), oha(rig, proxy.target("/api"), *options, seconds=rig.seconds_of(proxy.name))
        count, percentiles = report["statusCodeDistribution"]["200"], report["latencyPercentiles"]
        added = {key: (percentiles[key] - direct[key]) * 1e6 for key in direct}
        return Run(rate(proxy, count, report["summary"]["total"], cpu) | added, count)

    def download(proxy: Proxy) -> Run:
        figures = "%{time_starttransfer} %{time_total} %{size_download}"
        curl = ["curl", "-sSk", "--http1.1", "-o", "/dev/null", "-w", figures]
        output(*curl, *proxy.target("/api"))
        cpu, (first, total, size) = proxy.cpu(), map(float, output(*curl, *proxy.target("/large")).split())
        assert size == rig.scaled(DOWNLOAD_MB) * 10**6
        return Run(
            rate(proxy, size / 1e6, total, cpu) | {"first": first * 1e3}, 1, [f"size:{size:.0f} not note:*store*"]
        )

    def start(name: Name) -> float:
        owner = rig.released if name == RELEASE else rig
        proxy = Proxy(rig, name, origin, owner.made_up("usual", records) if name in OURS else None)
        with wait_for(proxy.port) as client:
            client.sendall(
                f"GET http://127.0.0.1:{plain_origin}/api HTTP/1.1\r\nHost: 127.0.0.1:{plain_origin}\r\n\r\n".encode()
            )
            assert client.recv(12) == b"HTTP/1.1 200"
            took = time.perf_counter() - proxy.started
        proxy.stop()
        return took * 1e3

    direct: dict[str, float] = {}
    records = rig.scaled(1_000_000)
    if rig.wants(work := "HTTPS, 1 KB up and 4 KB down, 32 connections"):
        busy = compare(rig, ALL, origin, lambda proxy: requests(proxy, "-c", 32))
        yield from loaded(work, busy, "1× proxelar, 25× mitmdump", "0.7× proxelar, about 1× nginx, 1/40 of mitmdump")
    if rig.wants(work := "Added latency on one connection"):
        unproxied = [oha(rig, [f"https://127.0.0.1:{origin}/api"], "-c", 1) for _ in range(rig.runs)]
        direct = {key: statistics.median(run["latencyPercentiles"][key] for run in unproxied) for key in ("p50", "p99")}
        single = compare(rig, ALL, origin, lambda proxy: requests(proxy, "-c", 1))
        yield row(f"{work}, p50", single, "p50", " µs", "at most 1.2× nginx")
        yield row(f"{work}, p99", single, "p99", " µs")
    if rig.wants(work := "CPU for a new TLS connection"):
        fresh = compare(rig, FORWARD, origin, lambda proxy: requests(proxy, "-c", 4, "--disable-keepalive", "-q", 500))
        yield row(work, fresh, "cpu", " µs")
    if rig.wants(work := f"A {rig.scaled(DOWNLOAD_MB)} MB download, by the MB"):
        large = compare(rig, ALL, origin, download)
        yield from loaded(work, large, "2× proxelar")
        yield row("… first byte", large, "first", " ms", "at most 1× nginx")
    if rig.wants(work := f"Start to first answer, with {records:,} stored records"):
        names = [name for name in FORWARD if rig.has(name)]
        starts: Results = {name: {"start": statistics.median(start(name) for _ in range(7))} for name in names}
        yield row(work, starts, "start", " ms", "at most 2× proxelar")


def http2_rows(rig: Rig, origin: int) -> Iterator[list[str]]:
    def calls(protocol: str, *queries: str) -> Results:
        def measure(proxy: Proxy) -> Run:
            cpu, target = proxy.cpu(), proxy.target("/shop.Cards/List")
            report = oha(rig, target, *HTTP2_STREAMS, protocol=protocol, seconds=rig.seconds_of(proxy.name))
            count = report["statusCodeDistribution"]["200"]
            return Run(rate(proxy, count, report["summary"]["total"], cpu), count, queries)

        return compare(rig, ["shadowtap", "mitmdump", "nginx"], origin, measure, http2=True)

    goal = "30× mitmdump, 0.9× nginx"
    if rig.wants(work := "HTTP/2, 1 KB up and 4 KB down, 8 streams on each of 4 connections"):
        yield from loaded(work, calls("http2", "kind:request .rows", "kind:response status:200 .rows"), goal)
    if rig.wants(work := "gRPC calls, 1 KB up and 4 KB down, 8 streams on each of 4 connections"):
        messages = (f"protocol:grpc kind:message dir:{way} not is:undecoded" for way in ("up", "down"))
        yield from loaded(work, calls("grpc", "protocol:grpc kind:response not is:failed", *messages), goal)


def client(rig: Rig, work: str, proxy: Proxy, *limits: Argument) -> list[Argument]:
    return [rig.load, "client", work, f"127.0.0.1:{proxy.port}", proxy.origin, proxy.ca, *limits]


def game_rows(rig: Rig, origin: int) -> Iterator[list[str]]:
    def play(work: str, query: str, flags: Mapping[Name, Sequence[Argument]] | None = None) -> Results:
        """Of the proxies that `flags` are for, or else of all that take CONNECT."""

        def measure(proxy: Proxy) -> Run:
            cpu, (count, seconds) = proxy.cpu(), output(*client(rig, work, proxy, rig.seconds_of(proxy.name))).split()
            return Run(rate(proxy, int(count), float(seconds), cpu), int(count), [f"{query} dir:down not is:undecoded"])

        return compare(rig, list(flags or FORWARD), origin, measure, flags)

    def play_profile(name: str) -> Results:
        flags: dict[Name, list[Argument]] = {
            "shadowtap": ["--profile", PROFILES / f"{name}.toml"],
            "mitmdump": ["-s", ADDON],
        }
        return play(name, f"protocol:{name} not note:*", flags)

    def idle(proxy: Proxy) -> Run:
        before = proxy.resident_kib()
        with spawn(*client(rig, "idle", proxy, 60), stdout=subprocess.PIPE) as holder:
            assert holder.stdout
            count = int(holder.stdout.readline())
            time.sleep(1)
            each = (proxy.resident_kib() - before) / count
            holder.terminate()
        return Run({"each": each}, count, ["kind:message dir:down"])

    work, with_rule = "Encrypted Shadowverse calls, 32 connections", "The same, with a rule that edits every response"
    if rig.wants(work) or rig.wants(with_rule):
        calls = play("calls", "protocol:shadowverse-api")
        yield from loaded(work, calls, "1× proxelar")
        edited = play("calls", "protocol:shadowverse-api is:edited", dict.fromkeys(OURS, EDIT_CALLS))
        yield from loaded(with_rule, edited, "")
        shares = (f"{edited[name]['rate'] / calls[name]['rate']:.2f}×" if name in edited else "" for name in ALL)
        yield ["… of the rate with no rule", *shares, "", "0.6×"]
    if rig.wants(work := "A profile with a learned key and a signature; mitmdump with an addon"):
        yield from loaded(work, play_profile("keyed"), "30× mitmdump")
    if rig.wants(work := "That profile with a script layer"):
        yield from loaded(work, play_profile("scripted"), "10× mitmdump")
    if rig.wants(work := "WebSocket echoes of 400 bytes, 32 in flight"):
        yield from loaded(work, play("echoes", "kind:message"), "1× proxelar")
    if rig.wants(work := "Encrypted battle events, 32 in flight"):
        yield from loaded(work, play("events", "name:PlayActions"), "15× mitmdump")
    if rig.wants(work := "2,000 idle TLS sockets, each"):
        yield row(work, compare(rig, [*OURS, "proxelar"], origin, idle), "each", " KiB", "under 64 KiB")


def run(rig: Rig) -> None:
    def rows() -> Iterator[list[str]]:
        with game_origin(rig) as origin:
            yield from game_rows(rig, origin)
        with http2_origin(rig) as origin:
            yield from http2_rows(rig, origin)
        with web_origin(rig) as (secure, plain):
            yield from web_rows(rig, secure, plain)

    if rig.has("proxelar"):
        install_crate(PROXELAR, "proxelar@0.4.7")
    table("Relaying", ["Work", *ALL, "Ratio", "Goal"], rows())
