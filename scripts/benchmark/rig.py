"""The programs under measurement, and how a process is timed."""

import argparse
import copy
import functools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shadowtap-peers"
OHA, PROXELAR, MITMDUMP = PEERS / "bin/oha", PEERS / "bin/proxelar", PEERS / "python/bin/mitmdump"
PROFILES = ROOT / "benches/load/profiles"

#: The last release, which is measured beside the peers.
RELEASE: Final = "ed9adf0"

#: Programs that take ten seconds where shadowtap takes less than one, so that noise hardly changes the ratio.
SLOW_PEERS = ("mitmdump", "tshark")

Argument = str | int | float | Path


@dataclass
class Usage:
    seconds: float
    cpu: float
    peak_mib: float


@dataclass(frozen=True)
class Choices:
    """What the command line leaves out or makes smaller."""

    without: Sequence[str] = ()
    rows: str = ""
    scale: float = 1
    quick: bool = False


def output(*command: Argument) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout


def spawn(
    *command: Argument, stdout: int = subprocess.DEVNULL, stderr: int = subprocess.DEVNULL
) -> subprocess.Popen[str]:
    return subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, text=True)


def reap(process: subprocess.Popen[str], since: float) -> Usage:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Usage(time.perf_counter() - since, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def timed(*command: Argument) -> Usage:
    """Of a command whose answer is yes or no, with its output thrown away."""
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        start, process = time.perf_counter(), spawn(*command, stderr=errors.fileno())
        usage = reap(process, start)
        if process.returncode not in (0, 1):
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} exited with {process.returncode}: {errors.read()[-2000:]}")
    return usage


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def install_crate(program: Path, crate: str) -> None:
    if not program.exists():
        output("cargo", "install", "--locked", "--root", PEERS, crate)


def install_peers() -> None:
    """All but proxelar, which only one part needs."""
    debian = {"nginx": "nginx", "rg": "ripgrep", "tshark": "tshark", "curl": "curl", "openssl": "openssl"}
    if missing := [package for command, package in debian.items() if not shutil.which(command)]:
        output("apt-get", "update", "-qq")
        output("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-qq", *missing)
    install_crate(OHA, "oha@1.12.1")
    if not MITMDUMP.exists():
        conda = shutil.which("micromamba") or "conda"
        output(conda, "create", "-y", "-p", PEERS / "python", "-c", "conda-forge", "python=3.13", "pip")
        output(PEERS / "python/bin/pip", "install", "mitmproxy==12.3.2")


def release_source() -> Path:
    source = PEERS / f"shadowtap-{RELEASE}"
    if not source.exists():
        output("git", "clone", "--quiet", ".", source)
        output("git", "-C", source, "checkout", "--quiet", RELEASE)
    return source


def build(source: Path, bench: str = "load") -> dict[str, Path]:
    """The product and one of the benchmarks' programs, by name."""
    command = ["cargo", "build", "--release", "--locked", "--message-format=json", "--bins", f"--bench={bench}"]
    messages = map(json.loads, output(*command, "--manifest-path", source / "Cargo.toml").splitlines())
    built = [message for message in messages if message.get("executable")]
    return {message["target"]["name"]: Path(message["executable"]) for message in built}


