"""Linear models: one objective, any smooth convex loss, L1 and L2 penalties."""

from jaxml.linear._fit import LinearFit
from jaxml.linear._huber_delta import huber_delta
from jaxml.linear._linear import Linear
from jaxml.linear._presets import ElasticNet, Lasso, LeastSquares, Logistic, Ridge

__all__ = [
    "ElasticNet",
    "Lasso",
    "LeastSquares",
    "Linear",
    "LinearFit",
    "Logistic",
    "Ridge",
    "huber_delta",
]
