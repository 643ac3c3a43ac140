"""Eager, jitted and first calls of the public functions beside their peers, small and large.

Pass words to run only the cases whose titles hold them.
"""

import importlib
import json
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import joblib

from benchmarks.calls import features, linear, metrics, studies, unsupervised
from benchmarks.calls._case import Call, Case


def _seconds(call: Call, arguments: tuple[Any, ...], enough: float = 0.15) -> tuple[float, float]:
    """The first call and the quickest."""
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds[1:]) < enough:
        start = time.perf_counter()
        jax.block_until_ready(call(*arguments))
        seconds.append(time.perf_counter() - start)
    return seconds[0], min(seconds)


def _peer_seconds(call: Call, case: Case) -> float:
    """In one process or in one for each core, whichever is quicker."""
    seconds = []
    for jobs in (1, -1) if case.parallel else (1,):
        with joblib.parallel_config(n_jobs=jobs):
            seconds.append(_seconds(call, case.arguments)[1])
    return min(seconds)


def measure(case: Case) -> dict[str, Any]:
    jax.clear_caches()
    first, eager = _seconds(case.ours, case.arguments)
    jitted = _seconds(jax.jit(case.ours), case.arguments)[1] if case.jit else None
    with warnings.catch_warnings(action="ignore"):
        peers = {name: _peer_seconds(call, case) for name, call in case.peers.items()}
    time.sleep(0.15)  # Their threads go on spinning.
    name = min(peers, key=peers.__getitem__)
    return {
        "title": case.title,
        "size": " x ".join(f"{length:,}" for length in case.arguments[0].shape),
        "peer": name,
        "versions": {name: importlib.import_module(name).__version__ for name in peers},
        "seconds": {"peer": peers[name], "eager": eager, "jitted": jitted, "first": first},
    }


def cases() -> Iterator[tuple[bool, Case]]:
    for module in (linear, features, unsupervised, studies, metrics):
        for large in (False, True):
            yield from ((large, case) for case in module.cases(large))


def main(words: list[str]) -> None:
    """One line of JSON for each case."""
    for large, case in cases():
        if not words or any(word in case.title for word in words):
            print(json.dumps(measure(case) | {"large": large}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
