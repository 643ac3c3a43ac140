"""Small work on the host. NumPy has done it before XLA could compile it, whatever its shape."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from jaxml._runtime import blocks, threads
from jaxml._runtime.pytree import map_leaves
from jaxml._runtime.stages import compiled, is_eager

Function = TypeVar("Function", bound=Callable[..., Any])

LIMIT = 1 << 17
"""Values that NumPy passes over in a fraction of a millisecond."""


def suits(values: Any) -> bool:
    """Whether a few passes over so many values are best made in NumPy."""
    return is_eager() and values <= LIMIT and blocks.on_cpu() and not threads.shares_devices.get()


def light(work: Callable[..., float]) -> Callable[[Function], Function]:
    """For a function written against `xp`, which passes over `work(*arguments)` values. If that
    `suits` the host, it gets NumPy's arrays. Otherwise it is `compiled`."""

    def decorate(function: Function) -> Function:
        stage = compiled(function)

        @functools.wraps(function)
        def run(*arguments: Any, **options: Any) -> Any:
            if not (is_eager() and suits(work(*arguments, **options))):
                return stage(*arguments, **options)
            with np.errstate(all="ignore"):  # As in XLA, overflow shows in the result.
                return function(*map_leaves(np.asarray, arguments), **options)

        return cast(Function, run)

    return decorate
