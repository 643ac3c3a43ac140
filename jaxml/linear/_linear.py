"""The linear model."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from jaxml import losses
from jaxml._core import blocks, features, inputs
from jaxml._core.arrays import AnyArray, as_float, float_dtype, is_traced, namespace
from jaxml._core.closures import Aside
from jaxml._core.data import Data, supervised_data
from jaxml._core.pytree import evolve, frozen, static, static_if
from jaxml._core.split import Split
from jaxml._core.threads import serial_lapack
from jaxml._model import Fit, Grid, Model, Readout
from jaxml.linear import _certified, _huber, _implicit, _leave_one_out, _one_step, _routes
from jaxml.linear._batch import LinearBatch
from jaxml.linear._fit import Settings
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._options import checked_options, penalty_factors
from jaxml.linear._path import StrengthPath, strength_path
from jaxml.linear._solutions import invalidate
from jaxml.optimize import _optax
from jaxml.optimize._optimality import Limits

_BATCHED = ("strength", "l1_ratio")


@frozen
class Linear(Model):
    """A linear model with any smooth convex loss. It minimises

        sum_i w_i loss(x_i . coef + intercept, y_i) / sum_i w_i
          + strength * sum_j penalty_factor_j * (l1_ratio * |s_j coef_j|
                                                 + (1 - l1_ratio) / 2 * (s_j coef_j)^2)

    Args:
        loss: A `losses.Loss`, or a bare function `loss(score, y)` of one example for regression.
        strength: Zero for maximum likelihood. Leave it out for `cross_validate` to tune.
        l1_ratio: From 0, a pure L2 penalty, to 1, a pure L1 penalty.
        penalty_factor: One for each column, used as given. Zero leaves a column unpenalised. A
            dict or a Series is matched by name, and the columns that it leaves out get 1.
        standardize: Whether s_j is column j's standard deviation on the training rows, or 1.
            `coef` is in the units of X either way. Unset, it is on for dense X and off for sparse
            X and principal components, whose columns share a unit.
        intercept: Whether to fit one. It is never penalised.
        class_weight: "balanced", or a mapping from labels to weights; others weigh 1.
        classes: Every possible label, in the order of the columns of `coef`. Required when y is
            traced and not boolean.
        tol: The solver stops when no column's correlation with the residuals is further than this
            from its optimal value, and the objective is within ten times this share of its least
            value. By default 1e-5 in float32 and 1e-9 in float64.
        max_iter: The most iterations for one fit.
        solver: `optimize.gradient_descent` or an optax optimiser, for a model with no L1 term. The
            default solver reaches the same optimum much sooner.
    """

    loss: Any = static_if(losses.has_no_options)
    strength: Any = None
    l1_ratio: Any = 0.0
    _: dataclasses.KW_ONLY
    penalty_factor: Any = None
    standardize: bool | None = static(default=None)
    intercept: bool = static(default=True)
    class_weight: Any = static(default=None)
    classes: Any = static(default=None)
    tol: float | None = static(default=None)
    max_iter: int = static(default=10_000)
    solver: Any = static(default=None)
    # These choose the solver, so they must outlive the tracing of the values that they describe.
    has_l1: bool = static(default=False, init=False, repr=False)
    unpenalised: int | None = static(default=0, init=False, repr=False)
    takes_sparse: ClassVar[bool] = True

    def __post_init__(self) -> None:
        vars(self).update(checked_options(self))

    def _features(self, X: Any, weights: AnyArray) -> tuple[Any, AnyArray]:
        return features.as_design(X, weights, centre=self.intercept)

    def _targets(self, X: Any, y: Any, weights: AnyArray, valid: AnyArray, classes: Any) -> Data:
        classes = self.classes if classes is None else classes
        return supervised_data(X, y, weights, valid, self.loss, classes, centre=self.intercept)

    def _conversion(self) -> Hashable:
        return self.loss, self.intercept, self.classes

    def _readout(self, data: Data) -> Readout:
        loss, count = self.loss, len(data.classes or ())
        if loss.task == "multiclass" and count == 2:
            if loss != losses.softmax_cross_entropy:
                raise ValueError('Two classes have one score, so the loss needs task="binary".')
            loss = losses.logistic
        if _huber.is_automatic(loss) and loss.metric == "loss":  # Each fold has its own delta.
            loss = dataclasses.replace(loss, metric="mean_absolute_error")
        return Readout(loss.for_classes(count), data.classes, data.target_names)

    def _runs_user_code(self) -> bool:
        return self.solver is not None

    def _pinned(self, data: Data) -> "Linear":
        model, classes = self, len(data.classes or ())
        if _optax.is_optimizer(self.solver):
            columns = getattr(data.X, "shape", (0,))[-1]  # A pipeline's X may be any pytree.
            shape = 1, 1, classes if classes > 2 else 1, columns + 1
            unknowns = jax.ShapeDtypeStruct(shape, float_dtype())
            model = evolve(model, solver=_optax.Current.of(self.solver, unknowns))
        if self.loss.is_built_in and not self.loss.options:
            return model
        return evolve(model, loss=self._readout(data).loss.pinned(classes))

    def _objective(self, data: Data) -> Objective:
        classes = data.classes or ()
        factors, unpenalised = penalty_factors(self, data.X)
        if self.solver is not None and self.has_l1:
            raise ValueError("An L1 penalty has no gradient at zero. Leave solver unset.")
        class_weight = None
        if isinstance(self.class_weight, tuple):
            given = dict(self.class_weight)
            if unknown := [label for label in given if label not in classes]:
                raise ValueError(f"class_weight names {unknown}, but the classes are {classes}.")
            weights = np.array([given.get(label, 1.0) for label in classes])
            class_weight = as_float(weights / weights.max())
        return Objective(
            as_float(factors),
            class_weight,
            Limits.on_rows(self.tol, self.max_iter, data.X.shape[0]),
            loss=self._readout(data).loss.current(len(classes), wide=True),
            outputs=len(classes) if len(classes) > 2 else 1,
            has_l1=self.has_l1,
            intercept=bool(self.intercept),
            standardize=not (data.X.sparse or data.common_unit)
            if self.standardize is None
            else bool(self.standardize),
            balanced=self.class_weight == "balanced",
            unpenalised=unpenalised,
            solver=self.solver,
            factored=data.y.ndim == 2 and data.y.shape[1] > 8 and not is_traced(self, data),
        )

    def _fit(self, data: Data, key: Array | None) -> Fit:
        if self.strength is None:
            raise ValueError(
                "This model has no strength. Give it one, such as strength=0.01 (0 for no "
                "penalty), or let jaxml.cross_validate choose it."
            )
        model = self._pinned(data)
        blocks.require_room(sum(model._footprint(data)), "This fit", "Use fewer columns or classes")
        # A concrete zero needs no L1 solver, and least squares has a more accurate one.
        unpenalised = not is_traced(self.strength) and self.strength == 0
        return Model._fit(
            evolve(model, has_l1=False, l1_ratio=0.0) if unpenalised else model, data, key
        )

    def _values(self, candidates: Grid) -> tuple[AnyArray, AnyArray]:
        """The strength and the L1 ratio, as (candidates, 1 or targets)."""
        values = [as_float(candidates.get(name, getattr(self, name))) for name in _BATCHED]
        xp = namespace(values)
        return xp.broadcast_arrays(*map(xp.atleast_2d, values))

    def _fit_many(
        self, data: Data, split: Split, candidates: Grid, key: Array | None
    ) -> LinearBatch:
        strength, ratio = self._values(candidates)
        objective = self._objective(data)
        valid = (
            inputs.in_range(strength, "strength")
            & inputs.in_range(ratio, "l1_ratio", 1)
            & (self.has_l1 | (ratio == 0))
        )
        valid = (
            valid.all(axis=1)
            & data.valid
            & inputs.in_range(objective.penalty_factor, "penalty_factor").all()
        )
        if objective.unpenalised is not None:
            valid &= (objective.penalty_factor == 0).sum() <= objective.unpenalised
        strengths = Strengths.of(strength, ratio)
        solve = _certified.solve
        if is_traced(objective, data, split, strengths):
            solve, objective = _implicit.solve, evolve(objective, factored=False)
        if _huber.is_automatic(objective.loss):
            solve = functools.partial(_huber.solve, solve)
        with serial_lapack(min(data.X.shape)):
            solutions = invalidate(solve(objective, data, split, strengths), valid)
        flat = data.y.ndim == 1 and objective.outputs == 1
        settings = Settings(
            strength,
            ratio,
            objective.penalty_factor,
            as_float(np.ones(len(data.classes or [None])))
            if objective.class_weight is None
            else objective.class_weight,
            np.bool_(objective.balanced),
            np.bool_(objective.standardize),
            np.bool_(objective.intercept),
        )
        return LinearBatch(solutions, settings, Aside(self._readout(data).stored()), flat)

    def _is_ridge(self, data: Data) -> bool:
        chosen = _routes.route(self._objective(data), data)
        return self.loss == losses.squared and chosen in (
            _routes.Route.RIDGE,
            _routes.Route.ROW_SPACE,
        )

    def _leaves_one_out(self, data: Data, keys: tuple[str, ...], approximate: bool) -> bool:
        # With no penalty and rows to spare, the columns' scales do not matter.
        plain = "strength" not in keys and not is_traced(self.strength) and self.strength == 0
        scale_free = plain and data.X.shape[0] > 2 * data.X.shape[1]
        exact = self._is_ridge(data) and (scale_free or not self._objective(data).standardize)
        return (exact or approximate) and not data.X.sharded

    def _leave_one_out(
        self, data: Data, candidates: Grid, key: Array | None
    ) -> tuple[LinearBatch, Array]:
        batch = self._fit_many(data, Split.whole(len(data.y)), candidates, key)
        objective, strengths = self._objective(data), Strengths.of(*self._values(candidates))
        with serial_lapack(min(data.X.shape)):
            if self._is_ridge(data):
                scores = _leave_one_out.exact(objective, data, strengths.l2)
            else:
                scores = _one_step.approximate(
                    _huber.settled(objective, data), data, strengths, batch.solutions
                )
        return batch, batch.completed(data, scores)

    def _separates_targets(self) -> bool:
        return self.loss.task == "regression"

    def _footprint(self, data: Data) -> tuple[int, int]:
        return _routes.footprint(self._objective(data), data)

    def _refits_with_folds(self) -> bool:
        return True

    def _standardizing(self) -> "Linear | None":
        # Class weights enter this model's standard deviations, but not a separate step's.
        same = self.intercept and (self.standardize is not False or self.class_weight is None)
        return evolve(self, standardize=True) if same else None

    def _takes_by_fold(self, data: Data) -> bool:
        sparse = getattr(data.X, "sparse", False)
        return sparse and not _routes.has_gram(data.X) and self.unpenalised == 0

    def _batches(self, name: str, values: Any) -> bool:
        return name in _BATCHED

    def _with(self, **values: Any) -> "Linear":
        changed = dataclasses.replace(self, **values)
        described = {"l1_ratio": "has_l1", "penalty_factor": "unpenalised"}
        kept = {flag: getattr(self, flag) for name, flag in described.items() if name not in values}
        return evolve(changed, **kept)

    def _covering(self, grid: Grid) -> "Linear":
        if "strength" in grid:
            inputs.in_range(grid["strength"], "strength")
        if "l1_ratio" not in grid:
            return self
        ratios = grid["l1_ratio"]
        inputs.in_range(ratios, "l1_ratio", 1)
        return evolve(self, has_l1=is_traced(ratios) or bool(ratios.any()))

    def _tunes(self, grid: Grid) -> bool:
        return self.strength is None and "strength" not in grid

    def _path(self, data: Data, grid: Grid, key: Array | None) -> StrengthPath:
        ratios = as_float(grid.get("l1_ratio", self.l1_ratio)).reshape(-1)
        objective = _huber.settled(self._objective(data), data)
        return strength_path(objective, data, ratios, "l1_ratio" in grid)
