"""The fits of a linear model, as a study scores and extracts them."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._core import loop
from jaxml._core.arrays import AnyArray, gather, is_traced, readable
from jaxml._core.closures import Aside
from jaxml._core.data import Data
from jaxml._core.kernels import kernel
from jaxml._core.linalg import einsum
from jaxml._core.pytree import evolve, frozen, static
from jaxml._core.status import Status
from jaxml._model import Readout
from jaxml.linear._factors import Factors
from jaxml.linear._fit import LinearFit, Settings
from jaxml.linear._narrowing import marked
from jaxml.linear._solutions import Solutions


def _chosen(array: AnyArray, choices: AnyArray) -> AnyArray:
    """array[choices[..., k], k] for an array (candidates, outputs, ...)."""
    if choices.shape[-1] == 1:
        return array[choices[..., 0]]
    outputs = np.minimum(np.arange(choices.shape[-1]), array.shape[1] - 1)
    return array[choices, np.broadcast_to(outputs, choices.shape)]


@kernel
def _multiply_out(factors: Factors, fit: int, choice: Array) -> tuple[Array, Array]:
    """One fit's slopes, and their product with the centre."""
    weights = _chosen(factors.gains[fit], choice) * factors.projections[fit]
    slopes = einsum("tr,pr->tp", weights, factors.basis[fit])
    return slopes, einsum("tp,p->t", slopes, factors.centre[fit])


@frozen
class LinearBatch:
    solutions: Solutions
    settings: Settings  # with the strength and the ratio of every candidate
    readout: Aside[Readout] = static()
    flat: bool = static()  # there is one output, and it has no axis

    @property
    def status(self) -> AnyArray:
        return self.solutions.status

    def scorer(self, data: Data, fit: Array, rows: Array) -> Callable[[Array], Array]:
        slopes, levels = self.solutions.slopes, gather(self.solutions.level, fit)
        if isinstance(slopes, Factors):
            own = loop.take(slopes, fit)
            rotated, gains, projections = own.rotated(data.X, rows), own.gains, own.projections.T

        def scores(choices: Array) -> Array:
            if not isinstance(slopes, Factors):
                weights = _chosen(gather(slopes, fit), choices)
                products = data.X.times(weights.reshape(-1, weights.shape[-1]), rows)
                products = products.reshape(*weights.shape[:2], -1).mT
            elif choices.shape[1] == gains.shape[1] == 1:
                products = einsum(
                    "cmr,rt->cmt", rotated[None] * _chosen(gains, choices), projections
                )
            else:
                weights = _chosen(gains, choices).mT * projections[None]
                products = einsum("mr,crt->cmt", rotated, weights)
            values = products + _chosen(levels, choices)[:, None]
            return values[..., 0] if self.flat else values

        return scores

    def squared_errors(self, data: Data, fit: Array, rows: Array, weights: Array) -> Array | None:
        """Each candidate's mean squared error, if that is cheaper than its scores."""
        slopes = self.solutions.slopes
        if not isinstance(slopes, Factors) or slopes.gains.shape[2] > 1:
            return None
        (_, count, _, rank), shape = slopes.gains.shape, (len(rows), data.y.shape[1])
        if (count - 3) * math.prod(shape) < rank * sum(shape):
            return None
        own, targets = loop.take(slopes, fit), gather(data.y, rows) - self.solutions.level[fit, :1]
        return own.squared_errors(own.rotated(data.X, rows), targets, weights / weights.sum())

    def completed(self, data: Data, scores: Array) -> Array:
        """Leave-one-out `scores` (candidates, n, outputs), shaped as `scorer`'s are. Leaving out a
        row of weight zero changes nothing, so it gets the score of the fit on all rows."""
        scores = scores[..., 0] if self.flat else scores
        needed = is_traced(data.weights) or not data.weights.all()
        return _fill_in(self, data, scores) if needed else scores

    def extract(self, data: Data, fit: int, choice: AnyArray) -> LinearFit:
        found, settings, choice, origin, gain, y_offset = readable(
            (self.solutions, self.settings, choice, data.X.origin, data.X.gain, data.y_offset)
        )
        level = _chosen(found.level[fit], choice) + y_offset
        if isinstance(found.slopes, Factors):
            slopes, at_centre = readable(_multiply_out(self.solutions.slopes, fit, choice))
            level = level - at_centre
        else:
            slopes = _chosen(found.slopes[fit], choice)
        coef = (slopes * gain[None]).T
        settings = evolve(settings, class_weight=marked(settings.class_weight, data, slopes, coef))
        intercept = level - (origin[:, :, None] * coef[None]).sum(axis=(0, 1))
        if self.flat:
            coef, intercept, level = coef[:, 0], intercept[0], level[0]
        status, residual, iterations = (
            array[fit][choice].max() for array in (found.status, found.residual, found.iterations)
        )
        strength, ratio = (
            _chosen(a, choice).squeeze() for a in (settings.strength, settings.l1_ratio)
        )
        return LinearFit(
            coef, intercept, Status(status), iterations, residual, origin, level,
            evolve(settings, strength=strength, l1_ratio=ratio), self.readout.value, data.X.names,
        )  # fmt: skip


@kernel
def _fill_in(batch: LinearBatch, data: Data, scores: Array) -> Array:
    rows, choices = jnp.arange(len(data.y)), jnp.arange(len(scores))[:, None]
    weighed = (data.weights > 0).reshape(1, -1, *[1] * (scores.ndim - 2))
    return jnp.where(weighed, scores, batch.scorer(data, jnp.int32(0), rows)(choices))
