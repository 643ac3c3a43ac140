"""The tables of the performance page. Each replaces what lies between its two comments."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks import picture, report
from benchmarks.report import duration
from benchmarks.worker import environment

Run = dict[str, Any]
_NOTICED = 0.1  # Seconds of a peer's time.


def _output(module: str) -> str:
    command = [sys.executable, "-m", f"benchmarks.{module}"]
    return subprocess.check_output(command, env=environment(), text=True).strip()


def measure_the_rest() -> Run:
    calls = [json.loads(line) for line in _output("interfaces").splitlines()]
    return {"calls": calls} | {name: _output(name) for name in ("scaling", "line_searches")}


def _table(head: str, texts: int, rows: list[list[str]]) -> str:
    rule = "|---" * texts + "|--:" * (head.count("|") + 1 - texts) + "|"
    return "\n".join([f"| {head} |", rule, *(f"| {' | '.join(row)} |" for row in rows)])


def _versions(run: Run) -> str:
    peers = {peer["version"] for job in run["jobs"] for peer in job["peers"].values()}
    names = {"sklearn": "scikit-learn", "scipy": "SciPy"}
    peers |= {
        f"{names.get(n, n)} {v}" for call in run["calls"] for n, v in call["versions"].items()
    }
    listed = ", ".join(sorted(peers - {f"jax {run['jax']}"}, key=str.lower))
    machine = f"Python {run['python']}, jax {run['jax']}, {run['cores']} cores"
    return f"{machine}, {run['matmul GFLOP/s']} GFLOP/s in float32 matmul. Peers: {listed}."


def _calls(run: Run) -> str:
    def cells(call: Run) -> list[str]:
        peer, eager, jitted, first = call["seconds"].values()
        ratios = [f"{peer / ours:.2g}x" if ours else "" for ours in (eager, jitted)]
        return [duration(eager), *ratios, duration(first)]

    small, large = ([c for c in run["calls"] if c["large"] == flag] for flag in (False, True))
    rows = [
        [big["title"], big["size"], big["peer"], *cells(big), *cells(little)]
        for big, little in zip(large, small, strict=True)
    ]
    head = "Call | Large size | Peer | Eager | Ratio | Jitted | First | Small: eager | Ratio"
    return _table(f"{head} | Jitted | First", 3, rows)


def _losses(run: Run) -> str:
    times = [
        (job["title"], min(peer["warm"] for peer in job["peers"].values()), job["jaxml"]["warm"])
        for job in run["jobs"]
        if job["peers"]
    ]
    times += [
        (f"{call['title']}, {call['size']}", call["seconds"]["peer"], call["seconds"]["eager"])
        for call in run["calls"]
    ]
    lost = [title for title, peer, ours in times if _NOTICED < peer < ours]
    listed = "; ".join(lost) or "none"
    return f"Peers that take over {_NOTICED} s and still beat a warm eager call: {listed}."


def fill(page: Path, run: Run) -> None:
    parts = {
        "versions": _versions(run),
        "jobs": "\n".join([report.HEAD, *(report.row(job, run) for job in run["jobs"])]),
        "losses": _losses(run),
        "calls": _calls(run),
        "scaling": run["scaling"],
        "line_searches": run["line_searches"],
    }
    pattern = re.compile(r"<!-- (\w+) -->.*?<!-- end -->", re.DOTALL)
    text = pattern.sub(
        lambda m: f"<!-- {m[1]} -->\n\n{parts[m[1]]}\n\n<!-- end -->", page.read_text()
    )
    page.write_text(text)
    picture.draw(run, page.with_name("speed.png"))
