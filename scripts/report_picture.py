#!/usr/bin/env python3
"""Makes docs/report.png: the report of the demo's battle, with one card revealed wrongly. It needs chromium."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PICTURE = Path(__file__).resolve().parent.parent / "docs/report.png"

# The demo's cards are made up, and so are these names. Each player's deck has its own range of ids.
FIRST_CARD_IDS = {900111010: "Forest", 900211010: "Royal"}
CARD_NAMES = [
    "Scout",
    "Archer",
    "Healer",
    "Guard",
    "Rider",
    "Mage",
    "Hunter",
    "Knight",
    "Sage",
    "Bard",
    "Giant",
    "King",
]

# The position, among the pushes that reveal a card, of the one that is changed.
WRONG_PUSH = 6

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--window-size=1200,1170",
]


def write_card_names(path: Path) -> None:
    names = {
        first_id + 10 * position: f"{kind} {name}"
        for first_id, kind in FIRST_CARD_IDS.items()
        for position, name in enumerate(CARD_NAMES)
    }
    path.write_text(json.dumps(names))


def reveal_wrong_card(path: Path) -> None:
    records = [json.loads(line) for line in path.read_text().splitlines()]
    reveals = [record["body"]["knownList"] for record in records if "knownList" in (record["body"] or {})]
    reveals[WRONG_PUSH][0]["cardId"] += 10
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(*arguments: str) -> None:
            subprocess.run([program, "--store", "store", "--certs", "certs", *arguments], cwd=folder, check=True)

        run("demo", "--quiet")
        # The demo's one failed call would be a second finding.
        run("export", "not name:gift/top", "--format", "ndjson", "--out", "my-match.ndjson", "--keep-secrets")
        reveal_wrong_card(folder / "my-match.ndjson")
        write_card_names(folder / "cards.json")
        run("report", "my-match.ndjson", "--cards", "cards.json", "--out", "report.html")

        flags = [*CHROMIUM_FLAGS, f"--user-data-dir={folder / 'profile'}", f"--screenshot={PICTURE}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        subprocess.run(["chromium", *flags, (folder / "report.html").as_uri()], check=True)


if __name__ == "__main__":
    main()
