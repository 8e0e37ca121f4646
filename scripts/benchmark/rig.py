"""The programs under measurement, and how a process is timed."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shadowtap-peers"
OHA, PROXELAR, MITMDUMP = PEERS / "bin/oha", PEERS / "bin/proxelar", PEERS / "python/bin/mitmdump"

Argument = str | int | float | Path


@dataclass
class Usage:
    seconds: float
    cpu: float
    peak_mib: float


def output(*command: Argument) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout


def spawn(*command: Argument, stdout: int = subprocess.DEVNULL) -> subprocess.Popen[str]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen(list(map(str, command)), stdin=quiet, stdout=stdout, stderr=quiet, text=True)


def reap(process: subprocess.Popen[str], since: float) -> Usage:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Usage(time.perf_counter() - since, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def timed(*command: Argument) -> Usage:
    """Of a command whose answer is yes or no, with its output thrown away."""
    start, process = time.perf_counter(), spawn(*command)
    usage = reap(process, start)
    if process.returncode not in (0, 1):
        sys.exit(f"{' '.join(map(str, command))} exited with {process.returncode}")
    return usage


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"


def install_peers() -> None:
    debian = {"nginx": "nginx", "rg": "ripgrep", "tshark": "tshark", "curl": "curl", "openssl": "openssl"}
    if missing := [package for command, package in debian.items() if not shutil.which(command)]:
        output("apt-get", "update", "-qq")
        output("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-qq", *missing)
    for program, crate in ((OHA, "oha@1.12.1"), (PROXELAR, "proxelar@0.4.7")):
        if not program.exists():
            output("cargo", "install", "--locked", "--root", PEERS, crate)
    if not MITMDUMP.exists():
        conda = shutil.which("micromamba") or "conda"
        output(conda, "create", "-y", "-p", PEERS / "python", "-c", "conda-forge", "python=3.13", "pip")
        output(PEERS / "python/bin/pip", "install", "mitmproxy==12.3.2")


def build(source: Path) -> dict[str, Path]:
    """The product and the benchmarks' programs, by name."""
    command = ["cargo", "build", "--release", "--locked", "--message-format=json", "--bins", "--bench=*"]
    messages = map(json.loads, output(*command, "--manifest-path", source / "Cargo.toml").splitlines())
    built = [message for message in messages if message.get("executable")]
    return {message["target"]["name"]: Path(message["executable"]) for message in built}


class Rig:
    def __init__(self, scratch: Path, runs: int, seconds: float, source: Path = ROOT) -> None:
        install_peers()
        programs = build(source)
        self.load, self.shadowtap, self.inspector = programs["load"], programs["shadowtap"], programs["inspector"]
        self.scratch, self.runs, self.seconds = scratch, runs, seconds
        self.out = scratch / "out"
        self.certificate, self.key = scratch / "origin.pem", scratch / "origin.key"
        self.origin_ca, ca_key = scratch / "origin-ca.pem", scratch / "origin-ca.key"
        new = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        timed(*new, "-subj", "/CN=origin CA", "-keyout", ca_key, "-out", self.origin_ca)
        timed(
            *new, "-subj", "/CN=localhost", "-CA", self.origin_ca, "-CAkey", ca_key, "-keyout", self.key,
            "-out", self.certificate, "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1",
            "-addext", "basicConstraints=CA:FALSE",
        )  # fmt: skip
        output(*self.ours(scratch / "none"), "ca")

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


def main(description: str, parts: dict[str, Callable[[Rig], None]], seconds: float = 3) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--seconds", type=float, default=seconds, help="the length of each timed run")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    with tempfile.TemporaryDirectory(prefix="shadowtap-bench-") as scratch:
        rig = Rig(Path(scratch), arguments.runs, arguments.seconds)
        print(rig.machine())
        for part in arguments.parts or parts:
            parts[part](rig)
