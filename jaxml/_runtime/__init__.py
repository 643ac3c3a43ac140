"""How code runs: eagerly or under a transformation, compiled or on the host, and on which device.

The rest of the package is written once for all of these, and never asks which is the case.
"""

from jaxml._runtime import blocks, buckets, host, loop
from jaxml._runtime.arrays import (
    AnyArray,
    as_float,
    divide,
    epsilon,
    float_dtype,
    gather,
    on_device,
    readable,
    xp,
)
from jaxml._runtime.known import constant, either, possibly, require_known, surely, void
from jaxml._runtime.stages import compiled, inlined

__all__ = [
    "AnyArray",
    "as_float",
    "blocks",
    "buckets",
    "compiled",
    "constant",
    "divide",
    "either",
    "epsilon",
    "float_dtype",
    "gather",
    "host",
    "inlined",
    "loop",
    "on_device",
    "possibly",
    "readable",
    "require_known",
    "surely",
    "void",
    "xp",
]
