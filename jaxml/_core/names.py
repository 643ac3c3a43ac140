"""Matching columns by their names, which may be of any type."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

Names = tuple[Any, ...]


def are_places(names: Sequence[Hashable]) -> bool:
    """Whether they are 0, 1, ..., as pandas names the columns of a plain array."""
    return all(type(name) is int and name == place for place, name in enumerate(names))


def titles(names: Names | None, count: int) -> Names:
    """What to call each column: its name, or else x0, x1, ..."""
    return tuple(f"x{i}" for i in range(count)) if not names or are_places(names) else names


def locate(wanted: Names, given: Names) -> list[int | None]:
    """The place in `given` of each wanted name, or None.

    A name that is text on one side only is matched by its spelling, as 2021 is after a round trip
    through a CSV file or polars.
    """
    places = {name: place for place, name in enumerate(given)}
    if all(name in places for name in wanted):
        return [places[name] for name in wanted]
    taken = set(wanted)
    spelt = {str(name): place for name, place in places.items() if name not in taken}
    return [places.get(name, spelt.get(str(name))) for name in wanted]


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
    found = [place for place in places if place is not None]
    have, need = Counter(given), Counter(found)
    if repeated := [given[place] for place in need if have[given[place]] + need[place] > 2]:
        raise ValueError(
            f"The columns of {name} cannot be matched by name, since {repeated} name several. "
            f"Give each a name of its own, or pass {name}.to_numpy() to take them by position."
        )
    return found
