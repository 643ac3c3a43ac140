"""Jobs whose contestants report the loss that they reached."""

import dataclasses
from collections.abc import Callable

import numpy as np

from benchmarks.datasets import synthetic

Arrays = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class LossJob:
    title: str
    inputs: Callable[[], Arrays]
    ours: str
    peers: tuple[str, ...]

    def excess(self, inputs: Arrays, ours: Arrays, peer: Arrays) -> float:
        return float(ours["loss"] / peer["loss"] - 1)


def _network() -> Arrays:
    X, y = synthetic(2000, 32, "labels")
    return {"X": X, "y": y, "ids": np.arange(2000) % 5, "rates": np.geomspace(3e-4, 3e-2, 8)}


def _searches() -> Arrays:
    return {"slopes": np.random.default_rng(0).uniform(0.5, 20, 100_000)}


JOBS = {
    "network": LossJob(
        "Network with Adam, 2,000 x 32, 32 hidden units, 200 steps (5 x 8)",
        _network,
        "network:jaxml",
        ("network:loop", "network:vmap"),
    ),
    "searches": LossJob(
        "100,000 scalar searches",
        _searches,
        "searches:jaxml",
        ("searches:minimize_scalar", "searches:find_minimum"),
    ),
}
