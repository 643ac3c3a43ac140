"""The classes that a metric's arguments are coded in."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxml._inputs import checks, frames, labels, names
from jaxml._runtime import AnyArray, xp
from jaxml._runtime.arrays import is_traced


def code(
    named: dict[str, AnyArray], classes: Any, count: int | None = None
) -> tuple[list[AnyArray], labels.Classes, AnyArray]:
    """Codes for each named vector of labels, the classes, and whether every label is known.

    `count` is the number of classes, where the shape of the prediction tells it.
    """
    if classes is not None:
        order = labels.as_classes(classes)
    elif is_traced(named):
        order = tuple(range(count or 2))
        if len(order) == 2:
            named = {name: _from_signs(y) for name, y in named.items()}
    else:
        order = _find(named, count)
    if count and len(order) != count:
        raise ValueError(
            f"The prediction covers {count} classes, but the labels are {order}. Pass classes=."
        )
    codes, valid = [], np.True_
    for name, y in named.items():
        coded, known = labels.encode(y, order, name)
        codes.append(coded)
        valid = valid & known
    return codes, order, valid


def scored(
    y_true: Any,
    prediction: Any,
    name: str,
    sample_weight: Any,
    classes: Any,
    of_vector: int | None = None,
) -> tuple[Any, ...]:
    """Class codes (n,), the prediction (n,) or (n, classes), weights, their validity, and the
    classes. `of_vector` is how many of those a prediction (n,) must be for."""
    y = labels.as_labels(y_true, "y_true")
    if not len(y):
        raise ValueError("y_true must have at least one row.")
    prediction, classes = by_class(prediction, name, y, classes)
    values = checks.as_wide(prediction, name)
    checks.require_rows(values, len(y), name)
    if values.ndim != 2 or values.shape[1] == 1:
        values = checks.as_vector(values, name)
    (codes,), order, known = code({"y_true": y}, classes, (*values.shape, of_vector)[1])
    weights, valid = checks.as_weights(sample_weight, len(y))
    valid &= known & checks.require(values == values, values, name, "not be NaN")
    return codes, values, weights, valid, order


def _from_signs(y: AnyArray) -> AnyArray:
    return y.astype(np.int32) if y.dtype.kind in "bu" else xp.where(y == -1, 0, y)


def _find(named: dict[str, AnyArray], count: int | None) -> labels.Classes:
    pairs = zip(named, labels.comparable(named), strict=True)
    seen = {label for name, y in pairs for label in labels.find_classes(y, name)}
    if len(seen) < (count or 2):  # A class is absent: complete a usual coding.
        for usual in (range(count or 2), (-1, 1)):
            if seen <= set(usual):
                return tuple(usual)
    return tuple(sorted(seen))


def _as_labels_like(columns: names.Names, y: np.ndarray) -> Iterable[Any]:
    """The labels that the names of columns spell."""
    if y.dtype.kind == "M":
        return np.array(columns, y.dtype)
    return map(names.meaning, columns) if y.dtype.kind in "biuf" else columns


def by_class(prediction: Any, name: str, y: AnyArray, classes: Any) -> tuple[Any, Any]:
    """A table whose columns name the classes, in the order of the classes; and those."""
    given = frames.target_names(prediction)
    if given is None or (classes is None and (is_traced(y) or names.are_places(given))):
        return prediction, classes
    wanted = labels.find_classes(y, "y_true") if classes is None else labels.as_classes(classes)
    places = names.locate(wanted, given)
    if all(place is None for place in places):  # Such names as "p0" and "p1" say nothing.
        return prediction, classes
    if names.are_places(given):
        if None not in places and places != sorted(places):  # type: ignore[type-var]
            raise ValueError(
                f"The columns of {name} are numbered {given}, which could be labels or places in "
                f"classes. Pass {name}[list(classes)] if they are labels, or {name}.to_numpy()."
            )
        return prediction, classes
    if classes is None and len(given) > len(wanted) and None not in places:  # y_true lacks some.
        classes = wanted = labels.as_classes(set(_as_labels_like(given, y)))
    if len(given) > len(wanted):
        raise ValueError(f"{name} has the columns {given}, but the classes are {wanted}.")
    return frames.in_order(prediction, wanted, name, "are classes"), classes
