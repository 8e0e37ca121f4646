#!/usr/bin/env python3
"""Makes docs/inspector.svg: runs the demo in tmux, and draws two of its screens.

Usage: scripts/picture.py SHADOWTAP [OUT]
"""

import html
import os
import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

COLUMNS, ROWS = 140, 32
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 17, 14
PAPER, INK = "#16181d", "#d7dae0"
PALETTE = [PAPER, "#f2777a", "#8fcf7a", "#e5c07b", "#61afef", "#d19aeb", "#5fc9d6", INK]
STYLE = "text{font:14px Menlo,Consolas,monospace}.b{font-weight:bold}.d{opacity:.55}.i{font-style:italic}"


@dataclass(frozen=True)
class Pen:
    colour: str = INK
    bold: bool = False
    dim: bool = False
    italic: bool = False
    reverse: bool = False

    def after(self, sequence: str) -> "Pen":
        """What an SGR sequence makes of it."""
        pen, codes = self, iter(int(code or 0) for code in sequence.split(";"))
        for code in codes:
            if code == 0:
                pen = Pen()
            elif code == 38:
                _, index = next(codes), next(codes)
                pen = replace(pen, colour=PALETTE[index % 8])
            elif 30 <= code <= 39:
                pen = replace(pen, colour=PALETTE[min(code - 30, 7)])
            elif code in (1, 2, 22):
                pen = replace(pen, bold=code == 1 or (pen.bold and code == 2), dim=code == 2)
            elif code in (3, 23):
                pen = replace(pen, italic=code == 3)
            elif code in (7, 27):
                pen = replace(pen, reverse=code == 7)
        return pen


def width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def draw_run(text: str, pen: Pen, column: int, top: float) -> Iterator[str]:
    """Each word is placed and stretched by itself, so that the grid holds in any font."""
    if pen.reverse:
        left, length = MARGIN + column * CELL_WIDTH, width(text) * CELL_WIDTH
        yield f'<rect x="{left:.1f}" y="{top}" width="{length + 0.4:.1f}" height="{CELL_HEIGHT}" fill="{pen.colour}"/>'
    classes = " ".join(name for name, is_on in zip("bdi", (pen.bold, pen.dim, pen.italic), strict=True) if is_on)
    style = f'fill="{PAPER if pen.reverse else pen.colour}"' + (f' class="{classes}"' if classes else "")
    for word in re.finditer(r"[!-~]+(?: [!-~]+)*|─+|\S", text):
        left, length = MARGIN + (column + width(text[: word.start()])) * CELL_WIDTH, width(word[0]) * CELL_WIDTH
        if word[0][0] == "─":
            yield f'<rect x="{left:.1f}" y="{top + 8}" width="{length:.1f}" height="1.1" {style}/>'
        else:
            yield f'<text x="{left:.1f}" y="{top + 13}" textLength="{length:.1f}" {style}>{html.escape(word[0])}</text>'


def draw(screens: list[str]) -> str:
    total, each = COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {total:.0f} {len(screens) * (each + MARGIN) - MARGIN}">',
        "<title>shadowtap's inspector on the demo: the traffic, and the battle view</title>",
        f"<style>{STYLE}</style>",
    ]
    for number, screen in enumerate(screens):
        top, pen = number * (each + MARGIN), Pen()
        parts.append(f'<rect y="{top}" width="{total:.0f}" height="{each}" rx="8" fill="{PAPER}"/>')
        for row, line in enumerate(screen.splitlines()):
            column = 0
            for place, piece in enumerate(re.split(r"\x1b\[([\d;]*)m", line)):
                if place % 2:
                    pen = pen.after(piece)
                elif piece:
                    parts.extend(draw_run(piece, pen, column, top + MARGIN + row * CELL_HEIGHT))
                    column += width(piece)
    return "\n".join([*parts, "</svg>\n"])


def play(program: Path, folder: str) -> list[str]:
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"LANG": "C.UTF-8"}

    def tmux(*arguments: str) -> str:
        command = ["tmux", "-u", "-f", os.devnull, "-S", f"{folder}/tmux", *arguments]
        return subprocess.run(command, env=environment, cwd=folder, check=True, capture_output=True).stdout.decode()

    def press(keys: list[str], until: str) -> str:
        for _ in range(600):
            for key in keys:
                tmux("send-keys", key)
            time.sleep(0.15)
            if re.search(until, tmux("capture-pane", "-p")):
                return tmux("capture-pane", "-p", "-e", "-N")
        sys.exit(f"the demo never showed {until}")

    demo = [str(program), "demo", "--name", "demo", "--store", "store", "--certs", "certs"]
    tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), *demo)
    try:
        press([], "attacks")
        press(["k"], "↓ event PlayActions")
        traffic = press(["k"], "↑ event PlayActions")
        press(["b"], "Battle")
        return [traffic, press(["H"], "Turn ")]
    finally:
        tmux("kill-server")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    out = Path(sys.argv[2]) if len(sys.argv) == 3 else Path(__file__).parent.parent / "docs" / "inspector.svg"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        out.write_text(draw(play(Path(sys.argv[1]).resolve(), scratch)), encoding="utf-8")
