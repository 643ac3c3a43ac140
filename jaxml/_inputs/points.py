"""The boundary for points, whose columns share a unit."""

from typing import Any

import numpy as np
from jax import Array

from jaxml._inputs import checks, features
from jaxml._operators.applying import over_rows
from jaxml._operators.design import Dense
from jaxml._runtime import AnyArray, on_device, readable, xp
from jaxml._runtime.precision import require_unharmed


def as_points(
    X: Any, weights: AnyArray | None = None, centre: bool = True
) -> tuple[Dense, AnyArray]:
    """X about an origin among its rows, with one gain for all columns, and whether it is valid."""
    checks.require_dense(X, "X")
    return features.as_design(X, weights, centre=centre, isotropic=True)  # type: ignore[return-value]


def as_points_like(X: Any, frame: Dense) -> Array:
    """New points in the origin and gain of `frame`."""
    checks.require_dense(X, "X")
    require_unharmed((readable(frame.gain) != np.inf).all())  # If it is traced, NaN follows.
    design: Any = features.as_design_like(X, frame.origin, frame.names)
    return _with_gain(design, frame.gain)


@over_rows()
def _with_gain(X: Dense, gain: Array) -> Array:
    return X.columns() * gain[None]


def coordinates(X: Dense) -> Array:
    """(n, p) in JAX's precision. It is no copy unless X is stored in a narrow type."""
    return X.values if X.shift is None else on_device(_with_gain(X, xp.ones_like(X.gain)))


def root(squares: AnyArray) -> Array:
    """The square root, with a gradient of zero at zero."""
    return xp.where(squares == 0, 0, xp.sqrt(xp.where(squares == 0, 1, squares)))
