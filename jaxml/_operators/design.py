"""The design operator: the only code that touches the storage of X."""

import abc
import math
from collections.abc import Callable, Hashable
from typing import ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._runtime import AnyArray, blocks, inlined, xp
from jaxml._runtime.arrays import is_symbolic
from jaxml._runtime.linalg import einsum
from jaxml._runtime.primitives import inner, pick, row_sums
from jaxml._runtime.pytree import evolve, frozen, static

Names = tuple[Hashable, ...]
State = TypeVar("State")
Merge = str | tuple[str, ...]
_GATHERED_CELLS = 1 << 22


@frozen
class Block:
    """Consecutive rows of a design. Problems are rows of W and R: XLA copies X to form X.T @ R."""

    values: AnyArray  # (b, p), or None for an operator that is multiplied whole
    start: Array
    fresh: Array  # (b,) False on the rows that the last block shares with the one before it

    def take(self, array: Array) -> Array:
        """This block's part of an array whose last axis runs over all rows."""
        return lax.dynamic_slice_in_dim(array, self.start, len(self.fresh), axis=-1)

    def put(self, array: Array, part: Array) -> Array:
        """The inverse of `take`."""
        return lax.dynamic_update_slice_in_dim(array, part, self.start, axis=-1)

    def weights(self, weights: Array) -> Array:
        """`take`, with every row counted in one block only."""
        part = self.take(weights)
        return jnp.where(jnp.broadcast_to(self.fresh, part.shape), part, 0)

    def times(self, W: Array) -> Array:
        """W @ X.T: (..., p) to (..., b)."""
        return self._times(W.reshape(-1, W.shape[-1])).reshape(*W.shape[:-1], -1)

    def combine(self, R: Array) -> Array:
        """R @ X: (..., b) to (..., p)."""
        return self._combine(R.reshape(-1, R.shape[-1])).reshape(*R.shape[:-1], -1)

    def _times(self, W: Array) -> Array:
        return einsum("kp,bp->kb", W, self.values)

    def _combine(self, R: Array) -> Array:
        return einsum("kb,bp->kp", R, self.values)


class _Whole(Block):
    """All rows, on the host."""

    def take(self, array: Array) -> Array:
        return array

    def put(self, array: Array, part: Array) -> Array:
        return part

    def weights(self, weights: Array) -> Array:
        return weights


class Design(abc.ABC):
    """The matrix (X - origin) * gain.

    `origin` lies among the data and `gain` is a power of two, so that neither a large offset nor
    an extreme unit costs precision. A fit undoes both.
    """

    gain: Array  # (p,)
    origin: Array  # (2, p) a high and a low part, whose sum holds a float64 offset
    names: Names | None
    sparse: ClassVar[bool] = False
    sharded: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    def on_host(self) -> bool:
        """Whether its values are NumPy's, so that NumPy operands give NumPy results."""
        return False

    @property
    def cells(self) -> float:
        """The values that NumPy would pass over; infinite for a design that it cannot read."""
        return math.inf

    def for_device(self) -> "Design":
        """In a form that a compiled stage takes."""
        return self

    @abc.abstractmethod
    def rows(self, index: AnyArray) -> Array:
        """(len(index), p)."""

    @abc.abstractmethod
    def columns(self, index: Array | slice = slice(None)) -> Array:
        """(n, len(index)). All of them by default."""

    @abc.abstractmethod
    def times(self, W: Array, index: Array | None = None) -> Array:
        """W @ X[index].T: (k, p) to (k, len(index)). All rows by default."""

    @abc.abstractmethod
    def moments(self, weights: Array, centre: Array) -> tuple[Array, Array]:
        """For shares (folds, n): the mean less a `centre` near it, and the variance, (folds, p).

        Unlike `fold_moments`, it has derivatives.
        """

    @abc.abstractmethod
    def reduce(
        self, step: Callable[[State, Block], State], state: State, width: int, merge: Merge = "sum"
    ) -> State:
        """Fold `step` over row blocks, from zeros. `width` is its temporaries' size for each row.

        `merge` says how devices join the state, or each part of it: by "sum", by "max", or as the
        "rows" that each has `put`.
        """

    @abc.abstractmethod
    def _slice(self, start: Array, size: int) -> Array: ...

    def subset(self, index: Array) -> "Design":
        """Some columns, as a design."""
        return Dense.of(self.columns(index))

    def of_fold(self, number: Array) -> "Design":
        """What one fold sees, for a design that differs between them."""
        return self

    def frame(self) -> "Dense":
        """The origin and gain, without any rows."""
        values: AnyArray = np.zeros((0, self.shape[1]), self.gain.dtype)
        return Dense(values, None, self.gain, self.origin, self.names)

    def reduce_dense(self, step: Callable[[State, Block], State], state: State, size: int) -> State:
        """Fold `step` over blocks of `size` rows that have their `values`."""
        n = self.shape[0]

        @jax.checkpoint  # A derivative recomputes each block rather than storing them all.
        def visit(number: int | Array, state: State) -> State:
            start = jnp.minimum(number * size, n - size)
            fresh = start + jnp.arange(size) >= number * size
            return step(state, Block(self._slice(start, size), start, fresh))

        return (
            visit(0, state) if size == n else lax.fori_loop(0, blocks.count(n, size), visit, state)
        )


