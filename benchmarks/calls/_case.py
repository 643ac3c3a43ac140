"""A call and its peers, and data that nothing was tuned on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxml

KEY = jax.random.key(0)
Call = Callable[..., Any]


class Case(NamedTuple):
    title: str
    arguments: tuple[Any, ...]
    ours: Call
    peers: dict[str, Call]
    jit: bool = True  # False where the arguments or the function cannot be traced
    parallel: bool = False  # True where a peer may gain by a process for each core


class Sample(NamedTuple):
    Z: np.ndarray  # correlated columns of one unit
    X: np.ndarray  # the same with an offset, in units from 0.01 to 1,000
    y: np.ndarray
    rare: np.ndarray  # true for 3% of the rows


def sample(n: int, p: int) -> Sample:
    rng = np.random.default_rng(n)
    Z = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y = Z[:, :5].sum(axis=1) + 3 * rng.normal(size=n)
    return Sample(Z, Z * 10 ** rng.uniform(-2, 3, p) + 50, y, y > np.quantile(y, 0.97))


def classes(Z: np.ndarray, count: int) -> np.ndarray:
    """Labels that depend on Z, with every class present twice."""
    rng = np.random.default_rng(count)
    noise = rng.gumbel(size=(len(Z), count))
    y = (Z[:, :10] @ rng.normal(size=(10, count)) + noise).argmax(axis=1)
    y[: 2 * count] = np.arange(2 * count) % count
    return y


def words(n: int, p: int) -> tuple[Any, np.ndarray]:
    """Counts of 50 words for each row, with Zipf's frequencies, and a target."""
    rng = np.random.default_rng(p)
    columns = (p ** rng.random(50 * n) - 1).astype(np.int32)
    rows = np.repeat(np.arange(n, dtype=np.int32), 50)
    counts = scipy.sparse.csr_array((np.ones(50 * n), (rows, columns)), (n, p))
    return counts, counts @ (rng.normal(size=p) * (rng.random(p) < 0.1)) + rng.normal(size=n)


def fit(model: Any) -> Call:
    return lambda *data: jaxml.fit(model, *data, key=KEY)


def fit_transform(step: Any) -> Call:
    return lambda X: jaxml.transform(jaxml.fit(step, X, key=KEY), X)


def scaled(peer: Any) -> Any:
    return make_pipeline(StandardScaler(), peer)
