"""Newton's method for a batch of small problems with an L2 penalty, on the smaller side of X.

The slopes u make Z' r + strength * units * u zero, where r is the weighted derivative of the loss.
If Z is wide, u = Z' a / units, and the equations r + strength * a = 0 have one unknown for each row
(Chapelle, 2007). Scores always come from Z itself, so each step also refines the one before it.

The batch is (folds, candidates). An iterate x is (folds, candidates, outputs, unknowns): u with the
intercept last and, if Z is wide, then a with the intercept again.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxml._runtime import AnyArray, divide, epsilon, loop, surely, xp
from jaxml._runtime.linalg import add_diagonal, matmul, solve
from jaxml._runtime.pytree import frozen, static
from jaxml.linear._numerics import canonical, certificate
from jaxml.linear._numerics.canonical import ABSENT, Family, Terms
from jaxml.linear._numerics.limits import Limits

_MOST_STEPS = 80
_MOST_UNPENALISED = 25  # Slopes that are still growing then have no optimum.
_MOST_REFINEMENTS = 10  # of a least-squares solution


class Measure(NamedTuple):
    """Each is (folds, candidates, outputs / tied)."""

    objective: AnyArray
    curvature: AnyArray  # about the mean of the loss's second derivative
    residual: AnyArray  # what `tol` bounds


@frozen
class System:
    Z: AnyArray  # (folds, n, p + 1) in solver coordinates, with the intercept's column last
    y: AnyArray  # (outputs, n)
    weights: AnyArray  # (folds, n)
    units: AnyArray  # (folds, p + 1) the penalty on u^2 / 2 at unit strength
    held: AnyArray  # (folds, p + 1) whether no score depends on a coordinate
    absent: AnyArray  # (folds, outputs) the classes that are left out of the solve
    family: Family = static()

    @property
    def is_wide(self) -> bool:
        return self.Z.shape[2] > self.Z.shape[1] + 1

    def _tied(self, values: AnyArray) -> AnyArray:
        return values.sum(axis=2, keepdims=True) if self.family == "softmax" else values

    def null(self) -> AnyArray:
        """The best iterate with no slopes, for one candidate."""
        (folds, n, size), outputs = self.Z.shape, len(self.y)
        level = canonical.link(self.family, matmul(self.weights, self.y.T))
        level = xp.where(self.absent | self.held[:, -1:], 0, level)[:, None, :, None]
        zeros = [np.zeros((folds, 1, outputs, count), self.Z.dtype) for count in (size - 1, n)]
        return xp.concatenate([zeros[0], level] + [zeros[1], level] * self.is_wide, axis=3)

    def terms(self, x: AnyArray) -> Terms:
        scores = _times(x[..., : self.Z.shape[2]], self.Z.mT)
        if self.family == "softmax":
            scores = xp.where(self.absent[:, None, :, None], ABSENT, scores)
        return canonical.terms(self.family, scores, self.y)

    def gradient(self, x: AnyArray, strengths: AnyArray, slope: AnyArray) -> AnyArray:
        penalty = strengths[None, :, None, None] * self.units[:, None, None]
        pull = _times(self.weights[:, None, None] * slope, self.Z)
        return pull + penalty * x[..., : self.Z.shape[2]]

    def equations(self, x: AnyArray, strengths: AnyArray, slope: AnyArray) -> AnyArray:
        """What is zero at the optimum, with an entry for each unknown on the smaller side."""
        if not self.is_wide:
            return self.gradient(x, strengths, slope)
        pull = self.weights[:, None, None] * slope
        by_row = pull + strengths[None, :, None, None] * x[..., self.Z.shape[2] : -1]
        return xp.concatenate([by_row, _times(pull, self.Z[..., -1:])], axis=3)

    def lifted(self, unknowns: AnyArray) -> AnyArray:
        """From the unknowns of `equations` to an iterate."""
        if not self.is_wide:
            return unknowns
        slopes = _times(unknowns[..., :-1], self.Z[..., :-1]) / self.units[:, None, None, :-1]
        return xp.concatenate([slopes, unknowns[..., -1:], unknowns], axis=3)

    def images(self) -> AnyArray:
        """(folds, n, unknowns): what each unknown of `equations` adds to the scores."""
        if not self.is_wide:
            return self.Z
        columns = self.Z[..., :-1]
        kernel = matmul(columns / self.units[:, None, :-1], columns.mT)
        return xp.concatenate([kernel, self.Z[..., -1:]], axis=2)

    def diagonal(self, images: AnyArray, strengths: AnyArray, damping: float = 1e-10) -> AnyArray:
        """(folds, candidates, outputs, unknowns): the penalty's part of the Jacobian. A strength of
        zero gets some `damping`, which slows a step but does not move the optimum. Steps from zero
        then end at the solution with the least penalty."""
        units, held, strengths = self.units[:, None], self.held[:, None], strengths[None, :, None]
        if self.is_wide:
            size = (self.weights * xp.diagonal(images, axis1=1, axis2=2)).sum(axis=1)[:, None, None]
            last = np.arange(images.shape[2])[None, None] == images.shape[1]
            damped = strengths + xp.where(strengths > 0, 0, xp.where(size > 0, damping * size, 1))
            diagonal, held = xp.where(last, 0, damped), last & held[..., -1:]
        else:
            least = xp.where((units > 0) & ~held, units, np.inf).min(axis=2, keepdims=True)
            diagonal = (strengths + xp.where(strengths > 0, 0, damping / least)) * units + 1e-14
        if self.family != "softmax":
            return xp.where(held, 1, diagonal)[:, :, None]
        return xp.where(held[:, :, None] | self.absent[:, None, :, None], 1, diagonal[:, :, None])

    def step(
        self, images: AnyArray, diagonal: AnyArray, bend: AnyArray, equations: AnyArray
    ) -> AnyArray:
        """The change of the iterate that would make `equations` zero, if they were linear."""
        (folds, count, _, size), tied = equations.shape, bend.shape[2]
        bend, images = bend * self.weights[:, None, None, None], images[:, None, None, None]
        if self.is_wide:
            rows = bend[..., None] * images
            total = (rows * self.Z[:, None, None, None, :, -1:]).sum(axis=4, keepdims=True)
            parts = xp.concatenate([rows, total], axis=4)
        else:
            parts = matmul(bend[..., None, :] * images.mT, images)
        if tied > 1:  # No softmax curves along a shift of all classes, so hold their sum.
            present = ~self.absent[:, None, :, None] & ~self.absent[:, None, None, :]
            corner = np.diag(np.arange(size) == size - 1)[None, None, None, None]
            parts = xp.where(present[..., None, None] & corner, parts + 1e-2, parts)
        matrix = parts.swapaxes(3, 4).reshape(folds, -1, tied * size, tied * size)
        matrix = xp.broadcast_to(matrix, (folds, count, *matrix.shape[2:]))
        matrix = add_diagonal(matrix, diagonal.reshape(folds, count, -1))
        change = solve(matrix, equations.reshape(folds, count, -1, tied * size).mT)
        return self.lifted(-change.mT.reshape(equations.shape))

    def objective(
        self, x: AnyArray, strengths: AnyArray, terms: Terms
    ) -> tuple[AnyArray, AnyArray]:
        """With the loss in it."""
        loss = _times(terms.loss, self.weights[..., None])[..., 0]
        squares = self._tied(_times(x[..., : self.Z.shape[2]] ** 2, self.units[..., None])[..., 0])
        return loss + strengths[None, :, None] / 2 * squares, loss

    def measure(
        self, x: AnyArray, strengths: AnyArray, terms: Terms, gradient: AnyArray
    ) -> Measure:
        """The certificate, for a penalty that is all the curvature that is known."""
        u, (objective, loss) = x[..., : self.Z.shape[2]], self.objective(x, strengths, terms)
        l2 = strengths[None, :, None, None] * self.units[:, None, None]
        squares = 2 * loss
        if self.family != "squared":
            squares = _times(terms.slope**2, self.weights[..., None]).mean(axis=2)
        spread, curvature = xp.sqrt(squares), xp.where(loss > 0, squares / (2 * loss), 1)
        size = xp.sqrt(self._tied((u * u).sum(axis=3)))
        slope, tiny = abs(gradient), np.finfo(u.dtype).tiny
        largest = slope.reshape(*loss.shape, -1).max(axis=3)
        stationarity = largest / (certificate.yardstick(spread, curvature, size) + tiny)
        slope = xp.maximum(slope - 32 * epsilon() * (spread + curvature * size)[..., None], 0)
        floor = xp.where(self.units[:, None, None] > 0, l2, 1e-2 * curvature[..., None])
        gain = self._tied(xp.where(slope > 0, slope**2 / floor, 0).sum(axis=3)) / 2
        gap = divide(gain, objective) / certificate.GAP_PER_TOL
        return Measure(objective, curvature, xp.maximum(stationarity, gap))


def _times(vectors: AnyArray, matrices: AnyArray) -> AnyArray:
    """(folds, candidates, outputs, a) by (folds, a, b)."""
    flat = vectors.reshape(len(vectors), -1, vectors.shape[3])
    return matmul(flat, matrices).reshape(*vectors.shape[:3], -1)


class Iterate(NamedTuple):
    x: AnyArray
    measure: Measure
    steps: AnyArray  # like the measure's fields


class _State(NamedTuple):
    best: Iterate
    equations: AnyArray  # there
    bend: AnyArray
    length: AnyArray  # of the next step
    going: AnyArray


def descend(
    system: System, images: AnyArray, start: AnyArray, strengths: AnyArray, limits: Limits
) -> Iterate:
    """From `start`. A problem that rejects its step tries a shorter one in the next iteration, so
    that there is one loop."""
    quadratic, diagonal = system.family == "squared", system.diagonal(images, strengths)
    most = xp.where(strengths > 0, np.int32(_MOST_STEPS), np.int32(_MOST_UNPENALISED))[
        None, :, None
    ]
    most = _MOST_REFINEMENTS if quadratic else xp.minimum(limits.max_iter, most)

    def iterate(state: _State) -> _State:
        (x, before, steps), equations, bend, length, going = state
        trial = x + length[..., None] * system.step(images, diagonal, bend, equations)
        terms = system.terms(trial)
        gradient = system.gradient(trial, strengths, terms.slope)
        after = system.measure(trial, strengths, terms, gradient)
        there = system.equations(trial, strengths, terms.slope) if system.is_wide else gradient
        # Near the optimum, rounding hides the change in the objective.
        slack = xp.where(after.residual < before.residual, 1 + 1e-9, 1)
        taken = going if quadratic else going & (after.objective <= before.objective * slack)
        steps = steps + going.astype(np.int32)
        if surely(taken):
            x, equations, bend, length = trial, there, terms.bend, xp.ones_like(length)
        else:
            x, equations = (
                xp.where(taken[..., None], *pair) for pair in ((trial, x), (there, equations))
            )
            after = Measure(*(xp.where(taken, *pair) for pair in zip(after, before, strict=True)))
            bend = bend if quadratic else xp.where(taken[..., None, None], terms.bend, bend)
            length = xp.where(taken, 1, length / 4)
        going = going & (after.residual > limits.tol / 10) & (steps < most)
        return _State(Iterate(x, after, steps), equations, bend, length, going)

    terms = system.terms(start)
    shape = terms.loss.shape[:3]
    unknown, ones = np.full(shape, np.inf, start.dtype), np.ones(shape, start.dtype)
    objective = unknown if quadratic else system.objective(start, strengths, terms)[0]
    first = Iterate(start, Measure(objective, ones, unknown), np.zeros(shape, np.int32))
    equations = system.equations(start, strengths, terms.slope)
    state = _State(first, equations, terms.bend, ones, ones > 0)
    return loop.repeat(lambda state: state.going.any(), iterate, state).best


def is_nearly_singular(system: System, x: AnyArray, strengths: AnyArray) -> AnyArray:
    """(folds, candidates): whether the columns nearly depend on each other or, at a strength of
    zero, the loss is nearly flat along some direction. One solve for any vector shows that."""
    images, bend = system.images(), system.terms(x).bend
    bend = xp.where(
        strengths[None, :, None, None, None] > 0, system.terms(system.null()).bend, bend
    )
    probe = xp.broadcast_to(
        np.sin(np.arange(1.0, x[0, 0].size + 1) ** 2).reshape(x.shape[2:]), x.shape
    )
    return (
        abs(system.step(images, system.diagonal(images, strengths), bend, probe)).max(axis=(2, 3))
        > 1e7
    )


def _start(system: System, images: AnyArray, u: AnyArray, strength: AnyArray) -> AnyArray:
    """The iterate for slopes u, if that beats the null model."""
    null = system.null()
    x = xp.where(system.held[:, None, None] | system.absent[:, None, :, None], 0, u)
    if system.is_wide:  # They may lie outside the span of the rows, so take a step into it.
        _, slope, bend = system.terms(x)
        back = _times(null[..., : u.shape[3]] - x, system.Z.mT)
        tied = back.reshape(*back.shape[:2], 1, bend.shape[3], -1)
        slope = slope + (bend * tied).sum(axis=3)
        equations = system.equations(null, strength, slope)
        x = null + system.step(images, system.diagonal(images, strength), bend, equations)
    before, after = (system.objective(at, strength, system.terms(at))[0] for at in (null, x))
    # With no penalty, nothing would take away its part along dependent columns.
    return xp.where(((after < before) & (strength[0] > 0))[..., None], x, null)


def along(
    system: System, strengths: AnyArray, size: int, limits: Limits, u: AnyArray | None
) -> Iterate:
    """For `strengths` that fall, `size` at a time. Each starts on the line through the last two
    solutions, over the logarithm of the strength, and the first from any slopes u."""
    images = system.images()
    null = system.null() if u is None else _start(system, images, u, strengths[:1])
    if size == len(strengths):
        return descend(system, images, xp.repeat(null, size, axis=1), strengths, limits)

    def one_chunk(known: tuple[AnyArray, AnyArray], chunk: AnyArray) -> tuple[tuple, Iterate]:
        (x, before), logs = known, xp.log(chunk + 1e-30)
        reach = divide(logs - before[1], before[1] - before[0])
        reach = xp.where(reach <= 2 * size, reach, 0)[None, :, None, None]
        end = descend(system, images, x[:, 1:] + reach * (x[:, 1:] - x[:, :1]), chunk, limits)
        # What failed may have gone anywhere.
        sound = xp.where((end.measure.residual <= limits.tol)[..., None], end.x, null)
        known = xp.concatenate([x, sound], axis=1)[:, -2:], xp.concatenate([before, logs])[-2:]
        return known, _swapped(end)

    first = xp.repeat(null, 2, axis=1), xp.log(xp.repeat(strengths[:1], 2) + 1e-30)
    ends = loop.scan(one_chunk, first, loop.in_chunks(strengths, size))[1]
    return _swapped(loop.unchunk(ends, len(strengths)))


def _swapped(end: Iterate) -> Iterate:
    return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), end)
