"""One model on every fold and candidate, in tiles that fit the memory budget."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxml._core import blocks, loop
from jaxml._core.arrays import AnyArray, divide, float_dtype, is_traced, namespace, readable
from jaxml._core.data import Data
from jaxml._core.pytree import frozen, static
from jaxml._core.split import Split
from jaxml._model import Batch, Fit, Grid, Model, Path, candidate_count
from jaxml._selection import choice
from jaxml._selection.scoring import Scoring, held_out_scores, score, score_pooled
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


@frozen
class Study:
    model: Model
    data: Data
    folds: Folds
    counted: AnyArray  # (folds,) those that hold out any weight
    scoring: Scoring
    key: Array | None
    budget: int = static()
    keep: frozenset[str] = static()
    pooled: bool = static()  # The held-out scores of all folds make one score.

    def search(self, axes: Grid, candidates: Grid) -> tuple[Table, Batch | None]:
        """Score `candidates`, or the model's own path across `axes`.

        The fits are returned too if they made one tile.
        """
        if not self.model._tunes(axes):
            return self._score(candidates)
        path = self.model._path(self.data, axes, self.key)
        return (_follow(self, path) if is_traced(self, path) else self._follow(path))[1]

    def _follow(self, path: Path) -> tuple[Path, tuple[Table, Batch | None]]:
        """Widen `path` until it covers the optimum. Gives the last path and what it scored."""

        def attempt(state: tuple[Path, AnyArray]) -> tuple[Any, AnyArray, tuple[Path, AnyArray]]:
            found = self._score(state[0].grid())
            again, wider = state[0].respan(self.losses(found[0])[0])
            return (state[0], found), again & (state[1] < _MOST_RESPANS), (wider, state[1] + 1)

        return loop.retry(attempt, (path, np.int32(0)), given=self)

    def losses(self, table: Table) -> tuple[AnyArray, AnyArray, AnyArray]:
        """The selecting metric as a loss, its mean and its standard error."""
        scores = table.scores[:, :, 0].swapaxes(0, 1)
        counted = np.ones(1, bool) if self.pooled else self.counted
        mean, error = choice.summarise(scores, counted, self.folds.count)
        return choice.as_losses(mean, table.converged(), self.scoring.selector), mean, error

    def winners(self, found: tuple[Table, Batch | None], chosen: AnyArray) -> Winners:
        """The fits of the best and any one-standard-error candidate: `chosen` (1 or 2, ...)."""
        data, candidates, batch = self.data, loop.take(found[0].candidates, chosen), found[1]
        fresh = np.arange(len(chosen), dtype=np.int32)[:, None] * bool(candidates)
        # Without the fits at hand, solve those candidates again.
        choices, together = fresh if batch is None else chosen, self.model._refits_with_folds()

        def visit(split: Split) -> tuple[Any, Any, Any]:
            fits = batch or self.model._fit_many(data, split, candidates, self.key)
            each = None
            if "fold_fits" in self.keep:
                each = loop.stack([fits.extract(data, f, choices[0]) for f in range(split.count)])
            refits = [fits.extract(data, split.count, c) for c in choices] if together else None
            return each, refits, readable(held_out_scores(fits, data, split, choices[:1]))

        fold_fits, refits, total = self._over_folds(visit, (batch, chosen))
        if not together:
            whole = self.model._fit_grid(data, candidates, self.key)
            refits = [whole.extract(data, 0, choice) for choice in fresh]
        return Winners(
            refits[0], refits[-1], fold_fits, self._as_predictions(self._mean(total, np.nan)[:, 0])
        )

    def _times(self) -> AnyArray:
        """How often each row is held out."""
        return (readable(self.folds.ids) >= 0).sum(axis=0)

    def _mean(self, total: AnyArray, otherwise: float) -> AnyArray:
        times = self._times().astype(total.dtype)
        return divide(total, times.reshape(-1, *[1] * (total.ndim - 1)), otherwise)

    def _as_predictions(self, scores: AnyArray) -> AnyArray:
        if self.data.classes is not None:
            return scores
        return self.scoring.readout.values(scores + self.data.y_offset[None])

    def _pool(self, scores: AnyArray) -> AnyArray:
        """`Table.scores`, as if of one fold, from held-out scores (n, candidates, ...)."""
        weights = namespace(self).where(self._times() > 0, self.data.weights, 0)
        return readable(score_pooled(self.data, scores, weights, scoring=self.scoring))[:, None]

    def _score_bytes(self) -> int:
        """Of one candidate's scores on all rows."""
        return self.data.y.size * max(len(self.data.classes or ()), 1) * float_dtype().itemsize

    def _tile(self, candidates: int) -> tuple[int, int]:
        """How many folds and candidates to solve at once."""
        per_fold, per_candidate = self.model._footprint(self.data)
        least = per_fold + per_candidate
        blocks.require_room(2 * least, "One fold of this model", "Use fewer columns or classes")
        folds = blocks.even(self.folds.count, min(self.budget // 2 // least - 1, _MOST_FOLDS))
        each = (folds + 1) * per_candidate + 4 * self.pooled * self._score_bytes()
        return folds, blocks.even(candidates, self.budget // 2 // each)

    def _score(self, candidates: Grid) -> tuple[Table, Any]:
        count = candidate_count(candidates)
        folds, size = self._tile(count)
        if size == count:
            return self._score_block(candidates, size, folds == len(self.folds))

        def one_block(numbers: AnyArray) -> Table:
            return self._score_block(loop.take(candidates, numbers), size, False)[0]

        numbers = loop.in_chunks(np.arange(count), size)
        return loop.unchunk(loop.each(one_block, numbers, given=(self, candidates)), count), None

    def _refits(self, batch: Batch, fit: int, size: int) -> tuple[AnyArray, Fit | None]:
        """The status and, on request, the fit of each candidate on all rows."""
        choices, path = np.arange(size, dtype=np.int32)[:, None], None
        if "path" in self.keep:
            path = loop.each(partial(batch.extract, self.data, fit), choices, given=batch)
        return readable(batch.status)[fit], path

    def _score_block(self, block: Grid, size: int, whole: bool) -> tuple[Table, Any]:
        """With the fits, if they are `whole`: those of every fold and candidate."""
        columns = {name: values[:, None] for name, values in block.items()}

        def visit(split: Split) -> tuple[Any, Any, Any]:
            batch = self.model._fit_many(self.data, split, columns, self.key)
            measure = partial(score, batch, self.data, split, scoring=self.scoring)
            train = measure(training=True) if "train_scores" in self.keep else None
            each = None if self.pooled else measure(), train, readable(batch.status)[: split.count]
            last = (
                self._refits(batch, split.count, size) if self.model._refits_with_folds() else None
            )
            choices, held_out = np.arange(size, dtype=np.int32)[:, None], None
            if self.pooled:
                held_out = held_out_scores(batch, self.data, split, choices)
            return each, (last, batch if whole else None), held_out

        each, (last, batch), total = self._over_folds(visit, block)
        if last is None and "path" in self.keep:
            last = self._refits(self.model._fit_grid(self.data, columns, self.key), 0, size)
        refit_status, path = last or (np.zeros(size, np.int32), None)
        scores, train, status = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), each)
        scores = self._pool(self._mean(total, 0)) if self.pooled else scores
        return Table(block, scores, train, status, refit_status, path), batch

    def _over_folds(
        self, visit: Callable[[Split], tuple[Any, Any, Any]], given: Any
    ) -> tuple[Any, Any, Any]:
        """`visit` each tile of folds. Its three results are joined along the folds, taken from the
        last tile, and added up."""
        folds, size = self.folds, self._tile(1)[0]
        tiles = blocks.count(folds.count, size)

        def one_tile(number: AnyArray) -> tuple[Any, Any, Any]:
            ids, first = loop.take(folds.ids, number // tiles), number % tiles * size
            return visit(Split.from_ids(ids, first, size, folds.capacity))

        if len(folds) == size:
            each, last, total = one_tile(np.int32(0))
            return readable(each), last, total

        numbers = np.arange(len(folds.ids) * tiles, dtype=np.int32)
        each, last, total = self._over_tiles(one_tile, numbers, (self, given))
        # The last tile of a round may be padded with folds that hold out nothing.
        real = np.flatnonzero(np.arange(len(numbers) * size) % (tiles * size) < folds.count)
        return loop.take(loop.unchunk(each, len(numbers) * size), real), last, total

    def _over_tiles(self, visit: Callable[[AnyArray], Any], numbers: np.ndarray, given: Any) -> Any:
        def step(carry: tuple[Any, Any], number: AnyArray) -> tuple[tuple[Any, Any], Any]:
            each, last, part = visit(number)
            return (last, part if carry[1] is None else carry[1] + part), each

        start = loop.blank(lambda: visit(numbers[0])[1:], given=given) or (None, None)
        (last, total), each = loop.scan(step, start, numbers, given=given)
        return each, last, total


@jax.custom_jvp
def _follow(study: Study, path: Path) -> tuple[Path, tuple[Table, Batch | None]]:
    return study._follow(path)


@_follow.defjvp
def _follow_jvp(primals: Any, tangents: Any) -> Any:
    """The search for the path has no derivative: its last grid counts as given."""
    path = _follow(*primals)[0]
    return jax.jvp(lambda study: (path, study._score(path.grid())), primals[:1], tangents[:1])
