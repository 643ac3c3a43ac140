"""Results as tables: plain text, HTML and DataFrames."""

import html
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxml._runtime.extras import require
from jaxml._runtime.known import is_known

_MOST_ROWS = 40


def cell(value: Any) -> str:
    if not isinstance(value, np.ndarray | np.generic | jax.Array | float):
        text = str(value)  # A control character in a name must not move the cursor.
        return text if text.isprintable() else repr(text)
    value = np.asarray(value)
    if value.ndim:
        return (
            f"{cell(value.min())} to {cell(value.max())}" if value.size > 1 else cell(value.item())
        )
    return f"{value.item():.4g}" if value.dtype.kind == "f" else cell(value.item())


def table(rows: Sequence[Sequence[Any]]) -> str:
    """The first column is set left and the others right. An array shows as its range."""
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )


class Tabular:
    """A result that prints as a short table, in a terminal or a notebook."""

    def __init_subclass__(cls) -> None:
        cls.__repr__ = Tabular.__repr__  # type: ignore[method-assign]  # dataclass would replace it

    def _columns(self) -> dict[str, Any]:
        """Every row, by column."""
        raise NotImplementedError

    def _shown(self) -> dict[str, Any]:
        """What to print."""
        return self._columns()

    def _notes(self) -> list[str]:
        """Sentences to print below it."""
        return []

    def _printable(self) -> bool:
        """A trace or a `vmap` leaves no one table to print."""
        arrays = all(hasattr(leaf, "shape") for leaf in jax.tree.leaves(self))
        return arrays and is_known(self) and not self._batched()

    def _batched(self) -> bool:
        return False

    def _rows(self) -> tuple[list[Sequence[Any]], list[str]]:
        columns = jax.tree.map(
            lambda c: np.asarray(c) if hasattr(c, "shape") else c, list(self._shown().items())
        )
        rows = list(zip(*(column for _, column in columns), strict=True))
        more = [f"And {len(rows) - _MOST_ROWS} more rows."] * (len(rows) > _MOST_ROWS)
        return [[name for name, _ in columns], *rows[:_MOST_ROWS]], more + self._notes()

    def to_frame(self) -> Any:
        """Every row, as a pandas DataFrame."""

        def as_column(values: Any) -> Any:
            values = np.asarray(values) if hasattr(values, "shape") else values
            return values if getattr(values, "ndim", 0) == 1 else list(values)

        pandas = require("pandas", "frames")
        return pandas.DataFrame({name: as_column(c) for name, c in self._columns().items()})

    def __repr__(self) -> str:
        if not self._printable():
            return f"{type(self).__name__}(traced or batched)"
        rows, notes = self._rows()
        return "\n".join([table(rows), *map(cell, notes)])

    def _repr_html_(self) -> str | None:
        if not self._printable():
            return None

        def tag(name: str, values: Sequence[Any]) -> str:
            return "".join(f"<{name}>{html.escape(cell(value))}</{name}>" for value in values)

        (head, *rows), notes = self._rows()
        lines = "".join(f"<tr>{r}</tr>" for r in [tag("th", head), *(tag("td", r) for r in rows)])
        # These classes keep a notebook from reading text between dollar signs as mathematics.
        start = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{start}<table>{lines}</table>{tag('p', notes)}</div>"
