"""Leave-one-out for a search that can tell each row's held-out score from its fit on all rows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxml._inputs.data import Data
from jaxml._operators.split import Split
from jaxml._runtime import blocks, compiled, loop, possibly, readable, xp
from jaxml._runtime.primitives import inverse_order
from jaxml._runtime.pytree import evolve, frozen
from jaxml._selection.scoring import Scoring
from jaxml._selection.study import Study, Table, Tile
from jaxml.extend import Batch
from jaxml.extend._search import all_scores


@frozen
class OneFitStudy(Study):
    def _tile(self, candidates: int) -> tuple[int, int]:
        n = len(self.data.y)
        each = 4 * self.data.score_bytes(n) + self.search.footprint(n).candidate
        return len(self.folds), blocks.even(candidates, self.budget // 2 // each)

    def _over_folds(self, visit: Callable[[Split], Tile]) -> Tile:
        return visit(Split.whole(len(self.data.y)).on_all_rows())

    def _measure(self, batch: Batch, split: Split) -> Table:
        status, scores = readable(batch.status)[0], None
        if not self.pooled:
            held_out, ids = all_scores(batch, self.data, split), readable(self.folds.ids)[0]
            scores = readable(_by_row(evolve(self.data, X=None), held_out, self.scoring))
            if possibly(xp.diff(ids) < 0):
                scores = loop.take(scores, np.s_[:, inverse_order(ids)])
        by_fold = xp.broadcast_to(status[:, None], (len(status), len(self.folds)))
        return Table({}, scores, None, by_fold, status, None)


@compiled
def _by_row(data: Data, scores: Array, scoring: Scoring) -> Array:
    """(candidates, n, metrics, 1 or targets) from scores (1, candidates, n, ...)."""

    def one_row(y: Array, score: Array, weight: Array) -> Array:
        return jnp.where(weight > 0, scoring(data, y[None], score[None], jnp.ones(1)), jnp.nan)

    return jax.vmap(lambda rows: jax.vmap(one_row)(data.y, rows, data.weights))(scores[0])
