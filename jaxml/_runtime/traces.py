"""Traces in which no loop or branch is one that JAX remembers.

`lax.cond`, `lax.scan` and `jax.checkpoint` trace a function once, and keep the variables that it
read then. The remedy is to trace where none of JAX's caches applies, which is slow. So it is kept
for programs that hold a part which has been met before.
"""

import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxprs_in_params

from jaxml._runtime import programs

_CACHED = frozenset({"cond", "scan", "while", "checkpoint", "remat", "remat2"})
_BETWEEN_CLEARINGS = 100
_met: weakref.WeakSet[Any] = weakref.WeakSet()
_attempt, _attempts = jax.make_user_context(), itertools.count(1)


def afresh(function: Callable[..., Any], arguments: Sequence[Any]) -> ClosedJaxpr:
    """`jax.make_jaxpr(function)(*arguments)`, for a `function` that JAX has not seen."""
    program = jax.make_jaxpr(function)(*arguments)
    parts = set(_bodies(program.jaxpr))
    if _met.isdisjoint(parts):
        _met.update(parts)
        return program
    if (number := next(_attempts)) % _BETWEEN_CLEARINGS == 0:
        programs.forget_library_traces()
    with _attempt(number):
        return jax.make_jaxpr(function)(*arguments)


def opened(jaxpr: Jaxpr, eqns: Any = None, lifted: Sequence[Any] = ()) -> Jaxpr:
    """`jaxpr` with its constants, and then any `lifted` variables of its new `eqns`, as the first
    inputs. In JAX 0.12 it would otherwise hold the constants' values, tracers included."""
    inputs, info = [*jaxpr.constvars, *lifted, *jaxpr.invars], jaxpr.debug_info.with_unknown_names()
    return Jaxpr([], inputs, jaxpr.outvars, eqns or jaxpr.eqns, jaxpr.effects, info)


def _bodies(program: Jaxpr) -> Iterator[Jaxpr]:
    """Not those under a `jit`: a library's never change, and the user's own is meant to last."""
    for eqn in program.eqns:
        if eqn.primitive.name in _CACHED:
            for body in jaxprs_in_params(eqn.params):
                yield body
                yield from _bodies(body)
