"""Which columns hold categories, and which category each value is.

A reader of files guesses each batch's types anew. So "1" comes back as 1 once "4a" is absent, and
as 1.0 beside a gap. A value that equals no category is therefore matched by what it stands for.
"""

import datetime
import decimal
import itertools
import numbers
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jaxml._inputs.missing import is_missing
from jaxml._inputs.names import meaning
from jaxml._runtime.status import warn

_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
_TEXT = str, bytes
_FRACTION = r"\s*[-+]?\d*\.\d+\s*"
_MOST_LEVELS = 20  # that are written as fractions, such as doses


def are_categories(column: np.ndarray, declared: bool, name: Hashable) -> bool:
    """Whether to code a column that the user said nothing of."""
    if declared or column.dtype.kind not in "OmM":
        return declared or column.dtype.kind in "UST"
    if set(map(type, column)) <= {str, type(None)}:
        return any(value is not None for value in column)
    values = [value for value in set(column) if not is_missing(value)]
    if any(isinstance(value, _TIMES) or hasattr(value, "to_timestamp") for value in values):
        raise TypeError(
            f"The column {name!r} holds dates or times, and later ones would match no category. "
            f"Convert it to numbers, such as the days since a start, or drop it. {_remedy(name)}"
        )
    amounts = [value for value in values if isinstance(value, numbers.Number | np.bool_)]
    if len(amounts) < len(values) and not all(map(_is_whole, amounts)):
        raise _mixed(name)
    return len(amounts) < len(values)


def require_no_measurements(categories: tuple[Any, ...], name: Hashable) -> None:
    """One "?" in a file turns them into text, and an array without text is coded whole."""
    sample = categories[:: len(categories) // 100 + 1]
    fractions = sum(
        bool(re.fullmatch(_FRACTION, v)) if isinstance(v, str) else not _is_whole(v) for v in sample
    )
    if fractions > max(len(sample) / 2, _MOST_LEVELS):
        raise _mixed(name)


def _mixed(name: Hashable) -> TypeError:
    return TypeError(
        f"The column {name!r} holds measurements. If it mixes them with text, convert it to "
        f'numbers, as pandas.to_numeric(column, errors="coerce") does. {_remedy(name)}'
    )


def _remedy(name: Hashable) -> str:
    return f"To code each value, name it in OneHot(columns=[{name!r}, ...])."


def code(
    column: np.ndarray, known: tuple[Any, ...] | None, name: Hashable
) -> tuple[tuple[Any, ...], np.ndarray]:
    """The categories, unless they are `known`, and each row's place among them or -1."""
    if column.dtype.kind in "mM":
        column = _as_python(column)
    has_nan = column.dtype.kind == "f" and np.isnan(column).any()  # Each would be a key of its own.
    listed = (np.where(np.isnan(column), np.array(None), column) if has_nan else column).tolist()
    distinct: dict[Any, int] = defaultdict(itertools.count().__next__)
    rows = np.fromiter(map(distinct.__getitem__, listed), np.int32, len(column))
    values = [_plain(value) for value in distinct]
    known = _distinct(values) if known is None else known
    places = dict(zip(known, itertools.count()))
    strange = [value for value in values if value is not None and value not in places]
    if strange:
        find = _matcher(known, column.dtype, name)
        places |= {value: find(value) for value in strange}
        if all(places[value] < 0 for value in values if value is not None):
            warn(
                f"No value of the column {name!r} is a category that OneHot was fitted on, so it "
                f"gives only zeros. It has {strange[:3]}, and the fit has {list(known[:3])}."
            )
    return known, np.array([places.get(value, -1) for value in values], np.int32)[rows]


def _as_python(times: Any) -> Any:
    """NumPy times in a unit that `tolist` does not turn into plain integers."""
    fine = np.datetime_data(times.dtype)[0] == "ns"
    return times.astype(f"{times.dtype.kind}8[us]") if fine else times


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = _as_python(value)
    return None if is_missing(value) else value.item() if isinstance(value, np.generic) else value


def _distinct(values: list[Any]) -> tuple[Any, ...]:
    """Numbers come before text, and last what is missing. Of 1 and "1", only the text is kept."""
    texts = {value for value in values if isinstance(value, _TEXT)}
    others = set(values) - texts - {None}
    if others:
        spelt = set(map(meaning, texts))
        others = {value for value in others if meaning(value) not in spelt}
    return *_sorted(others), *_sorted(texts), *[None] * (None in values)


def _sorted(values: Iterable[Any]) -> list[Any]:
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=repr)


def _is_whole(number: Any) -> bool:
    return (
        not isinstance(number, float | np.floating | decimal.Decimal) or float(number).is_integer()
    )


def _rounded(number: Any, dtype: DTypeLike) -> float:
    with np.errstate(over="ignore"):
        return float(np.asarray(number, float).astype(dtype))


def _matcher(known: tuple[Any, ...], dtype: np.dtype, name: Hashable) -> Callable[[Any], int]:
    """From a value that equals no category to the place of the one that it stands for, or -1."""
    exact, narrowed = defaultdict(list), defaultdict(list)
    narrow = dtype if dtype.kind == "f" and dtype.itemsize < 8 else np.float32
    for place, category in enumerate(known):
        exact[number := meaning(category)].append(place)
        if isinstance(number, int | float) and abs(number) < 1e300:
            # Whole numbers have lost digits only if they came as floats.
            if not _is_whole(number):
                narrowed[_rounded(number, narrow)].append(place)
            elif dtype.kind == "f":
                narrowed[_rounded(number, dtype)].append(place)

    def find(value: Any) -> int:
        number = meaning(value)
        matches = exact.get(number) or narrowed.get(number, [])
        if not matches and not _is_whole(number) and not _is_whole(_rounded(number, np.float32)):
            matches = exact.get(_rounded(number, np.float32), [])  # The fit's were the narrow ones.
        if isinstance(value, str):  # "01" is not "1".
            matches = [place for place in matches if not isinstance(known[place], str)]
        if len(matches) > 1:
            raise ValueError(
                f"The column {name!r} holds {value!r}, which could be any of the categories "
                f"{[known[place] for place in matches]}. Read it in the type that it was fitted "
                "in, such as with dtype=str, or merge those categories."
            )
        return matches[0] if matches else -1

    return find
