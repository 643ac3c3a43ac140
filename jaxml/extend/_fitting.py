"""One fit of any model, as the user gets it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._inputs.data import Data
from jaxml._inputs.features import as_floats
from jaxml._runtime import AnyArray, surely
from jaxml._runtime.pytree import evolve
from jaxml._runtime.status import Code, Status
from jaxml.extend._fit import Fit
from jaxml.extend._readout import Readout


def readout_of(model: Any, data: Data) -> Readout | None:
    return None if model.targets is None else model.targets.readout(data)


def description(model: Any, data: Data) -> dict[str, Any]:
    """The fields of a `Fit` that jaxml fills in."""
    readout = readout_of(model, data)
    fields: dict[str, Any] = {"readout": readout and readout.stored()}
    if model.features is as_floats:
        fields |= {"feature_names": data.names, "width": data.X.shape[1]}
    return fields


def described(fit: Any, fields: dict[str, Any], valid: AnyArray = True) -> Fit:
    """With its `description`. With the default features, it also fails if X was not `valid`."""
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must return a jaxml.extend.Fit, not a {type(fit).__name__}.")
    if "width" in fields and not surely(valid):
        fit = failed(fit, ~valid, Code.INVALID_INPUT.value)
    return evolve(fit, **fields)


def failed(tree: Any, failure: AnyArray, code: AnyArray) -> Any:
    """Where there is a `failure`, NaN and that status rather than a plausible fit."""

    def mark(leaf: Any) -> Any:
        if isinstance(leaf, Status):
            return Status(jnp.where(failure, code, leaf.code))
        floating = jnp.issubdtype(jnp.result_type(leaf), np.floating)
        return jnp.where(failure, np.nan, leaf) if floating else leaf

    return jax.tree.map(mark, tree, is_leaf=lambda leaf: isinstance(leaf, Status))


def fitted(model: Any, data: Data, key: Array | None, start: Fit | None = None) -> Fit:
    """`model.fit` on the rows that it `sees`."""
    rows = data.training() if model.sees == "training rows" else data
    fit = model.fit(rows, key) if start is None else model.resume(rows, start)
    return described(fit, description(model, data), data.valid)
