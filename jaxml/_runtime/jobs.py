"""A closure of the user's code, run for every fold and candidate."""

from typing import Any

import jax
import numpy as np

from jaxml._runtime import blocks, loop, progress, threads
from jaxml._runtime.arguments import arrays_in
from jaxml._runtime.arrays import on_device
from jaxml._runtime.closures import Closure, evaluate
from jaxml._runtime.stages import is_eager, jitted


def over_grid(
    job: Closure, shared: tuple[Any, ...], folds: Any, candidates: Any, key: Any, count: int
) -> Any:
    """`job(*shared, fold, candidate, key)`, with every leaf leading with (folds, `count`)."""
    given = jax.tree.leaves(shared)
    if not (is_eager() and blocks.on_cpu()):
        return job.results.unflatten(
            _batched(job.flat(), given, folds, candidates, key, count=count)
        )
    *given, key = on_device((*given, key))
    calls = [
        jax.tree.leaves((given, loop.take(folds, fold), loop.take(candidates, candidate), key))
        for fold, candidate in np.ndindex(len(jax.tree.leaves(folds)[0]), count)
    ]
    in_turn = len(calls) == 1 or jax.config.jax_disable_jit  # type: ignore[attr-defined]
    results = list(map(job.flat(), calls)) if in_turn else _side_by_side(job, calls)
    return job.results.unflatten(loop.in_chunks(loop.stack(results), count))


@jitted
def _batched(
    job: Closure, given: list[Any], folds: Any, candidates: Any, key: Any, *, count: int
) -> list[Any]:
    """The candidates of a fold share its rows, so side by side their products merge into one."""

    def one_fold(fold: Any) -> list[Any]:
        return jax.vmap(lambda values: job(given, fold, values, key), axis_size=count)(candidates)

    return loop.over(one_fold, folds)


def _side_by_side(job: Closure, calls: list[list[Any]]) -> list[list[Any]]:
    closed = on_device((job.arrays, job.numbers))
    # Compiling reads settings of this thread, so do it here.
    lowered = evaluate.lower(*closed, calls[0], code=job.code)  # type: ignore[attr-defined]
    program, text = lowered.compile(), lowered.as_text()
    threads.note_devices(arrays_in((closed, tuple(calls[0]))))
    # These calls wait for other threads or devices, so several at once can deadlock.
    waits = "@lapack_" in text or "stablehlo.fft" in text or threads.shares_devices.get()
    spread = progress.collect if waits else threads.spread
    return spread(lambda call: program(*jax.tree.leaves(closed), *call), calls)
