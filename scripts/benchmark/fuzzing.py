"""Each fuzz target on each of its corpora. These stay in `fuzz/corpus`, and your own captures can be added there."""

import hashlib
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import seeds
from .rig import ROOT, Rig, output, table

CRATE, CORPORA = ROOT / "fuzz/.crate", ROOT / "fuzz/corpus"

# There is no unsafe code for a sanitizer to watch, and without one cargo-fuzz runs on stable Rust.
BUILD = ["--fuzz-dir", str(CRATE), "--sanitizer", "none", "--release", "--debug-assertions", "--codegen-units", "16"]
LIMITS = ["-timeout=10", "-rss_limit_mb=1024", "-max_len=32768", "-len_control=20"]


def run(rig: Rig) -> None:
    def fuzz(corpus: Path) -> list[str]:
        [target] = CRATE.glob(f"target/*/release/{corpus.name.split('-')[0]}")
        command = [str(target), str(corpus), f"-max_total_time={rig.seconds:.0f}", *LIMITS]
        done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace", check=False, cwd=CRATE)
        if done.returncode or not (last := re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stderr)):
            raise SystemExit(f"{corpus.name} failed:\n{done.stderr[-4000:]}")
        return [f"`{corpus.name}`", *(f"{int(count):,}" for count in last.groups())]

    if not shutil.which("cargo-fuzz"):
        output("cargo", "install", "--locked", "cargo-fuzz")
    shutil.copy(ROOT / "Cargo.lock", CRATE)
    output("cargo", "fuzz", "build", *BUILD)
    for corpus, seed in seeds.of(rig):
        (CORPORA / corpus).mkdir(parents=True, exist_ok=True)
        (CORPORA / corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = pool.map(fuzz, sorted(corpus for corpus in CORPORA.iterdir() if rig.wants(corpus.name)))
        table(f"Fuzzing, {rig.seconds:.0f} s each", ["Corpus", "Inputs tried", "Edges reached"], rows)
