"""The benchmarks' accuracy check, and the tables that report it."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from benchmarks import accuracy, contest, report
from benchmarks.contestants import _linear, jaxml_linear
from benchmarks.datasets import synthetic
from benchmarks.linear_jobs import fold_ids

Z, Y = synthetic(2000, 10, "regression")
IDS, STRENGTHS = fold_ids(len(Y), 5), np.geomspace(1, 1e-3, 4)
INPUTS = {
    "Z": Z,
    "y": Y,
    "ids": IDS,
    "strengths": STRENGTHS,
    "model": "ridge",
    "count_flops": False,
}


def fits(rows):
    found = [Ridge(rows.sum() * s).fit(Z[rows].astype(float), Y[rows]) for s in STRENGTHS]
    return _linear.Fits(
        np.array([[f.coef_] for f in found]), np.array([[f.intercept_] for f in found])
    )


def answer(leaky_folds=()):
    """A leaky fold trains on its held-out rows too."""
    scores = [
        _linear.losses("ridge", Z[test], Y[test], fits(~test | (fold in leaky_folds)))
        for fold, test in enumerate(np.equal.outer(range(5), IDS))
    ]
    return _linear.answer(INPUTS, _linear.Study(np.array(scores), fits(IDS >= 0)))


def passes(found, reference):
    return accuracy.within(accuracy.errors(found, reference), {})


def test_the_timed_call_passes():
    assert passes(jaxml_linear.answer(INPUTS, jaxml_linear.prepare(INPUTS, "")()), answer())


def test_a_leak_in_one_fold_fails_though_its_scores_are_better():
    honest, leaky = answer(), answer(leaky_folds=[3])
    assert leaky["scores"].mean() < honest["scores"].mean()
    assert not passes(leaky, honest)


def test_a_wrong_choice_or_refit_fails():
    honest = answer()
    assert not passes(honest | {"best": 0}, honest)
    assert not passes(honest | {"objectives": 0.999 * honest["objectives"]}, honest)


@pytest.mark.parametrize("values", [[1, 1.99], [1, 2.01], [1, np.nan], [1, 2, 2]])
def test_other_jobs_fail_on_either_side(values):
    assert not passes({"values": np.array(values)}, {"values": np.array([1.0, 2.0])})


def test_an_answer_with_nothing_to_check_fails():
    assert not passes({}, answer())


def timing(version, seconds, accurate=True):
    facts = {"version": version, "method": "", "tighten": 1, "peak_mb": 1, "flops": 0}
    return facts | {
        "warm": seconds,
        "first": seconds,
        "errors": {"scores": 0},
        "accurate": accurate,
    }


def test_the_ratio_is_against_an_accurate_peer_and_the_others_show():
    peers = [timing("loose", 1, accurate=False), timing("slow", 8), timing("quick", 4)]
    result = {"title": "Job", "jaxml": timing("jax", 2), "peers": peers}
    result |= {"skipped": {"glmnet": "not installed"}, "machine": {"matmul GFLOP/s": 1}}
    assert contest.fastest(peers)["version"] == "quick" and report.ratio(result, "warm") == 2
    assert "quick (1 skipped)" in report.jobs([result])
    assert "too large" in report.peers([result]) and "not installed" in report.peers([result])
