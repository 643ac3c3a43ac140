"""Print the costs of one side of one case as JSON: `worker.py CASE ours|peer`."""

import importlib
import json
import sys
import warnings

from benchmarks.datasets import Unavailable


def main(case: str, side: str) -> None:
    warnings.simplefilter("ignore")
    try:
        costs = getattr(importlib.import_module(f"benchmarks.first_calls.{case}"), side)()
    except Unavailable as reason:
        print(json.dumps({"skipped": str(reason)}))
    else:
        print(json.dumps({row: cost._asdict() for row, cost in costs.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
