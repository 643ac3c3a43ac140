"""The design operator for X whose rows are divided among devices.

Each device works on its own rows, and only the results are added up. Vectors with an entry for each
row, such as y and the weights, are whole on every device.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import AbstractMesh, PartitionSpec

from jaxml._operators.design import Block, Dense, Design, Merge, State
from jaxml._runtime import gather, meshes
from jaxml._runtime.pytree import evolve, frozen, static

Result = TypeVar("Result")


def dense(values: Array, *rest: Any) -> Dense:
    """`Dense(values, ...)`, or `Sharded` if the rows are."""
    if (placement := meshes.row_axes(values)) is None:
        return Dense(values, *rest)
    mesh, axes = placement
    return Sharded(values, *rest, mesh=mesh, axes=axes)


@frozen
class Sharded(Dense):
    mesh: AbstractMesh = static(kw_only=True)
    axes: tuple[str, ...] = static(kw_only=True)
    sharded: ClassVar[bool] = True

    @property
    def devices(self) -> int:
        return math.prod(self.mesh.shape[axis] for axis in self.axes)

    def locally(
        self, function: Callable[[Dense, Array], Result], divided: bool | tuple[bool, ...] = False
    ) -> Result:
        """`function(its rows, the number of the first)` on each device. Its results must be the
        same on all, except those that are `divided`, which are joined along their first axis."""
        by_row = PartitionSpec(self.axes)

        def run(values: Array) -> Result:
            shard = Dense(values, self.shift, self.gain, self.origin)
            return function(shard, lax.axis_index(self.axes) * len(values))

        specs = jax.tree.map(lambda flag: by_row if flag else PartitionSpec(), divided)
        return jax.shard_map(
            run, mesh=self.mesh, in_specs=by_row, out_specs=specs, check_vma=False
        )(self.values)

    def _pick(self, rows: Callable[[Array], Array], index: Array, first: Array) -> Array:
        """`rows(index)` for a function of this device's row numbers."""
        first = first.astype(index.dtype)
        held = (index >= first) & (index < first + self.shape[0] // self.devices)
        return lax.psum(jnp.where(held[:, None], rows(jnp.maximum(index - first, 0)), 0), self.axes)

    def rows(self, index: Array) -> Array:
        return self.locally(lambda X, first: self._pick(X.rows, index, first))

    def times(self, W: Array, index: Array | None = None) -> Array:
        if index is None:
            return self.locally(lambda X, _: X.times(W).T, True).T
        return self.locally(
            lambda X, first: self._pick(lambda i: gather(X.times(W).T, i), index, first)
        ).T

    def subset(self, index: Array) -> Design:
        return evolve(self, **vars(Dense.of(self.columns(index))))

    def about(self, origin: Array) -> Dense:
        return evolve(self, **vars(Dense.about(self, origin)))

    def reduce(
        self, step: Callable[[State, Block], State], state: State, width: int, merge: Merge = "sum"
    ) -> State:
        return self._merged(lambda X, visit: X.reduce(visit, state, width), step, merge)

    def reduce_dense(self, step: Callable[[State, Block], State], state: State, size: int) -> State:
        return self._merged(
            lambda X, visit: X.reduce_dense(visit, state, min(size, X.shape[0])), step, "sum"
        )

    def _merged(
        self, reduce: Callable[..., State], step: Callable[[State, Block], State], merge: Merge
    ) -> State:
        def run(X: Dense, first: Array) -> State:
            def join(how: str, part: Array) -> Array:
                if how == "rows":
                    return lax.dynamic_slice_in_dim(part, first, X.shape[0])
                return (lax.psum if how == "sum" else lax.pmax)(part, self.axes)

            local = reduce(
                X, lambda state, block: step(state, evolve(block, start=block.start + first))
            )
            return jax.tree.map(join, merge, local)

        return self.locally(run, jax.tree.map(lambda how: how == "rows", merge))
