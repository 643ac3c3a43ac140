"""Ways for a peer to use all the cores. The worker keeps the quickest."""

import functools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import joblib
import threadpoolctl

from benchmarks.contestants._common import Call

Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]
CORES = os.cpu_count() or 1
_libraries = functools.cache(threadpoolctl.ThreadpoolController)


def in_processes(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    return joblib.Parallel(CORES)(map(joblib.delayed(function), items))


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with _libraries().limit(limits=1), ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(function, items))


def in_turn(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Leaves the cores to BLAS."""
    return list(map(function, items))


def ways(
    run: Callable[[Map], Any], maps: tuple[Map, ...] = (in_processes, in_threads, in_turn)
) -> list[Call]:
    return [functools.partial(run, spread) for spread in maps]
