"""Run a job's contestants in turn, and hold each answer to the reference."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from benchmarks import accuracy
from benchmarks.accuracy import Arrays
from benchmarks.datasets import Unavailable
from benchmarks.job import Job
from benchmarks.worker import MISSING, Settings, environment

Timing = dict[str, Any]

_REFERENCE = Settings(limit=0, tighten=1e-6, reference=True)
_TIGHTER = 1, 1e-1, 1e-2, 1e-3, 1e-4  # Factors on a peer's default tolerance.
_OUR_LIMIT, _PEER_LIMIT = 20, 3  # Seconds past which a call is not repeated in its process.
_FIRST_PATIENCE = 300  # Seconds after which a job's first peer is stopped.


class Contest:
    """One job, with its inputs written to `folder`. `python` runs whatever uses JAX."""

    def __init__(self, job: Job, folder: Path, references: Path, python: str) -> None:
        self.job, self.folder, self.python = job, folder, python
        inputs = job.inputs()
        np.savez(folder / "inputs.npz", **inputs)
        cached = references / f"{joblib.hash((inputs, job.reference, tuple(_REFERENCE)))}.npz"
        if not cached.exists():
            references.mkdir(parents=True, exist_ok=True)
            np.savez(cached, **self._work(job.reference, _REFERENCE))
        self.reference = dict(np.load(cached))

    def _interpreter(self, contestant: str) -> str:
        if contestant.startswith("adelie"):
            return os.environ.get("ADELIE_PYTHON", sys.executable)
        uses_jax = contestant == self.job.ours or contestant.startswith("network")
        return self.python if uses_jax else sys.executable

    def _work(self, contestant: str, settings: Settings, patience: float | None = None) -> Arrays:
        arguments = "-m", "benchmarks.worker", contestant, self.folder, json.dumps(settings)
        command = [self._interpreter(contestant), *arguments]
        process = subprocess.Popen(command, env=environment(), start_new_session=True)
        try:
            status = process.wait(patience)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Its pool would disturb the next timing.
            process.wait()
        if status == MISSING:
            raise Unavailable(f"{contestant} is not installed")
        if status:
            raise subprocess.CalledProcessError(status, contestant)
        return dict(np.load(self.folder / "result.npz"))

    def time(self, contestant: str, settings: Settings, patience: float | None = None) -> Timing:
        """One process's times, and the errors of its last timed call."""
        answer = self._work(contestant, settings, patience)
        errors = accuracy.errors(answer, self.reference)
        slack = 0 if contestant == self.job.ours else accuracy.PEER_BOUND
        return {
            "contestant": contestant,
            "version": str(answer["version"]),
            "method": str(answer["method"]),
            "tighten": settings.tighten,
            "warm": float(answer["seconds"].min()),
            "first": float(answer["seconds"][0]),
            "peak_mb": float(answer["peak"]),
            "flops": float(answer.get("flops", 0)),
            "errors": errors,
            "accurate": accuracy.within(errors, self.job.bounds, slack),
        }

    def screen(self, peer: str, rival: Timing | None) -> Iterator[Timing]:
        """At its default tolerance, then at tighter ones while it is inaccurate but could win."""
        to_beat = rival["warm"] if rival and rival["accurate"] else np.inf
        patience = 4 * rival["warm"] + 30 if rival else _FIRST_PATIENCE
        last_error = np.inf
        for tighten in _TIGHTER:
            timing = self.time(peer, Settings(min(_PEER_LIMIT, to_beat + 1), tighten), patience)
            yield timing
            error = max(timing["errors"].values())
            if timing["accurate"] or timing["warm"] > to_beat or 0.95 < error / last_error < 1.05:
                return
            last_error = error

    def run(self, rounds: int, peer_count: int | None) -> dict[str, Any]:
        """A machine's speed drifts, so jaxml and the fastest peer take turns for some rounds."""
        ours = self.time(self.job.ours, Settings(_OUR_LIMIT, count_flops=True))
        peers: list[Timing] = []
        skipped = dict.fromkeys(
            self.job.peers[peer_count:] if peer_count is not None else (), "not run"
        )
        for peer in self.job.peers[:peer_count]:
            try:
                for timing in self.screen(peer, fastest(peers)):
                    peers.append(timing)
            except Unavailable:
                skipped[peer] = "not installed"
            except subprocess.TimeoutExpired as error:
                skipped[peer] = f"stopped after {error.timeout:.0f} s"
            except subprocess.CalledProcessError:
                skipped[peer] = "failed"
        for _ in range(rounds - 1):
            _merge(ours, self.time(self.job.ours, Settings(_OUR_LIMIT)))
            if rival := fastest(peers):
                _merge(
                    rival, self.time(rival["contestant"], Settings(_PEER_LIMIT, rival["tighten"]))
                )
        return {
            "title": self.job.title,
            "rounds": rounds,
            "jaxml": ours,
            "peers": peers,
            "skipped": skipped,
        }


def _merge(timing: Timing, again: Timing) -> None:
    """Keep the quickest times and the worst errors."""
    for call in ("warm", "first"):
        timing[call] = min(timing[call], again[call])
    timing["errors"] = {part: max(e, again["errors"][part]) for part, e in timing["errors"].items()}
    timing["accurate"] &= again["accurate"]


def fastest(peers: list[Timing]) -> Timing | None:
    """The fastest peer that is equally accurate or, if none is, the fastest of all."""
    return min(peers, key=lambda peer: (not peer["accurate"], peer["warm"]), default=None)


@contextlib.contextmanager
def prepared(job: Job, references: Path, python: str = sys.executable) -> Iterator[Contest]:
    """The job's contest. Its reference is read from `references`, or computed and kept there."""
    with tempfile.TemporaryDirectory() as folder:
        yield Contest(job, Path(folder), references, python)
