"""k-means, against scikit-learn."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster as peer
from sklearn.datasets import load_wine, make_blobs

import jaxml
from jaxml.cluster import KMeans

KEY = jax.random.key(0)
WINE = load_wine().data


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
