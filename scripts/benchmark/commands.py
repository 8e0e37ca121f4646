"""Every command on a small input, a usual one and one ten times that, to see that time grows no faster than the job."""

import base64
import json
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from .proxies import EDIT_CALLS, client
from .rig import (
    MITMDUMP,
    PROFILES,
    ROOT,
    Argument,
    Rig,
    Usage,
    build,
    milliseconds,
    output,
    remove,
    spawn,
    table,
    timed,
)
from .servers import Proxy, free_port, game_origin, wait_for

PEAK_GOAL_MIB = 96

FORMATS = ["fixtures", "ndjson", "har", "svsim", "openverse-tsv", "openverse-stubs"]


@dataclass
class Input:
    title: str
    flavour: str
    sizes: tuple[int, int, int]
    records_a_session: int | None = None
    #: The name of the profile in `benches/load/profiles` that reads it.
    profile: str | None = None
    #: The path of a list in its bodies and the key of that list's rows, for `extract`.
    table: tuple[str, str] | None = None

    def flags(self) -> list[Argument]:
        return ["--profile", PROFILES / f"{self.profile}.toml"] if self.profile else []


#: The kinds of traffic that the last release reads too.
INPUTS = [
    Input("Logins, calls and battles", "usual", (500, 10_000, 100_000), table=(".data.ranking_list", "viewer_id")),
    Input("Japanese text", "japanese", (100, 2000, 20_000)),
    Input("Tiny messages", "tiny", (100, 30_000, 300_000)),
    Input("Responses of megabytes", "huge", (4, 8, 80)),
    Input("Sessions of 100 records", "calls", (100, 5000, 50_000), 100),
    Input("Supercell", "supercell", (100, 5000, 50_000)),
    Input("Galaxy Life", "galaxy-life", (100, 5000, 50_000)),
    Input("Triton", "triton", (100, 2000, 20_000)),
]

SIZES = (100, 5000, 50_000)

NEW_INPUTS = [
    Input("Battles that the relay audit follows", "battles", (500, 10_000, 100_000)),
    Input("HTTP/2", "http2", SIZES, table=(".rows", "title")),
    Input("gRPC", "grpc", SIZES),
    Input("protobuf", "protobuf", SIZES),
    Input("AMF", "amf", SIZES),
    Input("XML", "xml", SIZES, profile="xml-game"),
    Input("TCP frames", "frames", SIZES, profile="frames", table=(".payload.rows", "title")),
    Input("A learned key and a signature", "keyed", SIZES, profile="keyed", table=(".rows", "title")),
    Input("A script layer", "scripted", SIZES, profile="scripted", table=(".rows", "title")),
]

#: The kinds of traffic that `verify` plays against `serve`.
REPLAYED = ("japanese", "triton", "http2", "grpc", "frames", "keyed", "scripted")


