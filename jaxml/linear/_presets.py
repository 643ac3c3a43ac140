"""The linear models that have names. Each takes the keyword options of `Linear`."""

from typing import Any

from jaxml import losses
from jaxml.linear._linear import Linear


def LeastSquares(**options: Any) -> Linear:
    """Squared loss with no penalty. Dependent columns get the smallest standardised solution."""
    return Linear(losses.squared, 0.0, **options)


def Ridge(strength: Any = None, **options: Any) -> Linear:
    """Squared loss with an L2 penalty."""
    return Linear(losses.squared, strength, **options)


def Lasso(strength: Any = None, **options: Any) -> Linear:
    """Squared loss with an L1 penalty."""
    return Linear(losses.squared, strength, 1.0, **options)


def ElasticNet(strength: Any = None, l1_ratio: Any = 0.5, **options: Any) -> Linear:
    """Squared loss with both penalties."""
    return Linear(losses.squared, strength, l1_ratio, **options)


def Logistic(strength: Any = None, l1_ratio: Any = None, **options: Any) -> Linear:
    """Logistic regression for two classes, and softmax regression for more."""
    return Linear(losses.logistic, strength, l1_ratio, **options)
