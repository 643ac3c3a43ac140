"""Fill the performance page and its picture from stored results.

Each table replaces what lies between its two comments. One with no results is left as it is.
"""

import argparse
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks import picture, report, store
from benchmarks.contest import fastest
from benchmarks.contestants._common import DISTRIBUTIONS
from benchmarks.first_calls import rows
from benchmarks.jobs import HEADLINE, JOBS
from benchmarks.markdown import counted, duration, table, times
from benchmarks.store import Results

Stored = dict[str, Results]  # by JAX version
_NOTICED, _SLOW = 0.1, 0.5  # Seconds of a peer's time.


def _jobs(results: Results) -> list[report.Result]:
    return [results[name] for name in JOBS if name in results]


def _raced(results: Results) -> list[report.Result]:
    return [job for job in _jobs(results) if job["peers"]]


def _calls(results: Results) -> list[dict[str, Any]]:
    return [json.loads(line) for line in results.get("interfaces", "").splitlines()]


def _rounds(measured: Iterable[dict[str, Any]]) -> str:
    counts = sorted({result["rounds"] for result in measured})
    return (f"{counts[0]} to " if len(counts) > 1 else "") + counted(counts[-1], "round")


def _versions(stored: Stored) -> str:
    jobs = [job for results in stored.values() for job in _jobs(results)]
    peers = {peer["version"] for job in jobs for peer in job["peers"]}
    calls = [call for results in stored.values() for call in _calls(results)]
    peers |= {
        f"{DISTRIBUTIONS.get(n, n)} {v}" for call in calls for n, v in call["versions"].items()
    }
    machines = {job["machine"]["jax"]: job["machine"] for job in jobs}
    facts = [
        f"Python {m['python']}, jax {jax}, {m['cores']} cores, "
        f"{m['matmul GFLOP/s']} GFLOP/s in float32 matmul."
        for jax, m in machines.items()
    ]
    listed = ", ".join(
        sorted((peer for peer in peers if not peer.startswith("jax ")), key=str.lower)
    )
    return " ".join([*facts, f"Peers: {listed}."]) if jobs else ""


def _job_tables(stored: Stored, render: Callable[[list[report.Result]], str]) -> str:
    return "\n\n".join(
        f"On jax {jax}, {len(jobs)} of the {len(JOBS)} jobs, in {_rounds(jobs)}:\n\n{render(jobs)}"
        for jax, results in stored.items()
        if (jobs := _jobs(results))
    )


def _first_calls(stored: Stored) -> str:
    found = {
        jax: results["first_calls"] for jax, results in stored.items() if "first_calls" in results
    }
    taken = " and ".join(
        f"{_rounds(results.values())} on jax {jax}" for jax, results in found.items()
    )
    return f"From {taken}:\n\n{rows.markdown(found)}" if found else ""


def _tallies(stored: Stored) -> str:
    """The targets for first calls and small work that range over the page's other tables."""

    def tally(ratios: list[float]) -> str:
        return f"{sum(ratio >= 1 for ratio in ratios)} of {len(ratios)}; least {times(min(ratios))}"

    lines = []
    for jax, results in stored.items():
        slow = [job for job in _raced(results) if fastest(job["peers"])["warm"] > _SLOW]
        small = [call["seconds"] for call in _calls(results) if not call["large"]]
        if slow:
            figure = tally([report.ratio(job, "first") for job in slow])
            lines.append(
                [f"A job's first call, where the peer takes over {_SLOW} s", "1x", jax, figure]
            )
        if results.get(HEADLINE, {}).get("peers"):
            figure = times(report.ratio(results[HEADLINE], "first"))
            lines.append([f"The first call of {JOBS[HEADLINE].title}", "3x", jax, figure])
        if small:
            figure = tally([seconds["peer"] / seconds["eager"] for seconds in small])
            lines.append(["An eager call on about 200 rows", "1x", jax, figure])
    return table("Work | Target | jax | Reached", 3, lines) if lines else ""


def _call_table(results: Results) -> str:
    def cells(call: dict[str, Any]) -> list[str]:
        peer, eager, jitted, first = call["seconds"].values()
        ratios = [times(peer / ours) if ours else "" for ours in (eager, jitted)]
        return [duration(eager), *ratios, duration(first)]

    small, large = ([c for c in _calls(results) if c["large"] == flag] for flag in (False, True))
    lines = [
        [big["title"], big["size"], big["peer"], *cells(big), *cells(little)]
        for big, little in zip(large, small, strict=True)
    ]
    head = "Call | Large size | Peer | Eager | Ratio | Jitted | First | Small: eager | Ratio"
    return table(f"{head} | Jitted | First", 3, lines)


def _newest(stored: Stored, name: str, render: Callable[[Results], str] | None = None) -> str:
    """A table that is measured whole, from the newest JAX that has it."""
    for jax, results in stored.items():
        if name in results:
            return f"On jax {jax}, in 1 round:\n\n{render(results) if render else results[name]}"
    return ""


def _losses(stored: Stored) -> str:
    pairs = []
    for results in stored.values():
        pairs += [
            (job["title"], fastest(job["peers"])["warm"], job["jaxml"]["warm"])
            for job in _raced(results)
        ]
        pairs += [
            (f"{call['title']}, {call['size']}", call["seconds"]["peer"], call["seconds"]["eager"])
            for call in _calls(results)
        ]
    lost = dict.fromkeys(title for title, peer, ours in pairs if _NOTICED < peer < ours)
    lead = f"Peers that take over {_NOTICED} s and still beat a warm eager call"
    return f"{lead}: {'; '.join(lost) or 'none'}." if pairs else ""


def fill(page: Path, stored: Stored) -> None:
    parts = {
        "versions": _versions(stored),
        "jobs": _job_tables(stored, report.jobs),
        "peers": _job_tables(stored, report.peers),
        "first_calls": _first_calls(stored),
        "tallies": _tallies(stored),
        "losses": _losses(stored),
        "calls": _newest(stored, "interfaces", _call_table),
        "scaling": _newest(stored, "scaling"),
        "line_searches": _newest(stored, "line_searches"),
    }

    def replacement(match: re.Match[str]) -> str:
        part = parts[match[1]]
        return f"<!-- {match[1]} -->\n\n{part}\n\n<!-- end -->" if part else match[0]

    page.write_text(
        re.sub(r"<!-- (\w+) -->.*?<!-- end -->", replacement, page.read_text(), flags=re.DOTALL)
    )
    if jobs := max(map(_raced, stored.values()), key=len, default=None):
        picture.draw(jobs, page.with_name("speed.png"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.page", description=__doc__)
    parser.add_argument("page", nargs="?", type=Path, default=Path("docs/performance.md"))
    parser.add_argument("--results", type=Path, default=store.FOLDER)
    arguments = parser.parse_args()
    if not (stored := store.load(arguments.results)):
        parser.error(f"{arguments.results} holds no results: run `python -m benchmarks` first")
    fill(arguments.page, stored)


if __name__ == "__main__":
    main()
