"""How much to work on at once."""

import contextlib
import contextvars
import functools
import os
from collections.abc import Iterator
from typing import Any, TypeVar

import jax

T = TypeVar("T")
_budget: contextvars.ContextVar[int | None] = contextvars.ContextVar("budget", default=None)
_LEAST_BUDGET = 1 << 20


@contextlib.contextmanager
def memory_budget(size: int) -> Iterator[None]:
    """Set how much working memory the calls inside a `with` block take.

    The default is 1 GiB on CPU, and a quarter of an accelerator's memory.

    Args:
        size: Bytes, at least 2**20. Calls work in tiles that take about this much beyond their
            inputs and outputs.

    Returns:
        A context manager.

    >>> import jaxml
    >>> with memory_budget(64 * 2**20):
    ...     line = jaxml.fit(jaxml.linear.LeastSquares(), [[0], [1], [2]], [1, 3, 5])
    >>> print(line.coef.round(3))
    [2.]
    """
    if not size >= _LEAST_BUDGET:
        raise ValueError(f"The memory budget is in bytes and must be at least 2**20, not {size}.")
    token = _budget.set(int(size))
    try:
        yield
    finally:
        _budget.reset(token)


def device() -> Any:
    """The device that work goes to."""
    chosen = jax.default_device.value
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def backend() -> str:
    """Its platform. `jax.default_backend` takes no notice of `jax.default_device`."""
    return jax.default_backend() if jax.default_device.value is None else device().platform


def has_one_device() -> bool:
    """An accelerator has a CPU beside it."""
    return jax.device_count() == 1 and jax.default_backend() == "cpu"


def device_bytes() -> int:
    """The memory of one device."""
    return _memory(device())


@functools.cache
def _memory(device: Any) -> int:
    limit = (device.memory_stats() or {}).get("bytes_limit")
    known = "SC_PHYS_PAGES" in getattr(os, "sysconf_names", ())
    return limit or (os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else 1 << 62)


def working_bytes() -> int:
    """What a study may allocate beyond three times its inputs and outputs."""
    return _budget.get() or (1 << 30 if on_cpu() else device_bytes() // 4)


def require_room(size: float, what: str, remedy: str) -> None:
    if size > _LEAST_BUDGET and size > device_bytes():
        raise MemoryError(
            f"{what} would take about {size / 2**30:,.1f} GiB, and the device has "
            f"{device_bytes() / 2**30:,.1f} GiB. {remedy}."
        )


def on_cpu() -> bool:
    return backend() == "cpu"


def tuned(cpu: T, accelerator: T) -> T:
    """The size or the method that suits the device."""
    return cpu if on_cpu() else accelerator


def lanes() -> int:
    """The columns that a sparse product takes at the price of one."""
    return 8 if on_cpu() else 64


def even(total: int, most: int) -> int:
    """The size of the fewest equal blocks, of at most `most` items, that cover `total`."""
    return -(-total // count(total, max(most, 1)))


def count(total: int, size: int) -> int:
    return max(-(-total // size), 1)


def rows(total: int, width: int) -> int:
    """Rows in a block whose temporaries are `width` wide. On CPU a block stays in the cache."""
    cells, most = (1 << 20, 8192) if on_cpu() else (1 << 26, 1 << 20)
    return even(total, min(max(cells // width, 128), most))


def at_once(total: int, width: int) -> bool:
    """Whether temporaries for all rows are small enough for the allocator to reuse."""
    return total * width <= 3 << 19 or rows(total, width) == total


def bucket(size: int, bits: int = 3) -> int:
    """`size` rounded up to so many significant bits, so that near sizes share code."""
    step = 1 << max(size.bit_length() - bits, 0)
    return count(size, step) * step
