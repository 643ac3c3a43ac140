"""One of every public model, fit and result, and what a user can read from each.

`python tests/stored_cases.py FOLDER` stores them with the jaxml that it imports. Each folder in
`tests/stored` was written so by a release, and is never written again. The pickles name the
functions in this file, so those must keep their names.
"""

import gzip
import pickle
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

import jaxml
from jaxml import (
    cluster,
    decomposition,
    density,
    evaluation,
    folds,
    linear,
    losses,
    metrics,
    neighbors,
    optimize,
    preprocessing,
    text,
)

_rows = np.arange(48)
X = np.sin(np.outer(_rows + 1, [0.7, 1.9, 3.3])) * [1, 5, 0.2] + [0, 100, 3]
y = X @ [1, 0.3, -4] + np.cos(5.1 * _rows)
LEVELS = np.array(["high", "low", "mid"])[np.digitize(y, np.quantile(y, [0.3, 0.6]))]
FLAGS = y > np.median(y)
TABLE = pd.DataFrame(X, columns=["a", "b", "c"])
MIXED = TABLE.assign(a=TABLE.a.where(_rows % 7 > 0), roof=np.array(["tin", "tile"])[_rows % 2])
DOCUMENTS = [f"{level} word{i % 5} word{i % 3}" for i, level in enumerate(LEVELS)]
GRID = {"strength": [1.0, 0.1, 0.01]}


def log_cosh(score, y):
    return jnp.logaddexp(score - y, y - score)


def worst_error(y_true, prediction, *, sample_weight):
    return jnp.max(jnp.where(sample_weight > 0, abs(y_true - prediction), 0))


def init(key, X):
    return {"w": jnp.zeros(X.shape[1]), "b": jnp.zeros(())}


def apply(params, X):
    return X @ params["w"] + params["b"]


def descent(hyper):
    return optax.sgd(hyper["rate"])


def mean_of(X, y, weights):
    return weights @ y / weights.sum()


def scaled_mean(mean, X, hyper):
    return hyper["scale"] * mean + X[:, 0]


def models():
    """By name: a model, and the X and y that it is fitted to."""
    counts, Pipeline, steps = text.count(DOCUMENTS)[0], jaxml.Pipeline, preprocessing
    trained = jaxml.Trained(init, apply, losses.logistic, descent, 20, hyper={"rate": 0.5})
    words_and_numbers = steps.Join(text.TfIdf(), steps.Standardize())
    return {
        "least_squares": (linear.LeastSquares(), X, y),
        "ridge": (linear.Ridge(0.1, penalty_factor=[1, 0, 2]), TABLE, np.c_[y, y**2]),
        "lasso": (linear.Lasso(0.1, standardize=False), X, y),
        "elastic_net": (linear.ElasticNet(0.1, 0.3, intercept=False), X, y),
        "logistic": (linear.Logistic(0.1, class_weight={True: 2}), X, FLAGS),
        "softmax": (linear.Logistic(0.1, class_weight="balanced"), TABLE, LEVELS),
        "integer_labels": (linear.Logistic(0.1, classes=[3, 7]), X, 3 + 4 * FLAGS),
        "huber": (linear.Linear(losses.huber.with_options(delta=0.5), 0.1), X, y),
        "poisson": (linear.Linear(losses.poisson, 0.1), X, np.round(y)),
        "one_against_rest": (linear.Linear(losses.squared_hinge, 0.1), X, LEVELS),
        "own_loss": (linear.Linear(log_cosh, 0.1), X, y),
        "trained": (Pipeline(steps.Standardize(), trained), TABLE, FLAGS),
        "custom": (jaxml.Custom(mean_of, scaled_mean, hyper={"scale": 0.5}), X, y),
        "knn": (neighbors.KNN(3), TABLE, LEVELS),
        "knn_values": (neighbors.KNN(3, task="regression"), X, y),
        "kmeans": (cluster.KMeans(3), TABLE, None),
        "pca": (decomposition.PCA(2, whiten=True), TABLE, None),
        "normal": (density.Normal(), X, None),
        "standardize": (steps.Standardize(), TABLE, None),
        "polynomial": (steps.Polynomial(2), X, None),
        "table": (Pipeline(steps.OneHot(), steps.Impute("median"), linear.Ridge(0.1)), MIXED, y),
        "tfidf": (text.TfIdf(), counts, None),
        "join": (Pipeline(words_and_numbers, linear.Logistic(0.1)), (counts, X), LEVELS),
    }


def fitted(model, X, y):
    return jaxml.fit(model, X, y, key=jax.random.key(0))


def studies():
    """The results that are pytrees of arrays, for a checkpoint."""
    keep = {"path": True, "fold_fits": True, "train_scores": True}
    return {
        "study": jaxml.cross_validate(linear.Logistic(), TABLE, LEVELS, grid=GRID, **keep),
        "automatic_study": jaxml.cross_validate(linear.Ridge(), X, y, metric=["r2", "loss"]),
    }


