#!/usr/bin/env python3
"""Installs the peers, runs them and shadowtap side by side on loopback, and prints Markdown tables.

Needs Debian, root (to install the peers), micromamba or conda, and about 20 GB of scratch space.
"""

from collections.abc import Callable

from benchmark import builds, commands, proxies, release, store
from benchmark.rig import Rig, main

PARTS: dict[str, Callable[[Rig], None]] = {
    "proxy": proxies.run,
    "store": store.run,
    "memory": store.memory,
    "files": store.convert,
    "commands": commands.run,
    "inspector": commands.inspector,
    "release": release.run,
    "build": builds.run,
}


if __name__ == "__main__":
    main(__doc__, PARTS, on_request=["build"])
