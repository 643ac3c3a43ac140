"""The programs that jaxml has compiled: a bounded store, from which the least recently used go.

A `jax.jit` keeps a program for every shape that it has met. On CPU each holds megabytes and dozens
of memory maps, and a process that runs out of maps crashes. JAX frees programs with the function
that they came from, so here each shape gets a function of its own, which can be dropped alone.
"""

import itertools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params

LIMIT = 60_000
"""The size of all programs together, in operations. A small logistic study has about 2,300."""
_OVERHEAD = 40  # What a program of no operations costs.
_BYTES = 1 << 13  # The memory that an operation takes, which prices a program's constants.

_programs: dict[Hashable, "Program"] = {}
_changing = threading.RLock()
_clock = itertools.count()
_dropped = 0  # operations, since `forget_library_traces`


class Program:
    """`jax.jit(function, **options)`, for arguments of one structure and shape."""

    __slots__ = ("_traces", "jitted", "size", "used")

    def __init__(self, function: Callable[..., Any], name: str, **options: Any) -> None:
        traces: list[None] = []  # Not `self`, as a cycle would keep a dropped program alive.

        def traced(*leaves: Any) -> Any:
            traces.append(None)
            return function(*leaves)

        traced.__name__ = traced.__qualname__ = name
        self.jitted, self._traces = jax.jit(traced, **options), traces
        self.size, self.used = _OVERHEAD, next(_clock)

    def run(self, leaves: Sequence[Any], method: Callable[..., Any] | None = None) -> Any:
        """The result for these leaves, or that of a method of `jitted`."""
        self.used = next(_clock)
        result = (method or self.jitted)(*leaves)
        if self._traces:  # Another dtype, device or setting of JAX adds to the size too.
            self._weigh(leaves)
        return result

    def _weigh(self, leaves: Sequence[Any]) -> None:
        with _changing:
            fresh = bool(self._traces)
            self._traces.clear()
        if fresh and not jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            closed = self.jitted.trace(*leaves).jaxpr  # JAX remembers the trace.
            constants = sum(getattr(value, "nbytes", 0) for value in closed.consts)
            self.size += _operations(closed.jaxpr) + constants // _BYTES
            self._traces.clear()
            _trim()


def _operations(jaxpr: Any) -> int:
    return sum(1 + sum(map(_operations, jaxprs_in_params(eqn.params))) for eqn in jaxpr.eqns)


def find(key: Hashable, make: Callable[[], Program]) -> Program:
    """The program stored under `key`. Threads share it, or each would compile its own."""
    if (program := _programs.get(key)) is None:
        made = make()
        with _changing:
            program = _programs.setdefault(key, made)
        _trim()
    return program


def _trim() -> None:
    global _dropped
    with _changing:
        excess = sum(program.size for program in _programs.values()) - LIMIT
        if excess <= 0:
            return
        # The newest stays, whatever its size.
        for key, program in sorted(_programs.items(), key=lambda item: item[1].used)[:-1]:
            _programs.pop(key, None)
            excess, _dropped = excess - program.size, _dropped + program.size
            if excess <= 0:
                break
        if _dropped < LIMIT:
            return
        _dropped = 0
    forget_library_traces()


def forget_library_traces() -> None:
    """Tracing a program also traces `jnp.add` and the like for its shapes: about a megabyte for a
    study, which JAX never frees. Drop those traces, which takes a private name. Compiled programs
    stay, as do the traces of every function that is not JAX's own."""
    try:
        from jax._src.interpreters.partial_eval import trace_to_jaxpr

        traced, forget = trace_to_jaxpr.cache_keys(), trace_to_jaxpr.evict_weakref
    except (ImportError, AttributeError):
        return
    for function in {
        id(traced_function): traced_function for traced_function in (key[0]() for key in traced)
    }.values():
        if str(getattr(function, "__module__", "")).startswith("jax."):
            forget(function)
