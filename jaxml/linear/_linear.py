"""The linear model."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, cast

import jax
import numpy as np
from jax import Array

from jaxml import losses
from jaxml._inputs import checks, features
from jaxml._inputs.data import Data
from jaxml._operators.design import Design
from jaxml._runtime import AnyArray, as_float, float_dtype, possibly, surely, xp
from jaxml._runtime.known import is_known
from jaxml._runtime.pytree import evolve, frozen, is_none, static, static_if
from jaxml.extend import Features, Fit, Grid, Model, Readout, Targets, product
from jaxml.extend._fitting import readout_of
from jaxml.extend._search import as_axis, fit_on_all_rows
from jaxml.linear import _huber
from jaxml.linear._fit import Settings
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._objective import Objective
from jaxml.linear._options import BATCHED, ClassWeight, SolverLike, checked_options, penalty_factors
from jaxml.linear._path import strength_paths
from jaxml.linear._search import LinearSearch
from jaxml.linear._start import start_from
from jaxml.linear.solvers.proximal import CurrentPenalty
from jaxml.optimize import _optax
from jaxml.penalties import L1, Penalty
from jaxml.typing import Matrix, Scalar, Vector


@frozen
class Linear(Model):
    """A linear model with any smooth convex loss. It minimises

        sum_i w_i loss(x_i . coef + intercept, y_i) / sum_i w_i
          + strength * sum_j penalty_factor_j * (l1_ratio * |s_j coef_j|
                                                 + (1 - l1_ratio) / 2 * (s_j coef_j)^2)

    Args:
        loss: A `losses.Loss`, or a bare function `loss(score, y)` of one example for regression.
        strength: Zero for maximum likelihood. Leave it out for `cross_validate` to tune.
        l1_ratio: From 0, a pure L2 penalty, to 1, a pure L1 penalty. By default 0, or with a
            `penalty` 1.
        penalty: A `penalties.Penalty` of the penalty_factor_j * s_j coef_j, in place of the sum of
            their absolute values.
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

    >>> import jaxml
    >>> counts = Linear(losses.poisson, strength=0.0)
    >>> fit = jaxml.fit(counts, [[0], [1], [2]], [1, 2, 4])
    >>> print(np.exp(fit.coef).round(2))  # The count doubles with each unit of x.
    [2.]
    """

    loss: Any = static_if(losses.has_no_options)
    strength: Scalar | None = None
    l1_ratio: Scalar | None = None
    _: dataclasses.KW_ONLY
    penalty: Penalty | None = static_if(is_none, default=None)
    penalty_factor: Vector | Mapping[Any, float] | None = None
    standardize: bool | None = static(default=None)
    intercept: bool = static(default=True)
    class_weight: ClassWeight | None = static(default=None)
    classes: Any = static(default=None)
    tol: float | None = static(default=None)
    max_iter: int = static(default=10_000)
    solver: SolverLike | None = static(default=None)
    # These choose the solver, so they must outlive the tracing of the values that they describe.
    has_l1: bool = static(default=False, init=False, repr=False)
    unpenalised: int | None = static(default=0, init=False, repr=False)
    zero_strength: bool = static(default=False, init=False, repr=False)
    sees: ClassVar = "all rows"
    takes_sparse: ClassVar = True
    simplifies: ClassVar = "strength"

    def __post_init__(self) -> None:
        vars(self).update(checked_options(self))

    @property
    def features(self) -> Features:
        return features.as_design if self.intercept else _as_uncentred

    @property
    def targets(self) -> Targets:
        return _Targets(self.loss, self.classes, centre=self.intercept)

    def fit(self, data: Data, key: Array | None) -> Fit:
        return self.resume(data, None)

    def resume(self, data: Data, start: Fit | None) -> Fit:
        if self.strength is None:
            raise ValueError(
                "This model has no strength. Give it one, such as strength=0.01 (0 for no "
                "penalty), or let jaxml.cross_validate choose it."
            )
        model = self
        if surely(self.strength == 0):  # It needs no L1 solver, and has more accurate ones.
            model = evolve(self, has_l1=False, l1_ratio=0.0, penalty=None, zero_strength=True)
        search = model.search(data, {}, None)
        if start is not None:
            objective = evolve(
                search.objective, start=start_from(start, data, search.objective.outputs)
            )
            search = evolve(search, objective=objective)
        return fit_on_all_rows(search, data)

    def axes(self, grid: Mapping[str, Any]) -> Grid:
        axes = {name: as_axis(values, name) for name, values in grid.items() if name in BATCHED}
        for name, values in axes.items():
            checks.in_range(values, name, 1 if name == "l1_ratio" else np.inf)
        return axes | (
            {"strength": None} if self.strength is None and "strength" not in axes else {}
        )

    def search(self, data: Data, axes: Grid, key: Array | None) -> LinearSearch:
        model = evolve(self, has_l1=possibly(axes["l1_ratio"])) if "l1_ratio" in axes else self
        objective, length = objective_of(model, data), 0
        if axes.get("strength", ()) is None:
            ratios = as_float(axes.get("l1_ratio", self.l1_ratio)).reshape(-1)
            paths = strength_paths(_huber.settled(objective, data), data, ratios)
            length = paths.shape[1]
            candidates = {"l1_ratio": xp.repeat(ratios, length)} if "l1_ratio" in axes else {}
            candidates["strength"] = paths.reshape(-1)
        else:
            candidates = product(axes)
        by_class = objective.class_weight
        settings = Settings(
            self.strength,
            self.l1_ratio,
            objective.penalty_factor,
            as_float(np.ones(len(data.classes or [None]))) if by_class is None else by_class,
            np.bool_(objective.balanced),
            np.bool_(objective.standardize),
            np.bool_(objective.intercept),
            self.penalty,
        )
        unpenalised = "strength" not in axes and surely(self.strength == 0)
        given = axes.get("strength")
        zero = (
            self.zero_strength
            if "strength" not in axes
            else given is not None and surely((given == 0).any())
        )
        return LinearSearch(data, candidates, objective, settings, length, unpenalised, zero)

    def replace(self, **values: Any) -> "Linear":
        if values.get("penalty") and not self.has_l1:  # It would have no effect.
            values.setdefault("l1_ratio", None)
        described = {
            "l1_ratio": "has_l1",
            "penalty_factor": "unpenalised",
            "strength": "zero_strength",
        }
        kept = {flag: getattr(self, flag) for name, flag in described.items() if name not in values}
        return evolve(super().replace(**values), **kept)


def _as_uncentred(X: Matrix, weights: AnyArray | None) -> tuple[Design, AnyArray]:
    return features.as_design(X, weights, centre=False)


class _Targets(Targets):
    def readout(self, data: Data) -> Readout:
        loss, count = cast(losses.Loss, self.loss), len(data.classes or ())
        if loss.task == "multiclass" and count == 2:
            if loss != losses.softmax_cross_entropy:
                raise ValueError('Two classes have one score, so the loss needs task="binary".')
            loss = losses.logistic
        if _huber.is_automatic(loss) and loss.metric == "loss":  # Each fold has its own delta.
            loss = dataclasses.replace(loss, metric="mean_absolute_error")
        return Readout(loss.for_classes(count), data.classes, data.target_names)


def objective_of(model: Linear, data: Data) -> Objective:
    """With the user's loss, penalty and optimiser as they are now."""
    classes, (n, p) = data.classes or (), data.X.shape
    outputs, penalty = len(classes) if len(classes) > 2 else 1, model.penalty
    factors, unpenalised = penalty_factors(model, data.X)
    if model.solver is not None and model.has_l1:
        raise ValueError("An L1 penalty has no gradient at zero. Leave solver unset.")
    solver: _optax.Current | str | None = model.solver if isinstance(model.solver, str) else None
    if _optax.is_optimizer(model.solver):
        unknowns = jax.ShapeDtypeStruct((1, 1, outputs, p + 1), float_dtype())
        solver = _optax.Current.of(model.solver, unknowns)
    class_weight = None
    if isinstance(model.class_weight, tuple):
        given = dict(model.class_weight)
        if unknown := [label for label in given if label not in classes]:
            raise ValueError(f"class_weight names {unknown}, but the classes are {classes}.")
        weights = np.array([given.get(label, 1.0) for label in classes])
        class_weight = as_float(weights / weights.max())
    built_in = penalty is None or type(penalty) is L1 or not model.has_l1
    shared_unit = data.X.sparse or data.common_unit
    many_targets = data.y.ndim == 2 and data.y.shape[1] > 8
    return Objective(
        as_float(factors),
        class_weight,
        Limits.on_rows(model.tol, model.max_iter, n),
        loss=cast(Readout, readout_of(model, data)).loss.current(len(classes), wide=True),
        outputs=outputs,
        has_l1=model.has_l1,
        intercept=bool(model.intercept),
        standardize=not shared_unit if model.standardize is None else bool(model.standardize),
        balanced=model.class_weight == "balanced",
        unpenalised=unpenalised,
        solver=solver,
        factored=many_targets and is_known((model, data)),
        penalty=None if built_in else CurrentPenalty.of(cast(Penalty, penalty), (p, outputs)),
    )
