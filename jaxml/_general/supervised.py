"""What the models made of user functions share: their input, their grid keys and their fit."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._general.hyper import Hyper, View, call
from jaxml._inputs import checks
from jaxml._inputs.data import Data
from jaxml._inputs.frames import column_names, in_order
from jaxml._inputs.offsets import require_digits
from jaxml._inputs.rows import count_rows
from jaxml._operators.design import Design
from jaxml._runtime import AnyArray, on_device
from jaxml._runtime.closures import call_afresh
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.status import Code, Status, warn
from jaxml.extend import Features, Fit, Grid, Model, Readout, Search
from jaxml.extend._fitting import readout_of
from jaxml.extend._one_by_one import one_by_one
from jaxml.extend._search import are_continuous, as_axis
from jaxml.losses import Loss


def _arrays(X: Any) -> tuple[list[AnyArray], Any]:
    def is_array(node: Any) -> bool:
        return isinstance(node, list | Design | None) or checks.is_sparse(node)

    leaves, structure = jax.tree.flatten(X, is_leaf=is_array)
    arrays = [checks.as_numbers(leaf, "X") for leaf in leaves]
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
        checks.require_rows(array, arrays[0].shape[0], "Every array in X")
        valid = valid & checks.require_finite(array, "X", column_names(X))
        if array.dtype.kind in "iu" and not isinstance(array, jax.Array):
            fits = array == array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
            checks.require(fits, array, "X", "fit in 32 bits (convert it to float or enable x64)")
    return jax.tree.unflatten(structure, on_device(arrays)), valid


@frozen
class TrainedFit(Fit):
    """A fit of `Trained` or `Custom`.

    Attributes:
        params: The last finite parameters.
        state: What `train_apply` carries besides, or None.
        loss: The weighted mean loss on the training rows.
        status: `diverged` if a value stopped being finite.
        iterations: The steps that were taken.
        hyper: The named values that the functions read.
        apply: The function that gives the scores.
        target_shape: That of one row of y.

    >>> import jaxml
    >>> mean = jaxml.Custom(lambda X, y, w: w @ y / w.sum(), lambda m, X: jnp.full(len(X), m))
    >>> print(jaxml.fit(mean, [[0], [1]], [2, 4]).params)
    3.0
    """

    params: Any
    state: Any
    loss: Array
    status: Status
    iterations: Array
    hyper: Hyper
    apply: Callable[..., Array] = static()
    target_shape: tuple[int, ...] = static()

    def _apply(self, X: Any, hyper: View | None = None) -> Array:
        view = View(self.hyper) if hyper is None else hyper
        scores = call(self.apply, self.params, X, state=self.state, hyper=view)
        scores = cast(Readout, self.readout).checked(scores, count_rows(X), self.target_shape)
        return jnp.where(self.status == "invalid_input", jnp.nan, scores)

    def scores(self, X: Any) -> Array:
        return call_afresh(TrainedFit._apply, self, as_rows(in_order(X, self.feature_names))[0])


def _as_training_rows(X: Any, weights: AnyArray | None) -> tuple[Any, AnyArray]:
    rows = as_rows(X)
    for array in _arrays(X)[0]:
        if isinstance(array, np.ndarray) and array.dtype.kind == "f":
            require_digits(array, "X", "Put preprocessing.Standardize first in a Pipeline")
    return rows


class Supervised(Model):
    """A grid key that is no field goes to `hyper`."""

    loss: Loss
    hyper: Any
    sees: ClassVar = "all rows"  # Its search picks out the training rows.
    simplifies: ClassVar = "strength"

    @property
    def features(self) -> Features:
        return _as_training_rows

    def _train(self, data: Data, key: Array | None) -> TrainedFit:
        """Traceable. Rows of weight zero come last, and are copies of training rows."""
        raise NotImplementedError

    def search(self, data: Data, axes: Grid, key: Array | None) -> Search:
        return one_by_one(self, data, axes, key, type(self)._train)

    @property
    def parameters(self) -> set[str]:
        return self._fields | set(View(self.hyper))

    @property
    def _fields(self) -> set[str]:
        return super().parameters - {"hyper"}

    def axes(self, grid: Mapping[str, Any]) -> Grid:
        free = {name: values for name, values in grid.items() if name not in self._fields}
        return {k: as_axis(v, k) for k, v in free.items() if are_continuous(v)}

    def replace(self, **values: Any) -> Self:
        fields = {name: values.pop(name) for name in self._fields & values.keys()}
        return dataclasses.replace(cast(Any, self), **fields, hyper=self.hyper.updated(values))

    def _fitted(
        self, data: Data, apply: Any, view: View, params: Any, state: Any, steps: Any, finite: Any
    ) -> TrainedFit:
        readout, zero = cast(Readout, readout_of(self, data)), jnp.zeros((), data.weights.dtype)
        status = Status(jnp.int32(0))
        fit = TrainedFit(
            params, state, zero, status, jnp.int32(steps), self.hyper, apply,
            data.y.shape[1:], readout=readout.stored(), feature_names=data.names,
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
