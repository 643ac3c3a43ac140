"""A user's function as it is now: its code, apart from the values that it closes over.

JAX remembers a function by its identity. One that reads a changed variable would keep its old
meaning, and one made afresh would compile again. So no function of the user's is ever a static
argument. Each call traces it, unless its recipe shows no change, and hands stages a `Closure`.
"""

import contextlib
import dataclasses
import functools
import types
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxpr_as_fun

from jaxml._runtime import fingerprints, manual, recipes, threads, traces
from jaxml._runtime.arguments import arrays_in
from jaxml._runtime.arrays import aligned_empty, float_dtype
from jaxml._runtime.placement import placed
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml._runtime.stages import compiled, is_eager, jitted

T = TypeVar("T")
_MOST_KEPT = 64
_kept: dict[Hashable, "Closure"] = {}  # by recipe, the most recently used last


def is_built_in(function: Any) -> bool:
    """Whether it is one of this library's functions, whose meaning never changes."""
    plain = isinstance(function, types.FunctionType)
    return plain and function.__globals__.get("__name__", "").startswith("jaxml.")


@dataclasses.dataclass(frozen=True)
class Aside(Generic[T]):
    """A static value that takes no part in comparisons, so that a new one does not compile.

    A stage goes on using the first that it met, so it may read only what another field stands for.
    """

    value: T = dataclasses.field(compare=False)


@dataclasses.dataclass(frozen=True)
class Code:
    """A program with no constants. It takes a closure's arrays, its numbers and the arguments."""

    jaxpr: Jaxpr = dataclasses.field(compare=False, repr=False)
    fingerprint: fingerprints.Fingerprint
    traced: tuple[bool, ...]  # for each of the arrays


