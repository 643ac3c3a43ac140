"""Every built-in model and step keeps the promises, and broken ones are caught."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import optax
import pytest
import stored_cases
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, f_regression
from stored_cases import LEVELS, X, y

import jaxml
from jaxml import Pipeline, extend, linear, losses, preprocessing
from jaxml.extend import check_model
from jaxml.sklearn import Estimator

STORED = stored_cases.models()
NAMES = (
    "ridge lasso softmax trained custom knn kmeans pca normal standardize polynomial tfidf table"
)
CASES = {name: STORED[name] for name in NAMES.split()} | {
    "join": (
        preprocessing.Join(jaxml.text.TfIdf(), preprocessing.Standardize()),
        STORED["join"][1],
        None,
    ),
    "automatic": (linear.Ridge(), X, y),
    "map": (preprocessing.Map(jnp.tanh), X, None),
    "custom_step": (jaxml.CustomStep(lambda X, y, w: w @ X / w.sum(), lambda m, X: X - m), X, None),
    "minibatches": (
        jaxml.Trained(
            stored_cases.init, stored_cases.apply, losses.squared, optax.sgd(0.1), 20, batch_size=8
        ),
        X - X.mean(axis=0),
        y,
    ),
    "forest": (Estimator(RandomForestClassifier(5)), X, LEVELS),
    "selector": (Pipeline(Estimator(SelectKBest(f_regression, k=2)), linear.Ridge(0.1)), X, y),
}
pytestmark = pytest.mark.lenient


@pytest.mark.parametrize("name", CASES)
def test_a_built_in_model_passes(name):
    check_model(*CASES[name])


def test_the_cases_cover_every_built_in_class():
    def kinds(model):
        return {type(model)}.union(
            *map(kinds, getattr(model, "steps", ()) if is_made_of_steps(model) else ())
        )

    def is_made_of_steps(model):
        return isinstance(model, Pipeline | preprocessing.Join)

    public = {k for k in jaxml.stored.PATHS if isinstance(k, type) and issubclass(k, extend.Model)}
    assert public == set().union(*(kinds(case[0]) for case in CASES.values()))


@extend.frozen
class Level(extend.Fit):
    mean: jax.Array

    def scores(self, X):
        return self.mean + X[:, 0]


def level(y, weights, shrink):
    return Level(shrink * (weights @ y) / weights.sum())


@extend.frozen
class Mean(extend.Model):
    shrink: float = 0.9

    def fit(self, data, key):
        return level(data.y, data.weights, self.shrink)


@extend.frozen
class IgnoresWeights(Mean):
    def fit(self, data, key):
        return level(data.y, (data.weights > 0).astype(float), self.shrink)


@extend.frozen
class SeesHeldOutRows(Mean):
    sees = "all rows"

    def fit(self, data, key):
        return Level(Mean.fit(self, data, key).mean + data.X[:, 1].mean())


@extend.frozen
class LeakySearch(extend.Search):
    data: extend.Data
    candidates: extend.Grid
    shrink: float

    def solve(self, split, candidates):
        shrinks = candidates.get("shrink", jnp.array([self.shrink]))
        everything = jnp.tile(self.data.weights, (split.count + 1, 1))
        fit = jax.vmap(jax.vmap(level, (None, None, 0)), (None, 0, None))
        return extend.Stacked.of(fit(self.data.y, everything, shrinks), self.data, split)


@extend.frozen
class LeaksInItsSearch(Mean):
    def search(self, data, axes, key):
        return LeakySearch(data, extend.product(axes), self.shrink)


@extend.frozen
class Recompiles(extend.Model):
    shrink: float = extend.static(default=0.9)

    def fit(self, data, key):
        return jax.jit(level, static_argnums=2)(data.y, data.weights, self.shrink)


@dataclasses.dataclass
class Drifts(extend.Model):
    calls = itertools.count()

    def fit(self, data, key):
        return Level(jnp.float32(next(self.calls)))


@pytest.mark.parametrize(
    ("model", "broken", "kept"),
    [
        (IgnoresWeights(), "whole weight equals repeated", "leak"),
        (SeesHeldOutRows(), "held-out row leaks", "recompil"),
        (LeaksInItsSearch(), "held-out row leaks(.|\n)*plain fit", "whole weight"),
        (Recompiles(), "no recompilation", "leak"),
        (Drifts(), "not extend.frozen(.|\n)*no mutable state", "caller's data"),
    ],
)
def test_a_broken_model_is_caught(model, broken, kept):
    with pytest.raises(AssertionError, match=broken) as failure:
        check_model(model, X, y)
    assert kept not in str(failure.value).partition("\n")[2]


def test_the_same_model_unbroken_passes():
    check_model(Mean(), X, y)


def test_noise_does_not_hide_an_ignored_weight_and_gaps_raise_no_alarm():
    def noisy(X, y, weights, key):
        return X.mean(axis=0) + X.std(axis=0) * jax.random.normal(key, X.shape[1:])

    with pytest.raises(AssertionError, match="whole weight"):
        check_model(jaxml.CustomStep(noisy, lambda centre, X: X - centre), X)
    check_model(preprocessing.OneHot(), stored_cases.MIXED)
