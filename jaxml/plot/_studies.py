"""Plots of studies."""

from collections.abc import Iterable

import numpy as np

from jaxml._runtime import AnyArray
from jaxml._selection.result import CrossValidation
from jaxml.evaluation import BiasVariance, LearningCurve, PermutationTest
from jaxml.evaluation._coefficients import term_names
from jaxml.extend._fit import final_fit
from jaxml.optimize import Minimum
from jaxml.plot._axes import Axes, along, legend, pick, positions, prepare
from jaxml.typing import Vector


def _sorted(
    ax: Axes, values: AnyArray | tuple[object, ...], rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    x = positions(ax, pick(values, rows))
    return np.sort(x), rows[np.argsort(x)]


def _choices(
    ax: Axes, cv: CrossValidation, x: np.ndarray, rows: np.ndarray
) -> list[tuple[object, str]]:
    chosen = {int(cv.one_se_index): ("one s.e.", ":"), int(cv.best_index): ("best", "--")}
    return [
        (ax.axvline(x[rows == index][0], color="0.3", linestyle=style, linewidth=1), label)
        for index, (label, style) in reversed(chosen.items())
        if index in rows
    ]


def _best(cv: CrossValidation) -> int:
    if np.ndim(cv.best_index):
        raise ValueError("This plot is of one choice, and the study has one for each target.")
    return int(cv.best_index)


def validation_curve(
    cv: CrossValidation, name: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The mean score and its standard error along one key of the grid, the others at their best.

    Args:
        cv: What `cross_validate` returns, with one choice for all targets. Its `train_scores` are
            drawn too, if it has them.
        name: The key on the x axis. By default the strength, or else the last key.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes, with lines at the best and the one-standard-error choices.

    >>> from matplotlib.figure import Figure
    >>> import jaxml
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) % 5
    >>> cv = jaxml.cross_validate(jaxml.linear.Ridge(), X, y, folds=2, grid={"strength": [1, 9]})
    >>> ax = validation_curve(cv, ax=Figure().subplots())
    >>> print(ax.get_xlabel(), ax.get_ylabel())
    strength mean_squared_error
    """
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


def coefficient_path(
    cv: CrossValidation,
    *,
    names: Iterable[str] | None = None,
    labelled: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """A linear model's coefficients along its grid. At most the 1,000 largest are drawn.

    They are in the units of X, so put `Standardize` first to compare them.

    Args:
        cv: What `cross_validate` returns with `path=True`.
        names: A name for each coefficient. By default the fit's.
        labelled: How many of the largest are coloured and named.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    >>> from matplotlib.figure import Figure
    >>> import jaxml
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) % 5
    >>> grid = {"strength": [1, 9]}
    >>> cv = jaxml.cross_validate(jaxml.linear.Ridge(), X, y, folds=2, grid=grid, path=True)
    >>> ax = coefficient_path(cv, names=["dose"], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['dose', 'best']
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


def learning_curve(curve: LearningCurve, *, ax: Axes | None = None) -> Axes:
    """Held-out scores, with standard errors, and training scores against the training rows.

    Args:
        curve: What `evaluation.learning_curve` returns.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    >>> from matplotlib.figure import Figure
    >>> import jaxml
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) % 5
    >>> model = jaxml.linear.Ridge(strength=1)
    >>> curve = jaxml.evaluation.learning_curve(model, X, y, sizes=[0.5, 1.0], folds=2)
    >>> ax = learning_curve(curve, ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['held out', 'training']
    """
    ax = prepare(ax, "training rows", curve.metric)
    held_out = ax.errorbar(curve.sizes, curve.mean, curve.standard_error, fmt="o-").lines[0]
    return legend(
        ax, [(held_out, "held out"), (ax.plot(curve.sizes, curve.train_mean, "o-")[0], "training")]
    )


def bias_variance(parts: BiasVariance, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The squared error and its parts along one key of the grid, the others at their best.

    Args:
        parts: What `evaluation.bias_variance` returns, given a grid.
        name: The key on the x axis. By default the strength, or else the last key.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    >>> from matplotlib.figure import Figure
    >>> import jaxml
    >>> X, y = np.arange(12.0)[:, None], np.arange(12.0) % 5
    >>> import jax
    >>> parts = jaxml.evaluation.bias_variance(
    ...     jaxml.linear.Ridge(), X, y, key=jax.random.key(0), draws=10, grid={"strength": [1, 9]}
    ... )
    >>> bias_variance(parts, ax=Figure().subplots()).get_xlabel()
    'strength'
    """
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


def permutation_null(test: PermutationTest, *, ax: Axes | None = None) -> Axes:
    """A histogram of the scores with y shuffled, and a line at the real score.

    Args:
        test: What `evaluation.permutation_test` returns.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes, with the p-value in the legend.

    >>> from matplotlib.figure import Figure
    >>> test = PermutationTest(
    ...     score=0.9, null_scores=np.array([0.4, 0.5, 0.6]), p_value=0.25, metric="accuracy"
    ... )
    >>> ax = permutation_null(test, ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['shuffled y', 'real y, p = 0.25']
    """
    ax = prepare(ax, test.metric, "shuffles")
    counts = ax.hist(test.null_scores[np.isfinite(test.null_scores)], bins=30, color="0.7")[0]
    line = ax.plot([test.score] * 2, [0, np.max(counts)], color="C3")[0]
    ax.set_ymargin(0.3)  # Room for the legend.
    ax.locator_params(axis="x", nbins=5)
    return legend(ax, [(ax.patches[-1], "shuffled y"), (line, f"real y, p = {test.p_value:.2g}")])


def loss_history(
    history: Minimum | Vector, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """The loss at each step, on a log scale if it is never negative and spans over 100-fold.

    Args:
        history: An optimiser's result with `history=True`, or any sequence of losses.
        label: The curve's name in the legend.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    >>> from matplotlib.figure import Figure
    >>> loss_history([50, 2, 0.1], ax=Figure().subplots()).get_yscale()
    'log'
    """
    if (losses := getattr(history, "history", history)) is None:
        raise ValueError("This result has no history. Pass history=True to the optimiser.")
    ax, losses = prepare(ax, "step", "loss"), np.asarray(losses)
    line = ax.plot(losses)[0]
    ax.locator_params(axis="x", integer=True)
    if np.nanmax(losses) > 100 * np.nanmin(losses) >= 0:
        ax.set_yscale("log")
    return ax if label is None else legend(ax, [(line, label)])
