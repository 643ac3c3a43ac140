"""The checks on a linear model's options."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import jax
import numpy as np

from jaxml import losses
from jaxml._inputs import checks, labels
from jaxml._inputs.by_name import ByName
from jaxml._operators.design import Design
from jaxml._runtime import AnyArray, possibly, surely
from jaxml._runtime.known import is_known
from jaxml.optimize import gradient_descent
from jaxml.optimize._optax import Optimizer, is_optimizer
from jaxml.penalties import Penalty

BATCHED = "strength", "l1_ratio"
ClassWeight = str | Mapping[Any, float] | tuple[tuple[Hashable, float], ...]
SolverLike = Optimizer | Callable[..., object] | str


def checked_options(model: Any) -> dict[str, Any]:
    """The fields of a `Linear` that are converted or derived."""
    ratio = float(model.penalty is not None) if model.l1_ratio is None else model.l1_ratio
    loss, ratio = losses.as_loss(model.loss), checks.as_scalar(ratio, "l1_ratio")
    if model.penalty is not None and not (
        isinstance(model.penalty, Penalty) and not jax.tree_util.all_leaves([model.penalty])
    ):
        raise TypeError(
            f"penalty must be an extend.Penalty that is extend.frozen, not {model.penalty!r}."
        )
    if not loss.smooth:
        raise ValueError(
            f"Linear needs a smooth loss, and {loss} is not. Use losses.squared_hinge or "
            "losses.logistic."
        )
    checks.in_range(ratio, "l1_ratio", 1)
    checked = {"loss": loss, "l1_ratio": ratio, "has_l1": possibly(ratio > 0)}
    if model.strength is not None:
        checked["strength"] = checks.as_scalar(model.strength, "strength")
        checks.in_range(checked["strength"], "strength")
    checked |= {"unpenalised": 0, "zero_strength": surely(checked.get("strength") == 0)}
    if model.penalty_factor is not None:
        named = ByName.of(model.penalty_factor, "penalty_factor")
        factors = checks.as_wide(named.values if named else model.penalty_factor, "penalty_factor")
        factors = checks.as_vector(factors, "penalty_factor").copy()
        checked["penalty_factor"] = named or factors
        checked["unpenalised"] = _zeros(factors)
        checks.in_range(factors, "penalty_factor")
    for name, allowed in (("standardize", (None, True, False)), ("intercept", (True, False))):
        if getattr(model, name) not in allowed:
            raise TypeError(f"{name} must be True or False, not {getattr(model, name)!r}.")
    if loss.task == "regression" and not (model.class_weight is None and model.classes is None):
        raise ValueError(f"class_weight and classes are for classifiers, and {loss} regresses.")
    if model.classes is not None:
        checked["classes"] = labels.as_classes(model.classes)
    if model.tol is not None and not model.tol > 0:
        raise ValueError(f"tol must be positive, not {model.tol}.")
    checked["max_iter"] = checks.as_count(model.max_iter, "max_iter")
    checked["solver"] = _as_solver(model.solver)
    return checked | {"class_weight": _as_class_weight(model.class_weight)}


def penalty_factors(model: Any, X: Design) -> tuple[AnyArray, int | None]:
    """One for each column of X, and how many are zero, if that is known."""
    factors, p = model.penalty_factor, X.shape[1]
    if isinstance(factors, ByName):
        factors = factors.for_columns(X.names, p, "penalty_factor", 1)
        if model.unpenalised:  # One name may stand for several columns.
            return factors, _zeros(factors)
    factors = np.ones(p) if factors is None else factors
    if factors.shape != (p,):
        raise ValueError(
            f"penalty_factor must have one entry for each of the {p} columns, but its shape "
            f"is {factors.shape}."
        )
    return factors, model.unpenalised


def _zeros(factors: AnyArray) -> int | None:
    return int(np.sum(factors == 0)) if is_known(factors) else None


def _as_solver(solver: SolverLike | None) -> SolverLike | None:
    if solver is gradient_descent or (isinstance(solver, str) and solver == "gradient_descent"):
        return "gradient_descent"
    if not (is_optimizer(solver) or solver is None):
        raise TypeError(f"solver must be optimize.gradient_descent or from optax, not {solver!r}.")
    return solver


def _as_class_weight(value: Any) -> ClassWeight | None:
    """A form that can be hashed."""
    if value is None or (isinstance(value, str) and value == "balanced"):
        return value
    if not (isinstance(value, Mapping | tuple) or hasattr(value, "iloc")):
        raise ValueError(f'class_weight must be "balanced" or a dict of labels, not {value!r}.')
    pairs = tuple((label, float(weight)) for label, weight in dict(value).items())
    if not all(0 < weight < np.inf for _, weight in pairs):
        raise ValueError(f"class_weight must be positive and finite, but it is {dict(pairs)}.")
    return pairs
