"""Classify new SMS messages of different lengths, one at a time. The first counts too."""

import jax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

import jaxml
from benchmarks import datasets
from benchmarks.first_calls._cost import Costs, checked, measure_each

_SEEN, _STRENGTH = 1674, 1e-5
_MESSAGES, _SPAM = datasets.sms()
_OLD, _NEW, _Y = _MESSAGES[:_SEEN], _MESSAGES[_SEEN : _SEEN + 50], _SPAM[:_SEEN]


def _peer_fit() -> Pipeline:
    model = LogisticRegression(C=1 / (_SEEN * _STRENGTH), solver="newton-cg", tol=1e-10)
    return make_pipeline(TfidfVectorizer(), model).fit(_OLD, _Y)


def ours() -> Costs:
    counts, vocabulary = jaxml.text.count(_OLD)
    model = jaxml.Pipeline(jaxml.text.TfIdf(), jaxml.linear.Logistic(_STRENGTH))
    fit = jax.block_until_ready(jaxml.fit(model, counts, _Y))

    def classify(message: str) -> jax.Array:
        return jaxml.predict(fit, jaxml.text.count([message], vocabulary=vocabulary)[0])

    labels, cost = measure_each(classify, _NEW)
    return {"message": checked(cost, labels, _peer_fit().predict(_NEW))}


def peer() -> Costs:
    pipeline = _peer_fit()
    return {"message": measure_each(lambda message: pipeline.predict([message]), _NEW)[1]}
