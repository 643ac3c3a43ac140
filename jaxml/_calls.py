"""What users call on a model or a fit."""

from typing import Any, cast

import numpy as np
from jax import Array

from jaxml._inputs import checks
from jaxml._inputs.indexes import aligned
from jaxml._inputs.sparse_input import as_result
from jaxml._operators.design import Dense
from jaxml._operators.sparse import Operator
from jaxml._runtime import AnyArray, as_float, meshes, on_device
from jaxml._runtime.precision import own_precision
from jaxml._runtime.status import warn_if_failed
from jaxml.extend import Fit, Model, Readout
from jaxml.extend._fit import scores_of, transformed
from jaxml.extend._fitting import fitted
from jaxml.extend._model import require_model


def _require_fit(fit: Any) -> Fit:
    if not isinstance(fit, Fit):
        raise TypeError(
            f"Expected a fit, not a {type(fit).__name__}. Pass what jaxml.fit returns, or the "
            ".fit of a cross-validation."
        )
    return fit


def _placed(values: AnyArray) -> AnyArray:
    """A model on the host gives NumPy's floats."""
    is_hosts = isinstance(values, np.ndarray) and values.dtype.kind == "f"
    return on_device(as_float(values)) if is_hosts else values


@aligned
@meshes.any_axes
def fit(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    key: Array | None = None,
    classes: Any = None,
) -> Any:
    """Fit `model` to the rows of `X`.

    Args:
        sample_weight: One non-negative weight for each row. An integer weight equals that many
            copies of the row.
        key: For models that draw random numbers.
        classes: Every possible label, in the order of the columns of scores and probabilities.
            Required when `y` is traced and not boolean.

    >>> from jaxml import linear
    >>> line = fit(linear.LeastSquares(), [[0], [1], [2]], [1, 3, 5])
    >>> print(line.coef.round(3), line.intercept.round(3))
    [2.] 1.0
    """
    require_model(model)
    result = on_device(fitted(model, model.prepare(X, y, sample_weight, classes), key))
    warn_if_failed(result.status)
    return result


@aligned
@own_precision
@meshes.by_rows
def decision_function(fit: Fit, X: Any) -> Array:
    """Raw scores: (n,) for one target or for the second of two classes, else a column for each."""
    return _placed(scores_of(_require_fit(fit), X))


@aligned
@own_precision
@meshes.by_rows
def predict(fit: Fit, X: Any) -> Any:
    """Predicted values, or labels in the coding that the fit was given.

    Where a traced row has NaN scores, a float label is NaN and an integer one is its type's least.
    """
    return _placed(_require_fit(fit).predict(X))


@own_precision
@meshes.by_rows
def predict_proba(fit: Fit, X: Any) -> Array:
    """Class probabilities (n, classes), in the order of `fit.classes`."""
    scores = decision_function(fit, X)
    return cast(Readout, fit.readout).probabilities(scores)


@aligned
@own_precision
@meshes.by_rows
def transform(fit: Fit, X: Any) -> Any:
    """`X` as a fitted pipeline step changes it. A sparse result is CSR, or BCOO if traced."""
    result = transformed(_require_fit(fit), X)
    if isinstance(result, Operator):
        return as_result(result)
    if checks.is_sparse(result) or (
        not hasattr(result, "__array__") and not isinstance(result, Dense)
    ):
        return result
    return checks.narrowed(result) if isinstance(result, Dense) else on_device(as_float(result))
