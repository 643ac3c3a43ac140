"""Matching columns by their names, which may be of any type."""

import contextlib
import datetime
import numbers
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from jaxml._inputs.missing import is_missing
from jaxml._operators.design import Names


def are_places(names: Sequence[Hashable]) -> bool:
    """Whether they are 0, 1, ..., as pandas names the columns of a plain array."""
    return all(type(name) is int and name == place for place, name in enumerate(names))


def titles(names: Names | None, count: int) -> Names:
    """What to call each column: its name, or else x0, x1, ..."""
    return tuple(f"x{i}" for i in range(count)) if not names or are_places(names) else names


def meaning(value: Any) -> Any:
    """The number that a value stands for: for a date, its nanoseconds. Else the value."""
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if isinstance(value, str):
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        for read in (int, float, datetime.datetime.fromisoformat):
            with contextlib.suppress(ValueError):
                return meaning(read(value))
    if is_missing(value):
        return None
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.date | np.datetime64):
        return 1000 * int(np.array(value, "M8[us]").astype(np.int64))
    is_other_number = isinstance(value, numbers.Number) and not isinstance(
        value, int | complex | np.timedelta64
    )
    return float(value) if is_other_number else value  # type: ignore[arg-type]


def locate(wanted: Names, given: Names) -> list[int | None]:
    """The place in `given` of each wanted name, or None.

    A name that is text on one side only is matched by what it spells, as 2021 is after a round
    trip through a CSV file or polars.
    """
    places = {name: place for place, name in enumerate(given)}
    if all(name in places for name in wanted):
        return [places[name] for name in wanted]
    taken = set(wanted)
    spelt = {key: name for name in given if name not in taken for key in _spellings(name)}

    def find(name: Any) -> int | None:
        others = [spelt[key] for key in _spellings(name) if key in spelt]
        others = [
            other for other in others if not (isinstance(other, str) and isinstance(name, str))
        ]
        return places.get(name, places[others[0]] if others else None)

    return [*map(find, wanted)]


def _spellings(name: Any) -> tuple[Any, Any]:
    return str(name), meaning(name)


def match(wanted: Names, given: Names, name: str, source: str) -> list[int] | None:
    """The places of the `wanted` columns in the table `name`, or None to take it as it is.

    `source` ends the sentence "It lacks the columns ..., which".
    """
    if given == wanted:
        return None
    places = locate(wanted, given)
    missing = [column for column, place in zip(wanted, places, strict=True) if place is None]
    if len(missing) == len(wanted) and (are_places(wanted) or are_places(given)):
        return None
    if missing:
        raise ValueError(
            f"{name} lacks the columns {missing}, which {source}. Rename its columns, or pass "
            f"{name}.to_numpy() to take them by position."
        )
    matched = [place for place in places if place is not None]
    have, need = Counter(given), Counter(matched)
    if repeated := [given[place] for place in need if have[given[place]] + need[place] > 2]:
        raise ValueError(
            f"The columns of {name} cannot be matched by name, since {repeated} name several. "
            f"Give each a name of its own, or pass {name}.to_numpy() to take them by position."
        )
    return matched
