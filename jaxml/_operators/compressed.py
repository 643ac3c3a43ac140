"""The design operator for concrete sparse rows that a fit is applied to.

One product by SciPy costs less than storing the rows for XLA. It compiles nothing, and takes no
longer for more columns.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from jaxml._operators.segments import orientations, sums_between
from jaxml._operators.sparse import Operator, Sparse, moments_of, plain_frame
from jaxml._runtime import AnyArray, as_float, float_dtype
from jaxml._runtime.pytree import evolve, frozen, static

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@frozen
class Compressed(Operator):
    """CSR on the host, with no gain. No index is repeated within a row."""

    values: AnyArray
    indices: AnyArray
    pointers: AnyArray
    width: int = static()
    shift: AnyArray | None = None  # (p,) what `forward` still has to subtract
    on_host: ClassVar[bool] = True

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.pointers) - 1, self.width

    @property
    def gain(self) -> AnyArray:  # type: ignore[override]
        return plain_frame(self.width)[0]

    @property
    def origin(self) -> AnyArray:  # type: ignore[override]
        return plain_frame(self.width)[1]

    def for_device(self) -> Sparse:
        return Sparse(*orientations(self.as_scipy()), self.shift, *plain_frame(self.width))

    def as_scipy(self) -> "csr_array":
        """A copy in JAX's precision, with no stored zeros."""
        import scipy.sparse

        parts = self.values.astype(float_dtype()), self.indices.copy(), self.pointers.copy()
        matrix = scipy.sparse.csr_array(parts, self.shape)
        if not matrix.data.all():
            matrix.eliminate_zeros()
        return matrix

    def map(self, function: Callable[[AnyArray], AnyArray]) -> "Compressed":
        """A function of each stored value, which must keep zero at zero."""
        return evolve(self, values=function(self.values))

    def scaled(self, rows: AnyArray, columns: AnyArray) -> "Compressed":
        factors = rows.repeat(self.pointers[1:] - self.pointers[:-1]) * columns.take(self.indices)
        return evolve(self, values=self.values * factors)

    def dot(self, vector: AnyArray, function: Callable[[AnyArray], AnyArray]) -> AnyArray:
        """X @ function(vector), for a function of each entry."""
        return sums_between(self.values * function(vector.take(self.indices)), self.pointers)

    def _wide(self) -> "csr_array":
        """In float64, as SciPy adds up the values one by one."""
        import scipy.sparse

        parts = self.values.astype(float, copy=False), self.indices, self.pointers
        return scipy.sparse.csr_array(parts, self.shape)

    def forward(self, W: AnyArray) -> AnyArray:
        if len(self.values) < self.width:  # Leave the rest of W untouched.
            products = sums_between(self.values[:, None] * W[self.indices], self.pointers)
        else:
            products = self._wide() @ W
        return as_float(products if self.shift is None else products - self.shift @ W.astype(float))

    def backward(self, R: AnyArray) -> AnyArray:
        return as_float(self._wide().T @ R)

    def rows(self, index: AnyArray) -> AnyArray:
        return self.as_scipy()[index].toarray()

    def moments(self, weights: AnyArray, centre: AnyArray) -> tuple[AnyArray, AnyArray]:
        return moments_of(self, self.map(np.square), weights, centre)
