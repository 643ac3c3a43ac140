"""Run jobs beside their peers, check their accuracy, and store each result as it comes.

`python -m benchmarks.page` fills the performance page from what is stored.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from benchmarks import contest, report, store
from benchmarks.datasets import Unavailable
from benchmarks.jobs import JOBS
from benchmarks.worker import output

_TABLES = "interfaces", "scaling", "line_searches"  # Modules whose output is stored whole.


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = f"jobs, all by default: {', '.join(JOBS)}; or other tables: {', '.join(_TABLES)}"
    parser.add_argument("names", nargs="*", help=names)
    parser.add_argument("--rounds", type=int, default=3, help="fresh processes for each side")
    parser.add_argument("--peers", type=int, help="run only the first so many peers of each job")
    parser.add_argument("--missing", action="store_true", help="skip what is stored already")
    parser.add_argument("--references", action="store_true", help="only compute the references")
    parser.add_argument("--python", default=sys.executable, help="run jaxml on this one's JAX")
    parser.add_argument("--out", type=Path, default=store.FOLDER)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in (*JOBS, *_TABLES)]:
        parser.error(f"unknown names {unknown}; choose from {names}")
    return arguments


def _run(name: str, arguments: argparse.Namespace, machine: dict) -> bool:
    """Store and print one job or table. False if jaxml's answer was wrong."""
    if name in _TABLES:
        text = output(arguments.python, name)
        store.save(arguments.out, machine["jax"], name, text)
        print(text, flush=True)
        return True
    with contest.prepared(JOBS[name], arguments.out / "references", arguments.python) as ready:
        if arguments.references:
            print(f"{name}: the reference is stored", flush=True)
            return True
        result = ready.run(arguments.rounds, arguments.peers) | {"machine": machine}
    store.save(arguments.out, machine["jax"], name, result)
    print(report.jobs([result]), report.peers([result]), sep="\n\n", end="\n\n", flush=True)
    return result["jaxml"]["accurate"]


def main() -> None:
    arguments, failed = _arguments(), []
    machine = json.loads(output(arguments.python, "machine"))
    done = store.load(arguments.out).get(machine["jax"], {}) if arguments.missing else {}
    for name in (name for name in arguments.names or JOBS if name not in done):
        try:
            if not _run(name, arguments, machine):
                failed.append(f"{name} is off its reference")
        except Unavailable as reason:
            print(f"{name}: skipping, as {reason}", file=sys.stderr)
        except subprocess.CalledProcessError as error:
            failed.append(f"{name} stopped in {error.cmd}")
    if failed:
        sys.exit("; ".join(failed))


if __name__ == "__main__":
    main()
