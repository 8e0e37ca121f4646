"""Every command on a small input, a usual one and one ten times that, to see that time grows no faster than the job."""

import base64
import json
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .proxies import client
from .rig import MITMDUMP, Argument, Rig, Usage, milliseconds, output, remove, spawn, table, timed
from .servers import Proxy, free_port, game_origin, wait_for

FORMATS = ["fixtures", "ndjson", "har", "svsim", "openverse-tsv", "openverse-stubs"]


@dataclass
class Input:
    title: str
    flavour: str
    sizes: tuple[int, int, int]
    records_a_session: int | None = None


INPUTS = [
    Input("Logins, calls and battles", "usual", (500, 10_000, 100_000)),
    Input("Japanese text", "japanese", (100, 2000, 20_000)),
    Input("Tiny messages", "tiny", (100, 30_000, 300_000)),
    Input("Responses of megabytes", "huge", (4, 8, 80)),
    Input("Sessions of 100 records", "calls", (100, 5000, 50_000), 100),
    Input("Supercell", "supercell", (100, 5000, 50_000)),
    Input("Galaxy Life", "galaxy-life", (100, 5000, 50_000)),
    Input("Triton", "triton", (100, 2000, 20_000)),
]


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


def replay(rig: Rig, store: Path, scratch: Path) -> Usage:
    port = free_port()
    with spawn(*rig.ours(scratch), "serve", store.parent / "exported/fixtures", "--quiet", "--listen", port) as server:
        try:
            wait_for(port).close()
            return timed(*rig.ours(store), "verify", "made-up", "--target", f"http://127.0.0.1:{port}/")
        finally:
            server.terminate()


def jobs(rig: Rig, kind: Input, records: int) -> Iterator[tuple[str, Usage]]:
    """In an order in which each finds the files that it reads."""
    store = rig.made_up(kind.flavour, records, records // (kind.records_a_session or records))
    exported, scratch = rig.scratch / "exported", rig.out
    remove(exported)
    exported.mkdir()

    runs = 1 if records == kind.sizes[-1] else None

    def ours(*command: Argument, on: Path = store, making: Path = scratch) -> Usage:
        return rig.run(on, *command, making=making, runs=runs)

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
    forms = FORMATS if kind.flavour == "usual" else FORMATS[: 2 if kind.flavour == "supercell" else 3]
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
    if kind.flavour == "usual":
        yield "battle", ours("battle", "made-up")
    if kind.flavour in ("japanese", "triton"):
        yield "verify against serve", replay(rig, store, scratch)


def rules(rig: Rig) -> Iterator[list[str]]:
    cases = {
        "None": [],
        "One that matches nothing": ["--rule", "name:no/such => ."],
        "One that edits every response": ["--rule", "dir:down => .data_headers.servertime = 0"],
    }
    with game_origin(rig) as origin:
        for title, flags in cases.items():
            with Proxy(rig, "shadowtap", origin, flags=flags) as proxy:
                count, seconds = output(*client(rig, "calls", proxy, rig.seconds)).split()
                usage = proxy.stop()
            yield [title, f"{int(count) / (float(seconds) + usage.seconds):,.0f}/s", f"{usage.peak_mib:.0f} MiB"]


def run(rig: Rig) -> None:
    for kind in INPUTS:
        usages: dict[str, list[Usage]] = {}
        for records in kind.sizes:
            for title, usage in jobs(rig, kind, records):
                usages.setdefault(title, []).append(usage)
        rows = [
            [
                title,
                *(milliseconds(usage.seconds) for usage in row),
                f"{row[2].seconds / row[1].seconds:.1f}×",
                f"{row[2].peak_mib:.0f} MiB",
            ]
            for title, row in usages.items()
        ]
        table(kind.title, ["Records:", *(f"{size:,}" for size in kind.sizes), "Growth", "Peak"], rows)
    table("Rules", ["Rules", "Encrypted calls", "Peak"], rules(rig))


def inspector(rig: Rig) -> None:
    print(f"\n### The inspector\n\n{output(rig.inspector)}")
