"""Clustering, against SciPy and scikit-learn."""

import re

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn import cluster as peer
from sklearn.datasets import load_wine, make_blobs

import jaxml
from jaxml.cluster import KMeans, cut, linkage

KEY = jax.random.key(0)
WINE = load_wine().data
METHODS = ["single", "complete", "average", "ward"]


def test_kmeans_equals_scikit_learns_from_the_same_start():
    w, start = np.arange(len(WINE)) % 4, WINE[[1, 2, 3, 5, 6]]
    fit = jaxml.fit(KMeans(5, init=start, tol=0), WINE, sample_weight=w)
    expected = peer.KMeans(5, init=start, tol=0).fit(WINE, sample_weight=w)
    assert_array_equal(fit.labels, expected.labels_)
    assert_allclose(fit.centers, expected.cluster_centers_, 1e-5)
    assert_allclose(fit.inertia, expected.inertia_, 1e-5)
    assert_array_equal(jaxml.predict(fit, WINE + 9), expected.predict(WINE + 9))
    assert_allclose(jaxml.transform(fit, WINE), expected.transform(WINE), rtol=1e-4)


def test_kmeans_plus_plus_eager_and_vmapped():
    X = make_blobs(600, 4, centers=12, random_state=0)[0]
    least = peer.KMeans(12, n_init=20, random_state=0).fit(X).inertia_
    keys = jax.random.split(KEY, 5)
    inertias = jax.vmap(lambda key: jaxml.fit(KMeans(12), X, key=key).inertia)(keys)
    assert_allclose(inertias, least, 1e-3)
    assert_allclose(jaxml.fit(KMeans(12), X, key=keys[0]).inertia, inertias[0], 1e-5)
    with pytest.raises(TypeError, match="key"):
        jaxml.fit(KMeans(2), X)


def test_empty_clusters():
    with pytest.warns(UserWarning, match="empty"):
        fit = jaxml.fit(KMeans(3), [[1], [1], [1], [8], [8]], key=KEY)
    assert np.isfinite(fit.centers).all() and fit.inertia == 0 and fit.empty.sum() == 1
    fit = jaxml.fit(KMeans(3, init=[[0], [50], [60]]), [[1], [1], [4], [8], [8]])
    assert sorted(fit.centers[:, 0].tolist()) == [1, 4, 8]


def test_fine_clusters_far_apart():
    X = 1.7e9 + np.repeat([0, 1, 1e5, 1e5 + 1], 10)[:, None] + np.tile([0, 0.125], 20)[:, None]
    fit = jaxml.fit(KMeans(4), X, key=KEY)
    assert_allclose(fit.inertia, 40 / 256)
    assert_array_equal(jaxml.predict(fit, X), fit.labels)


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
