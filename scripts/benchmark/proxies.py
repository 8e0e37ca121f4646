"""shadowtap against the other proxies. Each run has a fresh process, and the proxies take turns."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .rig import OHA, Argument, Rig, output, spawn, table
from .servers import DOWNLOAD, Name, Proxy, game_origin, json_of, wait_for, web_origin

ALL: list[Name] = ["shadowtap", "proxelar", "mitmdump", "nginx"]
FORWARD: list[Name] = ["shadowtap", "proxelar", "mitmdump"]


@dataclass
class Run:
    figures: dict[str, float]
    #: The round trips that shadowtap must have stored, and the query that counts them.
    count: int = 0
    query: str = "kind:response status:200"


Results = dict[Name, dict[str, float]]


def compare(rig: Rig, names: Sequence[Name], origin: int, measure: Callable[[Proxy], Run]) -> Results:
    runs: dict[Name, list[dict[str, float]]] = {name: [] for name in names}
    for name in list(names) * rig.runs:
        with Proxy(rig, name, origin) as proxy:
            run = measure(proxy)
        if name == "shadowtap" and (stored := rig.records(proxy.stored, run.query)) != run.count:
            raise SystemExit(f"{run.count} round trips were made, and {stored} are stored")
        runs[name].append(run.figures)
    return {name: {key: statistics.median(run[key] for run in done) for key in done[0]} for name, done in runs.items()}


def rate(proxy: Proxy, work: float, seconds: float, cpu_before: float) -> dict[str, float]:
    """A backlog is not speed, so shadowtap's time runs until it has stored everything and exited."""
    usage = proxy.stop()
    drain = usage.seconds if proxy.name == "shadowtap" else 0
    return {"rate": work / (seconds + drain), "cpu": (usage.cpu - cpu_before) / work * 1e6, "memory": usage.peak_mib}


def oha(rig: Rig, target: Sequence[str], *options: Argument) -> Any:
    body = rig.scratch / "request.json"
    body.write_text(json_of(1024))
    flags = ["--no-tui", "--output-format", "json", "--insecure", "--http-version", "1.1", "-w", "-m", "POST"]
    report = json.loads(
        output(
            OHA, *flags, "-T", "application/json", "-D", body, "-z", f"{int(rig.seconds * 1000)}ms", *options, *target
        )
    )
    if report["errorDistribution"] or list(report["statusCodeDistribution"]) != ["200"]:
        raise SystemExit(f"{target}: {report['errorDistribution']} {report['statusCodeDistribution']}")
    return report


def row(work: str, results: Results, key: str, unit: str, against: Sequence[Name], goal: str) -> list[str]:
    def shown(value: float) -> str:
        return f"{value:,.{1 if value < 20 else 0}f}{unit}"

    ours = results["shadowtap"]
    ratios = ", ".join(f"{ours[key] / results[name][key]:.2f}× {name}" for name in against)
    return [work, *(shown(results[name][key]) if name in results else "" for name in ALL), ratios, goal]


def loaded(work: str, results: Results, unit: str, against: Sequence[Name], goal: str) -> Iterator[list[str]]:
    yield row(work, results, "rate", unit, against, goal)
    yield row("… CPU for each", results, "cpu", " µs", [], "")
    yield row("… peak memory", results, "memory", " MiB", [], "under 96 MiB")


