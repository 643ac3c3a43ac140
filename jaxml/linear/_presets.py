"""The linear models that have names. They take keyword options of `Linear`."""

from typing import Any

from jaxml import losses
from jaxml.linear._linear import Linear
from jaxml.typing import Scalar


def _refuse_penalty(preset: str, options: dict[str, Any]) -> None:
    if "penalty" in options:
        raise TypeError(f"{preset} takes no penalty=. Give it to Lasso or ElasticNet.")


def LeastSquares(**options: Any) -> Linear:
    """Squared loss with no penalty. It minimises the weighted

        mean((y - X @ coef - intercept)²) / 2

    Dependent columns get the smallest standardised solution.

    Args:
        **options: Those of `Linear`: `standardize` (whether that smallest solution is measured in
            standard deviations), `intercept` (whether to fit one), `tol` and `max_iter` (when to
            stop), and `solver` (gradient descent or an optax optimiser). `l1_ratio` and
            `penalty_factor` shape the penalty if a grid sets a strength.

    Returns:
        The `Linear` model, with a strength of zero.

    >>> import jaxml
    >>> print(jaxml.fit(LeastSquares(), [[0], [2]], [0, 4]).coef.round(2))
    [2.]
    """
    _refuse_penalty("LeastSquares", options)
    return Linear(losses.squared, 0.0, **options)


def Ridge(strength: Scalar | None = None, **options: Any) -> Linear:
    """Squared loss with an L2 penalty. It minimises

        mean((y - X @ coef - intercept)²) / 2 + strength / 2 * sum((s * coef)²)

    The mean is weighted, and by default s holds the standard deviations of dense columns.

    Args:
        strength: Of the penalty. Leave it out for `cross_validate` to tune.
        **options: Those of `Linear`: `l1_ratio` (the share of an L1 term), `penalty_factor` (one
            for each column), `standardize` (whether s is the columns' standard deviations, or 1),
            `intercept` (whether to fit one), `tol` and `max_iter` (when to stop), and `solver`
            (gradient descent or an optax optimiser, if there is no L1 term).

    Returns:
        The `Linear` model.

    >>> import jaxml
    >>> print(jaxml.fit(Ridge(1.0), [[0], [2]], [0, 4]).coef.round(2))
    [1.]
    """
    _refuse_penalty("Ridge", options)
    return Linear(losses.squared, strength, **options)


def Lasso(strength: Scalar | None = None, **options: Any) -> Linear:
    """Squared loss with an L1 penalty. It minimises

        mean((y - X @ coef - intercept)²) / 2 + strength * sum(|s * coef|)

    The mean is weighted, and by default s holds the standard deviations of dense columns.

    Args:
        strength: Of the penalty. Leave it out for `cross_validate` to tune.
        **options: Those of `Linear`: `penalty` (one in place of the L1 term), `penalty_factor` (one
            for each column), `standardize` (whether s is the columns' standard deviations, or 1),
            `intercept` (whether to fit one), and `tol` and `max_iter` (when to stop).

    Returns:
        The `Linear` model.

    >>> import jaxml
    >>> print(jaxml.fit(Lasso(0.5), [[0], [2]], [0, 4]).coef.round(2))
    [1.5]
    """
    return Linear(losses.squared, strength, 1.0, **options)


def ElasticNet(strength: Scalar | None = None, l1_ratio: Scalar = 0.5, **options: Any) -> Linear:
    """Squared loss with both penalties. It minimises

        mean((y - X @ coef - intercept)²) / 2
          + strength * (l1_ratio * sum(|s * coef|) + (1 - l1_ratio) / 2 * sum((s * coef)²))

    The mean is weighted, and by default s holds the standard deviations of dense columns.

    Args:
        strength: Of the penalty. Leave it out for `cross_validate` to tune.
        l1_ratio: From 0, a pure L2 penalty, to 1, a pure L1 penalty.
        **options: Those of `Linear`: `penalty` (one in place of the L1 term), `penalty_factor` (one
            for each column), `standardize` (whether s is the columns' standard deviations, or 1),
            `intercept` (whether to fit one), `tol` and `max_iter` (when to stop), and `solver`
            (gradient descent or an optax optimiser, if there is no L1 term).

    Returns:
        The `Linear` model.

    >>> import jaxml
    >>> print(jaxml.fit(ElasticNet(1.0), [[0], [2]], [0, 4]).coef.round(2))
    [1.]
    """
    return Linear(losses.squared, strength, l1_ratio, **options)


def Logistic(
    strength: Scalar | None = None, l1_ratio: Scalar | None = None, **options: Any
) -> Linear:
    """Logistic regression for two classes, and softmax regression for more. It minimises

        mean(-log P(y | X @ coef + intercept))
          + strength * (l1_ratio * sum(|s * coef|) + (1 - l1_ratio) / 2 * sum((s * coef)²))

    The mean is weighted, and by default s holds the standard deviations of dense columns.

    Args:
        strength: Of the penalty: zero for maximum likelihood. Leave it out for `cross_validate` to
            tune.
        l1_ratio: From 0, a pure L2 penalty, to 1, a pure L1 penalty. By default 0, or with a
            `penalty` 1.
        **options: Those of `Linear`: `class_weight` ("balanced", or a weight for each label),
            `classes` (every possible label), `penalty` (one in place of the L1 term),
            `penalty_factor` (one for each column), `standardize` (whether s is the columns'
            standard deviations, or 1), `intercept` (whether to fit one), `tol` and `max_iter` (when
            to stop), and `solver` (gradient descent or an optax optimiser, if there is no L1 term).

    Returns:
        The `Linear` model.

    >>> import jaxml
    >>> fit = jaxml.fit(Logistic(1.0), [[0], [2]], ["no", "yes"])
    >>> print(jaxml.predict(fit, [[3]]), f"{fit.coef[0]:.2f}")
    ['yes'] 0.40
    """
    return Linear(losses.logistic, strength, l1_ratio, **options)
