"""The warm ratios of a run, as a picture."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

_SHOWN = (
    "permutation",
    "leave-one-out",
    "logistic",
    "nested",
    "lasso-tall",
    "spam",
    "enron",
    "ward",
    "nearest",
    "lasso-wide",
    "pca",
)


def draw(run: dict[str, Any], picture: Path) -> None:
    jobs = [job for job in run["jobs"] if job["job"] in _SHOWN and job["peers"]]
    ratios = {
        j["title"]: min(p["warm"] for p in j["peers"].values()) / j["jaxml"]["warm"] for j in jobs
    }
    titles = sorted(ratios, key=ratios.__getitem__)
    ax = Figure(figsize=(8.5, 3), layout="constrained").subplots()
    ax.bar_label(
        ax.barh(titles, [ratios[title] for title in titles]),
        fmt=lambda ratio: f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.2g}x",
        padding=3,
    )
    ax.axvline(1, color="0.3", linewidth=1)
    ax.set(xscale="log", xlim=(0.4, 250), xticks=[1, 10, 100], xticklabels=["1x", "10x", "100x"])
    ax.set_xlabel(f"Speed once compiled, over the fastest peer ({run['cores']} cores)")
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig(picture, dpi=100)
