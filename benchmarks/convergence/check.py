"""One model on one table: its default study and its weakest fits, against the references."""

import collections
import dataclasses
import warnings
from typing import Any

import jax
import numpy as np
import optax

import jaxml
from benchmarks.convergence.reference import Objective
from benchmarks.convergence.tables import Table
from jaxml import folds, linear, losses

ALLOWED = 1e-4  # of the objective
ROUNDING = 1e-9  # of the null model's objective, for float32 coefficients of a nearly exact fit
_BEYOND = 0.1  # of the allowance: where rounding the optimum costs more, float32 cannot hold it
_SEVEN_DIGITS = 1e-7
_CHECKED = (0.3, 0.6, 0.8, 0.9, 1.0)  # places along a path
MODELS = {  # The loss, the L1 ratio and any further options.
    "ridge": ("squared", 0, {}),
    "lasso": ("squared", 1, {}),
    "elastic net": ("squared", 0.5, {}),
    "logistic": ("logistic", 0, {}),
    "L1 logistic": ("logistic", 1, {}),
    "softmax": ("softmax", 0, {}),
    "L1 softmax": ("softmax", 1, {}),
    "Poisson": ("poisson", 0, {}),
    "Huber": ("huber", 0, {}),
    "squared hinge": ("squared_hinge", 0, {}),
    "logistic by optax": ("logistic", 0, {"solver": optax.lbfgs()}),
}


@dataclasses.dataclass
class Tally:
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    faults: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    worst: float = 0.0  # The largest share of its allowance that a converged fit has used.


@dataclasses.dataclass(frozen=True)
class Case:
    table: Table
    kind: str
    standardize: bool = True
    free: int = 0  # unpenalised columns
    weighted: bool = False

    def __str__(self) -> str:
        options = ", raw" * (not self.standardize) + f", {self.free} free" * bool(self.free)
        return f"{self.kind}{options}{', weighted' * self.weighted} on {self.table.name}"

    @property
    def y(self) -> np.ndarray:
        y, loss = self.table.y, MODELS[self.kind][0]
        if loss in ("squared", "huber"):
            return y
        if loss == "poisson":
            return np.round(np.exp(2 + np.clip((y - y.mean()) / y.std(), -4, 4)))
        cuts = np.quantile(y, [1 / 3, 2 / 3] if loss == "softmax" else [0.6])
        return np.searchsorted(cuts, y)

    @property
    def delta(self) -> float:
        """So small that the loss is nearly the absolute error, which is its hard case."""
        return 1e-3 * self.table.y.std()

    @property
    def weights(self) -> np.ndarray:
        """Whole, so that the references can repeat the rows."""
        choices = [0, 1, 1, 1, 1, 2, 9] if self.weighted else [1]
        return np.random.default_rng(1).choice(choices, len(self.table.y))

    @property
    def factors(self) -> np.ndarray:
        return (np.arange(self.table.X.shape[1]) >= self.free).astype(float)

    def model(self, strength: float | None = None) -> linear.Linear:
        name, ratio, options = MODELS[self.kind]
        loss = losses.logistic if name == "softmax" else getattr(losses, name)
        loss = loss.with_options(delta=self.delta) if name == "huber" else loss
        options = options | {"standardize": self.standardize, "penalty_factor": self.factors}
        return linear.Linear(loss, strength, ratio, **options)

    def judge(self, fit: Any, rows: Any = slice(None), cut: float = 0) -> tuple[float, float]:
        """The share of its allowance by which `fit` misses the optimum, and the share that the
        optimum itself would use if its coefficients were rounded to float32. Singular values
        of the standardised columns that are under `cut` count as zero."""
        rows = np.repeat(np.arange(len(self.weights))[rows], self.weights[rows])
        X, y, (loss, ratio, _) = self.table.X[rows], self.y[rows], MODELS[self.kind]
        mean, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        Z = np.c_[(X - mean) / spread, np.ones(len(X))]
        if cut:
            left, values, right = np.linalg.svd(Z, full_matrices=False)
            Z = left * np.where(values > cut * len(Z) ** 0.5, values, 0) @ right
        units = np.ones(len(mean)) if self.standardize else np.where(spread < np.inf, 1 / spread, 1)
        weights = float(fit.settings.strength) * self.factors
        l1, l2 = np.r_[ratio * weights * units, 0], np.r_[(1 - ratio) * weights * units**2, 0]
        objective = Objective(loss, Z, y, l1, l2, self.delta)

        coef = np.nan_to_num(np.asarray(fit.coef, float)).reshape(len(mean), -1)
        level = np.asarray(fit.level, float) + (mean - np.asarray(fit.origin, float).sum(0)) @ coef
        u = np.vstack([coef * np.where(spread < np.inf, spread, 0)[:, None], level])
        constant = Objective(loss, Z[:, -1:], y, np.zeros(1), np.zeros(1), self.delta)
        null = constant.minimum(u[-1:] * bool(fit.converged))
        start = u if fit.converged else np.vstack([0 * coef, null])
        best = objective.minimum(start)
        least = objective(best)
        allowance = ALLOWED * least + ROUNDING * constant(null) + 1e-300
        excess = (objective(u) - least) / allowance
        # The rounding would hide an exact fit whose coefficients are larger than they need be.
        excess = max(excess, (objective.penalty(u) - least) / (10 * ALLOWED * least + 1e-300))
        jitter = 1 + 1.2e-7 * np.random.default_rng(0).normal(size=best.shape)
        return excess, float(objective(best * jitter) - least) / float(allowance)


