"""Threads on the host: our own, and LAPACK's, which must not starve XLA's.

XLA on CPU factors matrices with SciPy's OpenBLAS, whose threads go on spinning for about 0.1 s
after every call. A small factorisation gains nothing from them, and the products that follow it
lose a quarter of their speed.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jaxml._core import blocks, progress

_LARGEST = 1024
_in_use = threading.Lock()


def spread(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map over the cores, for a function that releases the interpreter's lock."""
    if len(items) == 1:
        return [function(items[0])]
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 16))
    try:
        with progress.tracked(pool.map(function, items), len(items)) as results:
            return list(results)
    finally:
        pool.shutdown(cancel_futures=True)


@functools.cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  Loads the library, as JAX is about to.
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(internal_api="openblas")


@contextlib.contextmanager
def serial_lapack(size: int) -> Iterator[None]:
    """Use one LAPACK thread inside the block, if its matrices are at most `size` wide and small."""
    with contextlib.ExitStack() as stack:
        # With two holders at once, the second would put back the first one's limit for good.
        if size <= _LARGEST and blocks.on_cpu() and _in_use.acquire(blocking=False):
            stack.callback(_in_use.release)
            stack.enter_context(_libraries().limit(limits=1))
        yield
