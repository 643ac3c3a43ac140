"""One search on every fold and candidate, in tiles that fit the memory budget."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml._inputs.data import Data
from jaxml._operators.split import Split
from jaxml._runtime import AnyArray, blocks, divide, loop, readable, xp
from jaxml._runtime.closures import Aside
from jaxml._runtime.holding import held, released
from jaxml._runtime.pytree import frozen, static
from jaxml._selection import choice
from jaxml._selection.scoring import Scoring, held_out_scores, score, score_pooled
from jaxml.extend import Batch, Fit, Grid, Search
from jaxml.extend._fitting import described
from jaxml.extend._search import candidate_count
from jaxml.folds import Folds
from jaxml.metrics._metric import Metric

_MOST_FOLDS = 32  # in a tile: merging their moments is quadratic in this
_MOST_WIDENINGS = 3


@frozen
class Table:
    """How each candidate did. The candidates are the first axis of every field."""

    candidates: Grid
    scores: AnyArray  # (candidates, folds, metrics, 1 or targets)
    train_scores: AnyArray  # or None
    status: AnyArray  # (candidates, folds)
    refit_status: AnyArray  # (candidates,)
    path: Any  # each candidate's fit on all rows, as it is `held`

    def converged(self) -> AnyArray:
        return (self.status == 0).all(axis=1) & (self.refit_status == 0)

    def losses(self, metric: Metric, counted: AnyArray, per_round: int) -> "Summary":
        """Over the `counted` folds, by the first metric."""
        mean, error = choice.summarise(self.scores[:, :, 0].swapaxes(0, 1), counted, per_round)
        return Summary(choice.as_losses(mean, self.converged(), metric), mean, error)


class Summary(NamedTuple):
    """Each is (candidates, 1 or targets)."""

    losses: AnyArray  # to minimise, and infinite for a candidate that may not win
    mean: AnyArray
    standard_error: AnyArray


class Scored(NamedTuple):
    table: Table
    batch: Batch | None  # if all folds and candidates made one tile
    only: Any = None  # a `Tile` of the winner, if there is one candidate and it took several


@frozen
class Winners:
    fit: Fit | None
    one_se_fit: Fit | None
    fold_fits: Any
    predictions: AnyArray


class Tile(NamedTuple):
    """What some folds give."""

    by_fold: Any  # joined along the folds
    last: Any  # taken from the last tile
    total: Any  # added up


@frozen
class Study:
    search: Search
    folds: Folds
    counted: AnyArray  # (folds,) those that hold out any weight
    scoring: Scoring
    fields: Aside[dict[str, Any]] = static()  # the fits' `description`
    budget: int = static()
    keep: frozenset[str] = static()
    pooled: bool = static()  # The held-out scores of all folds make one score.

    @property
    def data(self) -> Data:
        return self.search.data

    def run(self, widens: bool) -> Scored:
        """Score the search's candidates. If it `widens` them, until they cover the optimum."""
        if not widens:
            return self._score(self.search.candidates)

        def attempt(state: tuple[Grid, AnyArray]) -> tuple[Scored, AnyArray, Any]:
            candidates, number = state
            scored = self._score(candidates)
            again, wider = self.search.widen(candidates, self.summary(scored.table).losses)
            return scored, again & (number < _MOST_WIDENINGS), (wider, number + 1)

        return loop.retry(attempt, (self.search.candidates, np.int32(0)))

    def summary(self, table: Table) -> Summary:
        counted = np.ones(1, bool) if self.pooled else self.counted
        return table.losses(self.scoring.selector, counted, self.folds.count)

    def winners(self, scored: Scored, chosen: AnyArray) -> Winners:
        """The fits of the best and any one-standard-error candidate: `chosen` (1 or 2, ...)."""
        data, shared = self.data, chosen.shape[1] == 1
        candidates = loop.take(scored.table.candidates, chosen[:, 0] if shared else chosen)
        # Without the fits at hand, solve those candidates again.
        fresh = np.arange(len(chosen), dtype=np.int32)[:, None] * bool(candidates)
        choices = fresh if scored.batch is None else chosen

        def visit(split: Split) -> Tile:
            return self._keep(scored.batch or self.search.solve(split, candidates), split, choices)

        fold_fits, refits, total = scored.only or self._over_folds(visit)
        if refits is None:
            whole = self.search.solve(Split.whole(len(data.y)), candidates)
            refits = [self._extract(whole, 0, each) for each in fresh]
        predictions = self._mean(total, np.nan)[:, 0]
        if data.classes is None:
            predictions = self.scoring.readout.values(predictions + data.y_offset[None])
        return Winners(released(refits[0]), released(refits[-1]), released(fold_fits), predictions)

    def _keep(self, batch: Batch, split: Split, choices: AnyArray) -> Tile:
        """The fold fits, the refits and the held-out scores of the chosen candidates."""
        fold_fits = refits = None
        if "fold_fits" in self.keep:
            fits = [held(self._extract(batch, fold, choices[0])) for fold in range(split.needed)]
            fold_fits = loop.stack(fits)
        if _has_refit(batch, split):
            refits = [held(self._extract(batch, split.count, each)) for each in choices]
        return Tile(fold_fits, refits, held_out_scores(batch, self.data, split, choices[:1]))

    def _extract(self, batch: Batch, fit: int, choice: AnyArray) -> Fit:
        return described(batch.extract(self.data, fit, choice), self.fields.value)

    def _times(self) -> AnyArray:
        """How often each row is held out."""
        return (readable(self.folds.ids) >= 0).sum(axis=0)

    def _mean(self, total: AnyArray, otherwise: float) -> AnyArray:
        times = self._times().astype(total.dtype)
        return divide(total, times.reshape(-1, *[1] * (total.ndim - 1)), otherwise)

    def _tile(self, candidates: int) -> tuple[int, int]:
        """How many folds and candidates to solve at once."""
        n = len(self.data.y)
        footprint = self.search.footprint(n if "train_scores" in self.keep else self.folds.capacity)
        blocks.require_room(
            2 * sum(footprint), "One fold of this model", "Use fewer columns or classes"
        )
        most = min(self.budget // 2 // sum(footprint) - 1, _MOST_FOLDS)
        folds = blocks.even(self.folds.count, most)
        each = (folds + 1) * footprint.candidate + 4 * self.pooled * self.data.score_bytes(n)
        return folds, blocks.even(candidates, self.budget // 2 // each)

    def _score(self, candidates: Grid) -> Scored:
        count = candidate_count(candidates)
        folds, size = self._tile(count)
        if size == count:
            return self._score_block(candidates, folds == len(self.folds))

        def one_block(numbers: AnyArray) -> Table:
            return self._score_block(loop.take(candidates, numbers), False).table

        tables = loop.each(one_block, loop.in_chunks(np.arange(count), size))
        return Scored(loop.unchunk(tables, count), None)

    def _refits(self, batch: Batch, fit: int) -> tuple[AnyArray, Any]:
        """The status and, on request, the fit of each candidate on all rows."""
        status, path = readable(batch.status)[fit], None
        if "path" in self.keep:
            choices = np.arange(len(status), dtype=np.int32)[:, None]
            path = loop.each(lambda each: held(self._extract(batch, fit, each)), choices)
        return status, path

    def _measure(self, batch: Batch, split: Split) -> Table:
        return measure(
            batch, self.data, split, self.scoring, self.pooled, "train_scores" in self.keep
        )

    def _score_block(self, block: Grid, whole: bool) -> Scored:
        """With the fits, if they are `whole`: those of every fold and candidate."""
        only = not whole and candidate_count(self.search.candidates) == 1

        def visit(split: Split) -> Tile:
            batch = self.search.solve(split, block)
            table = self._measure(batch, split)
            by_fold = jax.tree.map(_swap, (table.scores, table.train_scores, table.status))
            refits = self._refits(batch, split.count) if _has_refit(batch, split) else None
            kept = Tile(
                None, None, held_out_scores(batch, self.data, split) if self.pooled else None
            )
            kept = self._keep(batch, split, np.zeros((1, 1), np.int32)) if only else kept
            return Tile(
                (by_fold, kept.by_fold), (refits, batch if whole else None, kept.last), kept.total
            )

        (by_fold, fold_fits), (refits, batch, winner), total = self._over_folds(visit)
        if refits is None and "path" in self.keep:
            refits = self._refits(self.search.solve(Split.whole(len(self.data.y)), block), 0)
        scores, train_scores, status = jax.tree.map(_swap, by_fold)
        if self.pooled:
            weights = xp.where(self._times() > 0, self.data.weights, 0)
            scores = score_pooled(self.data, self._mean(total, 0), weights, self.scoring)
        refits = refits or (np.zeros(len(status), np.int32), None)
        return Scored(
            Table(block, scores, train_scores, status, *refits),
            batch,
            Tile(fold_fits, winner, total) if only else None,
        )

    def _over_folds(self, visit: Callable[[Split], Tile]) -> Tile:
        folds, size = self.folds, self._tile(1)[0]
        tiles = blocks.count(folds.count, size)

        def one_tile(number: AnyArray) -> Tile:
            ids, first = loop.take(folds.ids, number // tiles), number % tiles * size
            split = Split.from_ids(ids, first, size, folds.capacity)
            return visit(split.on_all_rows() if "train_scores" in self.keep else split)

        if len(folds) == size:
            return one_tile(np.int32(0))
        numbers = np.arange(len(folds.ids) * tiles, dtype=np.int32)
        joined = self._over_tiles(one_tile, numbers)
        # The last tile of a round may be padded with folds that hold out nothing.
        real = np.flatnonzero(np.arange(len(numbers) * size) % (tiles * size) < folds.count)
        return joined._replace(
            by_fold=loop.take(loop.unchunk(joined.by_fold, len(numbers) * size), real)
        )

    def _over_tiles(self, visit: Callable[[AnyArray], Tile], numbers: np.ndarray) -> Tile:
        def step(carry: tuple[Any, Any], number: AnyArray) -> tuple[tuple[Any, Any], Any]:
            tile, total = visit(number), carry[1]
            return (tile.last, tile.total if total is None else total + tile.total), tile.by_fold

        start = loop.blank(lambda: visit(numbers[0])[1:]) or (None, None)
        carry, by_fold = loop.scan(step, start, numbers)
        return Tile(by_fold, *carry)


def measure(
    batch: Batch, data: Data, split: Split, scoring: Scoring, pooled: bool, training: bool
) -> Table:
    """The scores of the fits that `split` needs, on their held-out and `training` rows."""
    scores = None if pooled else score(batch, data, split, split.held_out, scoring)
    train_scores = None
    if training:
        copies = split.training_weights(xp.ones_like(data.weights))[: split.needed]
        train_scores = score(batch, data, split, copies, scoring)
    status = readable(batch.status)[: split.needed].T
    return Table({}, scores, train_scores, status, np.zeros(len(status), np.int32), None)


def _has_refit(batch: Batch, split: Split) -> bool:
    return len(batch.status) > split.count


def _swap(array: AnyArray) -> AnyArray:
    return array.swapaxes(0, 1)