@frozen
class Dense(Design):
    values: Array  # (n, p) the design or, if there is a `shift`, X as the user stored it
    shift: Array | None  # (p,) to subtract from each block of `values`, before the gain
    gain: Array
    origin: Array
    names: Names | None = static(default=None)
    widens: ClassVar[bool] = True  # a block at a time, so a float64 stage need not cast `values`

    @classmethod
    def of(cls, values: Array) -> "Dense":
        """Values that are already centred and scaled."""
        p = values.shape[1]
        return cls(values, None, xp.ones_like(values, shape=p), xp.zeros_like(values, shape=(2, p)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def on_host(self) -> bool:
        return isinstance(self.values, np.ndarray)

    @property
    def cells(self) -> float:
        return math.inf if self.sharded else self.values.size

    def take(self, index: Array) -> "Dense":
        """Some rows, as a design."""
        return evolve(self, values=pick(self.values, index))

    def about(self, origin: Array) -> "Dense":
        """The same rows about another origin, with no gain."""
        values, shift = self.columns() / self.gain[None], (origin - self.origin).sum(axis=0)
        return Dense(values, shift, xp.ones_like(shift), origin, self.names)

    @property
    def _is_ready(self) -> bool:
        """Whether `values` can be used as they are."""
        return self.shift is None and self.values.dtype == self.gain.dtype

    def _widen(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        if self.shift is None:
            return values if values.dtype == self.gain.dtype else values.astype(self.gain.dtype)
        shift, gain = self.shift[None, columns], self.gain[None, columns]
        return (values.astype(shift.dtype) - shift) * gain

    def rows(self, index: Array) -> Array:
        return (Dense._rows if self.on_host else _compiled_rows)(self, index)

    def _rows(self, index: Array) -> Array:
        return self._widen(pick(self.values, index))

    def columns(self, index: Array | slice = slice(None)) -> Array:
        return self._widen(self.values[:, index], index)

    def reduce(
        self, step: Callable[[State, Block], State], state: State, width: int, merge: Merge = "sum"
    ) -> State:
        n, p = self.shape
        if self.on_host:
            start: AnyArray = np.int32(0)
            return step(state, _Whole(self.columns(), start, xp.ones(n, bool)))
        whole = self._is_ready and blocks.at_once(n, width)  # One block needs no copy.
        return self.reduce_dense(step, state, n if whole else blocks.rows(n, max(width, p)))

    def _slice(self, start: Array, size: int) -> Array:
        return self._widen(lax.dynamic_slice_in_dim(self.values, start, size))

    def moments(self, weights: Array, centre: Array) -> tuple[Array, Array]:
        def add(totals: Array, block: Block) -> Array:
            # The clip keeps a row of weight zero from overflowing.
            offsets = (block.values[None] - centre[:, None]).clip(-1e18, 1e18)
            shares = block.weights(weights)
            return totals + xp.asarray([row_sums(shares, offsets), row_sums(shares, offsets**2)])

        zeros = xp.zeros_like(centre, shape=(2, *centre.shape))
        mean, square = self.reduce(add, zeros, centre.size)
        return mean, square - mean**2

    def times(self, W: Array, index: Array | None = None) -> Array:
        n, p = self.shape
        if self.on_host or (index is None and (self._is_ready or is_symbolic(n))):
            return inner(W, self._widen(self.values) if index is None else self.rows(index))
        index = jnp.arange(n) if index is None else index
        size = blocks.even(len(index), max(_GATHERED_CELLS // p, 1))
        padded = jnp.pad(index, (0, -len(index) % size)).reshape(-1, size)
        products = lax.map(lambda rows: einsum("kp,bp->kb", W, self.rows(rows)), padded)
        return products.swapaxes(0, 1).reshape(len(W), -1)[:, : len(index)]


_compiled_rows = inlined(Dense._rows)
