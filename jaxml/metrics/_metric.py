"""What a metric knows about itself, and the checks that all metrics share."""

import dataclasses
from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
from jax import Array

from jaxml._inputs import checks, indexes
from jaxml._runtime import AnyArray, as_float, meshes, on_device, surely, void, xp
from jaxml._runtime.linalg import einsum
from jaxml._runtime.options import Described
from jaxml._runtime.status import warn
from jaxml.typing import Vector

Needs = Literal["values", "labels", "scores", "ranking", "probabilities"]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Metric(Described):
    """A function `metric(y_true, prediction, *, sample_weight)` that `cross_validate` can use.

    The function must be traceable and must ignore rows of weight zero. In `cross_validate`, classes
    reach it as the indices 0, 1, ... of the fit's `classes`.

    Attributes:
        function: What a call runs.
        options: The (name, value) pairs of keyword arguments that `with_options` has fixed.
        greater_is_better: Its direction.
        needs: What `prediction` is: regression "values", class "labels", raw "scores",
            "probabilities", or a "ranking": scores that order the rows as the probabilities do.
        location: Whether adding one constant to both arguments leaves it unchanged. It is then
            computed on centred targets, which keeps their digits.

    >>> def worst_error(y_true, prediction, *, sample_weight):
    ...     return (abs(y_true - prediction) * (sample_weight > 0)).max()
    >>> worst = Metric(worst_error, greater_is_better=False)
    >>> print(worst, worst(np.array([1, 2]), np.array([3, 9]), sample_weight=np.array([1, 0])))
    worst_error 2
    """

    _: dataclasses.KW_ONLY
    greater_is_better: bool
    needs: Needs = "values"
    location: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.needs not in get_args(Needs):
            raise ValueError(f"needs must be one of {get_args(Needs)}, not {self.needs!r}.")


BUILT_IN: dict[str, Metric] = {}


def metric(
    needs: Needs, *, greater: bool, location: bool = False
) -> Callable[[Callable[..., Array]], Metric]:
    def register(function: Callable[..., Array]) -> Metric:
        # The function's name will refer to the metric, so tell pickle where the function is.
        function = indexes.aligned(meshes.any_axes(function))
        function.__qualname__ += ".function"
        described = Metric(function, greater_is_better=greater, needs=needs, location=location)
        return BUILT_IN.setdefault(function.__name__, described)

    return register


def shares(y_true: AnyArray, sample_weight: Vector | None) -> tuple[AnyArray, AnyArray]:
    """Weights that add up to one, and whether they are valid."""
    if y_true.ndim == 0 or len(y_true) == 0:
        raise ValueError(f"y_true must have at least one row, but its shape is {y_true.shape}.")
    weights, valid = checks.as_weights(sample_weight, len(y_true))
    return weights / weights.sum(), valid


def weighted_sum(values: AnyArray, weights: AnyArray) -> AnyArray:
    """Over the rows. It selects, since a value of weight zero may have overflowed."""
    with np.errstate(invalid="ignore"):
        if surely(xp.isfinite(total := einsum("n...,n...->...", values, weights))):
            return total
        return xp.where(weights > 0, weights * values, 0).sum(axis=0)


def finish(value: AnyArray, valid: AnyArray, undefined: str = "") -> Array:
    """The result as a JAX array. `undefined` says what a NaN from valid input means."""
    if undefined and surely(xp.isnan(value).any()):
        warn(f"{undefined}, so the result is NaN.")
    return on_device(void(as_float(value), valid))
