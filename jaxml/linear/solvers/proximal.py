"""A penalty of the user's, by accelerated proximal gradients on all folds at once.

The penalty acts on each coefficient times its own unit, and its prox takes one step size for all.
So the unknowns here are w = u * `_ratios`, in which all penalised columns share a unit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml._operators.design import Design
from jaxml._runtime import AnyArray, compiled, divide
from jaxml._runtime.closures import Precise
from jaxml._runtime.pytree import evolve, frozen
from jaxml.linear._curvature import floor_of
from jaxml.linear._numerics.certificate import GAP_PER_TOL, Evidence
from jaxml.linear._numerics.conjugate_gradients import dot, each, solve_symmetric
from jaxml.linear._numerics.lbfgs import PenaltyTerms, Point, Progress, choose
from jaxml.linear._numerics.limits import Limits
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._problem import Problem, pad
from jaxml.linear.solvers.iterative import Iterative, Target
from jaxml.linear.solvers.path import Descent, along, chunk_size, proved_separable
from jaxml.linear.solvers.protocol import has_gram
from jaxml.penalties import Penalty

_STEPS_PER_CHECK = 10


@frozen
class CurrentPenalty:
    """A penalty's methods as they are now, for coefficients (p, outputs)."""

    value: Precise
    prox: Precise
    max_strength: Precise

    @classmethod
    def of(cls, penalty: Penalty, shape: tuple[int, int]) -> "CurrentPenalty":
        methods = cls(
            Precise.of(penalty.value, shape),
            Precise.of(penalty.prox, shape, ()),
            Precise.of(penalty.max_strength, shape),
        )
        for name, method in vars(methods).items():
            given, wanted = method.narrow.code.jaxpr.outvars[0].aval.shape, shape * (name == "prox")
            if given != wanted:
                raise ValueError(f"The penalty's {name} must give shape {wanted}, not {given}.")
        return methods


class ProximalGradient(Iterative):
    """FISTA (Beck and Teboulle, 2009), with the restarts of O'Donoghue and Candès (2015)."""

    def accepts(self, objective: Objective, X: Design) -> bool:
        return objective.penalty is not None

    def uses_gram(self, X: Design) -> bool:
        return has_gram(X)

    def descend(self, target: Target) -> Descent:
        problem, gram, _, first, strengths, objective = target
        floor, limits = _floor(problem, gram), objective.limits

        def solve(start: Progress, _: None, chunk: Strengths) -> tuple[Progress, None, AnyArray]:
            progress = _descend(problem, floor, start, chunk, limits)
            return progress, None, proved_separable(problem, chunk, progress)

        size = chunk_size(len(problem.folds.weights), problem.unknowns[0], len(strengths.l1))
        return along(solve, (first, None), strengths, size, problem, limits)


_floor = compiled(floor_of)


class _Splitting:
    """The two halves of a step, for unknowns w (folds, candidates, outputs, p + 1)."""

    def __init__(self, problem: Problem, strengths: Strengths) -> None:
        units = pad(jnp.where(problem.folds.scale.inverse > 0, problem.folds.scale.l1, 0))
        self.penalised = (units > 0)[:, None, None]
        logs = jnp.mean(jnp.log(lax.stop_gradient(units)), axis=1, where=units > 0)
        self.unit = jnp.exp(jnp.nan_to_num(logs))[:, None]  # (folds, 1), their geometric mean
        self.ratios = jnp.where(self.penalised, units[:, None, None] / each(self.unit), 1)
        self.problem, self.strength = problem, strengths.l1[None]
        self.l2, self.penalty = problem.penalty(strengths).l2, cast(CurrentPenalty, problem.norm)

    def evaluate(self, w: Array) -> tuple[Point, Array]:
        """With the gradient in w of the loss and any L2 term."""
        point = self.problem.evaluate(w / self.ratios)
        return point, (point.gradient + self.l2 * point.u) / self.ratios

    def apply(self, method: Precise, values: Array, *rest: Array) -> Array:
        """A method of the penalty, on the penalised part of each problem's `values`."""
        coef = jnp.where(self.penalised, values, 0)[..., :-1].mT
        return jax.vmap(jax.vmap(method))(coef, *rest)

    def prox(self, w: Array, step: Array) -> Array:
        coef = self.apply(
            self.penalty.prox, w * each(self.unit), step * self.strength * self.unit**2
        )
        return jnp.where(self.penalised, pad(coef.mT) / each(self.unit), w)

    def residual(
        self, point: Point, slope: Array, curvature: Array, floor: Array | None, limits: Limits
    ) -> Array:
        """From a subgradient `slope` in w. As for the L1 term, either the curvature bounds the gap,
        or the shrinkage that makes the dual point feasible does."""
        terms = PenaltyTerms(None, self.l2, self.strength)

        def evidence(slope: Array) -> Evidence:
            gradient = slope * self.ratios - self.l2 * point.u
            return terms.evidence(evolve(point, gradient=gradient), curvature, floor)

        w, whole = point.u * self.ratios, evidence(slope)
        penalty = self.strength * self.apply(self.penalty.value, w * each(self.unit))
        loss = jnp.minimum(jnp.abs(point.loss), point.spread**2 / (2 * curvature))
        outside = self.apply(self.penalty.max_strength, slope / each(self.unit)) / self.strength
        left = jnp.abs(dot(jnp.where(self.penalised, slope, 0), w)) + outside * (
            penalty + outside * loss
        )
        by_duality = divide(left, loss + penalty) + evidence(
            jnp.where(self.penalised, 0, slope)
        ).gap(limits)
        residual = jnp.maximum(
            whole.stationarity(), jnp.fmin(whole.gap(limits), by_duality) / GAP_PER_TOL
        )
        return jnp.where(jnp.isfinite(whole.size + point.loss), residual, jnp.nan)


