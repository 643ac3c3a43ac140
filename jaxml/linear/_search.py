"""All folds and strengths of a linear model."""

from functools import partial
from typing import Any

from jaxml import losses
from jaxml._inputs import checks
from jaxml._inputs.data import Data
from jaxml._operators.split import Split
from jaxml._runtime import (
    AnyArray,
    as_float,
    blocks,
    either,
    float_dtype,
    possibly,
    readable,
    surely,
    xp,
)
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.threads import serial_lapack
from jaxml.extend import Fit, Footprint, Grid, Search, Stacked
from jaxml.extend._search import all_scores, candidate_count
from jaxml.linear import (
    _certified,
    _direct,
    _huber,
    _implicit,
    _leave_one_out,
    _one_step,
    _padding,
    solvers,
)
from jaxml.linear._batch import LinearBatch, scorer_of
from jaxml.linear._fit import Settings
from jaxml.linear._narrowing import sample_of
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._options import BATCHED
from jaxml.linear._path import widened
from jaxml.linear._solutions import Solutions, invalidate
from jaxml.linear.solvers.protocol import Solve
from jaxml.linear.solvers.ridge import Spectral
from jaxml.linear.solvers.row_space import RowSpace


@frozen
class LinearSearch(Search):
    data: Data
    candidates: Grid
    objective: Objective
    settings: Settings  # with the model's own strength and L1 ratio
    path_length: int = static()  # of each automatic path among the candidates
    every_strength_is_zero: bool = static()
    some_strength_is_zero: bool = static()  # as far as is known

    @property
    def separates_targets(self) -> bool:  # type: ignore[override]
        return self.objective.loss.task == "regression"

    def _settings(self, candidates: Grid) -> Settings:
        """With a strength and a ratio of shape (candidates, 1 or targets)."""
        values = [as_float(candidates.get(name, getattr(self.settings, name))) for name in BATCHED]
        count = candidate_count(candidates)
        values = xp.broadcast_arrays(*(v.reshape(count if v.ndim else 1, -1) for v in values))
        return evolve(self.settings, **dict(zip(BATCHED, values, strict=True)))

    def solve(self, split: Split, candidates: Grid) -> LinearBatch:
        blocks.require_room(sum(self.footprint(0)), "This fit", "Use fewer columns or classes")
        objective, data, settings = self.objective, self.data, self._settings(candidates)
        valid = (
            checks.in_range(settings.strength, "strength")
            & checks.in_range(settings.l1_ratio, "l1_ratio", 1)
            & (objective.has_l1 | (settings.l1_ratio == 0))
        )
        factors = objective.penalty_factor
        valid = valid.all(axis=1) & data.valid & checks.in_range(factors, "penalty_factor").all()
        if objective.unpenalised is not None:
            valid &= (factors == 0).sum() <= objective.unpenalised
        strengths = Strengths.of(settings.strength, settings.l1_ratio)
        solve: Solve = either(partial(_padding.solve, _certified.solve), _implicit.solve_unfactored)
        if _huber.is_automatic(objective.loss):
            solve = partial(_huber.solve, solve)
        elif _direct.accepts(objective, data, split, strengths):
            direct = partial(_direct_first, solve)
            # With no penalty, the optimum may be missing or not unique.
            solve = either(direct, solve) if self.some_strength_is_zero else direct
        with serial_lapack(min(data.X.shape)):
            solutions = invalidate(solve(objective, data, split.unscored(), strengths), valid)
        flat = data.y.ndim == 1 and objective.outputs == 1
        scorer = None
        if split.rows is not None:
            scorer = scorer_of(objective, data.X, solutions, split.rows, flat)
        return LinearBatch(solutions, settings, data.X.frame(), sample_of(data), scorer, flat)

    def footprint(self, rows: int) -> Footprint:
        floats = solvers.choose(self.objective, self.data.X).footprint(self.objective, self.data)
        return Footprint(*(count * float_dtype().itemsize for count in floats))

    def widen(self, candidates: Grid, losses: AnyArray) -> tuple[AnyArray, Grid]:
        ratios = self._settings(candidates).l1_ratio[:: self.path_length, 0]
        paths = candidates["strength"].reshape(-1, self.path_length)
        again, wider = widened(paths, ratios, losses)
        return again, candidates | {"strength": wider.reshape(-1)}

    def leave_one_out(self, approximate: bool) -> Search | None:
        X, objective = self.data.X, self.objective
        # With no penalty and rows to spare, the columns' scales do not matter.
        scale_free = self.every_strength_is_zero and X.shape[0] > 2 * X.shape[1]
        exact = self._is_ridge and (scale_free or not objective.standardize)
        if approximate and objective.penalty is not None:
            raise ValueError("approximate takes no penalty of your own. Use a count of folds.")
        return _LeaveOneOut(**vars(self)) if (exact or approximate) and not X.sharded else None

    @property
    def _is_ridge(self) -> bool:
        direct = isinstance(solvers.choose(self.objective, self.data.X), Spectral | RowSpace)
        return direct and self.objective.loss == losses.squared


def _direct_first(otherwise: Solve, *problem: Any) -> Solutions:
    """The other solvers take what is known to have failed. They would be most of a trace."""
    solutions = _direct.solve(*problem)
    return otherwise(*problem) if surely(readable(solutions.status).any()) else solutions


@frozen
class _LeaveOneOut(LinearSearch):
    def solve(self, split: Split, candidates: Grid) -> Any:
        objective, data, batch = (
            self.objective,
            self.data,
            LinearSearch.solve(self, split.unscored(), candidates),
        )
        strengths = Strengths.of(batch.settings.strength, batch.settings.l1_ratio)
        with serial_lapack(min(data.X.shape)):
            if self._is_ridge:
                scores = _leave_one_out.exact(objective, data, strengths.l2)
            else:
                settled = _huber.settled(objective, data)
                scores = _one_step.approximate(settled, data, strengths, batch.solutions)
        scores = scores[..., 0] if batch.flat else scores
        if possibly(data.weights == 0):  # Leaving out such a row changes nothing.
            weighed = (data.weights > 0).reshape(1, -1, *[1] * (scores.ndim - 2))
            scores = xp.where(weighed, scores, all_scores(batch, data, split)[0])
        return _Unfitted(batch, batch.status, readable(scores)[None])


@frozen
class _Unfitted(Stacked):
    """The `LinearBatch` on all rows, with scores that are not its own."""

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        return self.fits.extract(data, fit, choice)