def write_saz(har: Path, saz: Path) -> None:
    with zipfile.ZipFile(saz, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, entry in enumerate(json.loads(har.read_text())["log"]["entries"], 1):
            request, response = entry["request"], entry["response"]
            for side, line, message, content in [
                ("c", f"{request['method']} {request['url']} HTTP/1.1", request, request.get("postData", {})),
                ("s", f"HTTP/1.1 {response['status']} OK", response, response["content"]),
            ]:
                head = "".join(f"{header['name']}: {header['value']}\r\n" for header in message["headers"])
                is_base64 = "base64" in (content.get("encoding"), content.get("_encoding"))
                body = base64.b64decode(content["text"]) if is_base64 else content.get("text", "").encode()
                archive.writestr(f"raw/{number:06}_{side}.txt", f"{line}\r\n{head}\r\n".encode() + body)


def replay(rig: Rig, kind: Input, store: Path, scratch: Path) -> Usage:
    port, fixtures = free_port(), store.parent / "exported/fixtures"
    if kind.flavour == "grpc":
        # Scrubbing withholds the values of protobuf with no schema, and then no recorded call would match.
        timed(*rig.ours(store), "export", "--format", "fixtures", "--out", fixtures, "--force", "--keep-secrets")
    target = f"tcp://127.0.0.1:{port}" if kind.flavour == "frames" else f"http://127.0.0.1:{port}/"
    with spawn(*rig.ours(scratch), "serve", fixtures, "--quiet", "--listen", port, *kind.flags()) as server:
        try:
            wait_for(port).close()
            return timed(*rig.ours(store), "verify", "made-up", "--target", target, *kind.flags())
        finally:
            server.terminate()


def stored(rig: Rig, kind: Input, records: int) -> Path:
    """A store of that traffic. The new kinds come from a packet capture, and must all be decoded."""
    if kind in INPUTS:
        return rig.made_up(kind.flavour, records, max(1, records // (kind.records_a_session or records)))
    store, pcap = rig.scratch / f"imported-{kind.flavour}-{records}", rig.scratch / "imported.pcap"
    if not store.exists():
        output(rig.load, "pcap", pcap, kind.flavour, records)
        timed(*rig.ours(store), "import", pcap, "--name", "made-up", *kind.flags())
        query = f"protocol:{kind.profile}" if kind.profile else ""
        if rig.records(store, query) < records or rig.records(store, "is:undecoded or note:*"):
            raise SystemExit(f"{kind.title}: not every record is decoded")
    return store


def runs_for(rig: Rig, kind: Input, records: int) -> int | None:
    return 1 if records == rig.scaled(kind.sizes[-1]) else None


def jobs(rig: Rig, kind: Input, records: int) -> Iterator[tuple[str, Usage]]:
    """The commands that the last release has too, in an order in which each finds the files that it reads."""
    store = stored(rig, kind, records)
    exported, scratch = rig.scratch / "exported", rig.out
    remove(exported)
    exported.mkdir()

    def ours(*command: Argument, on: Path = store, making: Path = scratch) -> Usage:
        flags = [] if command[0] in ("search", "show") else kind.flags()
        return rig.run(on, *command, *flags, making=making, runs=runs_for(rig, kind, records))

    yield "search, a word", ours("search", "進化する竜")
    yield "search, a path", ours("search", "..card_id>132800000", "--count")
    yield "search, every line", ours("search")
    yield "search --jq", ours("search", "--jq", ".name")
    yield "show", ours("show", 4)
    yield "redecode", ours("redecode")
    if kind.records_a_session:
        yield "sessions", ours("sessions")
        yield "export --all", ours("export", "--all", "--format", "ndjson", "--out", scratch)
        return
    forms = FORMATS if kind.flavour == "usual" else FORMATS[: 2 if kind.flavour in ("supercell", "frames") else 3]
    for form in forms:
        yield f"export {form}", ours("export", "--format", form, "--out", exported / form, making=exported / form)
    output(rig.load, "pcap", exported / "pcap", kind.flavour, records)
    imports = ["pcap", *(form for form in forms if form != "openverse-stubs")]
    if kind.flavour == "japanese":
        timed(MITMDUMP, "-qnr", exported / "har", "--set", f"confdir={rig.scratch}/mitmdump", "-w", exported / "flows")
        # In a process of its own, since every later child would report this one's peak memory as its own.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_saz, exported / "har", exported / "saz").result()
        imports += ["flows", "saz"]
    for form in imports:
        yield f"import {form}", ours("import", exported / form, on=scratch)
    yield "check", ours("check", "made-up")
    yield "diff", ours("diff", "made-up", "made-up")
    yield "schema", ours("schema", "made-up", "--format", "json-schema", "--out", scratch)
    if kind.flavour in ("usual", "battles"):
        yield "battle", ours("battle", "made-up")
    if kind.flavour in REPLAYED:
        yield "verify against serve", replay(rig, kind, store, scratch)


def new_jobs(rig: Rig, kind: Input, records: int) -> Iterator[tuple[str, Usage]]:
    """The commands that the last release lacks."""

    def ours(*command: Argument, making: str | None = None) -> Usage:
        out = rig.scratch / (making or "out")
        flags: list[Argument] = [*kind.flags(), "--out", out] if making else kind.flags()
        return rig.run(stored(rig, kind, records), *command, *flags, making=out, runs=runs_for(rig, kind, records))

    if kind.table:
        yield "extract", ours("extract", "--path", kind.table[0], "--by", kind.table[1], making="table.csv")
    if kind.records_a_session:
        return
    yield "coverage", ours("coverage", "made-up", "made-up")
    yield "report", ours("report", "made-up", making="report.html")
    yield "schema csharp", ours("schema", "made-up", "--format", "csharp", making="Protocol.cs")
    if kind.flavour not in ("battles", "tiny", "supercell", "frames"):
        yield "export files", ours("export", "--format", "files", making="files")


def rules(rig: Rig) -> Iterator[list[str]]:
    cases = {
        "None": [],
        "One that matches nothing": ["--rule", "name:no/such => ."],
        "One that edits every response": EDIT_CALLS,
    }
    with game_origin(rig) as origin:
        for title, flags in cases.items():
            with Proxy(rig, "shadowtap", origin, flags=flags) as proxy:
                count, seconds = output(*client(rig, "calls", proxy, rig.seconds)).split()
                usage = proxy.stop()
            yield [title, f"{int(count) / (float(seconds) + usage.seconds):,.0f}/s", f"{usage.peak_mib:.0f} MiB"]


def run(rig: Rig) -> None:
    for kind in INPUTS + NEW_INPUTS:
        if not rig.wants(kind.title):
            continue
        sizes = [kind.sizes[0], *(max(kind.sizes[0], rig.scaled(size)) for size in kind.sizes[1:])]
        usages: dict[str, list[Usage]] = {}
        for records in sizes:
            for title, usage in chain(jobs(rig, kind, records), new_jobs(rig, kind, records)):
                usages.setdefault(title, []).append(usage)
        rows = [
            [
                title,
                *(milliseconds(usage.seconds) for usage in row),
                f"{row[2].seconds / row[1].seconds:.1f}×",
                f"{row[2].peak_mib:.0f} MiB{'' if row[2].peak_mib < PEAK_GOAL_MIB else ', over the goal'}",
            ]
            for title, row in usages.items()
        ]
        peak = f"Peak (goal: under {PEAK_GOAL_MIB} MiB)"
        table(kind.title, ["Records:", *(f"{size:,}" for size in sizes), "Growth", peak], rows)
    if rig.wants("Rules"):
        table("Rules", ["Rules", "Encrypted calls", "Peak"], rules(rig))


def inspector(_: Rig) -> None:
    print(f"\n### The inspector\n\n{output(build(ROOT, 'inspector')['inspector'])}")
