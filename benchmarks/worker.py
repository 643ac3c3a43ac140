"""Time one contestant in its own process: `worker.py CONTESTANT[:OPTION] FOLDER SETTINGS`.

A contestant is a module with `prepare(inputs, option)`, which returns the call to time or a list
of ways to make it, and `answer(inputs, result)`, which returns arrays for the accuracy check. The
fields of `Settings` are among its inputs. This file needs only NumPy, so that a peer can run in an
environment of its own.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

MISSING = 3  # The exit status when the contestant is not installed.
_QUICK = 1.5  # Seconds under which a contestant's other ways to use the cores are tried too.


class Settings(NamedTuple):
    limit: float = np.inf  # Seconds past which a call is not repeated.
    tighten: float = 1  # A factor on the solver's default tolerance.
    reference: bool = False  # One call in float64, which refits every candidate.
    count_flops: bool = False


def environment() -> dict[str, str]:
    """Without what pins OpenBLAS to slow kernels, or would hide the cost of compiling."""
    unset = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR"
    return {name: value for name, value in os.environ.items() if name not in unset}


def output(python: str, module: str, *arguments: str) -> str:
    """What a module of the benchmarks prints, in a process of its own."""
    command = [python, "-m", f"benchmarks.{module}", *arguments]
    return subprocess.check_output(command, env=environment(), text=True).strip()


def peak_megabytes() -> float:
    """The peak resident size of this process, on Linux."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) / 1024 if found else np.nan


def _repeat(call: Callable[[], Any], limit: float, enough: float) -> tuple[list[float], Any]:
    """Each call's time and the last result. Calls under `limit` repeat for `enough` seconds."""
    seconds: list[float] = []
    began = time.perf_counter()
    while not seconds or (min(seconds) < limit and time.perf_counter() - began < enough):
        start = time.perf_counter()
        result = call()
        seconds.append(getattr(result, "seconds", time.perf_counter() - start))
        if len(seconds) == 1:
            began = time.perf_counter()
    return seconds, result


def _widened(value: Any) -> Any:
    return value.astype(float) if getattr(value, "dtype", None) == np.float32 else value


def main(contestant: str, folder: Path, settings: Settings) -> None:
    name, _, option = contestant.partition(":")
    stored = np.load(folder / "inputs.npz", allow_pickle=True)  # This run wrote it.
    inputs = {key: stored[key][()] for key in stored} | settings._asdict()
    if settings.reference:
        inputs = {key: _widened(value) for key, value in inputs.items()}
    try:
        module = importlib.import_module(f"benchmarks.contestants.{name}")
        warnings.simplefilter("ignore")  # The accuracy check judges convergence.
        prepared = module.prepare(inputs, option)
    except ModuleNotFoundError as error:
        if (error.name or "").startswith(("jaxml", "benchmarks")):
            raise
        sys.exit(MISSING)
    call, *other_ways = prepared if isinstance(prepared, list) else [prepared]
    timings = [_repeat(call, settings.limit, 1)]
    if min(timings[0][0]) < min(_QUICK, settings.limit):
        timings += [_repeat(way, min(timings[0][0]), 0.5) for way in other_ways]
    seconds, result = min(timings, key=lambda timing: min(timing[0]))
    facts = {"seconds": seconds, "peak": getattr(result, "peak", peak_megabytes())}
    if callable(module.VERSION):  # The option starts with a package.
        package, _, method = option.partition(" ")
        facts |= {"version": module.VERSION(package), "method": method}
    else:
        facts |= {"version": module.VERSION, "method": option}
    np.savez(folder / "result.npz", **facts, **module.answer(inputs, result))


if __name__ == "__main__":
    os.environ["PYTHONWARNINGS"] = "ignore"  # for the processes that peers start
    main(sys.argv[1], Path(sys.argv[2]), Settings(*json.loads(sys.argv[3])))
