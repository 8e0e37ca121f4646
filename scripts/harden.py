#!/usr/bin/env python3
"""Runs other people's test suites, hostile traffic and a long soak through shadowtap on loopback, and fuzzes it.

It needs what `bench.py` does, and npm. It stops after the first part that finds a fault.
"""

from collections.abc import Callable

from benchmark import endurance, fuzzing, hostile, suites
from benchmark.rig import Rig, main

PARTS: dict[str, Callable[[Rig], None]] = {
    "msgpack": suites.msgpack,
    "autobahn": suites.autobahn,
    "hostile": hostile.run,
    "kills": endurance.kills,
    "soak": endurance.soak,
    "fuzz": fuzzing.run,
}

if __name__ == "__main__":
    main(__doc__, PARTS, seconds=180)
