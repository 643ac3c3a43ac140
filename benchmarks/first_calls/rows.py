"""The rows of the table, and their targets."""

import math
from typing import Any, NamedTuple

from benchmarks.markdown import duration, table, times

Result = dict[str, Any]  # "ours" and maybe "peer", as the fields of a Cost; or else "skipped"
BOUND = 2e-3  # on jaxml's error


class Row(NamedTuple):
    case: str
    title: str
    peer: str = ""  # Empty if the case has none.
    ratio: float = (
        0  # The targets: at least this ratio, and at most these seconds and compilations.
    )
    seconds: float = math.inf
    compilations: float = math.inf

    @property
    def target(self) -> str:
        parts = [times(self.ratio)] if self.ratio else []
        parts += [f"{self.seconds:g} s"] if self.seconds < math.inf else []
        if self.compilations < math.inf:
            parts.append(
                f"{self.compilations} compilations" if self.compilations else "no compilation"
            )
        return ", ".join(parts)

    def cells(self, result: Result) -> list[str]:
        if "skipped" in result:
            return [f"skipped: {result['skipped']}", *[""] * 5]
        ours, peer = result["ours"], result.get("peer")
        ratio = peer["seconds"] / ours["seconds"] if peer else math.inf
        met = (
            ratio >= self.ratio
            and ours["seconds"] <= self.seconds
            and ours["compilations"] <= self.compilations
        )
        verdict = ("yes" if met else "no") if accurate(result) else "inaccurate"
        beside = [duration(peer["seconds"]), times(ratio)] if peer else ["", ""]
        return [
            duration(ours["seconds"]),
            *beside,
            str(ours["compilations"]),
            f"{ours['error']:.0e}",
            verdict,
        ]


_CV, _PIPELINE = "LogisticRegressionCV, 30 values", "scikit-learn pipeline"
_RIDGE, _NEWTON = "four lines by hand", "Newton steps by hand"
ROWS = {
    "readme": Row("readme", "The README's example, first call", _CV, ratio=1),
    "row": Row("readme", "Then with one row fewer", _CV, compilations=0),
    "column": Row("readme", "Then with one column fewer", _CV, compilations=0),
    "jitted": Row("jitted", "The same study under `jit`, first call", seconds=3),
    "window": Row(
        "window", "Expanding window, 25 refits from 310 to 550 rows", _PIPELINE, compilations=5
    ),
    "stream": Row("stream", "200 predictions of one row", _PIPELINE, ratio=1, compilations=0),
    "message": Row(
        "message", "50 new SMS messages, one at a time", _PIPELINE, ratio=1, compilations=0
    ),
    "ridge-warm": Row(
        "ridge_heads", "8 ridge heads of 25 x 64, `jit(grad(vmap(fit)))`", _RIDGE, ratio=0.5
    ),
    "ridge-first": Row("ridge_heads", "Their first step, which compiles", _RIDGE, ratio=0.5),
    "logistic-warm": Row(
        "logistic_heads", "8 logistic heads of 25 x 64, likewise", _NEWTON, ratio=0.5
    ),
    "logistic-first": Row("logistic_heads", "Their first step, which compiles", _NEWTON, ratio=0.5),
}


def accurate(result: Result) -> bool:
    return "skipped" in result or result["ours"]["error"] <= BOUND


def markdown(by_version: dict[str, dict[str, Result]]) -> str:
    """Each row once for each JAX version that has it."""
    lines = []
    for name, row in ROWS.items():
        found = [(jax, results[name]) for jax, results in by_version.items() if name in results]
        for i, (jax, result) in enumerate(found):
            label = ["", "", ""] if i else [row.title, row.peer, row.target]
            lines.append([*label, jax, *row.cells(result)])
    return table(
        "Work | Peer | Target | jax | jaxml | Peer | Ratio | Compiled | Error | Met", 4, lines
    )
