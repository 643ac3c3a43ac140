"""The protocol that every model follows."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml import metrics
from jaxml._core import features, frames, inputs, labels, typed
from jaxml._core.arrays import AnyArray, as_float, is_traced
from jaxml._core.closures import is_built_in
from jaxml._core.data import Data
from jaxml._core.kernels import inlined
from jaxml._core.names import Names
from jaxml._core.pickles import KeepsFloat64
from jaxml._core.pytree import evolve
from jaxml._core.split import Split
from jaxml.losses import Loss, squared

Grid = dict[str, AnyArray]


def candidate_count(candidates: Grid) -> int:
    """An empty grid has one: the model as it is."""
    return len(next(iter(candidates.values()), [None]))


@dataclasses.dataclass(frozen=True)
class Readout:
    """What raw scores mean. They are (n,) for two classes and (n, classes) for more."""

    loss: Loss
    classes: labels.Classes | None
    target_names: Names | None = None

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Readout)
            and self.loss == other.loss
            and typed.same((self.classes, self.target_names), (other.classes, other.target_names))
        )

    def stored(self) -> "Readout":
        """As a fit keeps it: with the user's own functions, and no tracer."""
        return dataclasses.replace(self, loss=self.loss.stored())

    def codes(self, scores: Array) -> Array:
        return _codes(scores)

    def values(self, scores: Array) -> Array:
        link = self.loss.inverse_link
        if link is None:
            return scores
        return _linked(scores, link=link) if is_built_in(link) else link(scores)

    def probabilities(self, scores: Array) -> Array:
        if self.classes is None or self.loss.inverse_link is None:
            raise TypeError(
                f"The loss {self.loss} gives no class probabilities. Use decision_function, or "
                "the logistic loss."
            )
        link, symmetric = self.loss.inverse_link, self.loss.link is not None
        read = _compiled_probabilities if is_built_in(link) else _probabilities
        return read(scores, link=link, symmetric=symmetric)

    def default_metric(self) -> Any:
        if self.loss.metric is not None:
            return self.loss.metric
        if self.classes is None:
            return metrics.mean_squared_error if self.loss.function is squared.function else "loss"
        return metrics.accuracy if self.loss.inverse_link is None else metrics.log_loss


@inlined
def _codes(scores: Array) -> Array:
    return (scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)).astype(jnp.int32)


@inlined
def _linked(scores: Array, *, link: Callable[[Array], Array]) -> Array:
    return link(scores)


def _probabilities(scores: Array, *, link: Callable[[Array], Array], symmetric: bool) -> Array:
    if scores.ndim == 2:
        return link(scores)
    second = link(scores)
    # Where the link is symmetric, a tiny first probability keeps its digits.
    return jnp.stack([link(-scores) if symmetric else 1 - second, second], axis=1)


_compiled_probabilities = inlined(_probabilities)  # A link of the user's may change its meaning.


class Fit(KeepsFloat64):
    """A fitted model: a frozen pytree of arrays."""

    readout: Readout

    def _scores(self, X: Any) -> Array:
        raise TypeError(f"A {type(self).__name__} makes no predictions. Use jaxml.transform.")

    def _predict(self, X: Any) -> Any:
        scores = self._scores(X)
        if self.classes is None:
            return self.readout.values(scores)
        predicted = labels.decode(self.readout.codes(scores), self.classes)
        if is_traced(predicted) and predicted.dtype != bool:
            void = jnp.nan if predicted.dtype.kind == "f" else jnp.iinfo(predicted.dtype).min
            return jnp.where(jnp.isnan(scores).any(tuple(range(1, scores.ndim))), void, predicted)
        return predicted

    def _transform(self, X: Any) -> Any:
        raise TypeError(f"A {type(self).__name__} does not transform. Use jaxml.predict.")

    @property
    def classes(self) -> Any:
        """A classifier's labels in the order of its columns: as given, or else sorted. Or None."""
        return self.readout.classes


class Batch(Protocol):
    """A pytree of the fits for every fold of a `Split` and every candidate.

    A choice of candidate is an index array (1,), or (targets,) to choose for each target. A batch
    may also have `stepwise`, and `squared_errors` as `LinearBatch` does.
    """

    @property
    def status(self) -> AnyArray:
        """(fits, candidates) status codes."""

    def scorer(self, data: Data, fit: Array, rows: Array) -> Callable[[Array], Array]:
        """A function from several choices to the scores of `rows`, as (choices, rows, ...).

        Like `data.y`, the scores lack `data.y_offset`.
        """

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        """One fit as the user sees it."""


def is_stepwise(batch: Any) -> bool:
    """Whether its `scorer` is best run outside `jit`, and gives a `jax.tree_util.Partial`."""
    return getattr(batch, "stepwise", False)


class Path(Protocol):
    """A pytree that spans the values of one hyper-parameter that the user left open."""

    def grid(self) -> Grid:
        """Flat candidates: the user's grid, if any, times the path, which varies fastest."""

    def respan(self, losses: AnyArray) -> tuple[AnyArray, "Path"]:
        """Whether `losses` (candidates, 1 or targets) still fall at an end, and a wider path."""


