"""Fit every linear route on real and generated tables, and count what is wrong or lost."""

import argparse
import itertools
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.convergence import check, tables
from benchmarks.convergence.check import Case, Tally

Job = tuple[str, Callable[[Tally], None]]
_MAIN = "ridge", "lasso", "logistic", "L1 logistic"
_OTHERS = "elastic net", "Huber", "softmax", "Poisson", "squared hinge", "L1 softmax"
_HARDNESS = (1e2, 0), (1e2, 6), (1e4, 3), (1e6, 0), (1e12, 0), (1e12, 6)  # condition and units
# Each pair of shapes lies on the two sides of a size at which the solver changes.
_DENSE = (200, 20), (60, 256), (60, 257), (300, 300), (300, 301)
_SPARSE = (60, 256), (60, 257), (520, 512), (1025, 513), (1026, 513)
_LARGE = {"lasso": (2048, 2049), "L1 logistic": (2047, 2048), "ridge": (4096, 4097)}


def _study(case: Case) -> Job:
    return f"study: {case}", partial(check.study, case)


def _fits(case: Case, *strengths: float) -> Job:
    return f"fits: {case}", partial(check.fits, case, strengths)


def _one_out(table: tables.Table) -> Job:
    return f"leave-one-out: {table.name}", partial(check.leave_one_out, table, (1, 1e-4, 1e-8))


def real() -> Iterator[Job]:
    kinds = itertools.cycle(_OTHERS), itertools.cycle(_MAIN)
    for name, other, weighted in zip(tables.REAL, *kinds, strict=False):
        table = tables.real(*name)
        wide = table.X.shape[1] > 256
        for kind in (*_MAIN, "Huber" if wide and other in ("elastic net", "L1 softmax") else other):
            yield _study(Case(table, kind))
        for kind in ("ridge", "lasso"):
            yield _study(Case(table, kind, standardize=False))
        yield _study(Case(table, weighted, weighted=True))
        yield _fits(Case(table, "ridge"), 1e-8, 0)
        yield _one_out(table)


def generated() -> Iterator[Job]:
    shapes = [(*shape, False) for shape in _DENSE] + [(*shape, True) for shape in _SPARSE]
    for n, p, sparse in shapes:
        small = n * p < 20_000
        if n * p > 100_000:  # Whole studies of these take minutes, but for the squared loss.
            table = tables.generated(n, p, 1e6, 3, sparse)
            yield from (_study(Case(table, kind, False)) for kind in _MAIN[:2])
            yield from (_fits(Case(table, kind, False), 1e-2, 1e-5) for kind in _MAIN[2:])
            continue
        for condition, decades in _HARDNESS if small else _HARDNESS[1::4]:
            table = tables.generated(n, p, condition, decades, sparse)
            kinds = _MAIN + (_OTHERS if p <= 20 else ())
            for kind, standardize in itertools.product(kinds, (True, False)[: 1 + bool(decades)]):
                yield _study(Case(table, kind, standardize))
            for kind in _MAIN if small else ():
                weakest = (1e-2, 1e-6) + (0,) * (kind in ("ridge", "logistic") and n > p)
                yield _fits(Case(table, kind, not decades, free=2), *weakest)
            if small and not sparse:
                yield _one_out(table)
            if p <= 20:
                yield _fits(Case(table, "logistic by optax"), 1e-2, 1e-6)


def large() -> Iterator[Job]:
    for kind, widths in _LARGE.items():
        for p in widths:
            table = tables.generated(max(widths) + 100, p, 1e6, 6)
            yield _fits(Case(table, kind), 1e-2 if kind != "ridge" else 1e-4)


def main() -> None:
    parts = {"real": real, "generated": generated, "large": large}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.convergence", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"all by default: {', '.join(parts)}")
    parser.add_argument("--only", default="", help="a regular expression that a job's name holds")
    arguments, tally = parser.parse_args(), Tally()
    for name, run in itertools.chain(*(parts[part]() for part in arguments.parts or parts)):
        if re.search(arguments.only, name):
            start, faults, notes = time.perf_counter(), len(tally.faults), len(tally.notes)
            run(tally)
            print(f"{time.perf_counter() - start:5.1f} s  {name}", flush=True)
            for line in tally.notes[notes:] + [f"FAULT {f}" for f in tally.faults[faults:]]:
                print(f"         {line}", flush=True)
    for name, count in sorted(tally.counts.items()):
        print(f"{count:7,d} {name}")
    print(f"The worst converged fit used {tally.worst:.2g} of its allowance.")
    sys.exit(bool(tally.faults))


if __name__ == "__main__":
    main()
