"""Run named jobs beside their peers, check equal accuracy, and write JSON and a table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import linear_jobs, other_jobs, report
from benchmarks.datasets import Unavailable
from benchmarks.worker import MISSING

JOBS: dict[str, Any] = linear_jobs.JOBS | other_jobs.JOBS
_ALLOWED_EXCESS = 1e-5
_FRESH_PROCESSES = 3
# The first two pin OpenBLAS to slow kernels. The last would hide the cost of compiling.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR")


def contest(contestant: str, folder: Path, repeats: int) -> dict[str, np.ndarray]:
    python = os.environ.get("ADELIE_PYTHON") if contestant.startswith("adelie") else None
    command = [
        python or sys.executable,
        "-m",
        "benchmarks.worker",
        contestant,
        folder,
        str(repeats),
    ]
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    finished = subprocess.run(command, env=environment, check=False)
    if finished.returncode == MISSING:
        raise Unavailable(f"{contestant} is not installed")
    finished.check_returncode()
    return dict(np.load(folder / "result.npz"))


def timings(runs: list[dict[str, np.ndarray]]) -> dict[str, Any]:
    return {
        "version": str(runs[0]["version"]),
        "warm": float(min(runs[0]["seconds"][1:])),
        "first": float(min(run["seconds"][0] for run in runs)),
        "peak_mb": float(runs[0]["peak"]),
    }


def run(name: str, repeats: int) -> dict[str, Any]:
    job, peers, skipped = JOBS[name], {}, []
    inputs = job.inputs()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        np.savez(folder / "inputs.npz", **inputs)
        ours = [contest(job.ours, folder, repeats * (i == 0)) for i in range(_FRESH_PROCESSES)]
        for peer in job.peers:
            try:
                result = contest(peer, folder, min(repeats, 2))
            except Unavailable as reason:
                print(f"{name}: skipping, as {reason}", file=sys.stderr)
                skipped.append(peer)
                continue
            peers[peer] = timings([result]) | {"excess": job.excess(inputs, ours[0], result)}
    accurate = all(peer["excess"] <= _ALLOWED_EXCESS for peer in peers.values())
    found = {"jaxml": timings(ours), "peers": peers, "skipped": skipped, "accurate": accurate}
    return {"job": name, "title": job.title} | found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"all by default: {', '.join(JOBS)}")
    parser.add_argument("--repeats", type=int, default=5, help="warm calls; the quickest counts")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results"))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.jobs if name not in JOBS]:
        parser.error(f"unknown jobs {unknown}; choose from {', '.join(JOBS)}")
    results = []
    for name in arguments.jobs or JOBS:
        try:
            results.append(run(name, max(arguments.repeats, 1)))
            print(report.row(results[-1]), file=sys.stderr)
        except Unavailable as reason:
            print(f"{name}: skipping, as {reason}", file=sys.stderr)
    machine = report.machine()
    arguments.out.mkdir(parents=True, exist_ok=True)
    (arguments.out / "results.json").write_text(json.dumps(machine | {"jobs": results}, indent=1))
    (arguments.out / "results.md").write_text(text := report.markdown(machine, results))
    print(text)
    if not all(result["accurate"] for result in results):
        sys.exit("jaxml was less accurate than a peer.")


if __name__ == "__main__":
    main()