def _record(case: Case, fit: Any, what: str, tally: Tally, rows: Any = slice(None)) -> None:
    if fit.status == "separable":
        tally.counts["fits separable"] += 1
        return
    excess, rounded = case.judge(fit, rows)
    place = f"{case}: {what} at {float(fit.settings.strength):.1e}"
    if fit.converged and excess > 1 and case.judge(fit, rows, _SEVEN_DIGITS)[0] <= 1:
        tally.counts["fits converged only at the rank that float32 resolves"] += 1
        tally.notes.append(f"{place} drops a direction that gains {excess:.2g} allowances")
    elif fit.converged:
        tally.counts["fits converged and checked"] += 1
        tally.worst = max(tally.worst, excess)
        if not excess <= 1:
            tally.counts["fits converged and wrong"] += 1
            tally.faults.append(f"{place} is converged, at {excess:.2g} times the allowance")
    else:
        beyond = rounded > _BEYOND
        tally.counts["fits failed, beyond float32" if beyond else "fits failed"] += 1
        tally.notes.append(f"{place} is {fit.status}; rounding costs {rounded:.1g} allowances")


def study(case: Case, tally: Tally) -> None:
    """The default study must keep every candidate."""
    ids = np.random.default_rng(0).permutation(len(case.y)) % 5
    tally.counts["studies"] += 1
    try:
        with warnings.catch_warnings(action="ignore", category=jaxml.ConvergenceWarning):
            options = {"folds": ids, "sample_weight": case.weights, "path": True, "fold_fits": True}
            cv = jaxml.cross_validate(case.model(), case.table.given, case.y, **options)
    except ValueError as error:
        tally.counts["studies refused"] += 1
        (tally.notes if "separable" in str(error) else tally.faults).append(f"{case}: {error}")
        return
    cv = jax.device_get(cv)
    lost = ~(cv.converged.all(axis=0) & cv.path.converged)
    tally.counts["candidates"] += len(lost)
    if lost.any():
        failed = np.flatnonzero(~cv.converged[:, lost.argmax()])
        rows = ids != (failed[0] if len(failed) else -1)
        _lost(case, float(cv.grid["strength"][lost.argmax()]), rows, int(lost.sum()), tally)
    for number in {round(place * (len(lost) - 1)) for place in _CHECKED}:
        _record(case, _member(cv.path, number), "the path", tally)
    for fold in (0, 4):
        _record(case, _member(cv.fold_fits, fold), f"fold {fold}", tally, ids != fold)


def _lost(case: Case, strength: float, rows: np.ndarray, count: int, tally: Tally) -> None:
    """Judge the strongest of the lost candidates, on rows where it failed."""
    with warnings.catch_warnings(action="ignore", category=jaxml.ConvergenceWarning):
        weights = case.weights * rows
        fit = jaxml.fit(case.model(strength), case.table.given, case.y, sample_weight=weights)
    excess, rounded = case.judge(jax.device_get(fit), rows)
    cause = ", by the references too" if excess < -1 else ", beyond float32" * (rounded > _BEYOND)
    tally.counts[f"candidates lost{cause}"] += count
    line = f"{case}: lost {count} from {strength:.1e}{cause}; rounding costs {rounded:.1g}"
    (tally.notes if cause else tally.faults).append(line)


def fits(case: Case, strengths: tuple[float, ...], tally: Tally) -> None:
    """Single fits, which have no stronger neighbour to start from."""
    for strength in strengths:
        with warnings.catch_warnings(action="ignore", category=jaxml.ConvergenceWarning):
            fit = jaxml.fit(
                case.model(strength), case.table.given, case.y, sample_weight=case.weights
            )
        _record(case, jax.device_get(fit), "a fit", tally)


def leave_one_out(table: Table, strengths: tuple[float, ...], tally: Tally) -> None:
    """Ridge's shortcut, against a refit without each of a few rows."""
    X, y = table.X, table.y
    for strength in strengths:
        model = linear.Ridge(strength, standardize=False)
        try:
            cv = jaxml.cross_validate(model, X, y, folds=folds.leave_one_out(len(y)))
        except ValueError:
            tally.counts["leave-one-out studies failed"] += 1
            tally.notes.append(f"leave-one-out on {table.name} failed at {strength:.0e}")
            continue
        scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
        Z, l2 = np.c_[(X - X.mean(axis=0)) / scale, np.ones(len(y))], np.r_[strength / scale**2, 0]
        allowance = 1e-2 * np.sqrt(float(cv.mean[0])) + 1e-4 * y.std()
        for row in np.linspace(0, len(y) - 1, 4).astype(int):
            rest = Objective("squared", np.delete(Z, row, 0), np.delete(y, row), 0 * l2, l2)
            expected = (Z[row] @ rest.minimum(np.zeros((len(l2), 1))))[0]
            tally.counts["leave-one-out scores checked"] += 1
            if not abs(np.asarray(cv.predictions)[row] - expected) <= allowance:
                tally.counts["leave-one-out scores wrong"] += 1
                tally.faults.append(f"leave-one-out on {table.name} at {strength:.0e}: row {row}")


def _member(stacked: Any, number: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[number], stacked)
