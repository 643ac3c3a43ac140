"""The candidates of a grid."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxml._runtime import readable
from jaxml.extend import Grid, Model


@dataclasses.dataclass(frozen=True)
class Axes:
    """A grid's keys, divided into those that a model solves together and those tried in turn."""

    batched: Grid
    looped: dict[str, list[Any]]
    order: tuple[str, ...]  # the user's, and then any whose range the search finds
    simplifies: str | None  # the key whose greater values give simpler fits

    @property
    def spans(self) -> bool:
        """Whether the search finds a range of its own."""
        return any(values is None for values in self.batched.values())

    @property
    def chooses(self) -> bool:
        return self.spans or any(
            len(values) > 1 for values in (self.looped | self.batched).values()
        )

    def settings(self) -> list[dict[str, Any]]:
        values = itertools.product(*self.looped.values())
        return [dict(zip(self.looped, each, strict=True)) for each in values]

    def layout(self, total: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Where each candidate, in the user's order, lies among the `total` that were solved, and
        its position along each axis."""
        solved, wanted = self.looped | self.batched, self.order
        shape = [-1 if values is None else len(values) for values in solved.values()]
        places = np.arange(total).reshape(shape).transpose([*map(list(solved).index, wanted)])
        positions = np.indices(places.shape).reshape(len(wanted), total)
        return places.reshape(-1), dict(zip(wanted, positions, strict=True))


def as_axes(grid: Any, model: Model) -> Axes:
    if not isinstance(grid, Mapping | None):
        raise TypeError(f'grid must be a dict, such as {{"strength": values}}, not {grid!r}.')
    for name, values in (grid := grid or {}).items():
        if (
            isinstance(values, str)
            or not hasattr(values, "__len__")
            or getattr(values, "ndim", 1) == 0
        ):
            raise TypeError(f"grid[{name!r}] must be a sequence of values, not {values!r}.")
        if len(values) == 0:
            raise ValueError(f"grid[{name!r}] is empty.")
    batched, looped = model.axes(grid), {}
    for name in (name for name in grid if name not in batched):
        values = readable(grid[name]) if isinstance(grid[name], jax.Array) else grid[name]
        looped[name] = [
            value.item() if isinstance(value, np.generic) else value for value in values
        ]
    order = tuple(dict(grid) | batched)
    simplifies = next((name for name in order if name.split(".")[-1] == model.simplifies), None)
    return Axes(batched, looped, order, simplifies)
