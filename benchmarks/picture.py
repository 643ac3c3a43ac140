"""Every job's warm and first ratios, as a picture."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.markdown import times
from benchmarks.report import Result, ratio


def draw(jobs: list[Result], picture: Path) -> None:
    jobs = sorted(jobs, key=lambda job: ratio(job, "warm"))
    warm, first = ([ratio(job, call) for job in jobs] for call in ("warm", "first"))
    titles, machine = [job["title"] for job in jobs], jobs[0]["machine"]
    ax = Figure(figsize=(9, 1 + 0.2 * len(jobs)), layout="constrained").subplots()
    ax.hlines(titles, first, warm, color="0.8", zorder=1)
    ax.scatter(warm, titles, label="Once compiled")
    ax.scatter(first, titles, label="First call", facecolor="none", edgecolor="C1")
    for title, value in zip(titles, warm, strict=True):
        ax.annotate(
            times(value), (value, title), (6, 0), textcoords="offset points", va="center", size=8
        )
    ax.axvline(1, color="0.3", linewidth=1, zorder=0)
    ax.set(xscale="log", xlim=(min(*first, 1) / 1.5, max(*warm, 1) * 2.5), ylim=(-1, len(jobs)))
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.tick_params(axis="y", labelsize=8)
    ax.set_xlabel(f"Speed over the fastest peer ({machine['cores']} cores, jax {machine['jax']})")
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.legend(loc="outside upper right", ncols=2, frameon=False)
    ax.figure.savefig(picture, dpi=100)
