"""From raw text to a selected model. The loss is its cross-validated log loss."""

import tempfile

import jax
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline

import jaxml
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version


def prepare(inputs: Inputs, option: str) -> Call:
    documents, y, strengths = list(inputs["documents"]), inputs["y"], inputs["strengths"]
    ngrams = 1, int(inputs["longest"])

    def ours() -> float:
        model = jaxml.Pipeline(jaxml.text.TfIdf(), jaxml.linear.Logistic())
        counts = jaxml.text.count(documents, ngrams=ngrams)[0]
        cv = jaxml.cross_validate(
            model, counts, y, folds=inputs["ids"], grid={"strength": strengths}
        )
        return np.min(np.asarray(jax.block_until_ready(cv).mean))

    def peer() -> float:
        grid = {"logisticregression__C": 1 / (0.8 * len(y) * strengths)}
        options = {"cv": PredefinedSplit(inputs["ids"]), "scoring": "neg_log_loss", "n_jobs": -1}
        with tempfile.TemporaryDirectory() as cache:
            steps = make_pipeline(
                TfidfVectorizer(ngram_range=ngrams), LogisticRegression(), memory=cache
            )
            return -GridSearchCV(steps, grid, **options).fit(documents, y).best_score_

    return ours if option == "jaxml" else peer


def answer(inputs: Inputs, loss: float) -> Inputs:
    return {"loss": loss}
