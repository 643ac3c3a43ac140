"""Time one contestant in its own process: `worker.py CONTESTANT[:OPTION] FOLDER CALLS LIMIT`.

A contestant is a module with `prepare(inputs, option)`, which returns the call to time, and
`answer(inputs, result)`, which returns arrays for the accuracy check. This file needs only NumPy,
so that a peer can run in an environment of its own.
"""

import importlib
import os
import re
import sys
import time
from pathlib import Path

import numpy as np

MISSING = 3  # The exit status when the contestant is not installed.


def environment() -> dict[str, str]:
    """Without what pins OpenBLAS to slow kernels, or would hide the cost of compiling."""
    unset = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR"
    return {name: value for name, value in os.environ.items() if name not in unset}


def peak_megabytes() -> float:
    """The peak resident size of this process, on Linux."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) / 1024 if found else np.nan


def main(contestant: str, folder: Path, calls: int, limit: float) -> None:
    name, _, option = contestant.partition(":")
    stored = np.load(folder / "inputs.npz", allow_pickle=True)  # This run wrote it.
    try:
        module = importlib.import_module(f"benchmarks.contestants.{name}")
        inputs = {key: stored[key][()] for key in getattr(module, "INPUTS", stored)}
        call, seconds = module.prepare(inputs, option), []
    except ModuleNotFoundError:
        sys.exit(MISSING)
    # Quick jobs repeat for a second. A contestant that is slower than `limit` gets one call.
    while not seconds or (min(seconds) < limit and (len(seconds) < calls or sum(seconds[1:]) < 1)):
        start = time.perf_counter()
        result = call()
        seconds.append(getattr(result, "seconds", time.perf_counter() - start))
    peak = getattr(result, "peak", peak_megabytes())
    answer = module.answer(inputs, result)
    version = module.VERSION(option) if callable(module.VERSION) else module.VERSION
    np.savez(folder / "result.npz", seconds=seconds, peak=peak, version=version, **answer)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
