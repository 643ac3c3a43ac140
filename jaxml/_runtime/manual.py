"""The boundary for calls inside the user's `shard_map`, where each device has a problem of its own.

There, JAX types every value by the mesh axes over which it varies. A loop that starts from zeros
is then an error, and a derivative at a point that does not vary is summed over the devices. Unless
the user's function makes the devices talk, the types are taken off on the way in and put back on
the way out. The code between runs as it would on one device.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
from jax import lax
from jax.extend.core import Jaxpr, Primitive, jaxprs_in_params
from jax.interpreters import ad, batching, mlir

from jaxml._runtime.arguments import arrays_in, map_arrays
from jaxml._runtime.arrays import is_traced

Axes = frozenset[Any]
_COLLECTIVES = "psum", "pmax", "pmin", "ppermute", "all_gather", "all_to_all", "reduce_scatter"


class _Call(NamedTuple):
    axes: Axes
    closed: list[Any]  # the values that keep their types


_current: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("call", default=None)


def inside() -> bool:
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def varying(tree: Any) -> Axes:
    """The axes over which any of the arrays varies."""
    return frozenset().union(*map(_varying, arrays_in(tree)))


def is_shared(program: Jaxpr) -> bool:
    """Whether a function of the user's makes one problem of all the devices', as `pmean` does.
    Its derivatives need the types, so a call that has taken them off must refuse it."""
    shared = _collective_axes(program) & set(jax.sharding.get_abstract_mesh().manual_axes)
    if (current := _current.get()) is not None and shared & current.axes:
        raise ValueError(
            "Inside shard_map, each device fits a model of its own, but this function combines "
            f"values over the axes {sorted(shared)}. To fit one model to all devices' rows, call "
            "jaxml outside shard_map on X from jaxml.sharding.place, or use jaxml.optimize."
        )
    return bool(shared)


def _collective_axes(program: Jaxpr) -> set[Any]:
    axes: set[Any] = set()
    for eqn in program.eqns:
        if eqn.primitive.name.startswith(_COLLECTIVES):
            axes.update(jax.tree.leaves([eqn.params.get("axes"), eqn.params.get("axis_name")]))
        axes.update(*map(_collective_axes, jaxprs_in_params(eqn.params)))
    return axes


def typed(function: Callable[..., Any], closed: Any) -> Callable[..., Any]:
    """For the code between to call a function whose `closed`-over values keep their types."""
    axes = varying(closed)
    if (current := _current.get()) is not None:
        current.closed.extend(arrays_in(closed))
        axes |= current.axes

    def run(*arguments: Any) -> Any:
        with _during(None):  # A call that the user's function makes is one of its own.
            result = function(*jax.tree.map(lambda leaf: _reveal(leaf, axes), arguments))
        return jax.tree.map(lambda leaf: _hide(leaf, axes), result)

    return run


def untyped(closure: Any) -> Callable[..., Any]:
    """A `typed` pytree of a function as one that closes over no type, if a call is under way. JAX
    would spread the types of a linear solve's constants to its result."""
    if _current.get() is None:
        return closure
    hidden = jax.tree.map(
        lambda leaf: _hide(leaf, axes) if (axes := _varying(leaf)) else leaf, closure
    )
    return lambda *arguments: jax.tree.map(
        lambda leaf, first: _reveal(leaf, _varying(first)) if _varying(first) else leaf,
        hidden,
        closure,
    )(*arguments)


@contextlib.contextmanager
def _during(current: _Call | None) -> Iterator[None]:
    token = _current.set(current)
    try:
        yield
    finally:
        _current.reset(token)


def call(function: Callable[..., Any], arguments: Any, options: Any, closed: Any = ()) -> Any:
    """Its result varies over every axis that the arguments do, or the values that the user's
    functions close over. Those that are not known as `closed` cost a second trace."""
    axes = varying((arguments, options, closed))
    if not axes and _current.get() is not None:
        return function(*arguments, **options)
    current = _Call(axes, list(arrays_in(closed)))
    run = functools.partial(_without_types, current, function) if axes else function
    with _during(current):
        result = run(*arguments, **options)
    if varying(tuple(current.closed)) <= axes:
        return result
    return call(function, arguments, options, tuple(current.closed))


def _without_types(
    current: _Call, function: Callable[..., Any], /, *arguments: Any, **options: Any
) -> Any:
    tracers = list(filter(is_traced, arrays_in((arguments, options))))

    def between(*inputs: Any) -> Any:
        new = iter([_hide(leaf, current.axes) for leaf in inputs])
        given, named = map_arrays(lambda a: next(new) if is_traced(a) else a, (arguments, options))
        return jax.tree.map(lambda leaf: _reveal(leaf, current.axes), function(*given, **named))

    program, shape = jax.make_jaxpr(between, return_shape=True)(*tracers)
    kept = set(map(id, current.closed))

    def run() -> Any:
        # The user's functions may close over shared values, whose derivatives are summed too.
        constants = [c if id(c) in kept else _hide(c, current.axes) for c in program.consts]
        return jax.core.eval_jaxpr(program.jaxpr, constants, *tracers)

    # An eager shard_map places the result of each operation by its type, so make this one.
    return jax.tree.unflatten(jax.tree.structure(shape), jax.jit(run)())


def _varying(leaf: Any) -> Axes:
    return jax.typeof(leaf).mat.varying if is_traced(leaf) else frozenset()


def _hide(leaf: Any, axes: Axes) -> Any:
    """A value that the devices share is cast first, so that its derivative is summed over them."""
    if not is_traced(leaf):
        return leaf
    shared = tuple(axes - _varying(leaf))
    return _retype.bind(lax.pcast(leaf, shared, to="varying") if shared else leaf, axes=frozenset())


def _reveal(leaf: Any, axes: Axes) -> Any:
    return _retype.bind(leaf, axes=axes) if is_traced(leaf) else leaf


def _retyped(aval: Any, *, axes: Axes) -> Any:
    sharding = aval.sharding.update(mesh=jax.sharding.get_abstract_mesh())  # A constant has none.
    return aval.update(sharding=sharding, manual_axis_type=aval.mat.update(varying=axes))


def _transpose(cotangent: Any, value: Any, *, axes: Axes) -> list[Any]:
    return [_retype.bind(cotangent, axes=value.aval.mat.varying)]


# The identity, whose result is said to vary over `axes`.
_retype = Primitive("retype")
_retype.def_abstract_eval(_retyped)
mlir.register_lowering(_retype, lambda context, value, *, axes: [value])
ad.deflinear2(_retype, _transpose)
batching.defvectorized(_retype)
