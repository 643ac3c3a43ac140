"""Minimise exp(x) - slope * x on [-5, 5] for many slopes, each to 1e-3 in x."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize.elementwise

import jaxml
from benchmarks.contestants._common import version

VERSION = version("scipy")
_TOL = 1e-3


def _f(x: Any, slope: Any, xp: Any = np) -> Any:
    return xp.exp(x) - slope * x


def prepare(inputs: dict[str, Any], option: str) -> Callable[[], Any]:
    slopes = inputs["slopes"]

    @jax.jit
    @jax.vmap
    def ours(slope: jax.Array) -> jax.Array:
        return jaxml.optimize.golden_section(lambda x: _f(x, slope, jnp), -5, 5, tol=_TOL).x

    def one(slope: float) -> float:
        options = {"bounds": (-5, 5), "args": (slope,), "options": {"xatol": _TOL}}
        return scipy.optimize.minimize_scalar(_f, **options).x

    def together() -> np.ndarray:
        options = {"args": (slopes,), "tolerances": {"xatol": _TOL, "xrtol": 0}}
        return scipy.optimize.elementwise.find_minimum(_f, (-5, 1, 5), **options).x

    return {
        "jaxml": lambda: np.asarray(ours(slopes)),
        "minimize_scalar": lambda: np.array([one(slope) for slope in slopes]),
        "find_minimum": together,
        "reference": lambda: np.log(slopes),
    }[option]


def answer(inputs: dict[str, Any], x: np.ndarray) -> dict[str, Any]:
    """A relative error in exp(x) is an absolute one in x."""
    return {"values": np.exp(x.astype(float))}
