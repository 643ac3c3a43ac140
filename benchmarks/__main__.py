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

from benchmarks import linear_jobs, other_jobs, page, report, text_jobs
from benchmarks.datasets import Unavailable
from benchmarks.worker import MISSING, environment

JOBS: dict[str, Any] = linear_jobs.JOBS | text_jobs.JOBS | other_jobs.JOBS
_ALLOWED_EXCESS = 1e-5
_LONG = 15  # Seconds past which a call is not repeated in its process.
_CALLS = 2  # in each process, at least


def contest(contestant: str, folder: Path, limit: float = np.inf) -> dict[str, np.ndarray]:
    python = os.environ.get("ADELIE_PYTHON") if contestant.startswith("adelie") else None
    command = [
        python or sys.executable,
        "-m",
        "benchmarks.worker",
        contestant,
        folder,
        str(_CALLS),
        str(limit),
    ]
    finished = subprocess.run(command, env=environment(), check=False)
    if finished.returncode == MISSING:
        raise Unavailable(f"{contestant} is not installed")
    finished.check_returncode()
    return dict(np.load(folder / "result.npz"))


def timings(runs: list[dict[str, np.ndarray]]) -> dict[str, Any]:
    return {
        "version": str(runs[0]["version"]),
        "warm": float(min(min(run["seconds"]) for run in runs)),
        "first": float(min(run["seconds"][0] for run in runs)),
        "peak_mb": float(runs[0]["peak"]),
    }


def run(name: str, rounds: int, peers: int | None) -> dict[str, Any]:
    """A shared machine's speed drifts, so jaxml and the fastest peer take turns for some rounds."""
    job, skipped = JOBS[name], []
    inputs, runs = job.inputs(), {}

    def warm(peer: str) -> float:
        return timings(runs[peer])["warm"]

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        np.savez(folder / "inputs.npz", **inputs)
        ours = [contest(job.ours, folder, _LONG)]
        for peer in job.peers[:peers]:
            # Starting up and compiling cost a peer a few seconds at most.
            limit = min(map(warm, runs), default=_LONG) + 3
            try:
                runs[peer] = [contest(peer, folder, limit)]
            except Unavailable as reason:
                print(f"{name}: skipping, as {reason}", file=sys.stderr)
                skipped.append(peer)
        for _ in range(rounds - 1):
            ours.append(contest(job.ours, folder))
            for peer in sorted(runs, key=warm)[:1]:
                runs[peer].append(contest(peer, folder))
    rivals = {
        peer: timings(found) | {"excess": job.excess(inputs, ours[0], found[0])}
        for peer, found in runs.items()
    }
    accurate = all(peer["excess"] <= _ALLOWED_EXCESS for peer in rivals.values())
    found = {"jaxml": timings(ours), "peers": rivals, "skipped": skipped, "accurate": accurate}
    flops = float(ours[0]["flops"]) if "flops" in ours[0] else None
    return {"job": name, "title": job.title, "flops": flops} | found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"all by default: {', '.join(JOBS)}")
    parser.add_argument("--rounds", type=int, default=2, help="fresh processes for each side")
    parser.add_argument("--peers", type=int, help="run only the first so many peers of each job")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results"))
    parser.add_argument("--page", type=Path, help="run every other benchmark too, and fill this in")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.jobs if name not in JOBS]:
        parser.error(f"unknown jobs {unknown}; choose from {', '.join(JOBS)}")
    results, machine = [], report.machine()
    for name in arguments.jobs or JOBS:
        try:
            results.append(run(name, arguments.rounds, arguments.peers))
            print(report.row(results[-1], machine), file=sys.stderr)
        except Unavailable as reason:
            print(f"{name}: skipping, as {reason}", file=sys.stderr)
    found, stored = machine | {"jobs": results}, arguments.out / "results.json"
    arguments.out.mkdir(parents=True, exist_ok=True)
    stored.write_text(json.dumps(found, indent=1))
    (arguments.out / "results.md").write_text(text := report.markdown(machine, results))
    print(text)
    if arguments.page:
        found |= page.measure_the_rest()
        stored.write_text(json.dumps(found, indent=1))
        page.fill(arguments.page, found)
    if not all(result["accurate"] for result in results):
        sys.exit("jaxml was less accurate than a peer.")


if __name__ == "__main__":
    main()
