"""Helpers and fixtures that the tests of several modules share."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxml

MEAN = jaxml.Custom(lambda X, y, w: jnp.sum(w * y) / w.sum(), lambda m, X: jnp.full(len(X), m))
LIBRARIES = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


def in_turn(n, count=5):
    return np.concatenate(
        [0 * run + i % count for i, run in enumerate(np.array_split(range(n), 3 * count))]
    ).astype(int)


@pytest.fixture(autouse=True)
def _on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def plateau(t):
    return jnp.minimum((t - 0.05) ** 2, 0.01)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)
