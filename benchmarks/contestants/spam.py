"""From raw text to a selected model, with the idf and the vocabulary of each fold's own rows."""

import tempfile
from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline

from benchmarks.contestants import _cores, _linear, _paths
from benchmarks.contestants._common import Call, Inputs, version
from benchmarks.contestants._counting import count_in_parts
from benchmarks.contestants.sklearn_path import logistic_path

VERSION = version
Choice = tuple[np.ndarray, int]  # the folds' log losses, and the best strength


def _ours(inputs: Inputs) -> Call:
    import jax

    import jaxml

    model, grid = (
        jaxml.Pipeline(jaxml.text.TfIdf(), jaxml.linear.Logistic()),
        {"strength": inputs["strengths"]},
    )

    def run() -> Choice:
        counts = jaxml.text.count(inputs["documents"], ngrams=(1, int(inputs["longest"])))[0]
        cv = jaxml.cross_validate(model, counts, inputs["y"], folds=inputs["ids"], grid=grid)
        return jax.block_until_ready(cv).scores, cv.best_index

    return run


def _held_out_losses(path: _paths.Path, counts: Any, study: Inputs, fold: int) -> np.ndarray:
    train = counts[study["ids"] != fold]
    seen = np.flatnonzero(train.getnnz(axis=0))
    Z = TfidfTransformer().fit(train[:, seen]).transform(counts[:, seen])
    return _paths.held_out_losses(path, study | {"Z": Z}, fold)


def _counted_once(inputs: Inputs, solver: str) -> Call:
    path, longest = partial(logistic_path, solver, inputs["tighten"]), int(inputs["longest"])
    study = {name: inputs[name] for name in ("y", "ids", "strengths", "model")}
    count = partial(count_in_parts, longest=longest)
    if inputs["reference"]:
        count = CountVectorizer(ngram_range=(1, longest)).fit_transform
    count(inputs["documents"][:100])  # Starts the processes.

    def run() -> Choice:
        counts, folds = count(inputs["documents"]), range(study["ids"].max() + 1)
        scores = np.array(
            _cores.in_processes(partial(_held_out_losses, path, counts, study), folds)
        )
        best = scores.mean(axis=0).argmin()
        path(TfidfTransformer().fit_transform(counts), study["y"], study["strengths"][[best]])
        return scores, best

    return run


def _grid_search(inputs: Inputs) -> Choice:
    grid = {"logisticregression__C": 1 / (_linear.training_rows(inputs) * inputs["strengths"])}
    options = {"cv": PredefinedSplit(inputs["ids"]), "scoring": "neg_log_loss", "n_jobs": -1}
    words = TfidfVectorizer(ngram_range=(1, int(inputs["longest"])))
    with tempfile.TemporaryDirectory() as cache:
        steps = make_pipeline(words, LogisticRegression(tol=1e-4 * inputs["tighten"]), memory=cache)
        search = GridSearchCV(steps, grid, **options).fit(list(inputs["documents"]), inputs["y"])
    scores = [search.cv_results_[f"split{fold}_test_score"] for fold in range(search.n_splits_)]
    return -np.array(scores), search.best_index_


def prepare(inputs: Inputs, option: str) -> Call:
    if option == "jaxml":
        return _ours(inputs)
    if option.endswith("GridSearchCV"):
        return partial(_grid_search, inputs)
    return _counted_once(inputs, "newton-cg" if option == "reference" else option.split(", ")[1])


def answer(inputs: Inputs, choice: Choice) -> Inputs:
    return {"scores": choice[0], "best": choice[1]}
