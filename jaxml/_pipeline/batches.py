"""The fits of a pipeline for every fold and candidate."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxml._core import loop
from jaxml._core.arrays import AnyArray, namespace, readable
from jaxml._core.closures import Closure
from jaxml._core.data import Data
from jaxml._core.design import Dense
from jaxml._core.features import in_frame
from jaxml._core.pytree import evolve, frozen
from jaxml._core.split import Split
from jaxml._model import Batch, Fit, is_stepwise
from jaxml._pipeline.fit import PipelineFit, through, worst
from jaxml.preprocessing import Standardize


@frozen
class Behind:
    """The last model's fits behind one set of fitted steps."""

    steps: tuple[Fit, ...]
    frame: Dense | None  # the origin and gain that the last model was fitted in
    inner: Batch

    @property
    def stepwise(self) -> bool:
        return is_stepwise(self.inner)

    @property
    def status(self) -> AnyArray:
        status, steps = self.inner.status, worst(self.steps)
        return namespace(self).maximum(
            status, steps.reshape(steps.shape + (1,) * (status.ndim - steps.ndim))
        )

    def scorer(self, data: Data, fit: Array, rows: Array) -> Callable[[Array], Array]:
        if not self.steps:
            return self.inner.scorer(data, fit, rows)
        X = data.X
        if type(X) is Dense:  # Other kinds are cheaper to transform whole than to gather.
            X, rows = X.take(rows), jnp.arange(len(rows))
        X = through(self.steps, X)
        X = X if self.frame is None else in_frame(X, self.frame)
        return self.inner.scorer(evolve(data, X=X), fit, rows)

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        final = data if self.frame is None else evolve(data, X=self.frame)
        return PipelineFit((*data.earlier, *self.steps, self.inner.extract(final, fit, choice)))


@frozen
class PerFold:
    """A batch for each fold, stacked."""

    batches: Batch

    @property
    def stepwise(self) -> bool:
        return is_stepwise(self.batches)

    @property
    def status(self) -> AnyArray:
        return self.batches.status[:, 0]

    def scorer(self, data: Data, fit: Array, rows: Array) -> Callable[[Array], Array]:
        def is_shared(node: Any) -> bool:  # It was added after the folds were stacked.
            return isinstance(node, Closure)

        def own(node: Any) -> Any:
            return node if is_shared(node) else loop.take(node, fit)

        return jax.tree.map(own, self.batches, is_leaf=is_shared).scorer(data, jnp.int32(0), rows)

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        return loop.take(self.batches, fit).extract(data, 0, choice)


@frozen
class Together:
    """Folds that were solved together, each behind its own fit of one step."""

    step: Fit  # stacked
    frame: Dense
    inner: Batch

    @property
    def status(self) -> AnyArray:
        return self.inner.status

    def _of(self, fit: Any) -> Behind:
        return Behind((loop.take(self.step, fit),), self.frame, self.inner)

    def scorer(self, data: Data, fit: Array, rows: Array) -> Callable[[Array], Array]:
        return self._of(fit).scorer(data, fit, rows)

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        return self._of(fit).extract(data, fit, choice)


@frozen
class Absorbed:
    """Fits of a model that standardised for itself. The step is fitted only in `extract`."""

    inner: Batch
    split: Split

    @property
    def status(self) -> AnyArray:
        return self.inner.status

    def scorer(self, data: Data, fit: Array, rows: Array) -> Callable[[Array], Array]:
        return self.inner.scorer(data, fit, rows)

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        weights = self.split.training_weights(data.weights)[fit]
        step = readable(Standardize()._fit(evolve(data, weights=weights), None))
        raw: Any = self.inner.extract(data, fit, choice)
        return PipelineFit((*data.earlier, step, raw._rescaled(step.centre, step.scale)))
