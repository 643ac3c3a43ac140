"""The design operators for sparse X. Centring and scaling stay implicit."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._operators.design import Block, Dense, Design, Merge, State
from jaxml._operators.segments import Segments, orientations, product
from jaxml._runtime import AnyArray, blocks, either, float_dtype, gather, loop, readable, xp
from jaxml._runtime.linalg import einsum, matmul
from jaxml._runtime.primitives import pick
from jaxml._runtime.pytree import evolve, frozen


@frozen
class _AllRows(Block):
    X: "Operator"

    def _times(self, W: Array) -> Array:
        return self.X.times(W)

    def _combine(self, R: Array) -> Array:
        return self.X.backward(R.T).T


class Operator(Design):
    """A design that is multiplied whole, with the problems along the last axis."""

    names: None = None
    sparse: ClassVar[bool] = True

    @abc.abstractmethod
    def forward(self, W: Array) -> Array:
        """X @ W."""

    @abc.abstractmethod
    def backward(self, R: Array) -> Array:
        """X.T @ R."""

    def times(self, W: Array, index: Array | None = None) -> Array:
        products = self.forward(W.T)
        return (products if index is None else pick(products, index)).T

    def columns(self, index: Array | slice = slice(None)) -> Array:
        numbers = jnp.arange(self.shape[1])
        chosen = numbers[:, None] == numbers[None, index]
        return self.forward(chosen.astype(self.gain.dtype))

    def reduce(
        self, step: Callable[[State, Block], State], state: State, width: int, merge: Merge = "sum"
    ) -> State:
        return step(state, _AllRows(None, jnp.int32(0), jnp.ones(self.shape[0], bool), self))

    def _slice(self, start: Array, size: int) -> Array:
        return self.rows(start + jnp.arange(size))

    def subset(self, index: Array) -> Design:
        return _Subset(self, index, *plain_frame(len(index)))


def plain_frame(p: int) -> tuple[AnyArray, AnyArray]:
    """The gain and origin that change nothing."""
    return np.ones(p, float_dtype()), np.zeros((2, p), float_dtype())


@frozen
class Sparse(Operator):
    """Only a column with no zero in it can be stored about its origin. Fitting gives the others an
    origin of zero, and predicting makes up for the rest with `shift`."""

    by_row: Segments
    by_column: Segments
    shift: Array | None  # (p,) what `forward` still has to subtract
    gain: Array
    origin: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.by_row.size, self.by_column.size

    @property
    def cells(self) -> float:
        return 4 * self.by_row.values.size + sum(self.shape)  # Gathering is slow.

    def map(self, function: Callable[[Array], Array]) -> "Sparse":
        """A function of each stored value, which must keep zero at zero."""
        rows, columns = (evolve(m, values=function(m.values)) for m in self._both)
        return evolve(self, by_row=rows, by_column=columns)

    def scaled(self, rows: Array, columns: Array) -> "Sparse":
        by_row, by_column = self.by_row.scaled(rows, columns), self.by_column.scaled(columns, rows)
        return evolve(self, by_row=by_row, by_column=by_column)

    def dot(self, vector: Array, function: Callable[[Array], Array]) -> Array:
        """X @ function(vector), for a function of each entry."""
        return self.forward(function(vector)[:, None])[:, 0]

    def subset(self, index: Array) -> Design:
        # Under a trace, it is not known how many values these columns hold.
        return either(Sparse._sliced, Operator.subset)(self, index)

    def _sliced(self, index: Array) -> Design:
        chosen = self.by_column.as_scipy(self.shape[0], np.asarray(index)).T
        return Sparse(*orientations(chosen, coarse=True), None, *plain_frame(len(index)))

    @property
    def _both(self) -> tuple[Segments, Segments]:
        return self.by_row, self.by_column

    def forward(self, W: Array) -> Array:
        products = product(*self._both, W)
        return products if self.shift is None else products - einsum("p,pk->k", self.shift, W)[None]

    def backward(self, R: Array) -> Array:
        return product(self.by_column, self.by_row, R)

    def rows(self, index: Array) -> Array:
        """A dense block, which only a narrow X is asked for."""
        matrix, p = self.by_row, self.shape[1]
        if isinstance(matrix.values, np.ndarray) and isinstance(index, np.ndarray):
            return matrix.as_scipy(p, index).toarray()
        most = blocks.count(p, matrix.values.shape[1])
        places = gather(matrix.pointers, index)[:, None] + jnp.arange(most, dtype=jnp.int32)[None]
        in_row = places < gather(matrix.pointers, index + 1)[:, None]
        values = jnp.where(in_row[..., None], gather(matrix.values, places), 0)
        cells = jnp.arange(len(index))[:, None, None], gather(matrix.indices, places)
        return jnp.zeros((len(index), p), values.dtype).at[cells].add(values)

    def moments(self, weights: Array, centre: Array) -> tuple[Array, Array]:
        return moments_of(self, self.map(jnp.square), weights, centre)


def moments_of(
    X: Operator, squares: Operator, weights: Array, centre: Array
) -> tuple[Array, Array]:
    mean, square = X.backward(weights.T).T, squares.backward(weights.T).T
    # A column that has zeros cancels this far only if it is constant on these rows.
    variance = square - mean**2
    constant = variance < 64 * np.finfo(mean.dtype).eps * square
    return mean - centre, xp.where(constant, 0, variance)


@frozen
class ByFold(Operator):
    """One matrix, whose rows and columns each fold scales in its own way. The columns of a product
    belong to the folds in turn, equally many to each."""

    X: Any
    by_row: Array  # (n, folds)
    by_column: Array  # (p, folds)
    gain: Array
    origin: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.X.shape

    def forward(self, W: Array) -> Array:
        return _scaled(self.X.forward(_scaled(W, self.by_column)), self.by_row)

    def backward(self, R: Array) -> Array:
        return _scaled(self.X.backward(_scaled(R, self.by_row)), self.by_column)

    def of_fold(self, number: Array) -> "ByFold":
        by_row, by_column = loop.take((self.by_row, self.by_column), np.s_[:, number, None])
        return evolve(self, by_row=by_row, by_column=by_column)

    def subset(self, index: Array) -> "ByFold":
        by_column = loop.take(self.by_column, index)
        return ByFold(self.X.subset(index), self.by_row, by_column, *plain_frame(len(index)))

    def rows(self, index: Array) -> Array:
        """Of a single fold."""
        by_column = self.by_column.reshape(1, len(self.gain))
        return self.X.rows(index) * gather(self.by_row, index) * by_column

    def moments(self, weights: Array, centre: Array) -> tuple[Array, Array]:
        squares = evolve(
            self, X=self.X.map(jnp.square), by_row=self.by_row**2, by_column=self.by_column**2
        )
        return moments_of(self, squares, weights, centre)


def _scaled(columns: Array, factors: Array) -> Array:
    return (columns.reshape(*factors.shape, -1) * factors[..., None]).reshape(columns.shape)


@frozen
class Joined(Operator):
    """Sparse and dense columns, side by side."""

    parts: tuple[Operator | Dense, ...]
    gain: Array
    origin: Array

    @classmethod
    def of(cls, parts: Sequence[Any]) -> "Joined":
        gains, origins = [X.gain for X in parts], [X.origin for X in parts]
        return cls(tuple(parts), xp.concatenate(gains), xp.concatenate(origins, axis=1))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[0].shape[0], len(self.gain)

    @property
    def on_host(self) -> bool:
        return all(X.on_host if X.sparse else not X.sharded for X in self.parts)

    def for_device(self) -> "Joined":
        return evolve(self, parts=tuple(X.for_device() for X in self.parts))

    def beside(self, array: AnyArray, axis: int) -> zip:
        """Each part with its piece of an array that has an axis of columns."""
        ends = np.cumsum([part.shape[1] for part in self.parts])
        return zip(self.parts, xp.split(readable(array), ends[:-1], axis), strict=True)

    def forward(self, W: Array) -> Array:
        products = [
            matmul(X.columns(), piece) if isinstance(X, Dense) else X.forward(piece)
            for X, piece in self.beside(W, 0)
        ]
        return sum(products[1:], products[0])

    def backward(self, R: Array) -> Array:
        return jnp.vstack(
            [
                matmul(R.T, X.columns()).T if isinstance(X, Dense) else X.backward(R)
                for X in self.parts
            ]
        )

    def rows(self, index: Array) -> Array:
        return jnp.hstack([X.rows(index) for X in self.parts])

    def moments(self, weights: Array, centre: Array) -> tuple[Array, Array]:
        centres = self.beside(jnp.broadcast_to(centre, (len(weights), self.shape[1])), 1)
        means, variances = zip(*(X.moments(weights, piece) for X, piece in centres), strict=True)
        return jnp.hstack(means), jnp.hstack(variances)


@frozen
class _Subset(Operator):
    """Some columns. Products cost as much as before, but the coefficients are fewer."""

    X: Operator
    index: Array
    gain: Array
    origin: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.X.shape[0], len(self.index)

    def forward(self, W: Array) -> Array:
        blank = jnp.zeros((self.X.shape[1], W.shape[1]), W.dtype)
        return self.X.forward(blank.at[self.index].set(W, unique_indices=True))

    def backward(self, R: Array) -> Array:
        return gather(self.X.backward(R), self.index)

    def rows(self, index: Array) -> Array:
        return self.X.rows(index)[:, self.index]

    def moments(self, weights: Array, centre: Array) -> tuple[Array, Array]:
        mean, variance = self.X.moments(weights, jnp.zeros_like(centre[:, :1]))
        return mean[:, self.index] - centre, variance[:, self.index]
