"""Optimisers that work alone, under `jit` and `vmap`, and with optax."""

from jaxml.optimize._descent import Minimum, gradient_descent, minimize
from jaxml.optimize._golden import ScalarMinimum, golden_section
from jaxml.optimize._line_search import GoldenSectionState, scale_by_golden_section

__all__ = [
    "GoldenSectionState",
    "Minimum",
    "ScalarMinimum",
    "golden_section",
    "gradient_descent",
    "minimize",
    "scale_by_golden_section",
]
