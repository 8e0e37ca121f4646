"""The parts of `bench.py` and `harden.py`."""
