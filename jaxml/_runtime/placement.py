"""Where a public call runs: on the device of its data, or on each device of a `shard_map`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

from jaxml._runtime import blocks, manual, threads
from jaxml._runtime.arguments import arrays_in, map_arrays
from jaxml._runtime.arrays import is_traced
from jaxml._runtime.stages import is_eager

Function = TypeVar("Function", bound=Callable[..., Any])


def placed(function: Function) -> Function:
    """Let a public function follow its arrays, as one of JAX's would, though it may take them
    through the host. If they are committed to different devices, X decides, or else the first."""
    names = list(inspect.signature(function).parameters)
    place = names.index("X") if "X" in names else len(names)

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        token = threads.shares_devices.set(threads.shares_devices.get())
        try:
            result = follow(*arguments, **options)
        finally:
            threads.shares_devices.reset(token)
        if is_eager():  # JAX may read NumPy's memory in place, and the caller is about to reuse it.
            for leaf in arrays_in(result):
                leaf.block_until_ready()
        return result

    def follow(*arguments: Any, **options: Any) -> Any:
        if manual.inside():
            return manual.call(function, arguments, options)
        if blocks.has_one_device():
            return function(*arguments, **options)
        X = arguments[place] if place < len(arguments) else options.get("X")
        committed = list(filter(_is_committed, arrays_in((X, arguments, options))))
        if not committed:
            return function(*arguments, **options)
        threads.note_devices(committed)
        devices = committed[0].sharding.device_set
        if any(array.sharding.device_set != devices for array in committed):
            move = functools.partial(_move, devices)
            arguments, options = map_arrays(move, (arguments, options))
        if len(devices) > 1 or devices == {blocks.device()}:
            return function(*arguments, **options)
        with jax.default_device(next(iter(devices))):
            result = function(*arguments, **options)
        return map_arrays(functools.partial(_commit, devices), result) if is_eager() else result

    return cast(Function, run)


def _is_committed(leaf: Any) -> bool:
    return not is_traced(leaf) and leaf.committed


def _commit(devices: set[Any], leaf: Any) -> Any:
    return jax.device_put(leaf, next(iter(devices)))


def _move(devices: set[Any], leaf: Any) -> Any:
    """To one device or, for a mesh to take where it needs, off the one that it is committed to."""
    if not _is_committed(leaf) or len(leaf.sharding.device_set) > 1:
        return leaf
    with jax.core.eval_context():  # What is concrete stays so under the user's jit.
        if len(devices) == 1:
            return _commit(devices, leaf)
        is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return leaf if is_key else jax.device_put(np.asarray(leaf))
