"""Time and peak memory as each size grows, and at the largest sizes: `scaling.py [CASE ...]`.

Each case runs in a process of its own.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.worker import peak_megabytes

# rows, columns, folds, strengths
_LOGISTIC = {
    "base": (200_000, 32, 3, 8),
    "rows": (2_000_000, 32, 3, 8),
    "columns": (200_000, 320, 3, 8),
    "folds": (200_000, 32, 30, 8),
    "candidates": (200_000, 32, 3, 80),
    "large/10": (200_000, 128, 10, 30),
    "large": (2_000_000, 128, 10, 30),
}
_FILE_ROWS, _FILE_COLUMNS, _BLOCK = 20_000_000, 128, 100_000


def _block(seed: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Correlated rows and their signal. Blocks keep the generator out of the peak."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((_BLOCK, columns), np.float32)
    X += rng.standard_normal((_BLOCK, 1), np.float32)
    return X, np.einsum("np,p->n", X[:, :30], np.cos(np.arange(30)) / 2) + rng.logistic(size=_BLOCK)


def _filled(X: np.ndarray) -> np.ndarray:
    y = np.empty(len(X), np.float32)
    for start in range(0, len(X), _BLOCK):
        X[start : start + _BLOCK], y[start : start + _BLOCK] = _block(start, X.shape[1])
    return y


def _report(name: str, shape: str, size: int, call: Any, calls: int) -> None:
    import jax

    seconds = []
    for _ in range(calls):
        start = time.perf_counter()
        cv = jax.block_until_ready(call())
        seconds.append(time.perf_counter() - start)
    if not cv.converged.all():
        raise RuntimeError("Some fits did not converge, so the time does not count.")
    device = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    peak = f"{peak_megabytes():,.0f}" + (f", device {device / 2**20:,.0f}" if device else "")
    print(f"| {name} | {shape} | {size / 2**20:,.0f} | {min(seconds):.2f} s | {peak} |", flush=True)


def logistic(name: str) -> None:
    import jaxml

    n, p, folds, count = _LOGISTIC[name]
    X = np.empty((n, p), np.float32)
    y, grid = _filled(X) > 0, {"strength": np.geomspace(1, 1e-5, count)}

    def call() -> Any:
        return jaxml.cross_validate(jaxml.linear.Logistic(), X, y, folds=folds, grid=grid)

    _report(name, f"{n:,} x {p} ({folds} x {count})", X.nbytes, call, 2)


def stream(folder: Path) -> None:
    import jaxml

    X, y = (np.load(folder / name, mmap_mode="r") for name in ("X.npy", "y.npy"))
    shape = f"lasso, {len(X):,} x {X.shape[1]} (5 x 50)"
    _report(
        "file",
        shape,
        X.nbytes,
        lambda: jaxml.streaming.cross_validate(jaxml.linear.Lasso(), X, y),
        1,
    )


def main(cases: list[str]) -> None:
    print("| Case | Size | X, MB | Time | Peak MB |\n|---|---|--:|--:|--:|", flush=True)
    for case in cases or [*_LOGISTIC, "file"]:
        with tempfile.TemporaryDirectory() as folder:
            if case == "file":
                shape = _FILE_ROWS, _FILE_COLUMNS
                X = np.lib.format.open_memmap(f"{folder}/X.npy", "w+", np.float32, shape)
                np.save(f"{folder}/y.npy", _filled(X))
                del X
            subprocess.run([sys.executable, "-m", __spec__.name, "--one", case, folder], check=True)


if __name__ == "__main__":
    if sys.argv[1:2] != ["--one"]:
        main(sys.argv[1:])
    elif sys.argv[2] == "file":
        stream(Path(sys.argv[3]))
    else:
        logistic(sys.argv[2])
