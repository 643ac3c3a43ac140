"""Derivatives of a linear fit by the implicit function theorem.

At the optimum, the gradient of the objective is zero on the coordinates that are not held at zero
by an L1 term. Differentiating that equation gives one linear system with the Hessian, whatever
solver found the optimum. The rule is itself differentiable, which gives higher derivatives.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml import losses
from jaxml._inputs.data import Data
from jaxml._operators.split import Split
from jaxml._runtime import compiled
from jaxml._runtime.linalg import after, einsum
from jaxml._runtime.pytree import evolve
from jaxml.linear import _certified
from jaxml.linear._classes import mean_of_present
from jaxml.linear._numerics.conjugate_gradients import solve_symmetric
from jaxml.linear._objective import Objective, Strengths, penalty_units, with_constant_columns
from jaxml.linear._problem import Folded, Problem, prepare
from jaxml.linear._solutions import Solutions, rescale, unscale
from jaxml.linear.solvers import proximal
from jaxml.linear.solvers.protocol import has_gram
from jaxml.linear.solvers.quasi_newton import precondition

_Inputs = tuple[Objective, Data, Split, Strengths]


def solve_unfactored(objective: Objective, *rest: Data | Split | Strengths) -> Solutions:
    return solve(evolve(objective, factored=False), *rest)


@jax.custom_jvp
def solve(objective: Objective, data: Data, split: Split, strengths: Strengths) -> Solutions:
    return _certified.solve(objective, data, split, strengths)


@solve.defjvp
def _solve_jvp(primals: _Inputs, tangents: _Inputs) -> tuple[Solutions, Solutions]:
    solutions = jax.tree.map(jnp.asarray, solve(*primals))
    slopes, level = _tangent(solutions, primals, tangents)
    counts = np.zeros(solutions.status.shape, jax.dtypes.float0)
    return solutions, Solutions(slopes, level, counts, jnp.zeros_like(solutions.residual), counts)


@compiled
def _tangent(solutions: Solutions, primals: _Inputs, tangents: _Inputs) -> tuple[Array, Array]:
    objective, data, split, strengths = primals
    n, p = data.X.shape
    # The solver's coordinates only condition the system, so they count as constants.
    fixed = lax.stop_gradient((objective, data, split))
    folds, gram = prepare(*fixed, with_gram=has_gram(data.X))
    scale = with_constant_columns(fixed[0], folds.scale, lax.stop_gradient(strengths.l2))
    folds = evolve(folds, scale=scale)
    u = rescale(solutions.slopes, solutions.level, folds.scale)
    if gram is not None:  # The solver factors such matrices too.
        gram = after(jnp.isfinite(u).astype(u.dtype), gram)
    targets = data.y.reshape(n, -1).shape[1]

    def one_target(target: Array, u: Array) -> Array:
        pose = partial(_pose, folds, target)
        if objective.penalty is not None:
            return proximal.tangent(pose, primals, tangents, u)
        return _move(pose, primals, tangents, u, gram)

    by_target = u.reshape(*u.shape[:2], targets, -1, p + 1)
    moved = jax.vmap(one_target, (0, 2), 2)(jnp.arange(targets), by_target).reshape(u.shape)
    level = moved[..., -1]
    if objective.loss == losses.softmax_cross_entropy and objective.has_l1 and objective.intercept:
        # The scores are made to add up to zero at the mean of X, and that point moves too.
        def mean(objective: Objective, data: Data, split: Split, _: Strengths) -> Array:
            return data.X.moments(objective.training_weights(data, split), folds.scale.centre)[0]

        # The offset is zero, but its derivative is not.
        offset, drift = jax.jvp(mean, primals, tangents)
        turn = moved[..., :-1] * folds.scale.inverse[:, None, None]
        terms = (solutions.slopes, drift), (turn, offset - lax.stop_gradient(offset))
        for slopes, shift in terms:
            level -= einsum("fckp,fp->fck", mean_of_present(slopes, folds.lacking), shift)
    return unscale(moved[..., :-1], level, folds.scale)


def _pose(
    folds: Folded, target: Array, objective: Objective, data: Data, split: Split, path: Strengths
) -> tuple[Problem, Strengths]:
    """The problem as a differentiable function of the user's inputs."""
    weights = objective.training_weights(data, split)
    weights = jnp.where(folds.weights.any(axis=1, keepdims=True), weights, 0)
    variance = data.X.moments(weights, folds.scale.centre)[1] if objective.standardize else None
    l1, l2 = penalty_units(objective, variance, data.X.gain, folds.scale.inverse)
    folds = evolve(folds, weights=weights, scale=evolve(folds.scale, l1=l1, l2=l2))
    y = data.y.reshape(len(data.y), -1)[:, target]
    strengths = jax.tree.map(lambda s: s[:, jnp.minimum(target, s.shape[1] - 1)], path)
    return Problem.of(objective, data.X, y, folds), strengths


def _move(
    pose: Callable[..., tuple[Problem, Strengths]],
    primals: _Inputs,
    tangents: _Inputs,
    u: Array,
    gram: Array | None,
) -> Array:
    """The tangent of the optimum u (folds, candidates, outputs, p + 1)."""

    def stationarity(problem: Problem, strengths: Strengths, at: Array) -> Array:
        penalty = problem.penalty(strengths)
        gradient = problem.evaluate(at).gradient + penalty.l2 * at
        return gradient if penalty.l1 is None else gradient + penalty.l1 * jnp.sign(u)

    problem, strengths = pose(*primals)
    fixed, at = lax.stop_gradient((problem, u))  # What only guides the solve has no derivative.
    penalty, point = fixed.penalty(lax.stop_gradient(strengths)), fixed.evaluate(at)
    free = (problem.held() == 0)[:, None, None] & ~problem.folds.absent[:, None, :, None]
    free &= problem.folds.weights.any(axis=1)[:, None, None, None]
    free &= True if penalty.l1 is None else (u != 0) | (penalty.l1 == 0)
    free = jnp.broadcast_to(free, u.shape)

    def restrict(v: Array) -> Array:
        """Onto the free coordinates, less the common shifts that a softmax cannot see."""
        v = jnp.where(free, v, 0)
        if problem.loss != losses.softmax_cross_entropy:
            return v
        present = ~problem.folds.absent[:, None, :, None]
        unseen = (free == present).all(axis=2, keepdims=True) & (penalty.l2 == 0)
        mean = v.sum(axis=2, keepdims=True) / present.sum(axis=2, keepdims=True, dtype=v.dtype)
        return jnp.where(unseen & free, v - mean, v)

    def hessian(v: Array) -> Array:
        return restrict(jax.jvp(partial(stationarity, problem, strengths), (u,), (restrict(v),))[1])

    preconditioner, curvature = precondition(fixed, gram), point.rough_curvature()

    def roughly(r: Array) -> Array:
        return restrict(preconditioner.solve(r, curvature, penalty.strength))

    change = jax.jvp(lambda *inputs: stationarity(*pose(*inputs), u), primals, tangents)[1]
    return -restrict(solve_symmetric(hessian, roughly, restrict(change)))
