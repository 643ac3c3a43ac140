"""Preconditioned L-BFGS on a batch of convex problems, orthant-wise where there is an L1 term.

The batch is (folds, candidates), and each problem's unknowns are (outputs, p). An iteration is
one evaluation of the whole batch. A problem that rejects its step tries a shorter one in the next
iteration, so that no problem waits for another's line search.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxml._runtime import AnyArray, divide, epsilon, xp
from jaxml._runtime.linalg import einsum
from jaxml._runtime.pytree import evolve, frozen
from jaxml.linear._numerics.certificate import Evidence, assumed_floor
from jaxml.linear._numerics.conjugate_gradients import conjugate_gradients, dot, each
from jaxml.linear._numerics.limits import Limits, steepest
from jaxml.linear._numerics.spectrum import Spectrum

Tree = TypeVar("Tree")
_CG_STEPS = 6
_FACES = 2  # Guesses at the set of non-zero coordinates, for each step.


@frozen
class Point:
    """An iterate and the loss there, without the penalty."""

    u: Array  # (f, c, k, p)
    loss: Array  # (f, c)
    gradient: Array  # (f, c, k, p)
    spread: Array  # (f, c) the root mean square of the loss's derivative

    def rough_curvature(self) -> AnyArray:
        """Exact for squared loss, and near enough for others until a step has measured it."""
        curvature = divide(self.spread**2, 2 * abs(self.loss))
        return xp.where(curvature > 0, curvature, 1)


@frozen
class Progress:
    point: Point
    curvature: Array  # (f, c) the Hessian of the loss is about this times the Gram matrix
    residual: Array  # (f, c)
    iterations: Array  # (f, c)


@frozen
class PenaltyTerms:
    l1: Array | None  # (f, c, 1, p)
    l2: Array  # (f, c, 1, p)
    strength: Array  # (1, c) the multiple of the preconditioner's penalty that `l2` is

    def change(self, u: Array, moved: Array) -> Array:
        """penalty(moved) - penalty(u), without cancellation."""
        terms = self.l2 * (moved - u) * (moved + u) / 2
        if self.l1 is not None:
            terms += self.l1 * (jnp.abs(moved) - jnp.abs(u))
        return terms.sum(axis=(-2, -1))

    def steepest(self, point: Point) -> Array:
        return steepest(point.u, point.gradient + self.l2 * point.u, self.l1)

    def evidence(self, point: Point, curvature: Array, floor: Array | None = None) -> Evidence:
        """`floor` is a diagonal that the Hessian exceeds, in units of the `curvature`."""
        u = point.u
        if floor is None:
            floor = assumed_floor(self.l1, self.l2)
        elif self.l1 is not None and u.shape[2] > 1:
            # No softmax curves along a shift of all classes. The L1 term's slope that way is a
            # whole multiple of l1, so a smaller subgradient shows that it is zero.
            level = (self.l1 == 0) | (u.shape[2] * abs(self.steepest(point)) < self.l1)
            floor = jnp.where(level, floor, 0)
        floor = each(curvature) * floor
        return Evidence(
            u, point.gradient, self.l1, self.l2, floor, point.loss, point.spread, curvature
        )

    def accepts(self, point: Point, trial: Point) -> Array:
        """Armijo's rule, or its form in slopes once rounding hides the change in the loss."""
        step = trial.u - point.u
        before, after = dot(self.steepest(point), step), dot(self.steepest(trial), step)
        change = trial.loss - point.loss + self.change(point.u, trial.u)
        size = jnp.abs(point.loss) + point.spread * jnp.sqrt(dot(point.u, point.u)) / 10
        hidden = (change <= 8 * epsilon() * size) & (after <= -0.9 * before)
        return jnp.isfinite(change + after) & (before < 0) & ((change <= 1e-4 * before) | hidden)