def results():
    key, ridge, bowl = jax.random.key(0), linear.Ridge(), lambda x: jnp.sum((x - 2) ** 2)
    drawn = {"grid": GRID, "key": key}
    counts, vocabulary = text.count(DOCUMENTS, ngrams=(1, 2))
    rivals = {"weak": linear.Ridge(0.01), "strong": linear.Ridge(9.0)}
    return studies() | {
        "streamed": jaxml.streaming.cross_validate(ridge, X, y, grid=GRID),
        "nested": evaluation.nested_cross_validate(ridge, X, y, grid=GRID),
        "comparison": evaluation.compare(rivals, X, y),
        "learning_curve": evaluation.learning_curve(ridge, X, y, grid=GRID),
        "permutations": evaluation.permutation_test(ridge, X, y, permutations=9, **drawn),
        "bootstrap": evaluation.bootstrap(ridge, X, y, draws=9, **drawn),
        "bias_variance": evaluation.bias_variance(ridge, X, y, draws=9, **drawn),
        "coefficients": evaluation.coefficient_table(fitted(linear.LeastSquares(), X, y), X, y),
        "holdout": evaluation.holdout(X, y, key=key),
        "folds": folds.stratified(LEVELS, 3),
        "vocabulary": vocabulary,
        "terms": text.top_terms(fitted(linear.Logistic(0.1), counts, FLAGS), vocabulary, 2),
        "minimum": optimize.gradient_descent(bowl, jnp.zeros(2), history=True, max_iter=9),
        "scalar_minimum": optimize.golden_section(bowl, 0, 5),
        "line_search": optimize.scale_by_golden_section().init(jnp.zeros(2)),
        "metric": metrics.f1.with_options(average="micro"),
        "own_metric": metrics.Metric(worst_error, greater_is_better=False, needs="values"),
        "loss": losses.huber.with_options(delta=2.0),
    }


def estimators():
    """By name: a fitted scikit-learn adapter."""
    return {
        "regressor": jaxml.sklearn.Regressor(grid=GRID).fit(X, y),
        "classifier": jaxml.sklearn.Classifier(linear.Logistic(0.1)).fit(X, LEVELS),
    }


def outputs(fit, X):
    """What each call that takes this fit gives."""
    calls = jaxml.predict, jaxml.decision_function, jaxml.predict_proba, jaxml.transform
    given = {}
    for call in (density.log_density,) if isinstance(fit, density.NormalFit) else calls:
        try:
            values = call(fit, X)
        except TypeError:  # It is not that kind of fit.
            continue
        given[call.__name__] = np.asarray(getattr(values, "toarray", lambda v=values: v)())
    return given


def contents(value):
    """Its leaves by their paths, and every public attribute that is plain data."""
    leaves = jax.tree_util.tree_leaves_with_path(value)
    found = {jax.tree_util.keystr(path): leaf for path, leaf in leaves}
    for name in dir(value):
        if not name.startswith("_"):
            found[name] = getattr(value, name, None)
    plain = np.ndarray | np.generic | jax.Array | int | float | str

    def is_plain(own):
        return isinstance(own, plain) or (isinstance(own, tuple) and all(map(is_plain, own)))

    return {
        name: np.asarray(own) if isinstance(own, jax.Array) else own
        for name, own in found.items()
        if is_plain(own)
    }


def main(folder):
    import orbax.checkpoint

    cases = models()
    fits = {name: fitted(*case) for name, case in cases.items()}
    stored = {
        "models": {name: case[0] for name, case in cases.items()},
        "fits": fits,
        "results": results(),
        "estimators": estimators(),
    }
    expected = {
        "contents": {
            kind: {name: contents(value) for name, value in values.items()}
            for kind, values in stored.items()
        },
        "outputs": {name: outputs(fit, cases[name][1]) for name, fit in fits.items()},
        "estimates": {name: own.predict(X) for name, own in stored["estimators"].items()},
    }
    with jax.enable_x64():
        wide = fitted(linear.Ridge(0.1), X + 1e9, y)
        expected["x64"] = outputs(wide, X + 1e9)
    pickles = {
        kind: {name: pickle.dumps(value) for name, value in values.items()}
        for kind, values in (stored | {"x64": {"ridge": wide}}).items()
    }
    folder.mkdir(parents=True)
    for name, value in {"pickles": pickles, "expected": expected}.items():
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(value), mtime=0))
    trees = {"models": stored["models"], "fits": fits}
    trees["results"] = {name: stored["results"][name] for name in studies()}
    with orbax.checkpoint.StandardCheckpointer() as checkpointer:
        for kind, tree in trees.items():
            checkpointer.save((folder / f"orbax-{kind}").resolve(), tree)


if __name__ == "__main__":
    import stored_cases  # So that the pickles do not name __main__.

    stored_cases.main(Path(sys.argv[1]))
