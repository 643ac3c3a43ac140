"""Time first calls and small work in fresh processes, and store and print the table."""

import argparse
import importlib.metadata
import json
import sys
from pathlib import Path

import numpy as np

from benchmarks import store
from benchmarks.first_calls import rows
from benchmarks.first_calls.rows import ROWS, Result
from benchmarks.worker import output

_CASES = list(dict.fromkeys(row.case for row in ROWS.values()))


def _run(case: str, rounds: int) -> dict[str, Result]:
    """The sides take turns. Each keeps its quickest time, and its most compilations and error."""
    names = [name for name, row in ROWS.items() if row.case == case]
    runs: dict[str, list] = {"ours": [], "peer": []} if ROWS[names[0]].peer else {"ours": []}
    for side in [*runs] * rounds:
        costs = json.loads(output(sys.executable, "first_calls.worker", case, side))
        if "skipped" in costs:
            return dict.fromkeys(names, costs | {"rounds": rounds})
        runs[side].append(costs)
    keep = {"seconds": np.min, "compilations": np.max, "error": np.max}
    return {
        name: {"rounds": rounds}
        | {
            side: {
                field: pick([run[name][field] for run in found]).item()
                for field, pick in keep.items()
            }
            for side, found in runs.items()
        }
        for name in names
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.first_calls", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"all by default: {', '.join(_CASES)}")
    parser.add_argument("--rounds", type=int, default=1, help="fresh processes for each side")
    parser.add_argument("--out", type=Path, default=store.FOLDER)
    arguments = parser.parse_args()
    if unknown := [case for case in arguments.cases if case not in _CASES]:
        parser.error(f"unknown cases {unknown}; choose from {', '.join(_CASES)}")
    jax, results = importlib.metadata.version("jax"), {}
    stored = store.load(arguments.out).get(jax, {}).get("first_calls", {})
    for case in arguments.cases or _CASES:
        results |= _run(case, arguments.rounds)
        store.save(arguments.out, jax, "first_calls", stored | results)
    print(rows.markdown({jax: results}))
    if wrong := [name for name, result in results.items() if not rows.accurate(result)]:
        sys.exit(f"Off the reference: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