@frozen
class Preconditioner:
    """Each fold's Gram matrix and its spectrum. Without a matrix, both are diagonal."""

    gram: Array | None  # (f, p, p)
    spectrum: Spectrum  # with a leading axis of folds
    floor: Array | None = None  # (f, 1, 1, p) a diagonal that the Gram matrix exceeds

    def solve(self, v: Array, curvature: Array, strength: Array) -> Array:
        """(curvature * gram + strength * penalty)^-1 v."""
        data, penalty = self.spectrum.data[:, None, None], self.spectrum.penalty[:, None, None]
        diagonal = each(curvature) * data + each(strength) * penalty
        if self.gram is None:
            return v / diagonal
        basis = self.spectrum.basis
        return einsum("fckj,fij->fcki", einsum("fcki,fij->fckj", v, basis) / diagonal, basis)

    def solve_on(self, free: Array, v: Array, curvature: Array, penalty: PenaltyTerms) -> Array:
        """`solve` for the system of the `free` coordinates alone, by conjugate gradients."""

        def precondition(r: Array) -> Array:
            return jnp.where(free, self.solve(r, curvature, penalty.strength), 0)

        def times(v: Array) -> Array:
            return jnp.where(free, each(curvature) * self.times(v) + penalty.l2 * v, 0)

        if self.gram is None:
            return precondition(v)
        return conjugate_gradients(times, precondition, v, 0.01, _CG_STEPS)[0]

    def curvature(self, step: Array, change: Array) -> Array:
        """The multiple of the Gram matrix that best explains a `change` in the gradient.

        A diagonal leaves out much of the Hessian, so it gets the more cautious of two estimates.
        """
        if self.gram is None:
            scaled = change / self.spectrum.data[:, None, None]
            return divide(dot(change, scaled), dot(step, change))
        return divide(dot(step, change), dot(step, self.times(step)))

    def times(self, v: Array) -> Array:
        """gram v."""
        if self.gram is None:
            return v * self.spectrum.data[:, None, None]
        return einsum("fcki,fij->fckj", v, self.gram)


@frozen
class _State:
    progress: Progress
    moves: Array  # (memory, f, c, k, p) recent steps, in a ring
    changes: Array  # the same for the change in the gradient
    length: Array  # (f, c) of the next step
    least: Array  # (f, c) the least residual so far
    idle: Array  # (f, c) steps at stationary points since then
    count: Array


def choose(condition: Array, a: Tree, b: Tree) -> Tree:
    """For each problem, its part of the tree `a` or of the tree `b`."""

    def pick(a: Array, b: Array) -> Array:
        return jnp.where(jnp.expand_dims(condition, range(condition.ndim, a.ndim)), a, b)

    return jax.tree.map(pick, a, b)


def _direction(state: _State, penalty: PenaltyTerms, preconditioner: Preconditioner) -> Array:
    """With an L1 term, coordinates that the step would push through zero are held there, and the
    step is found again for the rest."""
    point, curvature = state.progress.point, state.progress.curvature
    steepest = penalty.steepest(point)
    if penalty.l1 is None:
        return _two_loop(
            state, steepest, None, lambda v: preconditioner.solve(v, curvature, penalty.strength)
        )

    def refine(_: Array, face: tuple[Array, Array]) -> tuple[Array, Array]:
        free, _ = face
        held = jnp.where(free, 0, -point.u)
        slope = jnp.where(free, steepest + each(curvature) * preconditioner.times(held), 0)
        step = held + _two_loop(
            state, slope, free, lambda v: preconditioner.solve_on(free, v, curvature, penalty)
        )
        return free & (move(point, step, penalty) != 0), step

    free = (point.u != 0) | (steepest != 0)
    return lax.fori_loop(0, _FACES, refine, (free, steepest))[1]


