"""Timings of jaxml beside its peers. Run `python -m benchmarks --help`."""
