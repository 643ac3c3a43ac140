"""Cross-validation of other models than the main jobs', and the studies of `evaluation`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import statsmodels.api as sm
from scipy import stats
from sklearn import decomposition
from sklearn import linear_model as lm
from sklearn import model_selection as ms
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import jaxml
from benchmarks.calls._case import KEY, Call, Case, classes, sample, scaled
from jaxml import evaluation, linear
from jaxml.decomposition import PCA

_STRENGTHS = np.geomspace(1, 1e-4, 7)


def _cv(model: Any, **grid: Any) -> Call:
    return partial(jaxml.cross_validate, model, grid=grid or None)


def _table(X: np.ndarray, y: np.ndarray) -> Any:
    return evaluation.coefficient_table(jaxml.fit(linear.Logistic(0), X, y), X, y)


def _refits(X: np.ndarray, y: np.ndarray) -> Any:
    draws = np.random.default_rng(0).integers(len(y), size=(50, len(y)))
    peer = scaled(lm.Ridge(0.1 * len(y)))
    return ms.cross_validate(
        peer, X, y, cv=[(d, np.setdiff1d(np.arange(len(y)), d)) for d in draws]
    )


def cases(large: bool) -> Iterator[Case]:
    return (case._replace(parallel=True) for case in _cases(large))


def _cases(large: bool) -> Iterator[Case]:
    n, p = (20_011, 61) if large else (211, 13)
    train = 0.8 * n  # A fold's training rows, which scale the penalty of a summed loss.
    Z, X, y, _ = sample(n, p)
    logistic, peer = linear.Logistic(1e-3), scaled(lm.LogisticRegression(C=1e3 / train))
    yield Case(
        "CV, one candidate", (X, y > 0), _cv(logistic), {"sklearn": ms.GridSearchCV(peer, {}).fit}
    )
    yield Case(
        "CV, automatic ridge",
        (X, y),
        _cv(linear.Ridge()),
        {"sklearn": scaled(lm.RidgeCV(np.geomspace(1e-3, 1e5, 30))).fit},
    )
    peers = {"sklearn": scaled(lm.ElasticNetCV(l1_ratio=[0.2, 0.8], alphas=50)).fit}
    yield Case(
        "CV, elastic net", (X, y), _cv(linear.ElasticNet(), l1_ratio=[0.2, 0.8]), peers, False
    )
    search = lm.LogisticRegressionCV(
        Cs=1 / (train * _STRENGTHS), scoring="neg_log_loss", max_iter=1000
    )
    ours = _cv(linear.Logistic(classes=range(5)), strength=_STRENGTHS)
    yield Case("CV, 5 classes", (X, classes(Z, 5)), ours, {"sklearn": scaled(search).fit})
    search = ms.GridSearchCV(
        peer, {"logisticregression__C": 1 / (train * _STRENGTHS)}, scoring="roc_auc"
    )
    ours = partial(_cv(linear.Logistic(), strength=_STRENGTHS), metric="roc_auc")
    yield Case("CV by AUC", (X, y > 0), ours, {"sklearn": search.fit})
    search = ms.GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 5, 25]})
    ours = _cv(jaxml.neighbors.KNN(), k=[1, 5, 25])
    yield Case("CV, KNN", (Z[:5003], y[:5003] > 0), ours, {"sklearn": search.fit})
    search = ms.GridSearchCV(
        make_pipeline(decomposition.PCA(), lm.Ridge()), {"pca__n_components": [2, 5, 11]}
    )
    ours = _cv(jaxml.Pipeline(PCA(), linear.Ridge(1 / train)), k=[2, 5, 11])
    yield Case("CV, PCA and ridge", (Z, y), ours, {"sklearn": search.fit})
    ridge, ridge_peer = linear.Ridge(0.1), scaled(lm.Ridge(0.1 * train))
    lasso_peer = scaled(lm.LassoCV(alphas=50))
    for title, target, ours, theirs in [
        (
            "learning_curve",
            y > 0,
            partial(evaluation.learning_curve, logistic),
            partial(ms.learning_curve, peer, train_sizes=np.linspace(0.2, 1, 5)),
        ),
        (
            "nested, automatic lasso",
            y,
            partial(evaluation.nested_cross_validate, linear.Lasso()),
            partial(ms.cross_val_score, lasso_peer),
        ),
        (
            "permutation_test, logistic",
            y > 0,
            partial(evaluation.permutation_test, logistic, key=KEY, permutations=19),
            partial(ms.permutation_test_score, peer, n_permutations=19),
        ),
        ("bootstrap", y, partial(evaluation.bootstrap, ridge, key=KEY, draws=50), _refits),
        ("bias_variance", y, partial(evaluation.bias_variance, ridge, key=KEY, draws=50), _refits),
        (
            "compare",
            y,
            partial(evaluation.compare, [ridge, linear.Lasso(0.1)]),
            lambda X, y: [
                ms.GridSearchCV(m, {}).fit(X, y) for m in (ridge_peer, scaled(lm.Lasso(0.1)))
            ],
        ),
        (
            "holdout",
            y > 0,
            partial(evaluation.holdout, key=KEY),
            lambda X, y: ms.train_test_split(X, y, stratify=y),
        ),
    ]:
        yield Case(title, (X, target), ours, {"sklearn": theirs}, False)
    peers = {"statsmodels": lambda X, y: sm.Logit(y, sm.add_constant(X)).fit(disp=False).pvalues}
    yield Case("coefficient_table", (X, y > 0), _table, peers, False)
    ours = partial(evaluation.bootstrap, jaxml.metrics.mean_absolute_error, key=KEY)
    peers = {
        "scipy": lambda y, guess: stats.bootstrap(
            [abs(y - guess)], np.mean, n_resamples=1000, method="percentile"
        )
    }
    yield Case("bootstrap of a metric", (y, Z[:, 0]), ours, peers, False)
