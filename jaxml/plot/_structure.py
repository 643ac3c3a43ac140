"""Plots of clusters and components."""

from collections.abc import Iterable

import numpy as np

from jaxml._calls import transform
from jaxml.extend import Fit
from jaxml.extend._fit import final_fit
from jaxml.plot._axes import AS_TYPED, Axes, legend, prepare
from jaxml.typing import Matrix, Vector


def dendrogram(
    tree: Matrix,
    *,
    labels: Iterable[object] | None = None,
    leaves: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """The merges of a hierarchical clustering, each at its height.

    Args:
        tree: What `cluster.linkage` returns.
        labels: A name for each row. By default its number.
        leaves: The most leaves. Beyond so many, low branches show as their count of rows.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    >>> from matplotlib.figure import Figure
    >>> tree = [[0, 1, 1.0, 2], [2, 3, 4.0, 3]]
    >>> ax = dendrogram(tree, labels=["cat", "lynx", "eel"], ax=Figure().subplots())
    >>> [text.get_text() for text in ax.get_xticklabels()]
    ['eel', 'cat', 'lynx']
    """
    from scipy.cluster import hierarchy

    ax, labels = prepare(ax, "", "height"), None if labels is None else list(labels)
    drawn = hierarchy.dendrogram(
        np.asarray(tree, float), leaves, "lastp", labels=labels, no_labels=True, ax=ax
    )
    shown = hierarchy.dendrogram(
        np.asarray(tree, float), leaves, "lastp", labels=labels, no_plot=True
    )["ivl"]
    places = 5 + 10 * np.arange(len(drawn["leaves"]))
    ax.set_xticks(places, [str(label) for label in shown], rotation=90, fontsize=8, **AS_TYPED)
    return ax


def scree(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The share of the variance that each principal component explains, and their running sum.

    Args:
        fit: A fit of `PCA`, or of a pipeline that ends in one.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    >>> from matplotlib.figure import Figure
    >>> import jaxml
    >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
    >>> fit = jaxml.fit(jaxml.decomposition.PCA(), X)
    >>> ax = scree(fit, ax=Figure().subplots())
    >>> [f"{bar.get_height():.2f}" for bar in ax.patches]
    ['0.80', '0.20']
    """
    shares = np.asarray(final_fit(fit).explained_variance_ratio)
    ax, numbers = prepare(ax, "component", "share of variance"), 1 + np.arange(len(shares))
    bars, line = ax.bar(numbers, shares), ax.plot(numbers, shares.cumsum(), "o-C1", markersize=3)[0]
    ax.locator_params(axis="x", integer=True)
    return legend(ax, [(bars[0], "each"), (line, "cumulative")])


def pca_scatter(
    fit: Fit,
    X: Matrix,
    y: Vector | None = None,
    *,
    components: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The rows of X on two principal components, coloured by labels or values `y`.

    Args:
        fit: A fit of `PCA`, or of a pipeline that ends in one.
        X: The rows to project.
        y: A label or a value for each row. Over 10 distinct numbers get a colour bar, and anything
            else a legend.
        components: The components on the x and y axes, counted from 0.
        ax: The axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    >>> from matplotlib.figure import Figure
    >>> import jaxml
    >>> X = [[-2, 0], [2, 0], [0, -1], [0, 1]]
    >>> fit = jaxml.fit(jaxml.decomposition.PCA(), X)
    >>> pca_scatter(fit, X, ax=Figure().subplots()).get_xlabel()
    'component 1 (80%)'
    """
    shares = np.asarray(final_fit(fit).explained_variance_ratio)
    if max(components) >= len(shares):
        raise ValueError(f"The fit has {len(shares)} components, too few for {components}.")
    ax = prepare(ax, *(f"component {i + 1} ({shares[i]:.0%})" for i in components))
    first, second = np.asarray(transform(fit, X))[:, list(components)].T
    if y is None:
        ax.scatter(first, second, s=12)
        return ax
    y = np.asarray(y)
    if y.dtype.kind in "fiu" and len(np.unique(y)) > 10:
        ax.figure.colorbar(ax.scatter(first, second, s=12, c=y), ax=ax)
        return ax
    members = ((y == label, label) for label in np.unique(y))
    return legend(ax, [(ax.scatter(first[at], second[at], s=12), label) for at, label in members])
