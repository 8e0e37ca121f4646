"""Searching, exporting and importing, against ripgrep, mitmdump and tshark."""

import functools
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from .proxies import client
from .rig import MITMDUMP, RELEASE, Argument, Rig, Usage, milliseconds, output, remove, table, timed
from .servers import Name, Proxy, game_origin

MILLION = 1_000_000
EXCHANGES = 20_000

#: A regular expression with no literal that an index could use, and no match.
REGEX = "[a-z]{3}[0-9]{12}[a-z]q"
HEADINGS = ["Work", "shadowtap", RELEASE, "Compared with", "Ratio", "Goal"]

#: The arguments with which `extract` merges a list that a tenth of the usual traffic's calls have.
MISSIONS = ["--path", ".data.user_mission_list", "--by", "mission_id"]


def exchanges(rig: Rig) -> int:
    """How many calls are recorded. Each of the 32 connections makes as many."""
    return rig.scaled(EXCHANGES // 32) * 32


def recorded(rig: Rig, name: Name) -> Path:
    """The same 20,000 Shadowverse calls, as that proxy stores them."""
    path = rig.scratch / f"calls.{name}"
    if not path.exists():
        with game_origin(rig) as origin, Proxy(rig, name, origin, path) as proxy:
            output(*client(rig, "calls", proxy, 600, exchanges(rig)))
    return path


def mitmdump(rig: Rig, *arguments: Argument) -> Usage:
    command: list[Argument] = [MITMDUMP, "-nr", recorded(rig, "mitmdump"), "--set", f"confdir={rig.scratch}/mitmdump"]
    return rig.median(lambda: timed(*command, *arguments), rig.runs_of("mitmdump"))


def with_peak(usage: Usage) -> str:
    return f"{milliseconds(usage.seconds)} in {usage.peak_mib:,.0f} MiB"


def of_release(rig: Rig, measure: Callable[[Rig], str]) -> str:
    """The cell of the last release."""
    return measure(rig.released) if rig.has(RELEASE) else ""


def large(rig: Rig, flavour: str = "usual") -> Path:
    return rig.made_up(flavour, rig.scaled(MILLION))


def search(rig: Rig, *arguments: Argument) -> float:
    return rig.run(large(rig), "search", *arguments, runs=5 * rig.runs).seconds


@functools.cache
def scan(rig: Rig, flavour: str) -> float:
    """The seconds that the regex takes to read everything."""
    return rig.run(large(rig, flavour), "search", f"/{REGEX}/").seconds


def rare_rows(rig: Rig) -> Iterator[list[str]]:
    def row(work: str, query: str, pattern: list[str]) -> list[str]:
        if not ndjson.exists():
            with ndjson.open("w") as file:
                subprocess.run([*map(str, rig.ours(large(rig))), "search", "--json"], stdout=file, check=True)
        counted = subprocess.run(["rg", "-c", "--include-zero", *pattern, ndjson], stdout=subprocess.PIPE, check=False)
        assert rig.records(large(rig), query) == int(counted.stdout)
        before = of_release(rig, lambda release: milliseconds(search(release, query)))
        ours, theirs = search(rig, query), rig.median(lambda: timed("rg", *pattern, ndjson), 7).seconds
        return [work, milliseconds(ours), before, f"rg: {milliseconds(theirs)}", f"{theirs / ours:.1f}× as fast", "15×"]

    ndjson = rig.scratch / "records.ndjson"
    for work, query, pattern in [
        ("A rare word", "moonlit", ["-i", "moonlit"]),
        ("A rare name", "name:campaign/serial_redeem", ["-F", '"name":"campaign/serial_redeem"']),
        ("A field's value", ".data.room_id=86420", ['"room_id":"?86420\\b']),
    ]:
        if rig.wants(work):
            yield row(work, query, pattern)
    remove(ndjson)


def whole_store_rows(rig: Rig) -> Iterator[list[str]]:
    def scan_rate(build: Rig) -> float:
        return build.records(large(build)) / scan(build, "usual")

    def disk(build: Rig) -> float:
        return sum(path.stat().st_size for path in large(build).rglob("*") if path.is_file()) / 1e6

    if rig.wants(work := "A regex that reads everything"):
        ours, before = scan_rate(rig), of_release(rig, lambda release: f"{scan_rate(release):,.0f}")
        compared = ["", ""]
        if rig.has("mitmdump"):
            theirs = 2 * exchanges(rig) / mitmdump(rig, f"~b {REGEX}").seconds
            compared = [f"mitmdump: {theirs:,.0f}", f"{ours / theirs:.0f}×"]
        yield [work, f"{ours:,.0f} messages/s", before, *compared, "50×"]
    if rig.wants(work := "Opening, and the newest 40"):
        before = of_release(rig, lambda release: milliseconds(search(release, "--last", 40)))
        ours = search(rig, "--last", 40)
        small = rig.run(rig.made_up("usual", 1000), "search", "--last", 40, runs=5 * rig.runs).seconds
        compared = [f"1,000 records: {milliseconds(small)}", f"{ours / small:.2f}×"]
        yield [work, milliseconds(ours), before, *compared, "at most 2×"]
    if rig.wants(work := "Disk, raw and decoded"):
        ours, before = disk(rig), of_release(rig, lambda release: f"{disk(release):,.0f} MB")
        wire = int(large(rig).with_suffix(".wire").read_text()) / 1e6
        yield [work, f"{ours:,.0f} MB", before, f"wire: {wire:,.0f} MB", f"{ours / wire:.2f}×", "at most 1.5×"]


def analysis_rows(rig: Rig) -> Iterator[list[str]]:
    def row(work: str, flavour: str, command: list[Argument], is_in_release: bool) -> list[str]:
        def measure(build: Rig) -> Usage:
            usage = build.run(large(build, flavour), *command, making=out)
            return Usage(usage.seconds / max(1, command.count("made-up")), usage.cpu, usage.peak_mib)

        before = of_release(rig, lambda release: with_peak(measure(release))) if is_in_release else ""
        ours, regex = measure(rig), scan(rig, flavour)
        compared = [f"the regex: {milliseconds(regex)}", f"{ours.seconds / regex:.1f}×"]
        return [work, with_peak(ours), before, *compared, "at most 3×, under 96 MiB"]

    out = rig.scratch / "out.json"
    jobs: list[tuple[str, list[Argument], bool]] = [
        ("`check`", ["check", "made-up"], True),
        ("`diff`, for each source", ["diff", "made-up", "made-up"], True),
        ("`schema`", ["schema", "made-up", "--format", "markdown", "--out", out], True),
        ("`coverage`, for each source", ["coverage", "made-up", "made-up"], False),
        ("`extract`", ["extract", *MISSIONS, "--out", out], False),
    ]
    for work, command, is_in_release in jobs:
        if rig.wants(work):
            yield row(work, "usual", command, is_in_release)
    if rig.wants(work := "`check` of battles alone, with the relay audit following every action"):
        require_audit(rig)
        yield row(work, "battles", ["check", "made-up"], False)


def require_audit(rig: Rig) -> None:
    """Fails if the relay audit passes over any of the made-up battles, or finds a fault in them."""
    command = [*map(str, rig.ours(large(rig, "battles"))), "check", "made-up"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    said = done.stdout + done.stderr
    if done.returncode or "relayed messages" not in said or "not-relayed" in said:
        raise SystemExit(f"the relay audit does not follow the made-up battles:\n{said[-2000:]}")


def run(rig: Rig) -> None:
    rows = (row for part in (rare_rows, whole_store_rows, analysis_rows) for row in part(rig))
    table(f"A store of {rig.scaled(MILLION):,} records", HEADINGS, rows)


def memory(rig: Rig) -> None:
    peaks: dict[str, list[float]] = {"writing": [], "searching for a word": [], "printing every record": []}
    sizes = [rig.scaled(MILLION), rig.scaled(10 * MILLION)]
    for records in sizes:
        fresh = rig.scratch / "fresh"
        peaks["writing"].append(timed(rig.load, "store", fresh, "usual", records).peak_mib)
        peaks["searching for a word"].append(rig.run(fresh, "search", "moonlit", runs=3).peak_mib)
        peaks["printing every record"].append(rig.run(fresh, "search", "--json", runs=1).peak_mib)
        remove(fresh)
    millions = (sizes[1] - sizes[0]) / MILLION
    rows = (
        [work, f"{one:.0f} MiB", f"{ten:.0f} MiB", f"{(ten - one) / millions:+.1f} MiB", "under 96 MiB"]
        for work, (one, ten) in peaks.items()
    )
    table("Peak memory", ["Work", f"{sizes[0]:,} records", f"{sizes[1]:,}", "Each further million", "Goal"], rows)


def convert(rig: Rig) -> None:
    out, pcap = rig.out, rig.scratch / "traffic.pcap"

    def row(work: str, measure: Callable[[Rig], Usage], peer: str, other: Callable[[], Usage], goal: str) -> list[str]:
        before, ours = of_release(rig, lambda release: with_peak(measure(release))), measure(rig)
        compared = ["", ""]
        if rig.has(peer):
            theirs = other()
            compared = [f"{peer}: {with_peak(theirs)}", f"{theirs.seconds / ours.seconds:.1f}× as fast"]
        return [work, with_peak(ours), before, *compared, goal]

    def our_har(build: Rig, *flags: str) -> Usage:
        calls = recorded(rig, "shadowtap" if build is rig else RELEASE)
        return build.run(calls, "export", "--format", "har", "--out", out, *flags, making=out)

    @functools.cache
    def their_har() -> Usage:
        return mitmdump(rig, "-q", "--set", f"hardump={rig.scratch}/theirs.har")

    def tshark() -> Usage:
        return rig.median(lambda: timed("tshark", "-n", "-r", pcap, "-T", "json"), rig.runs_of("tshark"))

    def rows() -> Iterator[list[str]]:
        if rig.wants(work := f"{exchanges(rig):,} calls as HAR, as they were"):
            yield row(work, lambda build: our_har(build, "--keep-secrets"), "mitmdump", their_har, "20×")
        if rig.wants(work := "The same HAR, scrubbed and encrypted again"):
            yield row(work, our_har, "mitmdump", their_har, "25×")
        if rig.wants(work := f"Importing a pcap of {rig.scaled(50_000):,} messages"):
            output(rig.load, "pcap", pcap, "usual", rig.scaled(50_000))
            yield row(work, lambda build: build.run(build.out, "import", pcap), "tshark", tshark, "5×")

    table("Files", HEADINGS, rows())
