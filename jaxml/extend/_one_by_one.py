"""The search of a plain model, which fits each fold and candidate on its training rows alone."""

import contextlib
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxml._inputs.data import Data
from jaxml._inputs.rows import take_rows
from jaxml._operators.split import Split, gathered
from jaxml._runtime import AnyArray, loop, readable
from jaxml._runtime.closures import Aside, Closure
from jaxml._runtime.holding import held
from jaxml._runtime.jobs import over_grid
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.threads import serial_lapack
from jaxml.extend._fit import Fit
from jaxml.extend._fitting import described, description
from jaxml.extend._search import Footprint, Grid, Search, Stacked, candidate_count, product

Train = Callable[[Any, Data, Array | None], Fit]


def _fit_and_score(
    train: Train,
    fixed: dict[str, Any],
    fields: dict[str, Any],
    bare: Any,
    data: Data,
    fold: tuple[AnyArray, ...],
    values: Grid,
    key: Array | None,
) -> tuple[Fit, AnyArray, AnyArray | None]:
    rows, weights, tested = fold
    leaves = {name: values.pop(name) for name in values.keys() & vars(bare).keys()}
    model = evolve(bare, **fixed, **leaves).variants([values])[0]
    fit = described(train(model, data.on_rows(rows, weights), key), fields, data.valid)
    scores = None
    if tested is not None:
        scores = data.less_offset(fit.scores(take_rows(data.X, tested)))
        scores = fields["readout"].checked(scores, len(tested), data.y.shape[1:])
    return fit, data.status(fit.status.code), scores


class _Job:
    """It holds the user's functions, which no compiled stage may keep."""

    def __init__(self, model: Any, train: Train) -> None:
        self.model, self.train = model, train
        # The loss is no argument, so that the options that are concrete stay so.
        self.fixed = {name: value for name, value in vars(model).items() if name == "loss"}
        self.bare = evolve(model, **dict.fromkeys(self.fixed))
        self._closures: dict[Hashable, Closure] = {}

    def function(self, data: Data) -> Callable[..., tuple[Any, ...]]:
        return partial(_fit_and_score, self.train, self.fixed, description(self.model, data))

    def closure(self, data: Data, *rest: Any) -> Closure:
        """Behind a pipeline step, every fold asks for the same."""
        leaves, structure = jax.tree.flatten((data, rest))
        if (kind := (structure, tuple(map(jax.typeof, leaves)))) not in self._closures:
            self._closures[kind] = Closure.of(self.function(data), self.bare, data, *rest)
        return self._closures[kind]


@frozen
class OneByOne(Search):
    data: Data
    candidates: Grid
    key: Array | None
    job: Aside[_Job] = static()

    def solve(self, split: Split, candidates: Grid) -> Stacked:
        weights = readable(split.training_weights(self.data.weights))[: split.needed]
        job, folds = self.job.value, (*gathered(weights), split.rows)
        closure = job.closure(self.data, *loop.take((folds, candidates), 0), self.key)
        shared, count = (job.bare, self.data), candidate_count(candidates)
        return Stacked(*over_grid(closure, shared, folds, candidates, self.key, count))

    def footprint(self, rows: int) -> Footprint:
        # A fit's size is unknown until it is traced. Allow for one that keeps its training rows.
        fold, scores = Search.footprint(self, rows)
        return Footprint(8 * len(self.data.weights), min(fold, 1 << 22) + scores)


@frozen
class OnHost(OneByOne):
    def solve(self, split: Split, candidates: Grid) -> Stacked:
        weights, job = split.training_weights(self.data.weights), self.job.value

        def one(place: np.ndarray) -> tuple[Any, ...]:
            number, candidate = place
            rows, tested = np.flatnonzero(weights[number]), loop.take(split.rows, number)
            fold, values = (rows, weights[number, rows], tested), loop.take(candidates, candidate)
            fit, status, scores = job.function(self.data)(
                job.bare, self.data, fold, values, self.key
            )
            return held(fit), status, scores

        count = candidate_count(candidates)
        places = np.array([*np.ndindex(split.needed, count)])
        with serial_lapack(0) if len(places) > 1 else contextlib.nullcontext():
            return Stacked(*loop.in_chunks(loop.each(one, places, apart=True), count))


def one_by_one(model: Any, data: Data, axes: Grid, key: Array | None, train: Train) -> OneByOne:
    kind = OneByOne if model.traceable else OnHost
    return kind(data, product(axes), key, Aside(_Job(model, train)))
