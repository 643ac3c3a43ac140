"""A proof that a function has not changed, which saves tracing it again.

A recipe lists all that a function can reach: its code, its closure, the globals that it names, and
so on. There is one only if all of that is of a kind known to hide no state. An object of the
user's class, a module other than the few below, `open` or an import gives none, and the function
is traced.
"""

import builtins
import dataclasses
import dis
import functools
import sys
import types
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml._runtime import fingerprints

_LIBRARIES = frozenset({"jax", "jaxml", "optax"})
_BUILT_INS = frozenset(
    {abs, all, any, bool, complex, dict, divmod, enumerate, float, int, isinstance, len, list, map}
    | {max, min, pow, range, reversed, round, slice, sorted, str, sum, tuple, zip}
    | {TypeError, ValueError}
)
_OUTSIDE = frozenset({"config", "load", "fromfile"})  # how those libraries reach other state
_OF_NUMPY = frozenset({"arange", "array", "asarray", "eye", "mean", "ones", "prod", "sum", "zeros"})
_PLAIN = frozenset({bool, bytes, int, str, type(None), range})
_MOST_PARTS, _MOST_BYTES = 2000, 1 << 16  # Beyond these, tracing is no slower.


class Recipe(NamedTuple):
    """Equal recipes have the same functions of the user's, in the same state."""

    parts: Hashable
    has_user_code: bool
    arrays: tuple[int, ...]  # The ids of JAX's: an equal one may be donated, or on another device.


def of(value: Any) -> Recipe | None:
    walk = _Walk()
    try:
        parts = walk.visit(value)
    except (_Opaque, RecursionError):
        return None
    if walk.names & _OUTSIDE or (walk.has_numpy and not all(map(_is_plain_numpy, walk.names))):
        return None
    return Recipe(parts, walk.has_user_code, tuple(walk.arrays))


class _Opaque(Exception):
    """Something may have changed without a sign."""


class _Walk:
    def __init__(self) -> None:
        self.names: set[str] = set()  # of the globals and attributes in the user's code
        self.has_numpy = self.has_user_code = False
        self.arrays: list[int] = []
        self._functions: dict[Any, int] = {}
        self._count = 0

    def visit(self, value: Any) -> Hashable:
        kind: Any = type(value)
        if kind in _PLAIN:
            return kind, value
        if kind is float or kind is complex:
            return repr(value)
        if kind is tuple or kind is list:
            return kind, self._each(value)
        if kind is frozenset:
            return kind, frozenset(map(self.visit, value))
        if kind is dict:
            return kind, self._each([*value, *value.values()])
        if kind is types.FunctionType:
            return self._function(value)
        if kind is types.MethodType:
            return kind, self._each((value.__func__, value.__self__))
        if kind is functools.partial:
            return kind, self._each((value.func, value.args, value.keywords, vars(value)))
        if kind is types.ModuleType:
            self.has_numpy |= value is np
            if value is np or value.__name__ == "math" or _in_library(value.__name__):
                return value
        elif kind is np.ndarray or isinstance(value, np.generic | jax.Array):
            if _is_small(value):
                self.arrays += [id(value)] * isinstance(value, jax.Array)
                return kind, getattr(value, "weak_type", False), fingerprints.of_value(value)
        elif isinstance(
            value, np.dtype | fingerprints.Fingerprint | jax.sharding.Mesh
        ) or _is_fixed(value):
            return value
        elif _in_library(kind.__module__) and isinstance(value, tuple):
            return kind, self._each(value)
        elif _in_library(kind.__module__) and dataclasses.is_dataclass(type(value)):
            # The fingerprint beside it stands for a program.
            return kind, self.visit({k: v for k, v in vars(value).items() if k != "jaxpr"})
        raise _Opaque

    def _each(self, values: Any) -> Hashable:
        self._count += len(values)
        if self._count > _MOST_PARTS:
            raise _Opaque
        return tuple([self.visit(value) for value in values])

    def _function(self, function: types.FunctionType) -> Hashable:
        if function in self._functions:
            return self._functions[function]
        self._functions[function] = len(self._functions)
        scope = function.__globals__
        library = _in_library(scope.get("__name__"))
        if library and _is_fixed(function):
            return function
        cells = [cell.cell_contents for cell in function.__closure__ or () if cell != _EMPTY]
        held = self._each((function.__defaults__, function.__kwdefaults__, vars(function), cells))
        if library:  # Made afresh, as optax's are, it is still the same.
            return function.__code__, held
        loaded, names = _names(function.__code__)
        self.names |= names
        self.has_user_code = True
        read = [scope[name] if name in scope else getattr(builtins, name, None) for name in loaded]
        return function, function.__code__, held, self._each(read)


_EMPTY = types.CellType()


def _in_library(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES


def _is_fixed(value: Any) -> bool:
    """Whether it is a function or a class that a library offers under its own name."""
    if isinstance(value, np.ufunc) or (isinstance(value, type) and issubclass(value, np.generic)):
        return getattr(np, value.__name__, None) is value
    if type(value) in (type, types.BuiltinFunctionType) and value in _BUILT_INS:
        return True
    module = getattr(value, "__module__", None)
    if not _in_library(module):
        return False
    offered: Any = sys.modules.get(str(module))
    for name in getattr(value, "__qualname__", getattr(value, "__name__", "")).split("."):
        offered = getattr(offered, name, None)
    return offered is value and name not in _OUTSIDE


def _is_small(array: Any) -> bool:
    concrete = not isinstance(array, jax.core.Tracer) and array.dtype != object
    return concrete and getattr(array, "is_fully_addressable", True) and array.nbytes <= _MOST_BYTES


def _is_plain_numpy(name: str) -> bool:
    """Whether `np.<name>`, if there is one, reads nothing but its arguments."""
    if name in _OF_NUMPY or name not in np.__all__:
        return True
    return isinstance(value := getattr(np, name), float) or _is_fixed(value)


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that it reads and all the names that it uses, with its inner functions."""
    steps = list(dis.get_instructions(code))
    if any(step.opname == "IMPORT_NAME" for step in steps) or any(
        name.startswith("__") for name in code.co_names
    ):
        raise _Opaque
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    inner = [_names(value) for value in code.co_consts if isinstance(value, types.CodeType)]
    return (
        tuple(sorted(loaded.union(*(part for part, _ in inner)))),
        frozenset(code.co_names).union(*(part for _, part in inner)),
    )
