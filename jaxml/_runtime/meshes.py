"""The boundary for arrays on a mesh. Inside it, every axis is automatic."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax.core import Tracer
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from jaxml._runtime import programs
from jaxml._runtime.arguments import arrays_in, with_arrays
from jaxml._runtime.arrays import is_traced
from jaxml._runtime.placement import placed

Function = TypeVar("Function", bound=Callable[..., Any])


def row_axes(array: Any) -> tuple[AbstractMesh, tuple[str, ...]] | None:
    """The mesh and the axes over which the rows of `array` are divided, if they are."""
    if not isinstance(array, jax.Array) or (mesh := jax.typeof(array).sharding.mesh).size < 2:
        return None
    if is_traced(array):  # A tracer does not tell, so divide the rows over all devices.
        divides = len(array) % mesh.size == 0 and not mesh.manual_axes
        return (mesh, mesh.axis_names) if divides else None
    axes = (*array.sharding.spec, None)[0]  # type: ignore[attr-defined]
    return (mesh, (axes,) if isinstance(axes, str) else tuple(axes)) if axes else None


def on_host(array: Any) -> np.ndarray:
    """A concrete array, whole in every process."""
    if isinstance(array, jax.Array) and not (
        array.is_fully_addressable or array.is_fully_replicated
    ):
        whole = NamedSharding(array.sharding.mesh, PartitionSpec())  # type: ignore[attr-defined]
        gather = functools.partial(programs.Program, _same, "gather", out_shardings=whole)
        array = programs.find((_same, whole, array.shape), gather).run([array])
    return np.asarray(array)


def _same(array: jax.Array) -> jax.Array:
    return array


def automatic(mesh: Mesh) -> Mesh:
    return Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))


def _moved(tree: Any, mesh: Mesh) -> Any:
    """The same shards, seen through a mesh of the same devices."""

    def move(leaf: Any) -> Any:
        if not isinstance(sharding := getattr(leaf, "sharding", None), NamedSharding):
            return leaf
        shards = [shard.data for shard in leaf.addressable_shards]
        return jax.make_array_from_single_device_arrays(
            leaf.shape, NamedSharding(mesh, sharding.spec), shards
        )

    return jax.tree.map(move, tree)


def _with_explicit_axes(arrays: list[jax.Array]) -> list[jax.Array]:
    """Most leaves are on one device, which is quicker to see than their type."""
    return [
        array
        for array in arrays
        if (isinstance(array, Tracer) or type(array.sharding) is NamedSharding)
        and jax.typeof(array).sharding.mesh.explicit_axes
    ]


def any_axes(function: Function, *, by_row: bool = False) -> Function:
    """`placed`, for a function that also takes arrays whose mesh axes are explicit.

    Its result is on the caller's mesh: replicated, or if `by_row` divided as the rows were.
    """
    function = placed(function)

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        arrays = arrays_in((arguments, options))
        typed = _with_explicit_axes(arrays)
        if not typed:
            return function(*arguments, **options)

        def call(arrays: list[Any]) -> Any:
            given, named = with_arrays((arguments, options), arrays)
            return function(*given, **named)

        if is_traced(arrays):
            last = jax.typeof(typed[-1]).sharding
            spec = PartitionSpec(*last.spec[:1]) if by_row else PartitionSpec()
            with jax.sharding.use_abstract_mesh(last.mesh):
                return jax.sharding.auto_axes(call, out_sharding=spec)(arrays)
        mesh = typed[0].sharding.mesh  # type: ignore[attr-defined]
        within = not jax.sharding.get_abstract_mesh().empty
        with jax.set_mesh(automatic(mesh)) if within else contextlib.nullcontext():
            result = call(_moved(arrays, automatic(mesh)))
        return _moved(result, mesh)

    return cast(Function, run)


def by_rows(function: Function) -> Function:
    return any_axes(function, by_row=True)
