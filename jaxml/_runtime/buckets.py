"""Sizes rounded up, so that eager calls of nearly the same shape share their programs."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxml._runtime import blocks
from jaxml._runtime.arrays import AnyArray, aligned_empty
from jaxml._runtime.stages import compiled, is_eager

MOST_VALUES = 1 << 21
"""The largest array that is copied for this. With more, a copy is a real part of a warm call."""


def apply(values: int) -> bool:
    """Whether to pad an array of so many values. A transformation has fixed the shapes already."""
    return is_eager() and values <= MOST_VALUES


def size(length: int, step: int = 1) -> int:
    """A multiple of `step`, which adds no more than that or an eighth."""
    return blocks.bucket(blocks.count(length, step) * step, 4)


def rows(length: int) -> int:
    return size(length, 64)


def repeating(length: int, total: int) -> np.ndarray:
    """An index that pads so many items to `total` with copies of the last."""
    return np.minimum(np.arange(total), length - 1)


def padded(array: AnyArray, *lengths: int, value: Any = 0) -> AnyArray:
    """With its first axes as long as `lengths`, by more of `value`."""
    shape = (*lengths, *array.shape[len(lengths) :])
    if shape == array.shape:
        return array
    if not isinstance(array, np.ndarray) and not blocks.on_cpu():
        return _on_device(array, value, shape=shape)
    wider = aligned_empty(shape, array.dtype)
    wider[tuple(map(slice, array.shape))] = array
    for axis, length in enumerate(array.shape):
        wider[(slice(None),) * axis + (slice(length, None),)] = value
    return wider


@compiled
def _on_device(array: AnyArray, value: Any, *, shape: tuple[int, ...]) -> AnyArray:
    widths = [(0, new - old) for new, old in zip(shape, array.shape, strict=True)]
    return jnp.pad(array, widths, constant_values=jnp.asarray(value, array.dtype))
