"""How much to work on at once."""

import jax

WORKING_BYTES = 1 << 30
"""What a study may allocate beyond three times its inputs and outputs."""


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def even(total: int, most: int) -> int:
    """The size of the fewest equal blocks, of at most `most` items, that cover `total`."""
    return -(-total // count(total, max(most, 1)))


def count(total: int, size: int) -> int:
    return max(-(-total // size), 1)


def rows(total: int, width: int) -> int:
    """Rows in a block whose temporaries are `width` wide. On CPU a block stays in the cache."""
    cells, most = (1 << 20, 8192) if on_cpu() else (WORKING_BYTES // 32, 1 << 20)
    return even(total, min(max(cells // width, 128), most))


def at_once(total: int, width: int) -> bool:
    """Whether temporaries for all rows are small enough for the allocator to reuse."""
    return total * width <= 3 << 19 or rows(total, width) == total


def bucket(size: int) -> int:
    """`size` rounded up to 4, 5, 6 or 7 times a power of two, so that near sizes share code."""
    step = 1 << max(size.bit_length() - 3, 0)
    return count(size, step) * step
