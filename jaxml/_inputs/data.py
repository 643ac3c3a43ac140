"""A checked data set."""

import math
from typing import Any

import numpy as np

from jaxml._inputs import checks, frames, labels, offsets
from jaxml._inputs.rows import take_rows
from jaxml._operators.design import Names
from jaxml._operators.split import gathered
from jaxml._runtime import (
    AnyArray,
    as_float,
    float_dtype,
    loop,
    possibly,
    readable,
    surely,
    void,
    xp,
)
from jaxml._runtime.arrays import is_traced
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.status import Code


@frozen
class Data:
    """What a model is fitted to, checked and converted. `Model.prepare` makes it.

    Attributes:
        X: As the model's `features` gave it: by default (n, p) floats.
        y: (n,) class numbers, or (n,) or (n, targets) values less `y_offset`. None for a model that
            takes none.
        y_offset: () or (targets,). It is zero unless the model's `Targets` centre.
        weights: (n,), whose greatest is about 1.
        valid: False if traced input broke a rule.
        classes: The label of each class number, or None.
        names, target_names: Those of the columns of X and y, if they had any.
        unit: The sample weight that a weight of 1 stands for.
        common_unit: Whether the columns share a unit, and so should not be standardised.

    >>> from jaxml import linear
    >>> data = linear.Logistic().prepare([[0.0], [1.0]], ["yes", "no"], sample_weight=[1, 4])
    >>> print(data.y, data.classes, data.weights)
    [1 0] ('no', 'yes') [0.25 1.  ]
    """

    X: Any
    y: AnyArray
    y_offset: AnyArray
    weights: AnyArray
    valid: AnyArray
    classes: labels.Classes | None = static()
    names: Names | None = static(default=None)
    unit: AnyArray = 1.0
    common_unit: bool = static(default=False)
    target_names: Names | None = static(default=None)

    def on_rows(self, rows: AnyArray, weights: AnyArray) -> "Data":
        """These rows alone, with these weights."""
        return evolve(self, X=take_rows(self.X, rows), y=take_rows(self.y, rows), weights=weights)

    def training(self) -> "Data":
        """The rows that have weight. If that is traced, copies of weight zero pad them."""
        if surely(self.weights > 0):
            return self
        return self.on_rows(*loop.take(gathered(readable(self.weights)[None]), 0))

    def less_offset(self, scores: AnyArray) -> AnyArray:
        """A fit's scores, as they compare with `y`."""
        if self.classes is not None or not possibly(self.y_offset != 0):
            return scores
        return scores - xp.expand_dims(
            self.y_offset, tuple(range(np.ndim(scores) - self.y_offset.ndim))
        )

    def status(self, codes: AnyArray) -> AnyArray:
        """Status codes that also tell of invalid input."""
        return void(xp.asarray(codes, np.int32), self.valid, Code.INVALID_INPUT.value)

    def score_bytes(self, rows: int) -> int:
        """The size of one fit's scores on so many rows."""
        outputs = math.prod(self.y.shape[1:]) * max(len(self.classes or ()), 1)
        return rows * outputs * float_dtype().itemsize


def supervised_data(y: Any, weights: AnyArray, loss: Any, classes: Any, *, centre: bool) -> Data:
    """With no X, and y as `loss` takes it. With `centre`, y may lose its offset as it narrows."""
    if loss.task != "regression":
        return _classification_data(y, weights, classes)
    if classes is not None:
        raise ValueError(f"classes is for classifiers, and the loss {loss} regresses.")
    names, y, valid = frames.target_names(y), checks.as_wide(y, "y"), np.True_
    if loss.lowest is not None:
        rule = f"be at least {loss.lowest} for the loss {loss}"
        valid = checks.require(~(y < loss.lowest), y, "y", rule)
    centre = centre and loss.location and loss.inverse_link is None
    return evolve(_regression_data(y, weights, valid, centre), target_names=names)


def _classification_data(y: Any, weights: AnyArray, classes: Any) -> Data:
    y = labels.as_labels(y, "y")
    checks.require_rows(y, len(weights), "y")
    order = labels.find_classes(y, "y") if classes is None else labels.as_classes(classes)
    codes, known = labels.encode(y, order, "y")
    lone = len(order) < 2 or (
        classes is None and not is_traced(codes, weights) and np.ptp(codes[weights > 0]) == 0
    )
    if lone:
        raise ValueError("y has only one class among the rows with weight. A classifier needs two.")
    return Data(None, codes, as_float(0), as_float(weights), known, order)


def _regression_data(y: Any, weights: AnyArray, valid: AnyArray, centre: bool) -> Data:
    checks.require_rows(y, len(weights), "y")
    if y.ndim > 2 or 0 in y.shape:
        raise ValueError(f"y must have shape (rows,) or (rows, targets), not {y.shape}.")
    valid &= checks.require_finite(y, "y")
    fits = abs(y) <= np.finfo(float_dtype()).max
    checks.require(fits, y, "y", f"fit in {float_dtype()} (rescale it or enable x64)")
    offset = as_float(np.zeros(y.shape[1:]))
    if centre:
        offset = as_float(offsets.typical_offset(offsets.sample_rows(y, weights)))
        y = y - xp.expand_dims(offset, 0)
    return Data(None, as_float(y), offset, as_float(weights), valid, None)