class Model:
    """What to fit: a frozen pytree whose leaves are its continuous hyper-parameters."""

    takes_sparse: ClassVar[bool] = False

    def _data(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Data:
        """Check and convert the user's input."""
        weights, valid = inputs.as_weights(sample_weight, self._row_count(X))
        converted, finite = self._features(X, weights)
        data = self._targets(converted, y, weights, valid & finite, classes)
        return evolve(data, names=frames.all_names(X), unit=inputs.weight_unit(sample_weight))

    def _row_count(self, X: Any) -> int:
        return features.row_count(X)

    def _features(self, X: Any, weights: AnyArray) -> tuple[Any, AnyArray]:
        """X as this model takes it, and whether it is valid."""
        inputs.require_dense(X, "X")
        return features.as_design(X, weights)

    def _targets(self, X: Any, y: Any, weights: AnyArray, valid: AnyArray, classes: Any) -> Data:
        return Data(X, None, None, as_float(weights), valid, None)

    def _conversion(self) -> Hashable:
        """Equal for models whose `_data` is the same."""
        return type(self).__name__

    def _readout(self, data: Data) -> Readout:
        raise TypeError(f"{self!r} makes no predictions, so there is nothing to cross-validate.")

    def _runs_user_code(self) -> bool:
        """Whether it holds functions of the user's, besides any loss."""
        return False

    def _pinned(self, data: Data) -> "Model":
        """This model for one call, with what the user's functions close over as leaves."""
        return self

    def _fit(self, data: Data, key: Array | None) -> Fit:
        return self._fit_grid(data, {}, key).extract(data, 0, np.zeros(1, np.int32))

    def _fit_grid(self, data: Data, candidates: Grid, key: Array | None) -> Batch:
        """Fit all rows at every candidate. Each value is (candidates, 1 or targets)."""
        return self._fit_many(data, Split.whole(len(data.weights)), candidates, key)

    def _fit_many(self, data: Data, split: Split, candidates: Grid, key: Array | None) -> Batch:
        """`_fit_grid` for every fold."""
        raise NotImplementedError

    def _refits_with_folds(self) -> bool:
        """Whether `_fit_many` ends with the fit on all rows, because that costs it little."""
        return False

    def _leaves_one_out(self, data: Data, keys: tuple[str, ...], approximate: bool) -> bool:
        """Whether `_leave_one_out` can stand in for n refits, over a grid with these keys."""
        return False

    def _leave_one_out(
        self, data: Data, candidates: Grid, key: Array | None
    ) -> tuple[Batch, Array]:
        """`_fit_grid`, and the scores (candidates, n, ...) of each row as if it were held out."""
        raise NotImplementedError

    def _separates_targets(self) -> bool:
        """Whether a column of y is fitted as it would be alone."""
        return False

    def _footprint(self, data: Data) -> tuple[int, int]:
        """Bytes that `_fit_many` needs for each fold, and for each candidate of each fold."""
        raise NotImplementedError

    def _standardizing(self) -> "Model | None":
        """A model that fits raw X as this one fits standardised X, if there is one."""
        return None

    def _takes_by_fold(self, data: Data) -> bool:
        """Whether `_fit_many` takes an X of this shape that each fold scales in its own way."""
        return False

    def _fields(self) -> set[str]:
        return {field.name for field in dataclasses.fields(self) if field.init}  # type: ignore[arg-type]

    def _takes(self, name: str) -> bool:
        """Whether a grid may have this key."""
        return name in self._fields()

    def _batches(self, name: str, values: Any) -> bool:
        """Whether `_fit_many` takes these values together. Others are tried one at a time."""
        return False

    def _as_axis(self, name: str, values: Any) -> AnyArray:
        """The values of a key that `_batches` takes."""
        return as_float(inputs.as_vector(inputs.as_wide(values, name), name))

    def _among(self, rivals: Sequence[Any]) -> "Model":
        """This model, ready to share work with all the settings of its grid."""
        return self

    def _with(self, **values: Any) -> "Model":
        """This model with some hyper-parameters changed, and checked."""
        return dataclasses.replace(self, **values)  # type: ignore[type-var]

    def _covering(self, grid: Grid) -> "Model":
        """This model, checked against every batched value and able to take them all."""
        return self

    def _tunes(self, grid: Grid) -> bool:
        """Whether a hyper-parameter is left for `_path` to span."""
        return False

    def _path(self, data: Data, grid: Grid, key: Array | None) -> Path:
        raise NotImplementedError


class Step(Model):
    """A model whose fit transforms X. It must ignore rows of weight zero."""

    learns: ClassVar[bool] = True  # from the rows, so that each fold needs its own fit
    common_unit: ClassVar[bool] = False  # Its output should not be standardised.

    def _by_fold(self, data: Data, weights: AnyArray) -> tuple[Fit, Any] | None:
        """If it only scales X: the stacked fits for `weights` (fits, n), and X as they scale it."""
        return None

    def _shared(self) -> "Step":
        """The step whose fit serves all its rivals, each through its `_from_shared`."""
        return self

    def _from_shared(self, fit: Any) -> Fit:
        return fit


def require_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a jaxml model, such as linear.Ridge(), not {model!r}.")