class _State(NamedTuple):
    point: Point
    slope: Array  # a subgradient there
    ahead: Array  # where the next step starts
    step: Array
    run: Array  # steps since the momentum was last dropped


@compiled
def _descend(
    problem: Problem, floor: Array | None, start: Progress, strengths: Strengths, limits: Limits
) -> Progress:
    halves = _Splitting(problem, strengths)

    def iterate(_: Array, state: _State) -> _State:
        gradient = halves.evaluate(state.ahead)[1]
        forward = state.ahead - each(state.step) * gradient
        w, before = halves.prox(forward, state.step), state.point.u * halves.ratios
        point, following = halves.evaluate(w)
        moved = w - state.ahead
        # The step is short enough if it is below the inverse of the curvature along it.
        accepted = state.step * dot(following - gradient, moved) <= dot(moved, moved)
        run = jnp.where(dot(moved, w - before) < 0, 0, state.run + 1)
        slope = following + (forward - w) / each(state.step)
        taken = _State(
            point, slope, w + each(run / (run + 3)) * (w - before), 1.02 * state.step, run
        )
        ahead = jnp.where(each(jnp.isfinite(point.loss)), state.ahead, before)
        return choose(accepted, taken, state._replace(ahead=ahead, step=0.7 * state.step))

    def unfinished(progress: Progress) -> Array:
        return (progress.residual > limits.tol) & (progress.iterations < most)

    def advance(pair: tuple[Progress, _State]) -> tuple[Progress, _State]:
        progress, state = pair[0], lax.fori_loop(0, _STEPS_PER_CHECK, iterate, pair[1])
        curvature = jnp.minimum(start.curvature, state.point.rough_curvature())
        residual = halves.residual(state.point, state.slope, curvature, floor, limits)
        residual = jnp.where(jnp.isinf(state.slope).any(axis=(2, 3)), progress.residual, residual)
        after = Progress(
            state.point, start.curvature, residual, progress.iterations + _STEPS_PER_CHECK
        )
        return choose(unfinished(progress), after, progress), state

    most = limits.max_iter if limits.final else jnp.minimum(limits.max_iter, 1000)
    w, unknown = start.point.u * halves.ratios, jnp.full_like(start.point.u, jnp.inf)
    step = jnp.min(halves.ratios, axis=(2, 3)) ** 2 / (start.curvature + halves.l2.max(axis=(2, 3)))
    state = _State(start.point, unknown, w, step, jnp.zeros_like(step))
    start = evolve(
        start, residual=jnp.where(jnp.isnan(start.point.loss), jnp.nan, jnp.inf + 0 * step)
    )
    return lax.while_loop(lambda pair: unfinished(pair[0]).any(), advance, (start, state))[0]


def tangent(
    pose: Callable[..., tuple[Problem, Strengths]], primals: Any, tangents: Any, u: Array
) -> Array:
    """The tangent of the optimum, which is a fixed point of a step.

    With J the prox's Jacobian and H the Hessian, it is J x + b, for the prox's own change b. With
    the gradient's change c, x solves the symmetric (J - J^2 + t J H J) x = J (b - t H b - t c).
    """

    def halves(*inputs: Any) -> _Splitting:
        return _Splitting(*pose(*inputs))

    fixed = halves(*primals)
    problem, w = fixed.problem, u * fixed.ratios
    point, gradient = fixed.evaluate(w)
    step = lax.stop_gradient(1 / point.rough_curvature())
    forward = w - each(step) * gradient
    free = (problem.held() == 0)[:, None, None] & ~problem.folds.absent[:, None, :, None]

    def jacobian(v: Array) -> Array:
        image = jax.jvp(lambda z: fixed.prox(z, step), (forward,), (jnp.where(free, v, 0),))[1]
        return jnp.where(free, image, 0)

    def hessian(v: Array) -> Array:
        return each(step) * jax.jvp(lambda at: fixed.evaluate(at)[1], (w,), (v,))[1]

    def times(v: Array) -> Array:
        image = jacobian(v)
        return jacobian(v - image + hessian(image))

    def parts(*inputs: Any) -> tuple[Array, Array, Array]:
        moved = halves(*inputs)
        return moved.prox(forward, step), each(step) * moved.evaluate(w)[1], w / moved.ratios

    shift, change, rescaled = jax.jvp(parts, primals, tangents)[1]
    shift = jnp.where(free, shift, 0)
    x = solve_symmetric(times, lambda r: r, jacobian(shift - hessian(shift) - change))
    return (jacobian(x) + shift) / fixed.ratios + rescaled
