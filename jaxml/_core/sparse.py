"""The design operator for sparse X. Centring and scaling stay implicit."""

from collections.abc import Callable
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxml._core import csr
from jaxml._core.arrays import gather
from jaxml._core.design import Block, Design, State
from jaxml._core.linalg import einsum
from jaxml._core.pytree import frozen, static


@frozen
class _AllRows(Block):
    X: "Sparse"

    def _times(self, W: Array) -> Array:
        return self.X.times(W)

    def _combine(self, R: Array) -> Array:
        return csr.product(R, self.X.by_column, self.X.by_row)


@frozen
class Sparse(Design):
    """Only a column with no zero in it can be stored about its origin. Fitting gives the others an
    origin of zero, and predicting makes up for the rest with `shift`."""

    by_row: csr.Rows
    by_column: csr.Rows
    shift: Array | None  # (p,) what `times` still has to subtract
    gain: Array
    origin: Array
    names: None = static(default=None)
    sparse: ClassVar[bool] = True

    @property
    def shape(self) -> tuple[int, ...]:
        return self.by_row.size, self.by_column.size

    def rows(self, index: Array) -> Array:
        """A dense block, which only a narrow X is asked for."""
        (values, indices, pointers), p = self.by_row, self.shape[1]
        places = gather(pointers, index)[:, None] + jnp.arange(p)[None]
        columns = jnp.where(
            places < gather(pointers, index + 1)[:, None], gather(indices, places), p
        )
        blank = jnp.zeros(places.shape, values.dtype)
        return blank.at[jnp.arange(len(index))[:, None], columns].set(
            gather(values, places), mode="drop"
        )

    def _slice(self, start: Array, size: int) -> Array:
        return self.rows(start + jnp.arange(size))

    def columns(self, index: Array) -> Array:
        chosen = index[:, None] == jnp.arange(self.shape[1])[None]
        return self.times(chosen.astype(self.gain.dtype)).T

    def reduce(self, step: Callable[[State, Block], State], state: State, width: int) -> State:
        return step(state, _AllRows(None, jnp.int32(0), jnp.ones(self.shape[0], bool), self))

    def times(self, W: Array, index: Array | None = None) -> Array:
        products = csr.product(W, self.by_row, self.by_column)
        if self.shift is not None:
            products -= einsum("kp,p->k", W, self.shift)[:, None]
        return products if index is None else products[:, index]

    def moments(self, weights: Array, centre: Array) -> tuple[Array, Array]:
        squared = (m._replace(values=m.values**2) for m in (self.by_column, self.by_row))
        mean, square = (
            csr.product(weights, self.by_column, self.by_row),
            csr.product(weights, *squared),
        )
        # A column that has zeros cancels this far only if it is constant on these rows.
        variance = square - mean**2
        return mean - centre, jnp.where(
            variance < 64 * jnp.finfo(mean.dtype).eps * square, 0, variance
        )
