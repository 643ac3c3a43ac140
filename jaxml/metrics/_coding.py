"""The classes that a metric's arguments are coded in."""

from typing import Any

import numpy as np

from jaxml._core import inputs, labels
from jaxml._core.arrays import AnyArray, is_traced, namespace


def code(
    named: dict[str, AnyArray], classes: Any, count: int | None = None
) -> tuple[list[AnyArray], labels.Classes, AnyArray]:
    """Codes for each named vector of labels, the classes, and whether every label is known.

    `count` is the number of classes, where the shape of the prediction tells it.
    """
    if classes is not None:
        found = labels.as_classes(classes)
    elif is_traced(named):
        found = tuple(range(count or 2))
        if len(found) == 2:
            named = {name: _from_signs(y) for name, y in named.items()}
    else:
        found = _find(named, count)
    if count and len(found) != count:
        raise ValueError(
            f"The prediction covers {count} classes, but the labels are {found}. Pass classes=."
        )
    codes, valid = [], np.True_
    for name, y in named.items():
        coded, known = labels.encode(y, found, name)
        codes.append(coded)
        valid = valid & known
    return codes, found, valid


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
    y, values = labels.as_labels(y_true, "y_true"), inputs.as_wide(prediction, name)
    if not len(y):
        raise ValueError("y_true must have at least one row.")
    inputs.require_rows(values, len(y), name)
    if values.ndim != 2 or values.shape[1] == 1:
        values = inputs.as_vector(values, name)
    (codes,), found, known = code({"y_true": y}, classes, (*values.shape, of_vector)[1])
    weights, valid = inputs.as_weights(sample_weight, len(y))
    valid &= known & inputs.require(values == values, values, name, "not be NaN")
    return codes, values, weights, valid, found


def _from_signs(y: AnyArray) -> AnyArray:
    return y.astype(np.int32) if y.dtype.kind in "bu" else namespace(y).where(y == -1, 0, y)


def _find(named: dict[str, AnyArray], count: int | None) -> labels.Classes:
    require_same_kind(named)
    seen = {label for name, y in named.items() for label in labels.find_classes(y, name)}
    if len(seen) < (count or 2):  # A class is absent: complete a usual coding.
        for usual in (range(count or 2), (-1, 1)):
            if seen <= set(usual):
                return tuple(usual)
    return tuple(sorted(seen))


def require_same_kind(named: dict[str, AnyArray]) -> None:
    if len({y.dtype.kind in "US" for y in named.values()}) > 1:
        raise TypeError(f"{' and '.join(named)} must both hold text or both hold numbers.")
