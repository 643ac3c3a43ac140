"""Metrics and folds."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special, stats
from sklearn import metrics as theirs
from sklearn import model_selection as splits

from benchmarks.calls._case import KEY, Case
from jaxml import folds, metrics

_OF_LABELS = {
    "accuracy": theirs.accuracy_score,
    "balanced_accuracy": theirs.balanced_accuracy_score,
    "confusion_matrix": theirs.confusion_matrix,
    "f1": theirs.f1_score,
    "matthews": theirs.matthews_corrcoef,
}
_OF_SCORES = {
    "roc_auc": theirs.roc_auc_score,
    "average_precision": theirs.average_precision_score,
    "roc_curve": theirs.roc_curve,
    "precision_recall_curve": theirs.precision_recall_curve,
    "log_loss": theirs.log_loss,
}
_OF_VALUES = {
    "mean_squared_error": theirs.mean_squared_error,
    "mean_absolute_error": theirs.mean_absolute_error,
    "r2": theirs.r2_score,
}


def cases(large: bool) -> Iterator[Case]:
    n, rng = 1_000_003 if large else 211, np.random.default_rng(0)
    y = rng.normal(size=n)
    rare, guess = y > 1.9, y + rng.normal(size=n)
    for peers, arguments in [
        (_OF_LABELS, (rare, guess > 2)),
        (_OF_SCORES, (rare, special.expit(guess))),
        (_OF_VALUES, (y, guess)),
    ]:
        for name, peer in peers.items():
            yield Case(name, arguments, getattr(metrics, name), {"sklearn": peer})
    yield Case("correlation", (y, guess), metrics.correlation, {"scipy": stats.pearsonr})
    n = min(n, 100_003)
    many, scores = rng.permutation(n) % 100, special.softmax(rng.normal(size=(n, 100)), axis=1)
    names = np.array([f"class {i}" for i in range(100)], object)
    peers = {"sklearn": partial(theirs.f1_score, average="macro")}
    yield Case("f1, 100 names", (names[many], names[scores.argmax(1)]), metrics.f1, peers, False)
    yield Case(
        "top_k_accuracy",
        (scores, many),
        lambda s, y: metrics.top_k_accuracy(y, s),
        {"sklearn": lambda s, y: theirs.top_k_accuracy_score(y, s)},
    )
    peers = {"sklearn": lambda y: list(splits.StratifiedKFold(2, shuffle=True).split(y, y))}
    yield Case("stratified folds", (many,), partial(folds.stratified, count=2, key=KEY), peers)
    groups = rng.integers(n // 7, size=n)
    peers = {"sklearn": lambda groups: list(splits.GroupKFold().split(groups, groups=groups))}
    yield Case("grouped folds", (groups,), folds.grouped, peers, False)
