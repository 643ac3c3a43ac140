"""With `per_target`, a target that cannot be tuned is named, and does not stop the others."""

import numpy as np

from jaxml._inputs.offsets import spread_rows
from jaxml._operators.split import TRAIN_ONLY, UNUSED
from jaxml._runtime import surely, xp
from jaxml._runtime.status import warn
from jaxml._selection import choice
from jaxml._selection.study import Study, Summary, Table

_MOST_NAMED = 10


def summary(study: Study, table: Table) -> Summary:
    """`Study.summary`, over the folds in which each target has a score. Where it has none, the
    candidates tie, so that the largest strength wins."""
    scores = table.scores[:, :, 0].swapaxes(0, 1)
    eligible = table.converged()
    counted = xp.ones((1, 1), bool) if study.pooled else xp.asarray(study.counted)[:, None]
    defined = (~xp.isnan(scores) & eligible[None, :, None]).any(axis=1)
    # Folds too small for every target's metric are an error, as they are for one target.
    whole = (defined | ~counted).all(axis=0).any()
    used = counted & (defined | ~whole)
    mean, error = choice.summarise(scores, used[:, None], study.folds.count)
    losses = choice.as_losses(mean, eligible, study.scoring.selector)
    unscored = ~xp.isfinite(losses).any(axis=0, keepdims=True)
    if surely(whole):
        _name(study, (counted & ~defined).any(axis=0), unscored[0])
    return Summary(xp.where(unscored & ~unscored.all() & eligible[:, None], 0, losses), mean, error)


def _name(study: Study, undefined: np.ndarray, unscored: np.ndarray) -> None:
    metric, names = study.scoring.metrics[0][0], study.data.target_names
    causes = {
        "is constant on the training rows of a fold, whose fit predicts that value": _flat(study),
        f"has no {metric} in some folds, and is tuned on the others": undefined & ~unscored,
        f"has no {metric}, and gets the largest strength": unscored,
    }
    sentences = []
    for cause, targets in causes.items():
        affected = [names[i] if names else i for i in np.flatnonzero(targets).tolist()]
        listed = ", ".join(map(repr, affected[:_MOST_NAMED]))
        listed += f" and {len(affected) - _MOST_NAMED} more" * (len(affected) > _MOST_NAMED)
        if affected:
            sentences.append(
                f"{'Each of the targets' if affected[1:] else 'Target'} {listed} {cause}."
            )
    if sentences:
        warn(" ".join(sentences))


def _flat(study: Study) -> np.ndarray:
    """Which targets are constant on the training rows of some fold."""
    y, weights = np.asarray(study.data.y), np.asarray(study.data.weights)
    flat = np.zeros(y.shape[1], bool)
    for ids in np.asarray(study.folds.ids):
        used = (ids != UNUSED) & (weights > 0)
        # A few rows rule out nearly every target.
        sample, rows = spread_rows(len(y), used), np.flatnonzero(used)
        suspects = np.flatnonzero(_varies_in_one_fold(y[sample], ids[sample]))
        flat[suspects] |= _varies_in_one_fold(y[np.ix_(rows, suspects)], ids[rows])
    return flat


def _varies_in_one_fold(y: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """For each column, whether it has one value outside the rows that one fold holds out."""
    flat = np.zeros(y.shape[1], bool)
    for row in 0, np.argmax(ids != ids[0]):  # No fold holds out both.
        others, folds = y != y[row], np.broadcast_to(ids[:, None], y.shape)
        last = folds.max(axis=0, where=others, initial=UNUSED)
        flat |= (last != TRAIN_ONLY) & (folds == last).all(axis=0, where=others)
    return flat
