"""One model on every fold and candidate, in tiles that fit the memory budget."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxml._core import blocks, loop
from jaxml._core.arrays import AnyArray, divide, readable
from jaxml._core.data import Data
from jaxml._core.pytree import frozen
from jaxml._core.split import Split
from jaxml._model import Batch, Fit, Grid, Model, Path
from jaxml._selection import choice
from jaxml._selection.scoring import Scoring, held_out_scores, score
from jaxml.folds import Folds

_MOST_FOLDS = 32  # in a tile: merging their moments is quadratic in this
_MOST_RESPANS = 3


@frozen
class Table:
    """What was found for each candidate. The candidates are the first axis of every field."""

    candidates: Grid
    scores: AnyArray  # (candidates, folds, metrics, 1 or targets)
    train_scores: AnyArray | None
    status: AnyArray  # (candidates, folds)
    refit_status: AnyArray  # (candidates,)
    path: Fit | None

    def converged(self) -> AnyArray:
        return (self.status == 0).all(axis=1) & (self.refit_status == 0)


@frozen
class Winners:
    fit: Fit | None
    one_se_fit: Fit | None
    fold_fits: Fit | None
    predictions: AnyArray


@dataclasses.dataclass(frozen=True)
class Study:
    model: Model
    data: Data
    folds: Folds
    counted: AnyArray  # (folds,) those that hold out any weight
    scoring: Scoring
    key: Array | None
    budget: int
    keep: frozenset[str]

    def search(self, axes: Grid, candidates: Grid) -> tuple[Table, Batch | None]:
        """Score `candidates`, or the model's own path across `axes`.

        The fits are returned too if they made one tile.
        """
        path = self.model._path(self.data, axes)
        if path is None:
            return self._score(candidates)

        def attempt(state: tuple[Path, AnyArray]) -> tuple[Any, AnyArray, tuple[Path, AnyArray]]:
            table, batch = self._score(state[0].grid())
            again, wider = state[0].respan(self.losses(table)[0])
            return (table, batch), again & (state[1] < _MOST_RESPANS), (wider, state[1] + 1)

        return loop.retry(attempt, (path, np.int32(0)), given=self._inputs())

    def losses(self, table: Table) -> tuple[AnyArray, AnyArray, AnyArray]:
        """The selecting metric as a loss, its mean and its standard error."""
        scores = table.scores[:, :, 0].swapaxes(0, 1)
        mean, error = choice.summarise(scores, self.counted, self.folds.count)
        return choice.as_losses(mean, table.converged(), self.scoring.selector), mean, error

    def winners(self, found: tuple[Table, Batch | None], chosen: AnyArray) -> Winners:
        """The fits of the best and one-standard-error candidates, `chosen` (2, 1 or targets)."""
        data, candidates, batch = self.data, loop.take(found[0].candidates, chosen), found[1]
        if batch is not None:
            best, one_se = chosen
        else:  # Solve those two again.
            best, one_se = np.arange(2, dtype=np.int32)[:, None] * bool(candidates)

        def visit(split: Split, key: Array | None) -> tuple[Any, Any, Any]:
            fits = batch or self.model._fit_many(data, split, candidates, key)
            each = None
            if "fold_fits" in self.keep:
                each = loop.stack([fits.extract(data, fold, best) for fold in range(split.count)])
            refits = [fits.extract(data, split.count, index) for index in (best, one_se)]
            return each, refits, readable(held_out_scores(fits, data, split, best))

        fold_fits, refits, total = self._over_folds(visit, (batch, chosen))
        times = (readable(self.folds.ids) >= 0).sum(axis=0).astype(total.dtype)
        scores = divide(total, times.reshape(-1, *[1] * (total.ndim - 1)), np.nan)
        if data.classes is None:
            scores = self.scoring.readout.values(scores + data.y_offset[None])
        return Winners(refits[0], refits[1], fold_fits, scores)

    def _inputs(self) -> tuple[Any, ...]:
        return self.model, self.data, self.folds, self.key

    def _tile(self, candidates: int) -> tuple[int, int]:
        """How many folds and candidates to solve at once."""
        per_fold, per_candidate = self.model._footprint(self.data)
        folds = self.budget // 2 // (per_fold + per_candidate) - 1
        folds = blocks.even(self.folds.count, min(folds, _MOST_FOLDS))
        return folds, blocks.even(candidates, self.budget // 2 // ((folds + 1) * per_candidate))

    def _score(self, candidates: Grid) -> tuple[Table, Batch | None]:
        count = len(next(iter(candidates.values()), [None]))
        folds, size = self._tile(count)
        whole = size == count and folds == len(self.folds)

        def one_block(numbers: AnyArray) -> tuple[Table, Batch | None]:
            block = loop.take(candidates, numbers)

            def visit(split: Split, key: Array | None) -> tuple[Any, Any, None]:
                columns = {name: values[:, None] for name, values in block.items()}
                batch = self.model._fit_many(self.data, split, columns, key)
                train = path = None
                if "train_scores" in self.keep:
                    train = score(batch, self.data, split, scoring=self.scoring, training=True)
                if "path" in self.keep:
                    index = np.arange(size, dtype=np.int32)[:, None]
                    extract = lambda choice: batch.extract(self.data, split.count, choice)  # noqa: E731
                    path = loop.each(extract, index, given=batch)
                status = readable(batch.status)
                each = score(batch, self.data, split, scoring=self.scoring), train, status[:-1]
                return each, (status[-1], path, batch if whole else None), None

            each, (refit_status, path, batch), _ = self._over_folds(visit, block)
            scores, train, status = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), each)
            return Table(block, scores, train, status, refit_status, path), batch

        if size == count:
            return one_block(np.arange(count))
        numbers = loop.in_chunks(np.arange(count), size)
        tables = loop.each(lambda n: one_block(n)[0], numbers, given=(self._inputs(), candidates))
        return loop.unchunk(tables, count), None

    def _over_folds(
        self, visit: Callable[[Split, Array | None], tuple[Any, Any, Any]], given: Any
    ) -> tuple[Any, Any, Any]:
        """`visit` each tile of folds. Its three results are joined along the folds, taken from the
        last tile, and added up."""
        folds, size = self.folds, self._tile(1)[0]
        tiles = blocks.count(folds.count, size)

        def one_tile(number: AnyArray) -> tuple[Any, Any, Any]:
            ids, first = loop.take(folds.ids, number // tiles), number % tiles * size
            key = self.key if self.key is None else jax.random.fold_in(self.key, number)
            return visit(Split.from_ids(ids, first, size, folds.capacity), key)

        if len(folds) == size:
            each, last, total = one_tile(np.int32(0))
            return readable(each), last, total

        def step(carry: tuple[Any, Any], number: AnyArray) -> tuple[tuple[Any, Any], Any]:
            each, last, part = one_tile(number)
            return (last, part if carry[1] is None else carry[1] + part), each

        given, numbers = (self._inputs(), given), np.arange(len(folds.ids) * tiles, dtype=np.int32)
        start = loop.blank(lambda: one_tile(numbers[0])[1:], given=given) or (None, None)
        (last, total), each = loop.scan(step, start, numbers, given=given)
        # The last tile of a round may be padded with folds that hold out nothing.
        real = np.flatnonzero(np.arange(len(numbers) * size) % (tiles * size) < folds.count)
        return loop.take(loop.unchunk(each, len(numbers) * size), real), last, total
