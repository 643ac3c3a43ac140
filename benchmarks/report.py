"""The jobs' results as Markdown tables."""

from typing import Any

from benchmarks.contest import Timing, fastest
from benchmarks.markdown import duration, table, times

Result = dict[str, Any]


def ratio(result: Result, call: str) -> float:
    """The fastest peer's warm time over jaxml's "warm" or "first" call."""
    return fastest(result["peers"])["warm"] / result["jaxml"][call]


def _name(peer: Timing) -> str:
    tighter = f"tolerance x {peer['tighten']:g}" if peer["tighten"] < 1 else ""
    return ", ".join(filter(None, [peer["version"], peer["method"], tighter]))


def _error(timing: Timing) -> str:
    return f"{max(timing['errors'].values()):.0e}" + ("" if timing["accurate"] else ", too large")


def _job(result: Result) -> list[str]:
    ours, rival = result["jaxml"], fastest(result["peers"])
    skipped = f" ({len(result['skipped'])} skipped)" if result["skipped"] else ""
    cells = [result["title"], (_name(rival) if rival else "none run") + skipped]
    cells += [duration(rival["warm"]), _error(rival)] if rival else ["", ""]
    for call in ("warm", "first"):
        cells += [duration(ours[call]), times(ratio(result, call)) if rival else ""]
    rate = ours["flops"] / ours["warm"] / 1e9 / result["machine"]["matmul GFLOP/s"]
    return [*cells, _error(ours), f"{ours['peak_mb']:.0f}", f"{rate:.0%}" if rate else ""]


def jobs(results: list[Result]) -> str:
    """jaxml beside the fastest peer."""
    head = "Job | Fastest peer | Peer | Its error | jaxml warm | Ratio | jaxml first | Ratio"
    return table(f"{head} | Error | Peak MB | Of matmul", 2, [*map(_job, results)])


def peers(results: list[Result]) -> str:
    """Every peer of every job, those that were skipped too."""
    rows = []
    for result in results:
        cells = [
            [
                _name(peer),
                duration(peer["warm"]),
                times(peer["warm"] / result["jaxml"]["warm"]),
                _error(peer),
            ]
            for peer in sorted(result["peers"], key=lambda peer: peer["warm"])
        ]
        cells += [[f"`{peer}`: {reason}", "", "", ""] for peer, reason in result["skipped"].items()]
        rows += [["" if i else result["title"], *row] for i, row in enumerate(cells)]
    return table("Job | Peer | Time | Ratio | Error", 2, rows)