@frozen
class Closure:
    """A pytree that computes what a function did when it was traced, for arguments of those shapes.

    Closures of functions that differ in their values alone have one tree structure.
    """

    arrays: tuple[Any, ...]  # that the function closes over, tracers included
    numbers: tuple[Any, ...]  # the floats in its code, as one vector for each dtype
    code: Code = static()
    results: Any = static()  # their tree structure

    @classmethod
    def of(cls, function: Callable[..., Any], *arguments: Any) -> "Closure":
        """`arguments` are pytrees of arrays, or of `jax.ShapeDtypeStruct`."""
        if is_eager() and (key := _key(function, arguments)) is not None:
            if (closure := _kept.pop(key, None)) is None:
                closure = cls._of(function, arguments)
                if _key(function, arguments) != key:  # It changes something as it runs.
                    return closure
            _kept[key] = closure
            for oldest in list(_kept)[:-_MOST_KEPT]:
                _kept.pop(oldest, None)
            return closure
        closure = cls._of(function, arguments)
        if not manual.inside():
            return closure
        varies = manual.varying(closure.arrays)
        typed = cls._of(manual.typed(function, closure.arrays), arguments) if varies else closure
        if manual.is_shared(typed.code.jaxpr):
            return closure
        return cls._of(manual.untyped(typed), arguments) if varies else closure

    @classmethod
    def _of(cls, function: Callable[..., Any], arguments: tuple[Any, ...]) -> "Closure":
        leaves, structure = jax.tree.flatten(arguments)
        results = []

        def on_leaves(*leaves: Any) -> list[Any]:
            flat, tree = jax.tree.flatten(function(*jax.tree.unflatten(structure, leaves)))
            results.append(tree)
            return flat

        program = traces.afresh(on_leaves, leaves)
        jaxpr, numbers = _without_constants(program.jaxpr)
        traced = tuple(isinstance(value, jax.core.Tracer) for value in program.consts)
        code = Code(jaxpr, fingerprints.of_program(jaxpr), traced)
        return cls(tuple(map(_snapshot, program.consts)), numbers, code, results[-1])

    def __call__(self, *arguments: Any, mostly_ours: bool = False) -> Any:
        """A program that is `mostly_ours` compiles as our own stages do."""
        run = _evaluate_compiled if mostly_ours else evaluate
        flat = run(self.arrays, self.numbers, jax.tree.leaves(arguments), code=self.code)
        return flat if self.results is None else self.results.unflatten(flat)

    def flat(self) -> "Closure":
        """One that gives the result's leaves, as its structure may hold the user's functions."""
        return evolve(self, results=None)

    def given_to(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(self, *arguments)` as a public call, which follows this one's arrays too."""
        if manual.inside() and manual.is_shared(self.code.jaxpr):
            return function(self, *arguments)
        if manual.inside() and manual.varying(self.arrays):  # They must keep their types.
            return manual.call(functools.partial(function, self), arguments, {}, self.arrays)
        return _placed(function, *arguments, closure=self)


@frozen
class Precise:
    """A `Closure` for each precision that a solver may work in."""

    narrow: Closure
    wide: Closure | None

    @classmethod
    def of(cls, function: Callable[..., Any], *shapes: Any, wide: bool = True) -> "Precise":
        """Each argument is given by the shape of an array of floats, or by a `ShapeDtypeStruct`."""

        def trace() -> Closure:
            floats = functools.partial(jax.ShapeDtypeStruct, dtype=float_dtype())
            return Closure.of(function, *(floats(s) if type(s) is tuple else s for s in shapes))

        narrow = trace()
        threads.note_devices(arrays_in(narrow.arrays))
        if wide and float_dtype() != np.float64:
            # A function that fixes its own dtypes may not trace in float64, and then stays narrow.
            failing = contextlib.suppress(TypeError, ValueError)
            with jax.enable_x64(), jax.numpy_dtype_promotion("standard"), failing:
                return cls(narrow, trace())
        return cls(narrow, None)

    def __call__(self, first: Any, *rest: Any) -> Any:
        is_wide = self.wide is not None and first.dtype == np.float64
        return jnp.asarray((self.wide if is_wide else self.narrow)(first, *rest), first.dtype)  # type: ignore[misc]


def _key(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Hashable:
    """All that a trace depends on, or None. The arguments' structure may hold functions too."""
    leaves, structure = jax.tree.flatten(arguments)
    recipe = recipes.of((function, jax.tree.unflatten(structure, [None] * len(leaves))))
    if recipe is None:
        return None
    kinds = (leaf if type(leaf) is jax.ShapeDtypeStruct else jax.typeof(leaf) for leaf in leaves)
    return recipe, structure, tuple(kinds), _settings()


@frozen
class _Settings:
    token: object = static()


@jitted
def _settings() -> _Settings:
    """Equal for as long as JAX would reuse a trace: under one precision, mesh and so on."""
    return _Settings(object())


@placed
def _placed(function: Callable[..., Any], *arguments: Any, closure: Closure) -> Any:
    return function(closure, *arguments)


def shapes_of(tree: Any) -> Any:
    """Arguments for `Closure.of` that tell nothing of where the arrays lie."""
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)


@jitted
def evaluate(arrays: Any, numbers: Any, arguments: list[Any], *, code: Code) -> list[Any]:
    """The leaves of a closure's result."""
    # What was concrete has no derivative. A tangent of zero could still make a NaN.
    arrays = [
        lax.stop_gradient(array) if not traced and isinstance(array, jax.Array) else array
        for array, traced in zip(arrays, code.traced, strict=True)
    ]
    scalars = [scalar for vector in numbers for scalar in jnp.unstack(lax.stop_gradient(vector))]
    inputs = zip([*arrays, *scalars, *arguments], code.jaxpr.invars, strict=True)
    return jaxpr_as_fun(ClosedJaxpr(code.jaxpr, []))(*(_as_type(v, var.aval) for v, var in inputs))


_evaluate_compiled = compiled(vars(evaluate)["__wrapped__"])


def _as_type(value: Any, aval: Any) -> Any:
    """A closure may be carried from one precision to another."""
    return value if value.dtype == aval.dtype else jnp.asarray(value, aval.dtype)


def call_afresh(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.jit(function)(*arguments)`, by what `function` means now."""
    return Closure.of(function, *arguments)(*arguments)


def _snapshot(value: Any) -> Any:
    """The user may write to a NumPy array as soon as the call returns."""
    if isinstance(value, jax.Array) or not hasattr(value, "__array__"):
        return value
    copy = aligned_empty(value.shape, value.dtype)
    copy[...] = value
    return copy


def _without_constants(jaxpr: Jaxpr) -> tuple[Jaxpr, tuple[np.ndarray, ...]]:
    """`jaxpr` with its constants and then its floats as the first inputs, and those floats."""
    lifted: dict[Any, dict[Var, Any]] = {}

    def lift(eqn: JaxprEqn, place: int, atom: Any) -> Any:
        if not _is_value(eqn, place, atom):
            return atom
        var = Var(atom.aval)
        lifted.setdefault(atom.aval.dtype, {})[var] = atom.val
        return var

    eqns = [
        eqn.replace(invars=[lift(eqn, *each) for each in enumerate(eqn.invars)])
        for eqn in jaxpr.eqns
    ]
    numbers = tuple(np.array(list(floats.values()), dtype) for dtype, floats in lifted.items())
    return traces.opened(
        jaxpr, eqns, [var for floats in lifted.values() for var in floats]
    ), numbers


def _is_value(eqn: JaxprEqn, place: int, atom: Any) -> bool:
    """Whether an input is a literal float that the compiler gains nothing from knowing."""
    scalar = isinstance(atom, Literal) and np.ndim(atom.val) == 0
    if not scalar or not jnp.issubdtype(atom.aval.dtype, jnp.inexact):
        return False
    if eqn.primitive is lax.pow_p and place == 1 and atom.val in (0.5, 1, 2, 3):
        return False
    # One beyond float32's range would be lost on the way, if it was traced under x64 for later.
    size = abs(np.asarray(atom.val).item())
    return size == 0 or 1e-37 < size < 1e38
