"""What all plots share. Every text is shown as typed, never read as mathematics."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxml._runtime import AnyArray
from jaxml._runtime.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:  # matplotlib is optional.
    Axes = Any

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def prepare(ax: Axes | None, x: str, y: str) -> Axes:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(figsize=(6, 4), layout="constrained")[1]
    ax.set_xlabel(x, **AS_TYPED)
    ax.set_ylabel(y, **AS_TYPED)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, entries: Sequence[tuple[Any, object]], **options: Any) -> Axes:
    """Add (artist, label) pairs to any that are there. A label may start with an underscore."""
    if (old := ax.get_legend()) is not None:
        entries = [
            *zip(old.legend_handles, (t.get_text() for t in old.texts), strict=True),
            *entries,
        ]
    drawn = ax.legend(
        [artist for artist, _ in entries], ["x"] * len(entries), frameon=False, **options
    )
    for text, (_, label) in zip(drawn.texts, entries, strict=True):
        text.set(text=str(label), **AS_TYPED)
    return ax


def positions(ax: Axes, values: AnyArray | tuple[object, ...]) -> np.ndarray:
    """Where a grid key's values go on the x axis, which is set up to suit them."""
    if isinstance(values, tuple) or np.asarray(values).dtype == bool or np.ndim(values) > 1:
        labels = [str(value) for value in values]
        distinct = list(dict.fromkeys(labels))
        ax.set_xticks(range(len(distinct)), distinct, **AS_TYPED)
        return np.array([distinct.index(label) for label in labels])
    values = np.asarray(values)
    positive = values[values > 0]
    if len(positive) and positive.max() > 30 * positive.min():
        if len(positive) == len(values):
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=positive.min())
    elif values.dtype.kind in "iu":
        ax.locator_params(axis="x", integer=True)
    return values


def along(grid: dict[str, Any], name: str | None, through: int) -> tuple[str, np.ndarray]:
    """A key, by default the strength or else the last, and the candidates that differ from
    candidate `through` in that key alone."""
    if not grid or name not in (None, *grid):
        raise ValueError(f"This plot needs a key of the grid, whose keys are {list(grid)}.")
    name = name or next((key for key in grid if key.endswith("strength")), list(grid)[-1])
    same = np.ones(len(grid[name]), bool)
    for key, values in grid.items():
        if key != name:
            texts = np.array(
                [
                    repr(value)
                    for value in (values if isinstance(values, tuple) else np.asarray(values))
                ]
            )
            same &= texts == texts[through]
    return name, np.flatnonzero(same)


def pick(values: AnyArray | tuple[object, ...], rows: np.ndarray) -> AnyArray:
    return (
        tuple(values[row] for row in rows)
        if isinstance(values, tuple)
        else np.asarray(values)[rows]
    )