def _two_loop(
    state: _State, slope: Array, mask: Array | None, solve: Callable[[Array], Array]
) -> Array:
    """The quasi-Newton step over the coordinates of `mask`."""
    point, memory = state.progress.point, len(state.moves)
    stored = jnp.minimum(state.count, memory)

    def free(v: Array) -> Array:
        return v if mask is None else jnp.where(mask, v, 0)

    def pair(age: Array) -> tuple[Array, Array]:
        slot = (state.count - 1 - age) % memory
        return free(state.moves[slot]), free(state.changes[slot])

    def backward(age: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (q, notes), (s, y) = carry, pair(age)
        sy = dot(s, y)
        weight = jnp.where(sy > 1e-30, 1 / sy, 0)
        alpha = weight * dot(s, q)
        return q - each(alpha) * y, notes.at[age].set(jnp.stack([alpha, weight]))

    def forward(done: Array, r: Array) -> Array:
        age = stored - 1 - done
        (s, y), (alpha, weight) = pair(age), notes[age]
        return r + each(alpha - weight * dot(y, r)) * s

    notes = jnp.zeros((memory, 2, *point.loss.shape), point.u.dtype)
    q, notes = lax.fori_loop(0, stored, backward, (slope, notes))
    return -lax.fori_loop(0, stored, forward, solve(q))


def move(point: Point, step: Array, penalty: PenaltyTerms) -> Array:
    """u + step, with each penalised coordinate stopped at zero rather than crossing it."""
    moved = point.u + step
    if penalty.l1 is None:
        return moved
    side = jnp.where(point.u == 0, -penalty.steepest(point), point.u)
    return jnp.where((penalty.l1 > 0) & (jnp.sign(side) * moved <= 0), 0, moved)


def lbfgs(
    evaluate: Callable[[Array], Point],
    start: Progress,
    penalty: PenaltyTerms,
    preconditioner: Preconditioner,
    limits: Limits,
    enough: Array,
    memory: int,
    earlier: Point,
) -> Progress:
    """Take up to `limits.max_iter` steps. A problem also stops once its loss is below `enough`.

    The way from an `earlier` point to the start gives the first pair of the history.
    """

    def open_(state: _State) -> Array:
        unfinished = (state.progress.residual > limits.tol) & (state.progress.point.loss > enough)
        # Where rounding keeps the gap open, the residual only wanders.
        patience = (100 if limits.final else 6) + state.count // 4
        return unfinished & (state.length > 1e-12) & (state.idle < patience)

    def evidence(point: Point, curvature: Array) -> Evidence:
        return penalty.evidence(point, curvature, preconditioner.floor)

    def iterate(state: _State) -> _State:
        point, curvature, active = state.progress.point, state.progress.curvature, open_(state)
        step = each(state.length) * _direction(state, penalty, preconditioner)
        trial = evaluate(choose(active, move(point, step, penalty), point.u))
        accepted = active & penalty.accepts(point, trial)

        s, y = trial.u - point.u, trial.gradient - point.gradient
        secant = preconditioner.curvature(s, y)
        curvature = jnp.where(accepted, jnp.clip(secant, curvature / 10, curvature * 10), curvature)
        # A rejected step still tells the curvature, unless it went far out.
        useful = accepted | (dot(s, y) < -10 * dot(s, penalty.steepest(point)))
        slot = state.count % memory
        point = choose(accepted, trial, point)
        iterations = state.progress.iterations + active.astype(jnp.int32)
        known = evidence(point, curvature)
        residual = jnp.where(active, known.residual(limits), state.progress.residual)
        idle = state.idle + (known.stationarity() <= limits.tol).astype(jnp.int32)
        return _State(
            Progress(point, curvature, residual, iterations),
            state.moves.at[slot].set(jnp.where(each(useful), s, 0)),
            state.changes.at[slot].set(jnp.where(each(useful), y + penalty.l2 * s, 0)),
            jnp.where(accepted, 1, state.length * jnp.where(useful, 0.6, 0.2)),
            jnp.minimum(state.least, residual),
            jnp.where(residual < 0.9 * state.least, 0, idle),
            state.count + 1,
        )

    def going(state: _State) -> Array:
        return open_(state).any() & (state.count <= limits.max_iter)

    start = evolve(start, residual=evidence(start.point, start.curvature).residual(limits))
    history = jnp.zeros((memory, *start.point.u.shape), start.point.u.dtype)
    s = start.point.u - earlier.u
    y = start.point.gradient - earlier.gradient + penalty.l2 * s
    moves, changes = history.at[0].set(s), history.at[0].set(y)
    lengths, idle = jnp.ones_like(start.residual), jnp.zeros_like(start.iterations)
    state = _State(start, moves, changes, lengths, start.residual, idle, jnp.int32(1))
    return lax.while_loop(going, iterate, state).progress
