"""Leave-one-out for a model that can tell each row's held-out score from its fit on all rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._core import blocks, loop
from jaxml._core.arrays import AnyArray, inverse_order, is_traced, namespace, readable
from jaxml._core.data import Data
from jaxml._core.kernels import kernel
from jaxml._core.pytree import frozen
from jaxml._model import Grid
from jaxml._selection.scoring import Scoring
from jaxml._selection.study import Study, Table, Winners


@frozen
class OneFitStudy(Study):
    def _tile(self, candidates: int) -> tuple[int, int]:
        each = 4 * self._score_bytes() + self.model._footprint(self.data)[1]
        return len(self.folds), blocks.even(candidates, self.budget // 2 // each)

    def _score_block(self, block: Grid, size: int, whole: bool) -> tuple[Table, Any]:
        columns = {name: values[:, None] for name, values in block.items()}
        batch, scores = self.model._leave_one_out(self.data, columns, self.key)
        status, path = self._refits(batch, 0, size)
        if self.pooled:
            values = self._pool(scores.swapaxes(0, 1))
        else:
            values, ids = readable(
                (_by_row(self.data, scores, scoring=self.scoring), self.folds.ids)
            )
            if is_traced(ids) or (np.diff(ids[0]) < 0).any():
                values = loop.take(values, np.s_[:, inverse_order(ids[0])])
        statuses = namespace(status).broadcast_to(status[:, None], (size, len(self.folds)))
        kept = (batch, scores) if whole else None
        return Table(block, values, None, statuses, status, path), kept

    def winners(self, found: tuple[Table, Any], chosen: AnyArray) -> Winners:
        kept = found[1]
        if kept is None:
            kept = self.model._leave_one_out(
                self.data, loop.take(found[0].candidates, chosen), self.key
            )
            chosen = np.arange(len(chosen), dtype=np.int32)[:, None]
        fits = [kept[0].extract(self.data, 0, choice) for choice in chosen]
        xp = namespace(kept[1], chosen)
        index = chosen[0].reshape(*[1] * (kept[1].ndim - 1), -1)
        scores = xp.take_along_axis(xp.asarray(kept[1]), index, axis=0)[0]
        return Winners(fits[0], fits[-1], None, self._as_predictions(scores))


@kernel
def _by_row(data: Data, scores: Array, scoring: Scoring) -> Array:
    """(candidates, n, metrics, 1 or targets)."""

    def one_row(y: Array, score: Array, weight: Array) -> Array:
        return jnp.where(weight > 0, scoring(data, y[None], score[None], jnp.ones(1)), jnp.nan)

    return jax.vmap(lambda own: jax.vmap(one_row)(data.y, own, data.weights))(scores)
