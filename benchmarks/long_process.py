"""Default studies of different shapes in one process, which must stay in bounded memory. Linux.

    python -m benchmarks.long_process [STUDIES] [--limit OPERATIONS]

Every new shape compiles, so most studies are ridge and lasso, which compile soonest. It fails if
the resident size, the heap or the maps peak higher in the last quarter than before it, or if the
user's own program or a study that is kept in use compiles again.
"""

import argparse
import ctypes
import time
from pathlib import Path

import jax
import numpy as np

import jaxml
from jaxml import linear
from jaxml._runtime import buckets, host, programs
from jaxml.linear import _direct

_MODELS = [linear.Ridge(), linear.Lasso()] * 4 + [linear.Ridge(), linear.Logistic()]
_SLACK = 1.05


def _study(model: linear.Linear, rows: int, columns: int) -> None:
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, columns))
    y = X[:, 0] + rng.normal(size=rows)
    cv = jaxml.cross_validate(model, X, y if model.loss.task == "regression" else y > 0)
    if not cv.converged.all():
        raise SystemExit(f"The study of {rows} x {columns} lost a candidate.")
    jaxml.predict(cv.fit, X)


class _Heap(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = [
        ("_", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("__", ctypes.c_size_t * 2),
        ("used", ctypes.c_size_t),
        ("___", ctypes.c_size_t * 2),
    ]


def _usage() -> tuple[float, float, int]:
    """The megabytes that are resident and that malloc has handed out, and the memory maps."""
    measure = ctypes.CDLL(None).mallinfo2
    measure.restype = _Heap
    heap = measure()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    maps = Path("/proc/self/maps").read_text().count("\n")
    return int(status["VmRSS"].split()[0]) / 1024, (heap.used + heap.mapped) / 2**20, maps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="?", type=int, default=1000)
    parser.add_argument("--limit", type=int, default=programs.LIMIT, help="for a short run")
    options = parser.parse_args()
    programs.LIMIT = options.limit
    host.LIMIT, buckets.MOST_VALUES, _direct._MOST_FOR_ONE = -1, 0, 0  # Let every shape compile.
    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, _, **__: events.append(name))
    own = jax.jit(lambda x: jax.numpy.tanh(x).sum())

    def compiles_again() -> bool:
        events.clear()
        own(np.ones(3))
        _study(linear.Ridge(), 50, 2)
        return any("compile" in name for name in events)

    compiles_again()
    usage, start = [], time.perf_counter()
    print("studies  seconds  resident MB  heap MB    maps")
    # More rows make larger programs, so each quarter gets all sizes.
    sizes = 101 + np.random.default_rng(0).permutation(options.studies)
    for number, rows in enumerate(sizes.tolist(), 1):
        _study(_MODELS[number % len(_MODELS)], rows, 3 + number % 3)
        if compiles_again():
            raise SystemExit(f"What was in use compiled again, after {number} studies.")
        usage.append(_usage())
        if number % max(options.studies // 20, 1) == 0:
            seconds, (resident, heap, maps) = time.perf_counter() - start, usage[-1]
            print(f"{number:7} {seconds:8.0f} {resident:12.0f} {heap:8.0f} {maps:7}", flush=True)
    before, last = (part.max(axis=0) for part in np.split(np.array(usage), [len(usage) * 3 // 4]))
    for name, earlier, later in zip(("resident MB", "heap MB", "maps"), before, last, strict=True):
        print(f"Peak {name}: {earlier:.0f}, and in the last quarter {later:.0f}")
    if (last > _SLACK * before).any():
        raise SystemExit("The process keeps growing.")


if __name__ == "__main__":
    main()
