"""One split into training, validation and test rows."""

from typing import Any, NamedTuple, cast

import numpy as np
from jax import Array

from jaxml._calls import decision_function
from jaxml._display.table import Tabular
from jaxml._inputs import checks, frames, labels
from jaxml._inputs.indexes import aligned
from jaxml._inputs.rows import count_rows, take_rows
from jaxml._runtime import as_float, on_device
from jaxml._runtime.placement import placed
from jaxml._runtime.precision import own_precision
from jaxml._runtime.pytree import evolve, frozen
from jaxml._runtime.status import warn
from jaxml._selection import sampling
from jaxml._selection.scoring import as_scoring
from jaxml.extend import Fit, Readout, Targets
from jaxml.folds import Folds, from_indices
from jaxml.typing import Matrix, MetricsLike, Vector

_FRESH = 3  # Scores that a test set gives before it is stale.
_MOST_CLASSES = 20  # More distinct integers than this are taken for a regression target.


class Part(NamedTuple):
    """Some rows of the data, in the types that were passed.

    Attributes:
        X: Their features.
        y: Their values or labels.
        sample_weight: Their weights, or None.
        groups: Their groups, or None.
        rows: Their numbers in the whole.

    >>> test = holdout(np.eye(10), np.array([0, 1] * 5)).test
    >>> print(test.X.shape, test.y, test.rows)
    (2, 10) [0 1] [8 9]
    """

    X: Matrix
    y: Vector
    sample_weight: Vector | None
    groups: Vector | None
    rows: np.ndarray


@own_precision
def _score(fit: Fit, test: Part, metric: MetricsLike | None) -> Array:
    scores, readout = decision_function(fit, test.X), cast(Readout, fit.readout)
    weights = checks.as_weights(test.sample_weight, len(scores))[0]
    y = frames.in_order(test.y, readout.target_names, "y")
    data = Targets(readout.loss).read(y, weights, fit.classes)
    scoring = as_scoring(metric, readout, False)
    values = scoring(data, on_device(data.y), scores, as_float(weights))[:, 0]
    return values.squeeze()


@frozen
class Holdout(Tabular):
    """What `holdout` returns: the parts, and a count of the uses of the test rows.

    Each part has `X`, `y`, `sample_weight`, `groups` and `rows`.

    Attributes:
        train: The rows to fit on.
        validation: The rows to choose on.
        test: The rows for the final score.
        development: The training rows and then the validation rows. `folds` is that split.
        uses: How often `score` has used the test rows.

    >>> holdout(np.eye(10), [0, 1] * 5)
    part        rows
    train          6
    validation     2
    test           2
    Uses of the test rows: 0.
    """

    train: Part
    validation: Part
    test: Part
    development: Part
    uses: np.ndarray

    @property
    def folds(self) -> Folds:
        """The split into training and validation rows, for `cross_validate` on `development`."""
        rows, size = np.arange(len(self.development.rows)), len(self.train.rows)
        return from_indices(rows[:size], rows[size:])

    @property
    def stale(self) -> bool:
        """Whether the test rows have had so much say in choices that they flatter them."""
        return bool(self.uses >= _FRESH)

    def score(self, fit: Fit, metric: MetricsLike | None = None) -> tuple[Array, "Holdout"]:
        """A fit's score on the test rows, and this split with that use counted. Keep the latter."""
        if self.stale:
            warn(self._notes()[0])
        return _score(fit, self.test, metric), evolve(self, uses=self.uses + 1)

    def _printable(self) -> bool:
        return True

    def _columns(self) -> dict[str, Any]:
        names = "train", "validation", "test"
        return {"part": names, "rows": [len(getattr(self, name).rows) for name in names]}

    def _notes(self) -> list[str]:
        verdict = " They are stale: further scores are optimistic." * self.stale
        return [f"Uses of the test rows: {self.uses}.{verdict}"]


@aligned
@placed
def holdout(
    X: Matrix,
    y: Vector,
    *,
    validation: float = 0.2,
    test: float = 0.2,
    stratify: bool | None = None,
    sample_weight: Vector | None = None,
    groups: Vector | None = None,
    key: Array | None = None,
) -> Holdout:
    """Set aside shares of the rows for validation and for testing.

    Args:
        X: The rows, in any form that a model takes.
        y: A value or a label for each row.
        validation: The share of the rows to choose on. It may be zero.
        test: The share for the final score.
        stratify: Whether to keep the proportions of y's classes. By default it does for text,
            booleans and up to 20 distinct whole numbers.
        sample_weight: Is divided with the rows. It has no say in the split.
        groups: A label for each row. Groups stay whole.
        key: Shuffles the rows. Without it, the last rows are set aside.

    Returns:
        The training, validation and test rows.

    >>> split = holdout(np.eye(10), [0, 1] * 5)
    >>> split.test.rows.tolist(), split.stale
    ([8, 9], False)
    """
    sampling.require_concrete()
    if not (validation >= 0 and test > 0 and validation + test < 1):
        raise ValueError(
            f"validation and test must be shares that leave rows to train on, not "
            f"{validation} and {test}."
        )
    n, values = count_rows(X), labels.as_targets(y, "y")
    checks.require_rows(values, n, "y")
    checks.as_weights(sample_weight, n)
    if stratify is None and values.ndim == 1:
        numeric = values.dtype.kind in "fiu"
        stratify = not numeric or (
            (values % 1 == 0).all() and len(np.unique(values)) <= _MOST_CLASSES
        )
    strata = labels.as_labels(y, "y") if stratify else None
    rng = None if key is None else checks.generator(key)
    places = sampling.queue(n, strata, sampling.as_groups(groups, n), rng)
    parts = np.digitize(places, [1 - validation - test, 1 - test])
    rows = [np.flatnonzero(parts == part) for part in range(3)]
    if not (len(rows[0]) and len(rows[2]) and (len(rows[1]) or not validation)):
        raise ValueError("There are too few rows or groups to give each part one.")

    def part(taken: np.ndarray) -> Part:
        return Part._make([*(take_rows(a, taken) for a in (X, y, sample_weight, groups)), taken])

    return Holdout(
        part(rows[0]), part(rows[1]), part(rows[2]), part(np.concatenate(rows[:2])), np.asarray(0)
    )
