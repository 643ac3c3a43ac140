"""What the models made of user functions share: their input, their grid keys and their fit."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._core import inputs
from jaxml._core.arrays import AnyArray, as_float, is_traced, on_device
from jaxml._core.closures import call_afresh
from jaxml._core.data import Data, supervised_data
from jaxml._core.design import Design
from jaxml._core.frames import column_names, in_order
from jaxml._core.names import Names
from jaxml._core.offsets import require_digits
from jaxml._core.pytree import evolve, frozen, static
from jaxml._core.status import Code, Outcome, Status, warn
from jaxml._general.hyper import Hyper, View, call, is_continuous
from jaxml._general.route import General
from jaxml._model import Fit, Grid, Readout
from jaxml.losses import Loss


def _arrays(X: Any) -> tuple[list[AnyArray], Any]:
    def is_array(node: Any) -> bool:
        return isinstance(node, list | Design | None) or inputs.is_sparse(node)

    leaves, structure = jax.tree.flatten(X, is_leaf=is_array)
    arrays = [inputs.as_numbers(leaf, "X") for leaf in leaves]
    if not arrays or arrays[0].ndim == 0 or arrays[0].shape[0] == 0:
        raise ValueError("X must hold arrays with at least one row.")
    return arrays, structure


def as_rows(X: Any) -> tuple[Any, AnyArray]:
    """A pytree of arrays with one leading axis of rows, and whether they are finite.

    A list is read as one array, so lists of arrays go in a tuple or a dict.
    """
    arrays, structure = _arrays(X)
    valid = np.True_
    for array in arrays:
        inputs.require_rows(array, arrays[0].shape[0], "Every array in X")
        valid = valid & inputs.require_finite(array, "X", column_names(X))
        if array.dtype.kind in "iu" and not isinstance(array, jax.Array):
            fits = array == array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
            inputs.require(fits, array, "X", "fit in 32 bits (convert it to float or enable x64)")
    return jax.tree.unflatten(structure, on_device(arrays)), valid


@frozen
class TrainedFit(Fit, Outcome):
    """A fit of `Trained` or `Custom`.

    Attributes:
        params: The last finite parameters.
        state: What `train_apply` carries besides, or None.
        loss: The weighted mean loss on the training rows.
    """

    params: Any
    state: Any
    loss: Array
    status: Status
    iterations: Array
    hyper: Hyper
    apply: Callable[..., Array] = static()
    readout: Readout = static()
    target_shape: tuple[int, ...] = static()
    feature_names: Names | None = static(default=None)

    def _apply(self, X: Any, hyper: View | None = None) -> Array:
        view = View(self.hyper) if hyper is None else hyper
        scores = call(self.apply, self.params, X, state=self.state, hyper=view)
        scores = as_scores(scores, jax.tree.leaves(X)[0].shape[0], self.readout, self.target_shape)
        return jnp.where(self.status == "invalid_input", jnp.nan, scores)

    def _scores(self, X: Any) -> Array:
        return call_afresh(TrainedFit._apply, self, as_rows(in_order(X, self.feature_names))[0])


def as_scores(scores: Any, rows: int, readout: Readout, target_shape: tuple[int, ...]) -> Array:
    """Checked, so that a stray axis cannot broadcast against y into a plausible loss."""
    shape = (rows, *target_shape)
    if readout.loss.task == "multiclass":
        shape = (rows, len(readout.classes or ()))
    allowed = [shape, (rows,), (rows, 1)] if shape[1:] in ((), (1,)) else [shape]
    if jnp.shape(scores) not in allowed:
        raise ValueError(
            f"With the loss {readout.loss}, the model must give scores of shape {shape}, but it "
            f"gave {jnp.shape(scores)}."
        )
    if jnp.iscomplexobj(scores):
        raise TypeError("The model must give real scores. Take their real part or their modulus.")
    return as_float(scores).reshape(shape)


class Supervised(General):
    loss: Loss
    hyper: Any
    classes: Any

    def _row_count(self, X: Any) -> int:
        return len(_arrays(X)[0][0])

    def _features(self, X: Any, weights: AnyArray) -> tuple[Any, AnyArray]:
        rows = as_rows(X)
        for array in _arrays(X)[0]:
            if isinstance(array, np.ndarray) and array.dtype.kind == "f":
                require_digits(array, "X", "Put preprocessing.Standardize first in a Pipeline")
        return rows

    def _targets(self, X: Any, y: Any, weights: AnyArray, valid: AnyArray, classes: Any) -> Data:
        classes = self.classes if classes is None else classes
        return supervised_data(X, y, weights, valid, self.loss, classes, centre=False)

    def _conversion(self) -> Hashable:
        return "rows", self.loss, self.classes

    def _readout(self, data: Data) -> Readout:
        return Readout(
            self.loss.for_classes(len(data.classes or ())), data.classes, data.target_names
        )

    def _fields(self) -> set[str]:
        return super()._fields() - {"hyper"}

    def _takes(self, name: str) -> bool:
        return True

    def _batches(self, name: str, values: Any) -> bool:
        if name in self._fields():
            return False
        if is_traced(values) or getattr(values, "ndim", None) == 1:
            return is_continuous(values) and np.ndim(values[0]) == 0
        numbers = all(isinstance(value, int | float | np.number) for value in values)
        return numbers and any(map(is_continuous, values))

    def _with(self, **values: Any) -> "Supervised":
        own = {name: value for name, value in values.items() if name in self._fields()}
        rest = {name: value for name, value in values.items() if name not in own}
        return dataclasses.replace(self, **own, hyper=self.hyper.updated(rest))  # type: ignore[type-var]

    def _set(self, values: Grid) -> "Supervised":
        return evolve(self, hyper=self.hyper.updated(values))

    def _fitted(
        self, data: Data, apply: Any, view: View, params: Any, state: Any, steps: Any, finite: Any
    ) -> TrainedFit:
        readout, zero = self._readout(data), jnp.zeros((), data.weights.dtype)
        status = Status(jnp.int32(0))
        fit = TrainedFit(
            params, state, zero, status, jnp.int32(steps), self.hyper, apply, readout.stored(),
            data.y.shape[1:], data.names,
        )  # fmt: skip
        loss = readout.loss.mean(fit._apply(data.X, view), data.y, data.weights)
        if view.unread:
            warn(f"No function reads {sorted(view.unread)} from hyper. Is a name misspelt?")
        failures = [~jnp.asarray(data.valid), ~(finite & jnp.isfinite(loss))]
        code = jnp.select(failures, [Code.INVALID_INPUT.value, Code.DIVERGED.value], 0)

        def void(leaf: Array) -> Array:
            return (
                jnp.where(data.valid, leaf, jnp.nan)
                if jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)
                else leaf
            )

        params, loss = jax.tree.map(void, (params, loss))
        return evolve(fit, params=params, loss=loss, status=Status(code.astype(jnp.int32)))


def with_key(function: Callable[[], Any], key: Array | None) -> Any:
    """Call user code that may need the key. There is no hidden seed to fall back on."""
    try:
        return function()
    except TypeError as error:
        if key is None and "key" in str(error).lower():
            raise TypeError(
                "This model draws random numbers. Pass key=jax.random.key(0)."
            ) from error
        raise
