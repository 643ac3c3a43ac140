"""Flat clusters from a tree."""

import numpy as np
from jax import Array

from jaxml._inputs import checks
from jaxml._runtime import AnyArray, either, on_device, xp
from jaxml._runtime.placement import placed
from jaxml._runtime.primitives import inverse_order, least_by_code, numbered
from jaxml.typing import Scalar


@placed
def cut(tree: AnyArray, k: int | Array | None = None, *, height: Scalar | None = None) -> Array:
    """Each row's cluster, for exactly `k` clusters or with every merge up to `height`.

    Args:
        tree: A linkage matrix (n - 1, 4), as from `linkage`.
        k: The number of clusters, from 1 to n. Give either this or `height`.
        height: The greatest height of a merge that is made.

    Returns:
        The labels (n,). Clusters are numbered from 0 in the order of their first rows.

    >>> tree = [[0, 1, 1.0, 2], [2, 3, 4.0, 3]]
    >>> print(cut(tree, 2), cut(tree, height=0.5))
    [0 0 1] [0 1 2]
    """
    if (k is None) == (height is None):
        raise TypeError("cut takes either k or height=, and not both.")
    tree = checks.as_wide(tree, "tree")
    if tree.ndim != 2 or tree.shape[1] != 4:
        raise ValueError(f"tree must be a linkage matrix (n - 1, 4), not of shape {tree.shape}.")
    n, valid = len(tree) + 1, checks.require_finite(tree, "tree")
    if k is None:
        height = checks.as_scalar(height, "height")
        valid &= checks.require(np.True_ & (height == height), height, "height", "not be NaN")
        merges = (tree[:, 2] <= height).sum()
    else:
        k = either(lambda k: checks.as_count(k, "k"), xp.asarray)(k)
        valid &= checks.require(np.True_ & (k >= 1) & (k <= n), k, "k", f"be from 1 to {n}")
        merges = n - k
    # Every node but the root is a child once. It points to its parent, and then ever further up.
    joined = inverse_order(xp.asarray(tree[:, :2]).astype(np.int32).reshape(-1)) // 2
    tops = xp.append(xp.where(joined < merges, n + joined, xp.arange(2 * n - 2)), 2 * n - 2)
    for _ in range(n.bit_length()):
        tops = tops[tops]
    leaders = least_by_code(numbered(tops[:n]), np.arange(n), n)
    labels = xp.cumsum(leaders == xp.arange(n))[leaders] - 1
    return on_device(xp.where(valid, labels, -1).astype(np.int32))
