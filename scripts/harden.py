#!/usr/bin/env python3
"""Runs other people's test suites, hostile traffic and a long soak through shadowtap, all on loopback.

It needs what `bench.py` does, and npm. It fails at the first fault.
"""

from collections.abc import Callable

from benchmark import endurance, suites
from benchmark.rig import Rig, main

PARTS: dict[str, Callable[[Rig], None]] = {
    "msgpack": suites.msgpack,
    "autobahn": suites.autobahn,
    "hostile": endurance.hostile,
    "soak": endurance.soak,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
