"""Plots of studies."""

from typing import Any

import numpy as np

from jaxml.evaluation._coefficients import term_names
from jaxml.extend._fit import final_fit
from jaxml.plot._axes import Axes, along, legend, pick, positions, prepare


def _sorted(ax: Axes, values: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x = positions(ax, pick(values, rows))
    return np.sort(x), rows[np.argsort(x)]


def _choices(ax: Axes, cv: Any, x: np.ndarray, rows: np.ndarray) -> list[tuple[Any, str]]:
    chosen = {int(cv.one_se_index): ("one s.e.", ":"), int(cv.best_index): ("best", "--")}
    return [
        (ax.axvline(x[rows == index][0], color="0.3", linestyle=style, linewidth=1), label)
        for index, (label, style) in reversed(chosen.items())
        if index in rows
    ]


def _best(cv: Any) -> int:
    if np.ndim(cv.best_index):
        raise ValueError("This plot is of one choice, and the study has one for each target.")
    return int(cv.best_index)


def validation_curve(cv: Any, name: str | None = None, *, ax: Axes = None) -> Axes:
    """The mean score and its standard error along one key of the grid, the others at their best."""
    name, rows = along(cv.grid, name, _best(cv))
    ax = prepare(ax, name, cv.metric)
    x, rows = _sorted(ax, cv.grid[name], rows)
    bars = ax.errorbar(
        x,
        pick(cv.mean, rows),
        pick(cv.standard_error, rows),
        fmt="o-",
        markersize=3,
        elinewidth=0.7,
    )
    entries = [(bars.lines[0], "held out")]
    if cv.train_scores is not None:
        entries.append((ax.plot(x, np.asarray(cv.train_scores).mean(axis=0)[rows])[0], "training"))
    return legend(ax, entries + _choices(ax, cv, x, rows))


def coefficient_path(cv: Any, *, names: Any = None, labelled: int = 10, ax: Axes = None) -> Axes:
    """The coefficients of a study with `path=True`. The `labelled` largest are named.

    They are in the units of X, so put `Standardize` first to compare them.
    """
    if cv.path is None or not hasattr(final_fit(cv.path), "coef"):
        raise ValueError("This plot needs a linear model, cross-validated with path=True.")
    name, rows = along(cv.grid, None, _best(cv))
    ax, best = prepare(ax, name, "coefficient"), final_fit(cv.fit)
    x, rows = _sorted(ax, cv.grid[name], rows)
    coef = pick(final_fit(cv.path).coef, rows).reshape(len(rows), -1)
    names = term_names(best)[np.size(best.intercept) :] if names is None else list(names)
    order = np.argsort(-abs(coef).max(axis=0), kind="stable")
    if len(rest := order[labelled:1000]):
        ax.plot(x, coef[:, rest], color="0.8", linewidth=0.5)
    entries = [(ax.plot(x, coef[:, column])[0], names[column]) for column in order[:labelled]]
    return legend(ax, entries + _choices(ax, cv, x, rows), loc="upper left", bbox_to_anchor=(1, 1))


def learning_curve(curve: Any, *, ax: Axes = None) -> Axes:
    """Of `evaluation.learning_curve`."""
    ax = prepare(ax, "training rows", curve.metric)
    held_out = ax.errorbar(curve.sizes, curve.mean, curve.standard_error, fmt="o-").lines[0]
    return legend(
        ax, [(held_out, "held out"), (ax.plot(curve.sizes, curve.train_mean, "o-")[0], "training")]
    )


def bias_variance(parts: Any, name: str | None = None, *, ax: Axes = None) -> Axes:
    """Of `evaluation.bias_variance`, along one key of its grid."""
    name, rows = along(parts.grid, name, int(np.nanargmin(parts.error)))
    ax = prepare(ax, name, "squared error")
    x, rows = _sorted(ax, parts.grid[name], rows)
    curves = {
        title: values for title, values in parts._columns().items() if title not in parts.grid
    }
    legend(
        ax,
        [
            (ax.plot(x, values[rows], "o-", markersize=3)[0], title)
            for title, values in curves.items()
        ],
    )
    ax.set_ylim(0, 1.4 * np.nanmax(parts.error[rows]))  # with room for the legend
    return ax


def permutation_null(test: Any, *, ax: Axes = None) -> Axes:
    """Of `evaluation.permutation_test`."""
    ax = prepare(ax, test.metric, "shuffles")
    bars = ax.hist(test.null_scores[np.isfinite(test.null_scores)], bins=30, color="0.7")[2]
    line = ax.plot([test.score] * 2, [0, max(bar.get_height() for bar in bars)], color="C3")[0]
    ax.set_ymargin(0.3)  # Room for the legend.
    ax.locator_params(axis="x", nbins=5)
    return legend(ax, [(bars[0], "shuffled y"), (line, f"real y, p = {test.p_value:.2g}")])


def loss_history(history: Any, *, label: Any = None, ax: Axes = None) -> Axes:
    """Of an optimiser's result with `history=True`, or of any sequence of losses."""
    if (losses := getattr(history, "history", history)) is None:
        raise ValueError("This result has no history. Pass history=True to the optimiser.")
    ax, losses = prepare(ax, "step", "loss"), np.asarray(losses)
    line = ax.plot(losses)[0]
    ax.xaxis.get_major_locator().set_params(integer=True)
    if np.nanmax(losses) > 100 * np.nanmin(losses) >= 0:
        ax.set_yscale("log")
    return ax if label is None else legend(ax, [(line, label)])