class Rig:
    def __init__(self, scratch: Path, runs: int, seconds: float, source: Path = ROOT) -> None:
        self.runs, self.seconds, self.choices = runs, seconds, Choices()
        self.certificate, self.key = scratch / "origin.pem", scratch / "origin.key"
        self.origin_ca, ca_key = scratch / "origin-ca.pem", scratch / "origin-ca.key"
        new = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        timed(*new, "-subj", "/CN=origin CA", "-keyout", ca_key, "-out", self.origin_ca)
        timed(
            *new, "-subj", "/CN=localhost", "-CA", self.origin_ca, "-CAkey", ca_key, "-keyout", self.key,
            "-out", self.certificate, "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1",
            "-addext", "basicConstraints=CA:FALSE",
        )  # fmt: skip
        self.use_build(source, scratch)

    def use_build(self, source: Path, scratch: Path) -> None:
        programs = build(source)
        self.load, self.shadowtap = programs["load"], programs["shadowtap"]
        self.scratch, self.out = scratch, scratch / "out"
        scratch.mkdir(exist_ok=True)
        output(*self.ours(scratch / "none"), "ca")

    @functools.cached_property
    def released(self) -> Self:
        """The last release, with stores of its own and the same origin."""
        rig = copy.copy(self)
        rig.use_build(release_source(), self.scratch / RELEASE)
        return rig

    def has(self, peer: str) -> bool:
        return peer not in self.choices.without

    def wants(self, row: str) -> bool:
        return re.search(self.choices.rows, row, re.IGNORECASE) is not None

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.choices.scale))

    def runs_of(self, program: str) -> int:
        return 1 if self.choices.quick and program in SLOW_PEERS else self.runs

    def seconds_of(self, program: str) -> float:
        """A single run is as long as all of the others' together, so that a slow peer's handshakes weigh little."""
        return self.seconds * self.runs / self.runs_of(program)

    def ours(self, store: Path) -> list[Argument]:
        return [self.shadowtap, "--store", store, "--certs", self.scratch / "certs"]

    def records(self, store: Path, query: str = "") -> int:
        counted = subprocess.run(
            [*map(str, self.ours(store)), "search", query, "--count"], stdout=subprocess.PIPE, check=False
        )
        return int(counted.stdout)

    def made_up(self, flavour: str, records: int, sessions: int = 1) -> Path:
        """A store of made-up traffic, written once. Its `wire` file holds the traffic's size on the wire."""
        store = self.scratch / f"{flavour}-{records}-{sessions}"
        if not store.exists():
            wire = output(self.load, "store", store, flavour, records, sessions)
            store.with_suffix(".wire").write_text(wire)
        return store

    def median(self, measure: Callable[[], Usage], runs: int | None = None) -> Usage:
        usages = [measure() for _ in range(runs or self.runs)]
        seconds, cpu = statistics.median(u.seconds for u in usages), statistics.median(u.cpu for u in usages)
        return Usage(seconds, cpu, max(u.peak_mib for u in usages))

    def run(self, store: Path, *command: Argument, making: Path | None = None, runs: int | None = None) -> Usage:
        """Times one of our commands. What it makes, `out` by default, is removed before each run."""

        def once() -> Usage:
            remove(making or self.out)
            return timed(*self.ours(store), *command)

        return self.median(once, runs)

    def machine(self) -> str:
        model = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
        return f"{os.cpu_count()} cores of {model.split(': ')[1]}, {output('rustc', '-V').split(' (')[0]}"


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def main(
    description: str, parts: dict[str, Callable[[Rig], None]], seconds: float = 3, on_request: Sequence[str] = ()
) -> None:
    usual = [part for part in parts if part not in on_request]
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default {', '.join(usual)}")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--seconds", type=float, help=f"the length of each timed run; {seconds} by default")
    parser.add_argument(
        "--quick", action="store_true", help="runs half as long, and a single one of mitmdump and tshark"
    )
    peers = ["proxelar", "nginx", *SLOW_PEERS, RELEASE]
    parser.add_argument("--without", action="append", default=[], choices=peers, help="leave out this peer")
    parser.add_argument("--rows", default="", metavar="REGEX", help="only the rows, inputs or cases with such a title")
    parser.add_argument("--scale", type=float, default=1, help="multiply the numbers of records and kills by this")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    install_peers()
    with tempfile.TemporaryDirectory(prefix="shadowtap-bench-") as scratch:
        rig = Rig(Path(scratch), arguments.runs, arguments.seconds or seconds / (2 if arguments.quick else 1))
        rig.choices = Choices(arguments.without, arguments.rows, arguments.scale, arguments.quick)
        print(rig.machine())
        for part in arguments.parts or usual:
            parts[part](rig)
