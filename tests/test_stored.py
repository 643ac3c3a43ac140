"""What a release stored opens whole, and gives what it gave then."""

import gzip
import pickle
import pickletools
import re
from dataclasses import replace
from pathlib import Path

import chex
import numpy as np
import orbax.checkpoint
import pytest
import stored_cases
from numpy.testing import assert_allclose, assert_array_equal

import jaxml
from jaxml._inputs import pickles

FOLDER = Path(__file__).resolve().parent / "stored" / "0.3.0"
PICKLES, EXPECTED = (
    pickle.loads(gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes()))
    for name in ("pickles", "expected")
)
CASES = stored_cases.models()
pytestmark = pytest.mark.lenient


def assert_whole(value, kind, name):
    found = stored_cases.contents(value)
    for field, stored in EXPECTED["contents"][kind][name].items():
        if field == "learns":  # a constant of the class, which no pickle held
            continue
        assert type(found[field]) is type(stored), field
        np.testing.assert_equal(found[field], stored, field)


def assert_outputs(found, stored, tolerance):
    assert found.keys() == stored.keys()
    for call, values in stored.items():
        assert found[call].dtype == values.dtype
        if values.dtype.kind == "f":
            assert_allclose(found[call], values, atol=tolerance * abs(values).max(), err_msg=call)
        else:
            assert_array_equal(found[call], values, call)


@pytest.mark.parametrize("name", CASES)
def test_a_pickled_fit_predicts_as_it_did(name):
    fit = pickle.loads(PICKLES["fits"][name])
    assert_whole(fit, "fits", name)
    assert_outputs(stored_cases.outputs(fit, CASES[name][1]), EXPECTED["outputs"][name], 1e-6)
    assert_whole(pickle.loads(pickle.dumps(fit)), "fits", name)


def restored(kind, template):
    with orbax.checkpoint.StandardCheckpointer() as store:
        return store.restore(FOLDER / f"orbax-{kind}", template)


def test_pickled_models_fit_as_they_did_and_their_fits_take_the_checkpoint():
    fits = {}
    for name, (_, X, y) in CASES.items():
        model = pickle.loads(PICKLES["models"][name])
        assert_whole(model, "models", name)
        fits[name] = stored_cases.fitted(model, X, y)
        assert_outputs(stored_cases.outputs(fits[name], X), EXPECTED["outputs"][name], 1e-4)
    for name, fit in restored("fits", fits).items():
        assert_whole(fit, "fits", name)
        assert_outputs(stored_cases.outputs(fit, CASES[name][1]), EXPECTED["outputs"][name], 1e-6)


def test_a_checkpoint_of_models_restores():
    models = {name: case[0] for name, case in CASES.items()}
    huber = models["huber"]  # Its delta has since become a leaf. This is the changelog's step.
    found = restored("models", models | {"huber": replace(huber, loss=jaxml.losses.squared)})
    found["huber"] = replace(found["huber"], loss=huber.loss)
    chex.assert_trees_all_equal(found, models)


def test_a_checkpoint_of_studies_restores():
    for name, study in restored("results", stored_cases.studies()).items():
        assert_whole(study, "results", name)


@pytest.mark.parametrize("name", PICKLES["results"])
def test_a_pickled_result_is_whole_and_prints(name):
    result = pickle.loads(PICKLES["results"][name])
    assert_whole(result, "results", name)
    assert repr(result)
    if hasattr(result, "to_frame"):
        assert len(result.to_frame())


def test_pickled_results_still_work():
    names = "vocabulary", "holdout", "folds", "loss", "own_metric", "study"
    vocabulary, split, folds, loss, metric, study = (
        pickle.loads(PICKLES["results"][name]) for name in names
    )
    counts = jaxml.text.count(["low word0"], vocabulary=vocabulary)[0]
    assert [vocabulary[i] for i in counts.indices] == ["low", "low word0", "word0"]
    assert loss(5.0, 0.0) == 8
    X, y, model = stored_cases.X, stored_cases.y, jaxml.linear.Ridge(0.1)
    cv = jaxml.cross_validate(model, X, y, folds=folds, metric=metric)
    assert_allclose(cv.scores.max(), abs(cv.predictions - y).max(), rtol=1e-5)
    errors = jaxml.predict(cv.fit, split.test.X) - split.test.y
    assert_allclose(split.score(cv.fit)[0], np.mean(errors**2), rtol=1e-4)
    assert jaxml.predict(study.fit, stored_cases.TABLE[["c", "a", "b"]]).shape == y.shape


@pytest.mark.parametrize("name", PICKLES["estimators"])
def test_a_pickled_adapter_predicts_as_it_did(name):
    found = pickle.loads(PICKLES["estimators"][name]).predict(stored_cases.X)
    assert_outputs({name: found}, {name: EXPECTED["estimates"][name]}, 1e-12)


def test_a_fit_pickled_under_x64_keeps_its_digits(x64):
    fit = pickle.loads(PICKLES["x64"]["ridge"])
    assert_outputs(stored_cases.outputs(fit, stored_cases.X + 1e9), EXPECTED["x64"], 1e-12)


@pytest.mark.parametrize("kind", PICKLES)
def test_a_new_pickle_names_public_paths_only_and_opens_whole(kind):
    for name, stored in PICKLES[kind].items():
        again = pickle.dumps(pickle.loads(stored))
        words = {word for _, word, _ in pickletools.genops(again) if isinstance(word, str)}
        assert not [word for word in words if re.match(r"jaxml\b.*\._", word)], name
        if kind != "x64":
            assert_whole(pickle.loads(again), kind, name)


def test_a_pickle_of_a_later_format_is_refused(monkeypatch):
    monkeypatch.setattr(pickles, "VERSION", 3)
    stored = pickle.dumps(jaxml.linear.Ridge())
    monkeypatch.undo()
    with pytest.raises(pickle.UnpicklingError, match=r"format 3.*up to 2"):
        pickle.loads(stored)
