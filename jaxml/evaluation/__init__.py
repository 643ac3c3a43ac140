"""Studies that say how far a score or a coefficient can be trusted.

They take the arguments of `cross_validate` where they overlap. Their fits are compiled, but they
draw and sort rows on the host, so call them outside `jit`.
"""

from jaxml.evaluation._bias_variance import BiasVariance, Parts, bias_variance
from jaxml.evaluation._bootstrap import Bootstrap, Interval, bootstrap
from jaxml.evaluation._coefficients import CoefficientTable, coefficient_table
from jaxml.evaluation._compare import Comparison, compare
from jaxml.evaluation._holdout import Holdout, Part, holdout
from jaxml.evaluation._learning_curve import LearningCurve, learning_curve
from jaxml.evaluation._nested import Nested, nested_cross_validate
from jaxml.evaluation._permutation import PermutationTest, permutation_test

__all__ = [
    "BiasVariance",
    "Bootstrap",
    "CoefficientTable",
    "Comparison",
    "Holdout",
    "Interval",
    "LearningCurve",
    "Nested",
    "Part",
    "Parts",
    "PermutationTest",
    "bias_variance",
    "bootstrap",
    "coefficient_table",
    "compare",
    "holdout",
    "learning_curve",
    "nested_cross_validate",
    "permutation_test",
]
