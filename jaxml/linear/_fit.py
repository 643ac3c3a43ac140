"""A fitted linear model."""

from jax import Array

from jaxml._inputs.features import by_row
from jaxml._operators.applying import over_rows
from jaxml._operators.design import Design
from jaxml._runtime import AnyArray, void
from jaxml._runtime.precision import require_unharmed
from jaxml._runtime.pytree import frozen, is_none, static_if
from jaxml._runtime.status import Status
from jaxml.extend import Fit
from jaxml.linear._narrowing import is_unharmed
from jaxml.penalties import Penalty
from jaxml.typing import Matrix


@frozen
class Settings:
    """The options of `Linear` that define a fit's objective, as arrays. Only the ratios of
    `class_weight` have a meaning."""

    strength: AnyArray
    l1_ratio: AnyArray
    penalty_factor: AnyArray
    class_weight: AnyArray
    balanced: AnyArray
    standardize: AnyArray
    intercept: AnyArray
    penalty: Penalty | None = static_if(is_none, default=None)


@frozen
class LinearFit(Fit):
    """A fitted linear model, whose scores are X @ coef + intercept.

    Attributes:
        coef: (p,), or (p, targets) or (p, classes), in the units of X.
        intercept: (), or one for each target or class.
        status: How the solver ended.
        iterations: The solver's steps; 0 for a direct solution.
        residual: The final optimality measure. For a large ridge problem, an estimate of the
            relative rounding error.
        origin: A point among the data, as a high and a low part. Predictions start from it, so
            that a large offset in X costs no precision.
        level: The scores at `origin`.
        settings: The strength and the other options that it was fitted with.
        feature_names: The column names of X, if it had any.

    >>> import jaxml
    >>> fit = jaxml.fit(jaxml.linear.Ridge(1.0), [[0], [2]], [0, 4])
    >>> print(fit.coef.round(2), fit.intercept.round(2), fit.status)
    [1.] 1.0 converged
    """

    coef: Array
    intercept: Array
    status: Status
    iterations: Array
    residual: Array
    origin: Array
    level: Array
    settings: Settings

    def scores(self, X: Matrix) -> AnyArray:
        if self.origin.ndim > 2:
            raise ValueError("This is a batch of fits. Use jax.vmap to predict with each.")
        scores = by_row(_scores, X, self, self.level.size, self.coef, self.level)
        return void(scores, require_unharmed(is_unharmed(self.settings.class_weight)))

    def __repr__(self) -> str:
        shown = ("coef", "intercept", "classes", "status")
        fields = [(name, getattr(self, name)) for name in shown]
        return f"LinearFit({', '.join(f'{k}={v}' for k, v in fields if v is not None)})"


@over_rows(lambda coef, level: level.size)
def _scores(X: Design, coef: Array, level: Array) -> Array:
    products = X.times(coef.reshape(len(coef), -1).T).T
    return products.reshape(-1, *level.shape) + level[None]
