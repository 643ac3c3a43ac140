"""A checked data set."""

from typing import Any

import numpy as np

from jaxml._core import frames, inputs, labels, offsets
from jaxml._core.arrays import AnyArray, as_float, float_dtype, is_traced, namespace
from jaxml._core.names import Names
from jaxml._core.pytree import evolve, frozen, static


@frozen
class Data:
    X: Any  # in the form that the model asks for
    y: AnyArray  # (n,) class codes, or (n,) or (n, targets) values less `y_offset`
    y_offset: AnyArray  # () or (targets,)
    weights: AnyArray  # (n,)
    valid: AnyArray  # False if traced input broke a rule
    classes: labels.Classes | None = static()
    names: Names | None = static(default=None)  # of the columns that X came with
    earlier: tuple[Any, ...] = ()  # the fits of pipeline steps that X has been through
    unit: AnyArray = 1.0  # the sample weight that a weight of 1 stands for
    common_unit: bool = static(default=False)  # The columns should not be standardised.
    target_names: Names | None = static(default=None)


def supervised_data(
    X: Any, y: Any, weights: AnyArray, valid: AnyArray, loss: Any, classes: Any, *, centre: bool
) -> Data:
    """With y as `loss` takes it. With `centre`, y may lose its offset before it is narrowed."""
    if loss.task != "regression":
        return _classification_data(X, y, weights, valid, classes)
    if classes is not None:
        raise ValueError(f"classes is for classifiers, and the loss {loss} regresses.")
    names, y = frames.target_names(y), inputs.as_wide(y, "y")
    if loss.lowest is not None:
        rule = f"be at least {loss.lowest} for the loss {loss}"
        valid = valid & inputs.require(~(y < loss.lowest), y, "y", rule)
    centre = centre and loss.location and loss.inverse_link is None
    return evolve(_regression_data(X, y, weights, valid, centre), target_names=names)


def _classification_data(X: Any, y: Any, weights: AnyArray, valid: AnyArray, classes: Any) -> Data:
    y = labels.as_labels(y, "y")
    inputs.require_rows(y, len(weights), "y")
    found = labels.find_classes(y, "y") if classes is None else labels.as_classes(classes)
    codes, known = labels.encode(y, found, "y")
    lone = len(found) < 2 or (
        classes is None and not is_traced(codes, weights) and np.ptp(codes[weights > 0]) == 0
    )
    if lone:
        raise ValueError("y has only one class among the rows with weight. A classifier needs two.")
    return Data(X, codes, as_float(0), as_float(weights), valid & known, found)


def _regression_data(X: Any, y: Any, weights: AnyArray, valid: AnyArray, centre: bool) -> Data:
    inputs.require_rows(y, len(weights), "y")
    if y.ndim > 2 or 0 in y.shape:
        raise ValueError(f"y must have shape (rows,) or (rows, targets), not {y.shape}.")
    valid &= inputs.require_finite(y, "y")
    fits = abs(y) <= np.finfo(float_dtype()).max
    inputs.require(fits, y, "y", f"fit in {float_dtype()} (rescale it or enable x64)")
    offset = as_float(np.zeros(y.shape[1:]))
    if centre:
        offset = as_float(offsets.typical_offset(offsets.sample_rows(y, weights)))
        y = y - namespace(offset).expand_dims(offset, 0)
    return Data(X, as_float(y), offset, as_float(weights), valid, None)
