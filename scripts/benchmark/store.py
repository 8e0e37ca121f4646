"""Searching, exporting and importing, against ripgrep, mitmdump and tshark."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from .proxies import client
from .rig import MITMDUMP, Argument, Rig, Usage, milliseconds, output, remove, table, timed
from .servers import Name, Proxy, game_origin

MILLION = 1_000_000
EXCHANGES = 20_000

#: A regular expression with no literal that an index could use, and no match.
REGEX = "[a-z]{3}[0-9]{12}[a-z]q"


def recorded(rig: Rig, name: Name) -> Path:
    """The same 20,000 Shadowverse calls, as that proxy stores them."""
    path = rig.scratch / f"calls.{name}"
    if not path.exists():
        with game_origin(rig) as origin, Proxy(rig, name, origin, path) as proxy:
            output(*client(rig, "calls", proxy, 600, EXCHANGES))
    return path


def mitmdump(rig: Rig, *arguments: Argument) -> Usage:
    return rig.median(
        lambda: timed(
            MITMDUMP, "-nr", recorded(rig, "mitmdump"), "--set", f"confdir={rig.scratch}/mitmdump", *arguments
        )
    )


def rows(rig: Rig) -> Iterator[list[str]]:
    def search(store: Path, *arguments: Argument, runs: int = 15) -> Usage:
        return rig.run(store, "search", *arguments, runs=runs)

    store, ndjson = rig.made_up("usual", MILLION), rig.scratch / "records.ndjson"
    with ndjson.open("w") as file:
        subprocess.run([*map(str, rig.ours(store)), "search", "--json"], stdout=file, check=True)
    for work, query, pattern in [
        ("A rare word", "moonlit", ["-i", "moonlit"]),
        ("A rare name", "name:campaign/serial_redeem", ["-F", '"name":"campaign/serial_redeem"']),
        ("A field's value", ".data.room_id=86420", ['"room_id":"?86420\\b']),
    ]:
        assert rig.records(store, query) == int(output("rg", "-c", *pattern, ndjson))
        ours, theirs = search(store, query).seconds, rig.median(lambda: timed("rg", *pattern, ndjson), 7).seconds  # noqa: B023
        yield [work, milliseconds(ours), f"rg: {milliseconds(theirs)}", f"{theirs / ours:.1f}× as fast", "10×"]
    remove(ndjson)

    scan = search(store, f"/{REGEX}/", runs=5)
    ours, theirs = rig.records(store) / scan.seconds, 2 * EXCHANGES / mitmdump(rig, f"~b {REGEX}").seconds
    yield [
        "A regex that reads everything",
        f"{ours:,.0f} messages/s",
        f"mitmdump: {theirs:,.0f}",
        f"{ours / theirs:.0f}×",
        "50×",
    ]
    large, small = (search(each, "--last", 40).seconds for each in (store, rig.made_up("usual", 1000)))
    yield [
        "Opening, and the newest 40",
        milliseconds(large),
        f"1,000 records: {milliseconds(small)}",
        f"{large / small:.2f}×",
        "at most 2×",
    ]
    disk = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    wire = int(store.with_suffix(".wire").read_text())
    yield [
        "Disk, raw and decoded",
        f"{disk / 1e6:,.0f} MB",
        f"wire: {wire / 1e6:,.0f} MB",
        f"{disk / wire:.2f}×",
        "at most 1.5×",
    ]

    for command in (
        ["check", "made-up"],
        ["diff", "made-up", "made-up"],
        ["schema", "made-up", "--format", "markdown", "--out", rig.out],
    ):
        usage = rig.run(store, *command)
        each = usage.seconds / command.count("made-up")
        whole = search(store, "--json", runs=1).seconds
        ratios = f"{each / whole:.1f}× that, {each / scan.seconds:.1f}× the regex"
        yield [
            f"`{command[0]}`, for each source",
            f"{milliseconds(each)} in {usage.peak_mib:.0f} MiB",
            f"`search --json`: {milliseconds(whole)}",
            ratios,
            "at most 3×",
        ]


def run(rig: Rig) -> None:
    table("A store of 1,000,000 records", ["Work", "shadowtap", "Compared with", "Ratio", "Goal"], rows(rig))


def memory(rig: Rig) -> None:
    peaks: dict[str, list[float]] = {"writing": [], "searching for a word": [], "printing every record": []}
    for records in (MILLION, 10 * MILLION):
        fresh = rig.scratch / "fresh"
        peaks["writing"].append(timed(rig.load, "store", fresh, "usual", records).peak_mib)
        peaks["searching for a word"].append(rig.run(fresh, "search", "moonlit", runs=3).peak_mib)
        peaks["printing every record"].append(rig.run(fresh, "search", "--json", runs=1).peak_mib)
        remove(fresh)
    rows = (
        [work, f"{one:.0f} MiB", f"{ten:.0f} MiB", f"{(ten - one) / 9:+.1f} MiB"] for work, (one, ten) in peaks.items()
    )
    table("Peak memory", ["Work", "1,000,000 records", "10,000,000", "Each further million"], rows)


def convert(rig: Rig) -> None:
    out, pcap = rig.out, rig.scratch / "traffic.pcap"

    def compared(work: str, own: Usage, peer: str, other: Usage, goal: str) -> list[str]:
        shown = [f"{milliseconds(usage.seconds)} in {usage.peak_mib:,.0f} MiB" for usage in (own, other)]
        return [work, shown[0], f"{peer}: {shown[1]}", f"{other.seconds / own.seconds:.1f}× as fast", goal]

    def rows() -> Iterator[list[str]]:
        export: list[Argument] = ["export", "--format", "har", "--out", out]
        theirs, calls = mitmdump(rig, "-q", "--set", f"hardump={rig.scratch}/theirs.har"), recorded(rig, "shadowtap")
        yield compared(
            "20,000 calls as HAR, as they were", rig.run(calls, *export, "--keep-secrets"), "mitmdump", theirs, "20×"
        )
        yield compared("… scrubbed and encrypted again", rig.run(calls, *export), "mitmdump", theirs, "20×")
        output(rig.load, "pcap", pcap, "usual", 50_000)
        tshark = rig.median(lambda: timed("tshark", "-n", "-r", pcap, "-T", "json"))
        yield compared(
            "Importing a pcap of 50,000 messages", rig.run(out, "import", pcap), "`tshark -T json`", tshark, "5×"
        )

    table("Files", ["Work", "shadowtap", "Compared with", "Ratio", "Goal"], rows())
