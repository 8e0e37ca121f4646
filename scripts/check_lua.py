#!/usr/bin/env python3
"""Runs luacheck and lua-language-server on the project's Lua, including the scripts within profiles."""

import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ANNOTATIONS = ROOT / "examples/profiles/shadowtap.lua"
PRELUDE = ROOT / "src/decode/layers/script/prelude.lua"
PROFILE_FOLDERS = ("examples/profiles", "tests/data/profiles")


def extract_scripts(folder: Path) -> None:
    """Writes each profile's script to a file of its own, with the line numbers that it has in the profile."""
    for profile in (path for name in PROFILE_FOLDERS for path in (ROOT / name).glob("*.toml")):
        text = profile.read_text(encoding="utf-8")
        script = tomllib.loads(text).get("script")
        if script:
            earlier_lines = text[: text.index(script)].count("\n")
            (folder / f"{profile.stem}.lua").write_text("\n" * earlier_lines + script, encoding="utf-8")


def main() -> int:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "lua")
        folder.mkdir()
        extract_scripts(folder)
        shutil.copy(PRELUDE, folder)
        luacheck = subprocess.run(["luacheck", folder, "--std", "lua54", "--read-globals", "null"], check=False)

        shutil.copy(ANNOTATIONS, folder)
        (folder / ".luarc.json").write_text(json.dumps({"runtime.version": "Lua 5.4"}), encoding="utf-8")
        paths = [f"--check={folder}", f"--logpath={temporary}/log", f"--metapath={temporary}/meta"]
        types = subprocess.run(["lua-language-server", "--checklevel=Warning", *paths], check=False)
    return luacheck.returncode or types.returncode


if __name__ == "__main__":
    sys.exit(main())
