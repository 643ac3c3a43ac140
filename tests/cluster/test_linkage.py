"""Hierarchical clustering, against SciPy."""

import re

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy
from helpers import normal
from hypothesis import given
from hypothesis import strategies as st
from label_cases import X
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_wine

import jaxml
from jaxml import cluster
from jaxml.cluster import cut, linkage

WINE = load_wine().data
METHODS = ["single", "complete", "average", "ward"]


@pytest.mark.parametrize("method", METHODS)
def test_linkage_equals_scipys(method):
    X, expected = WINE, hierarchy.linkage(WINE, method)
    trees = [
        linkage(X + 1e6, method),
        linkage(pdist(X), method),
        jax.jit(linkage, static_argnums=1)(X, method),
    ]
    for tree in [*trees, linkage(cdist(X, X), method, precomputed=True)]:
        assert_allclose(tree, expected, rtol=1e-4)
    assert_array_equal(cut(trees[0], 6), hierarchy.cut_tree(expected, 6)[:, 0])
    assert_array_equal(jax.jit(cut)(trees[0], 6), cut(trees[0], height=expected[-6:-4, 2].mean()))


@given(st.integers(0, 10**6), st.sampled_from(METHODS))
def test_ties_and_duplicates_give_a_valid_tree(seed, method):
    X = np.random.default_rng(seed).integers(3, size=(20, 2))
    tree = linkage(X, method)
    assert hierarchy.is_valid_linkage(tree) and hierarchy.is_monotonic(tree)
    assert len(set(cut(tree, height=0).tolist())) == len(np.unique(X, axis=0))
    if method == "ward":
        assert_allclose(np.sum(tree[:, 2] ** 2) / 2, 20 * X.var(axis=0).sum(), 1e-5)


@pytest.mark.parametrize("method", ["average", "ward"])
def test_a_weight_is_a_count_of_copies(method):
    w = 1 + np.arange(len(WINE)) % 3
    expected = hierarchy.linkage(WINE.repeat(w, axis=0), method)[1 - len(WINE) :, 2]
    assert_allclose(linkage(WINE, method, sample_weight=w)[:, 2], expected, 1e-4)


def test_a_merge_does_not_copy_the_matrix():
    """That would make the time cubic."""
    program = jax.jit(linkage, static_argnums=1).lower(WINE, "average").compile().as_text()
    assert "f32[178,178]" in program and not re.search(r"f32\[178,178\]\S* copy\(", program)


def test_linkage_refuses_before_it_allocates():
    with pytest.raises(ValueError, match="30,000"):
        linkage(np.broadcast_to(0.0, (10**6, 10**4)), "average")
    with pytest.raises(ValueError, match="symmetric"):
        linkage([[0, 1], [2, 0]], precomputed=True)


@pytest.mark.parametrize("budget", [2**20, 2**30])
def test_ward_with_many_columns(budget):
    X = normal(400, 45)
    with jaxml.memory_budget(budget):
        assert_allclose(cluster.linkage(X), scipy.cluster.hierarchy.linkage(X, "ward"), rtol=1e-5)


def test_linkage_does_not_take_distances_for_points_unasked():
    distances = cdist(X[:8], X[:8])
    for square in (distances, pd.DataFrame(distances), distances.tolist()):
        with pytest.raises(ValueError, match=r"precomputed=True.*precomputed=False"):
            cluster.linkage(square)
    expected = hierarchy.linkage(distances + 1, "ward")
    assert_allclose(cluster.linkage(distances, precomputed=False), expected, 1e-5)
    assert_allclose(cluster.linkage(distances + 1), expected, 1e-5)
