"""Decisions about values that are known if they are concrete, and unknown if they are traced."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from jaxml._runtime.arrays import AnyArray, is_traced, xp
from jaxml._runtime.stages import is_eager

Result = TypeVar("Result")
_PLAIN = bool, np.bool_


def surely(holds: AnyArray) -> bool:
    """Whether it is known to be true everywhere. For a shortcut, a warning or an error."""
    if type(holds) in _PLAIN:
        return bool(holds)
    return not is_traced(holds) and bool(np.asarray(holds).all())


def possibly(holds: AnyArray) -> bool:
    """Whether it may be true anywhere. For work that can be left out otherwise."""
    return is_traced(holds) or bool(np.asarray(holds).any())


def void(values: AnyArray, valid: AnyArray, filler: float = np.nan) -> AnyArray:
    """`values`, or `filler` where traced input was not `valid`."""
    return values if surely(valid) else xp.where(valid, values, filler)


def constant(tree: Result) -> Result:
    """`lax.stop_gradient`, which takes long over the leaves that need none."""
    return jax.lax.stop_gradient(tree) if is_traced(tree) else tree


def either(on_host: Callable[..., Result], traced: Callable[..., Result]) -> Callable[..., Result]:
    """One function from two: for arguments that are all concrete, and for any others."""
    return lambda *arguments: (traced if is_traced(arguments) else on_host)(*arguments)


class NotConcrete(TypeError):
    """Something that must be read on the host is traced."""


def require_known(values: Any, message: str) -> None:
    if is_traced(values):
        raise NotConcrete(message)


def require_eager(message: str) -> None:
    if not is_eager():
        raise TypeError(message)


def is_known(value: Any) -> bool:
    """Whether a value of the user's can be read, to check it or to keep it."""
    return not is_traced(value)


def call_on_host(function: Callable[..., np.ndarray], like: Any, *arguments: Any) -> AnyArray:
    """A NumPy function whose result has the shape and dtype of `like`, and no derivative."""
    if not is_traced(arguments):
        return function(*arguments)
    fixed = jax.lax.stop_gradient(arguments)
    return jax.pure_callback(function, like, *fixed, vmap_method="sequential")


class Shared:
    """Results that several searches need, by the training weights that they came from. Nothing is
    kept under a transformation, where a result may belong to the body of a loop."""

    def __init__(self) -> None:
        self._results: dict[bytes, Any] = {}

    def get(self, weights: AnyArray, compute: Callable[[], Result]) -> Result:
        if not is_eager():
            return compute()
        if (key := np.asarray(weights).tobytes()) not in self._results:
            self._results[key] = compute()
        return self._results[key]
