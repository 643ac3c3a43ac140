"""Threads on the host: our own, and LAPACK's, which must not starve XLA's.

XLA on CPU factors matrices with SciPy's OpenBLAS, whose threads go on spinning for about 0.1 s
after every call. A small factorisation gains nothing from them, and the products that follow it
lose a quarter of their speed.
"""

import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

from jaxml._runtime import blocks, progress
from jaxml._runtime.arrays import is_traced
from jaxml._runtime.stages import is_eager

_LARGEST = 1024
# These belong to a thread, so the pool's threads are handed the caller's.
_SETTINGS: tuple[Any, ...] = (
    jax.enable_x64,
    jax.default_device,
    jax.default_matmul_precision,
    jax.numpy_dtype_promotion,
    jax.numpy_rank_promotion,
)
_in_use = threading.Lock()
_inside = contextvars.ContextVar("inside", default=False)  # one of the pool's threads
shares_devices = contextvars.ContextVar("shares_devices", default=False)
"""Whether the call under way has arrays on several devices."""


def note_devices(arrays: Iterable[jax.Array]) -> None:
    if any(not is_traced(a) and len(a.sharding.device_set) > 1 for a in arrays):
        shares_devices.set(True)


def cores() -> int:
    return min(os.cpu_count() or 1, 16) if blocks.on_cpu() else 1


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each has its own pool."""
    return ThreadPoolExecutor(cores(), "jaxml")


def spread(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map over the cores, for a function whose time goes on compiled stages. A small stage keeps
    little more than one core busy."""
    plain = is_eager() and jax.sharding.get_abstract_mesh().empty and not jax.config.jax_disable_jit  # type: ignore[attr-defined]
    if min(len(items), cores()) < 2 or _inside.get() or not plain:
        return progress.collect(function, items)
    return _in_pool(_pool(os.getpid()), function, items, inside=True)


def overlap(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Map a function that itself calls `spread`, so that the cores never wait for its last item."""
    if min(len(items), cores()) < 2 or _inside.get():
        return progress.collect(function, items)
    with ThreadPoolExecutor(cores(), "jaxml") as pool:
        return _in_pool(pool, function, items, inside=False)


def is_spread() -> bool:
    """Whether other cores are busy with the same call."""
    return _inside.get()


def _in_pool(
    pool: ThreadPoolExecutor, function: Callable[[Any], Any], items: Sequence[Any], inside: bool
) -> list[Any]:
    settings = [(setting, setting.value) for setting in _SETTINGS]

    def run(item: Any) -> Any:
        _inside.set(inside)
        with progress.hidden(), contextlib.ExitStack() as stack:
            for setting, value in settings:
                stack.enter_context(setting(value))
            return jax.block_until_ready(function(item))

    futures = [pool.submit(contextvars.copy_context().run, run, item) for item in items]
    try:
        return progress.collect(lambda future: future.result(), futures)
    finally:
        for future in futures:
            future.cancel()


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
