"""The general route: fit any model once for each fold and candidate."""

from collections.abc import Callable, Hashable
from typing import Any, cast

import jax
from jax import Array

from jaxml._core import blocks, inputs, loop, memo, meshes, progress, threads
from jaxml._core.arrays import AnyArray, gather, is_traced, on_device, readable
from jaxml._core.closures import Aside, Closure, evaluate, shapes_of
from jaxml._core.data import Data
from jaxml._core.design import Dense
from jaxml._core.kernels import compiled
from jaxml._core.pytree import evolve, frozen, static
from jaxml._core.split import Split, gathered
from jaxml._model import Fit, Grid, Model, candidate_count
from jaxml.losses import Loss


@frozen
class Stacked:
    """Fits whose every leaf leads with (folds, candidates). Their tree structure holds the user's
    functions, so it is kept aside, and a kernel scores with the closure that `for_rows` adds."""

    leaves: list[Any]
    status: AnyArray
    structure: Aside[Any] = static()
    shapes: Aside[Any] = static()  # of one fit's leaves, and of X
    apply: Closure | None = None

    def for_rows(self, count: int) -> "Stacked":
        leaves, X = self.shapes.value
        X = jax.tree.map(lambda leaf: leaf.update(shape=(count, *leaf.shape[1:])), X)
        fit = self.structure.value.unflatten(leaves)
        apply = Closure.of(type(fit)._apply, fit, X)
        # A kernel would keep the user's functions alive, with all that they close over.
        return evolve(self, apply=apply, structure=None, shapes=None)

    def scorer(self, data: Data, fit: Array, rows: Array) -> Callable[[Array], Array]:
        X = inputs.in_units(data.X) if isinstance(data.X, Dense) else data.X
        X, apply = jax.tree.map(lambda leaf: gather(leaf, rows), X), cast(Closure, self.apply)

        def scores(choices: Array) -> Array:
            if choices.shape[1] > 1:
                raise ValueError(
                    "per_target needs a linear model: this one fits all targets as one."
                )
            return jax.vmap(lambda own: apply(own, X))(loop.take(self.leaves, (fit, choices[:, 0])))

        return scores

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        return self.structure.value.unflatten(loop.take(self.leaves, (fit, choice[0])))


class General(Model):
    """A model that can only be fitted one problem at a time, on its training rows alone."""

    loss: Loss

    def _runs_user_code(self) -> bool:
        return True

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


def _trainer(model: General, *arguments: Any) -> Closure:
    """Of `(model without its loss, data, rows, their weights, values, key)`, giving one fit."""
    loss = model.loss  # It is no argument, so that the fit keeps the options that are concrete.

    def train(bare: General, data: Data, rows: Array, own: Array, values: Grid, key: Any) -> Fit:
        X, y = jax.tree.map(lambda leaf: gather(leaf, rows), (data.X, data.y))
        whole = evolve(bare, loss=loss)
        return whole._set(values)._train(evolve(data, X=X, y=y, weights=own), key)

    def key() -> Hashable:
        leaves, structure = jax.tree.flatten(arguments[1:])
        return id(model), structure, tuple(map(jax.typeof, leaves))

    # Behind a pipeline step, every fold asks. The entry holds the model, so its id is not reused.
    return memo.remember(key, lambda: (Closure.of(train, *arguments), model))[0]


def _fit_all(model: General, data: Data, weights: AnyArray, candidates: Grid, key: Any) -> Stacked:
    folds, bare = gathered(readable(weights)), evolve(model, loss=None)
    columns = {name: values[:, 0] for name, values in candidates.items()}
    count, (fold, values) = candidate_count(columns), loop.take((folds, columns), 0)
    train = _trainer(model, bare, data, *fold, values, key)
    if is_traced(train, bare, data, folds, candidates, key) or not blocks.on_cpu():
        given = jax.tree.leaves((bare, data))
        leaves = _fit_batched(train.flat(), given, folds, columns, key, count=count)
    else:
        *given, key = on_device((*jax.tree.leaves((bare, data)), key))
        jobs = [
            jax.tree.leaves((given, fold, loop.take(columns, candidate), key))
            for fold in zip(*folds, strict=True)
            for candidate in range(count)
        ]
        in_turn = len(jobs) == 1 or jax.config.jax_disable_jit  # type: ignore[attr-defined]
        fits = list(map(train.flat(), jobs)) if in_turn else _side_by_side(train, jobs)
        leaves = loop.in_chunks(loop.stack(fits), count)
    one = [jax.ShapeDtypeStruct(leaf.shape[2:], leaf.dtype) for leaf in leaves]
    status = train.results.unflatten(leaves).status.code
    return Stacked(leaves, status, Aside(train.results), Aside((one, shapes_of(data.X))))


@compiled
def _fit_batched(
    train: Closure, given: list[Any], folds: Any, columns: Grid, key: Any, *, count: int
) -> list[Any]:
    """The candidates of a fold share its rows, so side by side their products merge into one."""

    def one_fold(fold: tuple[Array, Array]) -> list[Any]:
        return jax.vmap(lambda own: train(given, fold, own, key), axis_size=count)(columns)

    return loop.over(one_fold, folds)


def _side_by_side(train: Closure, jobs: list[list[Any]]) -> list[list[Any]]:
    closed = on_device((train.arrays, train.numbers))
    # Compiling reads settings of this thread, so do it here.
    lowered = evaluate.lower(*closed, jobs[0], code=train.code)  # type: ignore[attr-defined]
    program, text = lowered.compile(), lowered.as_text()
    # These calls wait for other threads or devices, so several at once can deadlock.
    waits = "@lapack_" in text or "stablehlo.fft" in text or meshes.on_several((closed, jobs[0]))
    spread = progress.collect if waits else threads.spread
    return spread(lambda job: program(*jax.tree.leaves(closed), *job), jobs)