def web_rows(rig: Rig, origin: int, plain_origin: int) -> Iterator[list[str]]:
    def requests(proxy: Proxy, *options: Argument) -> Run:
        cpu, report = proxy.cpu(), oha(rig, proxy.target("/api"), *options)
        count, percentiles = report["statusCodeDistribution"]["200"], report["latencyPercentiles"]
        added = {key: (percentiles[key] - direct[key]) * 1e6 for key in direct}
        return Run(rate(proxy, count, report["summary"]["total"], cpu) | added, count)

    def download(proxy: Proxy) -> Run:
        curl = [
            "curl",
            "-sSk",
            "--http1.1",
            "-o",
            "/dev/null",
            "-w",
            "%{time_starttransfer} %{time_total} %{size_download}",
        ]
        output(*curl, *proxy.target("/api"))
        cpu, (first, total, size) = proxy.cpu(), map(float, output(*curl, *proxy.target("/large")).split())
        assert size == DOWNLOAD
        return Run(rate(proxy, size / 1e6, total, cpu) | {"first": first * 1e3}, 1, f"size:{DOWNLOAD} not note:*store*")

    def start(name: Name) -> float:
        proxy = Proxy(rig, name, origin, rig.made_up("usual", 1_000_000) if name == "shadowtap" else None)
        with wait_for(proxy.port) as client:
            client.sendall(
                f"GET http://127.0.0.1:{plain_origin}/api HTTP/1.1\r\nHost: 127.0.0.1:{plain_origin}\r\n\r\n".encode()
            )
            assert client.recv(12) == b"HTTP/1.1 200"
            took = time.perf_counter() - proxy.started
        proxy.stop()
        return took * 1e3

    unproxied = [oha(rig, [f"https://127.0.0.1:{origin}/api"], "-c", 1)["latencyPercentiles"] for _ in range(rig.runs)]
    direct = {key: statistics.median(run[key] for run in unproxied) for key in ("p50", "p99")}
    busy = compare(rig, ALL, origin, lambda proxy: requests(proxy, "-c", 32))
    yield from loaded("HTTPS, 1 KB up and 4 KB down, 32 connections", busy, "/s", FORWARD[1:], "1×, 25×")
    single = compare(rig, ALL, origin, lambda proxy: requests(proxy, "-c", 1))
    for key in direct:
        yield row(f"Added latency on one connection, {key}", single, key, " µs", ["nginx"], "at most 1.2×")
    fresh = compare(rig, FORWARD, origin, lambda proxy: requests(proxy, "-c", 4, "--disable-keepalive", "-q", 500))
    yield row("CPU for a new TLS connection", fresh, "cpu", " µs", ["proxelar"], "at most 0.5×")
    large = compare(rig, ALL, origin, download)
    yield from loaded("A 500 MB download, by the MB", large, "/s", ["proxelar"], "2×")
    yield row("… first byte", large, "first", " ms", ["nginx"], "at most 1×")
    starts: Results = {name: {"start": statistics.median(start(name) for _ in range(7))} for name in FORWARD}
    yield row(
        "Start to first answer, with 1,000,000 stored records", starts, "start", " ms", ["proxelar"], "at most 2×"
    )


def client(rig: Rig, work: str, proxy: Proxy, *limits: Argument) -> list[Argument]:
    return [rig.load, "client", work, f"127.0.0.1:{proxy.port}", proxy.origin, proxy.ca, *limits]


def game_rows(rig: Rig, origin: int) -> Iterator[list[str]]:
    def play(work: str, query: str) -> Results:
        def measure(proxy: Proxy) -> Run:
            cpu, (count, seconds) = proxy.cpu(), output(*client(rig, work, proxy, rig.seconds)).split()
            return Run(rate(proxy, int(count), float(seconds), cpu), int(count), f"{query} dir:down not is:undecoded")

        return compare(rig, FORWARD, origin, measure)

    def idle(proxy: Proxy) -> Run:
        before = proxy.resident_kib()
        with spawn(*client(rig, "idle", proxy, 60), stdout=subprocess.PIPE) as holder:
            assert holder.stdout
            count = int(holder.stdout.readline())
            time.sleep(1)
            each = (proxy.resident_kib() - before) / count
            holder.terminate()
        return Run({"each": each}, count, "kind:message dir:down")

    calls = play("calls", "protocol:shadowverse-api")
    yield from loaded("Encrypted Shadowverse calls, 32 connections", calls, "/s", FORWARD[1:], "20× mitmdump")
    echoes = play("echoes", "kind:message")
    yield from loaded("WebSocket echoes of 400 bytes, 32 in flight", echoes, "/s", FORWARD[1:], "1× proxelar")
    events = play("events", "name:PlayActions")
    yield from loaded("Encrypted battle events, 32 in flight", events, "/s", FORWARD[1:], "15× mitmdump")
    yield row(
        "2,000 idle TLS sockets, each", compare(rig, FORWARD[:2], origin, idle), "each", " KiB", [], "under 64 KiB"
    )


def run(rig: Rig) -> None:
    def rows() -> Iterator[list[str]]:
        with game_origin(rig) as origin:
            yield from game_rows(rig, origin)
        with web_origin(rig) as (secure, plain):
            yield from web_rows(rig, secure, plain)

    table("Relaying", ["Work", *ALL, "Ratio", "Goal"], rows())
