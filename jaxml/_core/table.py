"""Plain-text tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def cell(value: Any) -> str:
    value = np.asarray(value)
    if value.ndim:
        return f"{cell(value.min())} to {cell(value.max())}"
    return f"{value.item():.4g}" if value.dtype.kind == "f" else str(value)


def table(rows: Sequence[Sequence[Any]]) -> str:
    """The first column is set left and the others right. An array shows as its range."""
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )
