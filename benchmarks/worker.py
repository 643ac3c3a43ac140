"""Time one contestant in a process of its own: `worker.py CONTESTANT[:OPTION] FOLDER REPEATS`.

A contestant is a module with `prepare(inputs, option)`, which returns the call to time, and
`answer(inputs, result)`, which returns arrays for the accuracy check. This file needs only NumPy,
so that a peer can run in an environment of its own.
"""

import importlib
import re
import sys
import time
from pathlib import Path

import numpy as np

MISSING = 3  # The exit status when the contestant is not installed.


def peak_megabytes() -> float:
    """The peak resident size of this process, on Linux."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(found[1]) / 1024 if found else np.nan


def main(contestant: str, folder: Path, repeats: int) -> None:
    name, _, option = contestant.partition(":")
    try:
        module = importlib.import_module(f"benchmarks.contestants.{name}")
    except ModuleNotFoundError:
        sys.exit(MISSING)
    stored = np.load(folder / "inputs.npz")
    inputs = {key: stored[key] for key in module.INPUTS}
    call, seconds = module.prepare(inputs, option), []
    # Quick jobs repeat for a second, and slow ones stop after twenty.
    while not seconds or (repeats and sum(seconds[1:]) < (1 if len(seconds) > repeats else 20)):
        start = time.perf_counter()
        result = call()
        seconds.append(getattr(result, "seconds", time.perf_counter() - start))
    peak = getattr(result, "peak", peak_megabytes())
    answer = module.answer(inputs, result) if repeats else {}
    np.savez(folder / "result.npz", seconds=seconds, peak=peak, version=module.VERSION, **answer)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
