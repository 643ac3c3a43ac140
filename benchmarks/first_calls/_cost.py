"""The time and the compilations of some calls."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np


class Cost(NamedTuple):
    seconds: float
    compilations: int
    error: float = 0  # of jaxml's result, against the case's reference


Costs = dict[str, Cost]
_events: list[str] = []
jax.monitoring.register_event_duration_secs_listener(lambda event, _, **__: _events.append(event))


def measure(call: Callable[[], Any]) -> tuple[Any, Cost]:
    _events.clear()
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    seconds = time.perf_counter() - start
    return result, Cost(seconds, _events.count("/jax/core/compile/backend_compile_duration"))


def measure_each(call: Callable[[Any], Any], items: Sequence[Any]) -> tuple[np.ndarray, Cost]:
    """The results end to end, the mean time of a call, and the compilations of them all."""
    results, cost = measure(lambda: [np.asarray(call(item)) for item in items])
    return np.concatenate(results), cost._replace(seconds=cost.seconds / len(items))


def checked(cost: Cost, result: Any, reference: Any) -> Cost:
    """With the largest difference, as a share of the reference's largest value."""
    result, reference = np.asarray(result, float), np.asarray(reference, float)
    return cost._replace(error=float(np.abs(result - reference).max() / np.abs(reference).max()))
