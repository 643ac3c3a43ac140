"""Plots of clusters and components."""

from typing import Any

import numpy as np

from jaxml._calls import transform
from jaxml.extend._fit import final_fit
from jaxml.plot._axes import AS_TYPED, Axes, legend, prepare


def dendrogram(tree: Any, *, labels: Any = None, leaves: int = 40, ax: Axes = None) -> Axes:
    """Of `cluster.linkage`. Beyond so many `leaves`, low branches show as their count of rows."""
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


def scree(fit: Any, *, ax: Axes = None) -> Axes:
    """The share of the variance that each principal component explains, and their running sum."""
    shares = np.asarray(final_fit(fit).explained_variance_ratio)
    ax, numbers = prepare(ax, "component", "share of variance"), 1 + np.arange(len(shares))
    bars, line = ax.bar(numbers, shares), ax.plot(numbers, shares.cumsum(), "o-C1", markersize=3)[0]
    ax.xaxis.get_major_locator().set_params(integer=True)
    return legend(ax, [(bars[0], "each"), (line, "cumulative")])


def pca_scatter(
    fit: Any, X: Any, y: Any = None, *, components: tuple[int, int] = (0, 1), ax: Axes = None
) -> Axes:
    """The rows of X on two principal components, coloured by labels or values `y`."""
    shares = np.asarray(final_fit(fit).explained_variance_ratio)
    if max(components) >= len(shares):
        raise ValueError(f"The fit has {len(shares)} components, too few for {components}.")
    ax = prepare(ax, *(f"component {i + 1} ({shares[i]:.0%})" for i in components))
    scores = np.asarray(transform(fit, X))[:, list(components)]
    if y is None:
        ax.scatter(*scores.T, s=12)
        return ax
    y = np.asarray(y)
    if y.dtype.kind in "fiu" and len(np.unique(y)) > 10:
        ax.figure.colorbar(ax.scatter(*scores.T, s=12, c=y), ax=ax)
        return ax
    return legend(ax, [(ax.scatter(*scores[y == label].T, s=12), label) for label in np.unique(y)])
