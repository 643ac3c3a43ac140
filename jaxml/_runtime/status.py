"""How a solver ended."""

import enum
import operator
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxml._runtime.arrays import AnyArray, is_traced, on_device
from jaxml._runtime.pytree import frozen


class ConvergenceWarning(UserWarning):
    """A fit stopped short of an optimum.

    The message gives the cause and a remedy. Under `jit` or `vmap` nothing warns, so read the
    result's `status`.

    >>> from jaxml import optimize
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", ConvergenceWarning)
    ...     result = optimize.golden_section(lambda x: (x - 2) ** 2, 0, 5, max_iter=1)
    >>> print(caught[-1].category.__name__, result.status)
    ConvergenceWarning not_converged
    """


class Code(enum.IntEnum):
    """Ordered by severity, so that the maximum summarises several solves."""

    CONVERGED = 0
    NOT_CONVERGED = 1
    ILL_CONDITIONED = 2
    SEPARABLE = 3
    DIVERGED = 4
    NO_ELIGIBLE_CANDIDATE = 5
    INVALID_INPUT = 6
    SINGULAR = 7


_X64 = 'jax.config.update("jax_enable_x64", True)'
_ADVICE = {
    Code.NOT_CONVERGED: "the solver stopped before it reached tol. Raise max_iter, tol or a "
    "penalty",
    Code.ILL_CONDITIONED: "the columns are so nearly collinear that this precision cannot hold the "
    f"coefficients. Use a larger strength, or hold X and the fit in float64 with {_X64}",
    Code.SEPARABLE: "the data are separable, and under separation the unpenalised coefficients "
    "have no finite optimum. Use a positive strength and positive penalty factors",
    Code.DIVERGED: "the loss or its gradient is not finite. Check the loss, the step size and "
    "the scale of the data",
    Code.NO_ELIGIBLE_CANDIDATE: "no candidate converged and had a score in every fold",
    Code.INVALID_INPUT: "an input is not finite or out of range. Call outside jit to see which",
    Code.SINGULAR: "the covariance is singular, as a column is constant or depends on others. Drop "
    "it, or set ridge",
}


@frozen
class Status:
    """A named outcome that can pass through `jit` and `vmap`.

    Compare it with a name: `fit.status == "separable"`.

    Attributes:
        code: An integer, or an array of them for a batch. From 0 up, in order of severity, they
            stand for "converged", "not_converged", "ill_conditioned", "separable", "diverged",
            "no_eligible_candidate", "invalid_input" and "singular".

    >>> status = Status(np.array([0, 3]))
    >>> print(status.name, status == "converged")
    ['converged', 'separable'] [ True False]
    """

    code: AnyArray

    @property
    def name(self) -> Any:
        """The name, or nested lists of names for a batch."""
        return np.array([code.name.lower() for code in Code])[np.asarray(self.code)].tolist()

    def __eq__(self, other: object) -> Any:
        return _compare(operator.eq, self, other)

    def __ne__(self, other: object) -> Any:
        return _compare(operator.ne, self, other)

    def __str__(self) -> str:
        return str(self.code if is_traced(self.code) else self.name)

    def __repr__(self) -> str:
        return f"Status({self})"


def _compare(relation: Callable[[Any, Any], Any], status: Status, other: object) -> Any:
    if isinstance(other, str):
        other = Status(Code[other.upper()].value)
    if not isinstance(other, Status):
        return NotImplemented
    codes = status.code, other.code
    if is_traced(codes) or not any(isinstance(code, jax.Array) for code in codes):
        return relation(*codes)
    return on_device(relation(*map(np.asarray, codes)))  # JAX would compile the comparison.


class Outcome:
    """The result of anything that iterates."""

    status: Status

    @property
    def converged(self) -> AnyArray:
        return self.status == "converged"


def explain(codes: AnyArray) -> str:
    """The cause and remedy of the worst of `codes`, which must hold a failure."""
    return _ADVICE[Code(int(np.asarray(codes).max()))]


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first line outside this package."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_if_failed(status: Status) -> None:
    if not is_traced(status) and np.count_nonzero(np.asarray(status.code)):
        warn(f"No convergence: {explain(status.code)}.", ConvergenceWarning)
