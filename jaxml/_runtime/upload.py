"""From NumPy to the CPU device. `jax.device_put` spends four fifths of its time deciding how."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxml._runtime import blocks
from jaxml._runtime.pytree import map_leaves
from jaxml._runtime.stages import is_eager


def upload(tree: Any) -> Any:
    """`jax.device_put` for concrete leaves."""
    plain = is_eager() and jax.sharding.get_abstract_mesh().empty
    if not plain or (put := _direct(blocks.device())) is None:
        return jax.device_put(tree)
    return put(tree) if type(tree) is np.ndarray else map_leaves(put, tree)


_kind = functools.lru_cache(maxsize=256)(jax.core.ShapedArray)


@functools.cache
def _direct(device: Any) -> Callable[[Any], jax.Array] | None:
    """The call that `jax.device_put` ends in. Its name is private, so it is tried first."""
    if device.platform != "cpu":
        return None
    try:
        from jax._src.interpreters.pxla import batched_device_put

        expected = jax.device_put(np.int32(1))
        sharding = expected.sharding

        def put(leaf: Any) -> jax.Array:
            is_numpy = type(leaf) is np.ndarray or isinstance(leaf, np.generic)
            if not (is_numpy and leaf.dtype.kind in "biuf" and leaf.dtype.isnative):
                return leaf if isinstance(leaf, jax.Array) else jax.device_put(leaf)
            values = np.asarray(leaf, jax.dtypes.canonicalize_dtype(leaf.dtype))
            kind = _kind(values.shape, values.dtype)
            return batched_device_put(kind, sharding, [values], [device], False)

        probe = put(np.int32(1))
        same = jax.typeof(probe) == jax.typeof(expected) and probe.committed == expected.committed
    except (ImportError, AttributeError, TypeError, ValueError):
        return None
    return put if same else None
