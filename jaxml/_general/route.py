"""The general route: fit any model once for each fold and candidate."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxml._core import blocks, inputs, loop, meshes, progress, threads
from jaxml._core.arrays import AnyArray, gather, is_traced, on_device, readable
from jaxml._core.data import Data
from jaxml._core.design import Dense
from jaxml._core.kernels import compiled
from jaxml._core.pytree import evolve, frozen
from jaxml._core.split import Split, gathered
from jaxml._model import Fit, Grid, Model, candidate_count


@frozen
class Stacked:
    """Fits whose every leaf leads with (folds, candidates)."""

    fits: Any

    @property
    def status(self) -> AnyArray:
        return self.fits.status.code

    def scorer(self, data: Data, fit: Array, rows: Array) -> Callable[[Array], Array]:
        X = inputs.in_units(data.X) if isinstance(data.X, Dense) else data.X
        X = jax.tree.map(lambda leaf: gather(leaf, rows), X)

        def scores(choices: Array) -> Array:
            if choices.shape[1] > 1:
                raise ValueError(
                    "per_target needs a linear model: this one fits all targets as one."
                )
            return jax.vmap(lambda own: own._apply(X))(loop.take(self.fits, (fit, choices[:, 0])))

        return scores

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        return loop.take(self.fits, (fit, choice[0]))


class General(Model):
    """A model that can only be fitted one problem at a time, on its training rows alone."""

    def _train(self, data: Data, key: Array | None) -> Fit:
        """Traceable. Rows of weight zero come last, and are copies of training rows."""
        raise NotImplementedError

    def _set(self, values: Grid) -> "General":
        """This model with traced values for some batched hyper-parameters."""
        raise NotImplementedError

    def _fit_grid(self, data: Data, candidates: Grid, key: Array | None) -> Stacked:
        return _fit_all(self, data, data.weights[None], candidates, key)

    def _fit_many(self, data: Data, split: Split, candidates: Grid, key: Array | None) -> Stacked:
        return _fit_all(self, data, split.training_weights(data.weights)[:-1], candidates, key)

    def _footprint(self, data: Data) -> tuple[int, int]:
        # A fit's size is unknown until it is traced. Allow for one that keeps its training rows.
        return 8 * len(data.weights), min(sum(4 * a.size for a in jax.tree.leaves(data.X)), 1 << 22)


@compiled
def _fit_one(model: General, data: Data, rows: Array, own: Array, values: Grid, key: Any) -> Fit:
    X, y = jax.tree.map(lambda leaf: gather(leaf, rows), (data.X, data.y))
    return model._set(values)._train(evolve(data, X=X, y=y, weights=own), key)


def _fit_all(model: General, data: Data, weights: AnyArray, candidates: Grid, key: Any) -> Stacked:
    folds = gathered(readable(weights))
    columns = {name: values[:, 0] for name, values in candidates.items()}
    count = candidate_count(columns)
    if is_traced(model, data, folds, candidates, key) or not blocks.on_cpu():
        return Stacked(_fit_batched(model, data, folds, columns, key, count=count))
    model, data, key = on_device((model, data, key))
    jobs = [
        (model, data, *fold, loop.take(columns, candidate), key)
        for fold in zip(*folds, strict=True)
        for candidate in range(count)
    ]
    fits = [_fit_one(*jobs[0])] if len(jobs) == 1 else _side_by_side(jobs)
    return Stacked(loop.in_chunks(loop.stack(fits), count))


@compiled
def _fit_batched(
    model: General, data: Data, folds: Any, columns: Grid, key: Any, *, count: int
) -> Fit:
    """The candidates of a fold share its rows, so side by side their products merge into one."""

    def one_fold(fold: tuple[Array, Array]) -> Fit:
        return jax.vmap(lambda own: _fit_one(model, data, *fold, own, key), axis_size=count)(
            columns
        )

    return loop.over(one_fold, folds)


def _side_by_side(jobs: list[tuple[Any, ...]]) -> list[Fit]:
    # The user's functions may read any setting of this thread, so compile them in it.
    lowered = _fit_one.lower(*jobs[0])  # type: ignore[attr-defined]
    program, text = lowered.compile(), lowered.as_text()
    # These calls wait for other threads or devices, so several at once can deadlock.
    waits = "@lapack_" in text or "stablehlo.fft" in text or meshes.on_several(jobs[0])
    spread = progress.collect if waits else threads.spread
    return spread(lambda job: program(*jax.tree.leaves(job)), jobs)
