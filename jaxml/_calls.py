"""What users call on a model or a fit."""

from typing import Any

from jax import Array

from jaxml._core import inputs, meshes
from jaxml._core.arrays import as_float, on_device
from jaxml._core.design import Dense
from jaxml._core.indexes import aligned
from jaxml._core.precision import own_precision
from jaxml._core.sparse_input import as_result
from jaxml._core.status import warn_if_failed
from jaxml._model import Fit, Model, require_model


def _require_fit(fit: Any) -> Fit:
    if not isinstance(fit, Fit):
        raise TypeError(
            f"Expected a fit, not a {type(fit).__name__}. Pass what jaxml.fit returns, or the "
            ".fit of a cross-validation."
        )
    return fit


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
    result = on_device(model._fit(model._data(X, y, sample_weight, classes), key))
    if hasattr(result, "status"):
        warn_if_failed(result.status)
    return result


@aligned
@own_precision
@meshes.rowwise
def decision_function(fit: Fit, X: Any) -> Array:
    """Raw scores: (n,) for one target or for the second of two classes, else a column for each."""
    return _require_fit(fit)._scores(X)


@aligned
@own_precision
@meshes.rowwise
def predict(fit: Fit, X: Any) -> Any:
    """Predicted values, or labels in the coding that the fit was given.

    Where a traced row has NaN scores, a float label is NaN and an integer one is its type's least.
    """
    return _require_fit(fit)._predict(X)


@own_precision
@meshes.rowwise
def predict_proba(fit: Fit, X: Any) -> Array:
    """Class probabilities (n, classes), in the order of `fit.classes`."""
    scores = decision_function(fit, X)
    return fit.readout.probabilities(scores)


@aligned
@own_precision
@meshes.rowwise
def transform(fit: Fit, X: Any) -> Any:
    """`X` as a fitted pipeline step changes it. A sparse result is CSR, or BCOO if traced."""
    result = _require_fit(fit)._transform(X)
    if inputs.is_sparse(result):
        return as_result(result)
    return inputs.narrowed(result) if isinstance(result, Dense) else on_device(as_float(result))
