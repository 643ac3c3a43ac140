"""The candidates of a grid."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jaxml._core.arrays import namespace, readable
from jaxml._model import Grid, Model


@dataclasses.dataclass(frozen=True)
class Axes:
    """A grid's keys, divided into those that a model solves together and those tried in turn."""

    batched: Grid
    looped: dict[str, list[Any]]
    order: tuple[str, ...]

    def settings(self) -> list[dict[str, Any]]:
        values = itertools.product(*self.looped.values())
        return [dict(zip(self.looped, each, strict=True)) for each in values]

    def candidates(self) -> Grid:
        """The product of the batched axes."""
        columns = namespace(self.batched).meshgrid(*self.batched.values(), indexing="ij")
        return {name: c.reshape(-1) for name, c in zip(self.batched, columns, strict=True)}

    def layout(self, total: int, names: Iterable[str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Where each candidate, in the user's order, lies among the `total` that were solved, and
        its position along each axis. One of `names` may be a path, which is the last axis."""
        path = [name for name in names if name not in self.order]
        solved = [*self.looped, *self.batched, *path]
        shape = [len(values) for values in (self.looped | self.batched).values()] + [-1] * len(path)
        wanted = [*self.order, *path]
        places = np.arange(total).reshape(shape).transpose([solved.index(name) for name in wanted])
        positions = np.indices(places.shape).reshape(len(wanted), total)
        return places.reshape(-1), dict(zip(wanted, positions, strict=True))


def as_axes(grid: Any, model: Model) -> Axes:
    if not isinstance(grid, Mapping | None):
        raise TypeError(f'grid must be a dict, such as {{"strength": values}}, not {grid!r}.')
    batched, looped = {}, {}
    for name, values in (grid or {}).items():
        if not model._takes(name):
            raise ValueError(
                f"grid has the key {name!r}, but the model takes {sorted(model._fields())}."
            )
        if (
            isinstance(values, str)
            or not hasattr(values, "__len__")
            or getattr(values, "ndim", 1) == 0
        ):
            raise TypeError(f"grid[{name!r}] must be a sequence of values, not {values!r}.")
        if len(values) == 0:
            raise ValueError(f"grid[{name!r}] is empty.")
        if model._batches(name, values):
            batched[name] = model._as_axis(name, values)
        else:
            values = readable(values) if isinstance(values, jax.Array) else values
            looped[name] = [v.item() if isinstance(v, np.generic) else v for v in values]
    return Axes(batched, looped, tuple(grid or ()))
