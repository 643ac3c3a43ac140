"""What a job is."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any


@dataclasses.dataclass(frozen=True)
class Job:
    """Contestants are named `module:option`, for the modules in `benchmarks.contestants`."""

    title: str
    inputs: Callable[[], dict[str, Any]]
    ours: str
    peers: tuple[str, ...]  # The likely winner comes first, so that the others can be cut short.
    reference: str  # It runs once, in float64 and at a tight tolerance.
    bounds: Mapping[str, float] = dataclasses.field(default_factory=dict)  # over accuracy.BOUNDS


def beside(
    module: str, title: str, inputs: Callable[[], dict[str, Any]], *peers: str, **bounds: float
) -> Job:
    """A job whose contestants are options of one module, which names its `reference` option."""
    named = tuple(f"{module}:{peer}" for peer in peers)
    return Job(title, inputs, f"{module}:jaxml", named, f"{module}:reference", bounds)
