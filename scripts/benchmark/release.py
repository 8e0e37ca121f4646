"""This checkout against the last release. The two take turns, so that a busy moment slows both alike."""

import statistics
from collections.abc import Callable, Iterator, Sequence

from . import commands, store
from .proxies import client, oha, rate
from .rig import RELEASE, Argument, Rig, output, release_source, table
from .servers import Proxy, game_origin, web_origin

#: Gives the time that each row's work took one build, in any unit.
Measurement = Callable[[Rig], dict[str, float]]


def relaying(rig: Rig) -> dict[str, float]:
    edit = ["--rule", "dir:down => .data_headers.servertime = 0"]
    loads: list[tuple[str, str, Sequence[str]]] = [
        ("Encrypted calls", "calls", []),
        ("Encrypted calls, with a rule that edits every response", "calls", edit),
        ("WebSocket echoes", "echoes", []),
        ("Encrypted battle events", "events", []),
    ]
    times = {}
    with game_origin(rig) as origin:
        for title, work, flags in loads:
            with Proxy(rig, "shadowtap", origin, flags=flags) as proxy:
                count, seconds = output(*client(rig, work, proxy, rig.seconds)).split()
                times[title] = 1 / rate(proxy, int(count), float(seconds), 0)["rate"]
    with web_origin(rig) as (origin, _), Proxy(rig, "shadowtap", origin) as proxy:
        report = oha(rig, proxy.target("/api"), "-c", 32)
        times["HTTPS"] = 1 / rate(proxy, report["statusCodeDistribution"]["200"], report["summary"]["total"], 0)["rate"]
    return times


def large_store(rig: Rig) -> dict[str, float]:
    records = rig.made_up("usual", store.MILLION)
    jobs: list[tuple[str, list[Argument], int]] = [
        ("A rare word", ["search", "moonlit"], 15),
        ("A rare name", ["search", "name:campaign/serial_redeem"], 15),
        ("A field's value", ["search", ".data.room_id=86420"], 15),
        ("The newest 40", ["search", "--last", 40], 15),
        ("A regex that reads everything", ["search", f"/{store.REGEX}/"], 1),
        ("check", ["check", "made-up"], 1),
        ("diff", ["diff", "made-up", "made-up"], 1),
        ("schema", ["schema", "made-up", "--format", "markdown", "--out", rig.out], 1),
    ]
    return {
        f"1,000,000 records: {title}": rig.run(records, *command, runs=runs).seconds for title, command, runs in jobs
    }


def every_command(rig: Rig) -> dict[str, float]:
    times = {}
    for kind in commands.INPUTS:
        for title, usage in commands.jobs(rig, kind, kind.sizes[1]):
            times[f"{kind.title}: {title}"] = usage.seconds
    return times


def compare(current: Rig, release: Rig, measure: Measurement) -> Iterator[list[str]]:
    ratios: dict[str, list[float]] = {}
    for turn in range(current.runs):
        # Each goes first in turn, since the second finds the caches warmer.
        order = [current, release] if turn % 2 == 0 else [release, current]
        times = {rig: measure(rig) for rig in order}
        for title, time in times[current].items():
            ratios.setdefault(title, []).append(time / times[release][title])
    for title, found in ratios.items():
        yield [title, f"{statistics.median(found):.2f}×", f"{min(found):.2f} to {max(found):.2f}"]


def run(rig: Rig) -> None:
    scratch = rig.scratch / "release"
    scratch.mkdir()
    release = Rig(scratch, rig.runs, rig.seconds, release_source())
    rows = (row for measure in (relaying, large_store, every_command) for row in compare(rig, release, measure))
    table(f"Time, as a multiple of {RELEASE}'s", ["Work", "Median", "Range"], rows)
