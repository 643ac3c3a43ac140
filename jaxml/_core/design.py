"""The design operator: the only code that touches the storage of X."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._core import blocks
from jaxml._core.arrays import gather
from jaxml._core.linalg import einsum
from jaxml._core.pytree import evolve, frozen, static

State = TypeVar("State")
_GATHERED_CELLS = 1 << 22


@frozen
class Block:
    """Consecutive rows of a design. Problems are rows of W and R: XLA copies X to form X.T @ R."""

    values: Array  # (b, p)
    start: Array
    fresh: Array  # (b,) False on the rows that the last block shares with the one before it

    def take(self, array: Array) -> Array:
        """This block's part of an array whose last axis runs over all rows."""
        return lax.dynamic_slice_in_dim(array, self.start, len(self.fresh), axis=-1)

    def weights(self, weights: Array) -> Array:
        """`take`, with every row counted in one block only."""
        part = self.take(weights)
        return jnp.where(jnp.broadcast_to(self.fresh, part.shape), part, 0)

    def times(self, W: Array) -> Array:
        """W @ X.T: (..., p) to (..., b)."""
        flat = einsum("kp,bp->kb", W.reshape(-1, W.shape[-1]), self.values)
        return flat.reshape(*W.shape[:-1], -1)

    def combine(self, R: Array) -> Array:
        """R @ X: (..., b) to (..., p)."""
        flat = einsum("kb,bp->kp", R.reshape(-1, R.shape[-1]), self.values)
        return flat.reshape(*R.shape[:-1], -1)


@frozen
class Dense:
    """The matrix (X - origin) * gain.

    `origin` lies among the data and `gain` is a power of two, so that neither a large offset nor
    an extreme unit costs precision. A fit undoes both.
    """

    values: Array  # (n, p) that matrix or, if there is a `shift`, X as the user stored it
    shift: Array | None  # (p,) to subtract from each block of `values`, before the gain
    gain: Array  # (p,)
    origin: Array  # (2, p) a high and a low part, whose sum holds a float64 offset
    names: tuple[str, ...] | None = static(default=None)

    @classmethod
    def of(cls, values: Array) -> "Dense":
        """Values that are already centred and scaled."""
        p = values.shape[1]
        return cls(values, None, jnp.ones(p, values.dtype), jnp.zeros((2, p), values.dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def take(self, index: Array) -> "Dense":
        """Some rows, as a design."""
        return evolve(self, values=gather(self.values, index))

    def frame(self) -> "Dense":
        """The origin and gain, without any rows."""
        return evolve(self, values=np.zeros((0, self.shape[1]), self.gain.dtype), shift=None)

    def holding(self, X: Array) -> "Dense":
        """New rows, in the user's units, about the same origin."""
        return evolve(self, values=X, shift=self.origin.sum(axis=0))

    def about(self, origin: Array) -> "Dense":
        """The same rows about another origin, with no gain."""
        values, shift = self.columns() / self.gain[None], (origin - self.origin).sum(axis=0)
        return Dense(values, shift, jnp.ones_like(shift), origin, self.names)

    def _widen(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        if self.shift is None:
            return values
        shift, gain = self.shift[None, columns], self.gain[None, columns]
        return (values.astype(shift.dtype) - shift) * gain

    def rows(self, index: Array) -> Array:
        """(len(index), p)."""
        return self._widen(gather(self.values, index))

    def columns(self, index: Array | slice = slice(None)) -> Array:
        """(n, len(index))."""
        return self._widen(self.values[:, index], index)

    def reduce(self, step: Callable[[State, Block], State], state: State, width: int) -> State:
        """Fold `step` over row blocks. `width` is the size of its temporaries for each row."""
        n, p = self.shape
        size = blocks.rows(n, max(width, p))
        if self.shift is None and blocks.rows(n, width) == n:  # One block needs no copy.
            size = n

        @jax.checkpoint  # A derivative recomputes each block rather than storing them all.
        def visit(number: Any, state: State) -> State:
            start = jnp.minimum(number * size, n - size)
            values = self._widen(lax.dynamic_slice_in_dim(self.values, start, size))
            return step(state, Block(values, start, start + jnp.arange(size) >= number * size))

        return (
            visit(0, state) if size == n else lax.fori_loop(0, blocks.count(n, size), visit, state)
        )

    def times(self, W: Array, index: Array | None = None) -> Array:
        """W @ X[index].T: (k, p) to (k, len(index)). All rows by default."""
        n, p = self.shape
        if index is None and self.shift is None:
            return einsum("kp,bp->kb", W, self.values)
        index = jnp.arange(n) if index is None else index
        size = blocks.even(len(index), max(_GATHERED_CELLS // p, 1))
        padded = jnp.pad(index, (0, -len(index) % size)).reshape(-1, size)
        products = lax.map(lambda rows: einsum("kp,bp->kb", W, self.rows(rows)), padded)
        return products.swapaxes(0, 1).reshape(len(W), -1)[:, : len(index)]


Design = Dense
