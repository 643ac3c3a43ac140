"""Many training sets at once, as weight vectors over one X."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxml._core import blocks
from jaxml._core.arrays import AnyArray, as_float
from jaxml._core.data import Data
from jaxml._core.kernels import kernel
from jaxml._core.split import Split, gathered
from jaxml._model import Batch, Grid, Model, candidate_count
from jaxml._selection.plan import Plan
from jaxml._selection.scoring import Scoring, for_rows, score_fit

Item = TypeVar("Item")


def capacity(plan: Plan, candidates: int) -> int:
    """How many training sets to fit at once. It is 0 if even one exceeds the budget."""
    n = len(plan.data.weights)
    sizes = (model._footprint(data) for model, data in zip(plan.models, plan.datas, strict=True))
    each = sum(fold + candidates * own + 32 * n for fold, own in sizes)
    useful = min(max((1 << 18) // n, 32), 128) if blocks.on_cpu() else 512
    return min(useful, blocks.working_bytes() // 2 // each)


def in_batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    items = iter(items)
    while batch := list(itertools.islice(items, size)):
        yield batch


def fit_all(model: Model, data: Data, copies: np.ndarray, candidates: Grid, key: Any) -> Batch:
    """A fit for each row of `copies` (fits, n)."""
    if not model._refits_with_folds():  # Such a model skips the last fit of a split.
        copies = np.concatenate([copies, copies[:1]])
    columns = {name: values[:, None] for name, values in candidates.items()}
    return model._fit_many(data, Split.resampled(as_float(copies)), columns, key)


def score_all(batch: Batch, data: Data, tested: np.ndarray, scoring: Scoring) -> np.ndarray:
    """(candidates, fits, metrics, 1), each fit on its row of `tested` (fits, n). NaN if none."""
    rows, weights = gathered(as_float(tested) * np.asarray(data.weights)[None])
    batch, scoring = for_rows(batch, rows.shape[1]), scoring.at(data, rows.shape[1])
    scores = np.asarray(_score(batch, data, rows, weights, scoring)).swapaxes(0, 1)
    return np.where(weights.any(axis=1)[None, :, None, None], scores, np.nan)


@kernel
def _score(batch: Batch, data: Data, rows: Array, weights: Array, scoring: Scoring) -> Array:
    items = jnp.arange(len(rows)), rows, weights
    return lax.map(lambda item: score_fit(batch, data, item[0], item[1], item[2], scoring), items)


def predict_all(batch: Batch, data: Data, rows: np.ndarray, candidates: Grid) -> Array:
    """Raw scores (fits, candidates, rows, ...), less `data.y_offset`."""
    choices = np.arange(candidate_count(candidates))[:, None]
    return _predict(for_rows(batch, len(rows)), data, rows, choices)


@kernel
def _predict(batch: Batch, data: Data, rows: AnyArray, choices: AnyArray) -> Array:
    return lax.map(
        lambda fit: batch.scorer(data, fit, rows)(choices), jnp.arange(len(batch.status))
    )
