"""Clean builds of this checkout and of the last release. They take most of an hour on two cores."""

from collections.abc import Iterator
from pathlib import Path

from .rig import RELEASE, ROOT, Rig, output, release_source, remove, table, timed

COMMANDS = [["build", "--release"], ["test", "--no-run"]]


def cpu_minutes(rig: Rig, source: Path, command: list[str]) -> float:
    """Of cargo and all that it starts, with an empty target folder and the crates already downloaded."""
    target = rig.scratch / "target"
    cargo = ["env", "--chdir", str(source), f"CARGO_TARGET_DIR={target}", "RUSTC_WRAPPER=", "cargo"]
    output(*cargo, "fetch", "--locked")
    usage = timed(*cargo, *command, "--locked")
    remove(target)
    return usage.cpu / 60


def run(rig: Rig) -> None:
    def rows() -> Iterator[list[str]]:
        for command in COMMANDS:
            if not rig.wants(work := f"`cargo {' '.join(command)}`"):
                continue
            ours, compared = cpu_minutes(rig, ROOT, command), ["", ""]
            if rig.has(RELEASE):
                before = cpu_minutes(rig, release_source(), command)
                compared = [f"{before:.1f}", f"{ours / before:.2f}×"]
            yield [work, f"{ours:.1f}", *compared, "at most 0.67×"]

    table("A clean build, in CPU minutes", ["Work", "shadowtap", RELEASE, "Ratio", "Goal"], rows())
