"""What users call on a model or a fit."""

from typing import Any, cast

import numpy as np
from jax import Array

from jaxml._inputs import checks
from jaxml._inputs.indexes import aligned
from jaxml._inputs.sparse_input import as_result
from jaxml._operators.design import Dense
from jaxml._operators.sparse import Operator
from jaxml._runtime import as_float, meshes, on_device
from jaxml._runtime.precision import own_precision
from jaxml._runtime.status import warn_if_failed
from jaxml.extend import Fit, Model, Readout
from jaxml.extend._fit import checked_scores, transformed
from jaxml.extend._fitting import fitted
from jaxml.extend._model import require_model
from jaxml.typing import Labels, Matrix, Vector


def _require_fit(fit: object) -> Fit:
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
    X: Matrix,
    y: Vector | None = None,
    *,
    sample_weight: Vector | None = None,
    key: Array | None = None,
    classes: Labels | None = None,
    start: Fit | None = None,
) -> Any:
    """Fit `model` to the rows of `X`.

    Args:
        model: Any model, pipeline or pipeline step.
        X: The rows, in any form that the model takes.
        y: A value or a label for each row, if the model learns from them.
        sample_weight: One non-negative weight for each row. An integer weight equals that many
            copies of the row.
        key: For models that draw random numbers.
        classes: Every possible label, in the order of the columns of scores and probabilities.
            Required when `y` is traced and not boolean.
        start: An earlier fit of a linear model, with the same columns and classes, for the solver
            to begin at. It saves iterations if it is near, and does not move the optimum.

    Returns:
        The model's own kind of `Fit`, a pytree for `predict` or `transform`. If its `status` is a
            failure and is not traced, there is a `ConvergenceWarning`.

    >>> from jaxml import linear
    >>> line = fit(linear.LeastSquares(), [[0], [1], [2]], [1, 3, 5])
    >>> print(line.coef.round(3), line.intercept.round(3))
    [2.] 1.0
    """
    require_model(model)
    result = on_device(fitted(model, model.prepare(X, y, sample_weight, classes), key, start))
    warn_if_failed(result.status)
    return result


@aligned
@own_precision
@meshes.by_rows
def decision_function(fit: Fit, X: Matrix) -> Array:
    """Raw scores, before any link turns them into values, probabilities or labels.

    Args:
        fit: What `jaxml.fit` returns, or the `.fit` of a cross-validation.
        X: Rows with the columns that the fit was given.

    Returns:
        Scores (n,) for one target or for the second of two classes, else a column for each.

    >>> from jaxml import linear
    >>> line = fit(linear.LeastSquares(), [[0], [1], [2]], [1, 3, 5])
    >>> print(f"{decision_function(line, [[3]])[0]:.2f}")
    7.00
    """
    return on_device(checked_scores(_require_fit(fit), X))


@aligned
@own_precision
@meshes.by_rows
def predict(fit: Fit, X: Matrix) -> Array | np.ndarray:
    """Predicted values, or labels in the coding that the fit was given.

    Where a traced row has NaN scores, a float label is NaN and an integer one is its type's least.

    Args:
        fit: What `jaxml.fit` returns, or the `.fit` of a cross-validation.
        X: Rows with the columns that the fit was given.

    Returns:
        A prediction for each row, (n,) or (n, targets).

    >>> from jaxml import linear
    >>> line = fit(linear.LeastSquares(), [[0], [1], [2]], [1, 3, 5])
    >>> print(f"{predict(line, [[3]])[0]:.2f}")
    7.00
    """
    return _require_fit(fit).predict(X)


@aligned
@own_precision
@meshes.by_rows
def predict_proba(fit: Fit, X: Matrix) -> Array:
    """The probability of each class for each row.

    Args:
        fit: The fit of a classifier that has probabilities.
        X: Rows with the columns that the fit was given.

    Returns:
        Probabilities (n, classes), in the order of `fit.classes`.

    >>> from jaxml import linear
    >>> odds = fit(linear.Logistic(strength=0.1), [[-1], [1]], ["no", "yes"])
    >>> print(predict_proba(odds, [[0]]).round(2))
    [[0.5 0.5]]
    """
    scores = checked_scores(_require_fit(fit), X)
    return cast(Readout, fit.readout).probabilities(scores)


@aligned
@own_precision
@meshes.by_rows
def transform(fit: Fit, X: Matrix) -> Any:
    """`X` as a fitted pipeline step changes it.

    Args:
        fit: The fit of a step, or of a pipeline of steps.
        X: Rows with the columns that the fit was given.

    Returns:
        The new rows. A sparse result is CSR, or BCOO if traced.

    >>> from jaxml import preprocessing
    >>> scaling = fit(preprocessing.Standardize(), [[0], [2]])
    >>> print(f"{transform(scaling, [[4]])[0, 0]:.2f}")
    3.00
    """
    result = transformed(_require_fit(fit), X)
    if isinstance(result, Operator):
        return as_result(result)
    if checks.is_sparse(result) or (
        not hasattr(result, "__array__") and not isinstance(result, Dense)
    ):
        return result
    if isinstance(result, Dense):
        return on_device(checks.narrowed(result))
    return on_device(as_float(result))
