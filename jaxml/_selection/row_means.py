"""The default metrics for all folds and candidates at once, from scores that are at hand.

Each is a mean over rows, so it needs no `vmap`, and NumPy serves a small study.
"""

from collections.abc import Callable

from jaxml import losses, metrics
from jaxml._runtime import AnyArray, divide, host, xp
from jaxml.extend import Readout
from jaxml.metrics import Metric
from jaxml.metrics._scores import surprises

ByRow = Callable[[AnyArray, AnyArray], AnyArray]
LOGITS = losses.logistic.inverse_link, losses.softmax_cross_entropy.inverse_link


def _squared_error(y: AnyArray, scores: AnyArray) -> AnyArray:
    return (scores - y) ** 2


def _absolute_error(y: AnyArray, scores: AnyArray) -> AnyArray:
    return abs(scores - y)


def _is_right(y: AnyArray, scores: AnyArray) -> AnyArray:
    codes = scores > 0 if scores.ndim == y.ndim else scores.argmax(axis=-1)
    return (codes.astype(y.dtype) == y).astype(scores.dtype)


def by_row(metric: Metric, readout: Readout) -> ByRow | None:
    """From y and raw scores to what `metric` is the mean of, if it is one of those here."""
    link = readout.loss.inverse_link
    known = (
        (metrics.mean_squared_error, link is None, _squared_error),
        (metrics.mean_absolute_error, link is None, _absolute_error),
        (metrics.log_loss, link in LOGITS, surprises),
        (metrics.accuracy, type(readout) is Readout, _is_right),
    )
    return next((rows for each, applies, rows in known if applies and metric == each), None)


@host.light(lambda scores, *_, **__: scores.size / 4)
def means(
    scores: AnyArray,
    y: AnyArray,
    weights: AnyArray,
    *,
    functions: tuple[ByRow, ...],
    per_target: bool,
) -> AnyArray:
    """(folds, candidates, metrics, 1 or targets) from scores (folds, candidates, rows, ...), y
    (folds, rows, ...) and weights (folds, rows)."""
    shares = divide(weights, weights.sum(axis=1, keepdims=True))[:, None, None]

    def mean(function: ByRow) -> AnyArray:
        values = function(y[:, None], scores).reshape(*scores.shape[:3], -1).mT
        # It selects, since a row of weight zero may have overflowed.
        totals = xp.where(shares > 0, shares * values, 0).sum(axis=3)
        return totals if per_target else totals.mean(axis=2, keepdims=True)

    return xp.stack([mean(function) for function in functions], axis=2)
