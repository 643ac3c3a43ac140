"""Standard errors, against published tables and statsmodels."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from reference import problem, refit

import jaxml
from jaxml import folds, linear, losses
from jaxml.evaluation import coefficient_table


def table(model, X, y, sample_weight=None, **options):
    fit = jaxml.fit(model, X, y, sample_weight=sample_weight)
    return coefficient_table(fit, X, y, sample_weight=sample_weight, **options)


def test_esl_table_3_2(data_path):
    frame = pd.read_csv(data_path("prostate.csv"))
    X, train = frame.iloc[:, 1:9], frame["train"] == "T"
    found = table(linear.LeastSquares(), ((X - X.mean()) / X.std())[train], frame["lpsa"][train])
    assert_allclose(
        found.standard_error, [0.09, 0.13, 0.10, 0.10, 0.10, 0.12, 0.15, 0.15, 0.15], atol=0.005
    )
    assert_allclose(found.z, [27.60, 5.37, 2.75, -1.40, 2.06, 2.47, -1.87, -0.15, 1.74], atol=0.005)
    assert "lcavol" in str(found) and found.suspect is None


def test_esl_table_4_2(data_path):
    frame = pd.read_csv(data_path("saheart.csv"))
    frame["famhist"] = frame["famhist"] == "Present"
    X = frame[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]]
    found = table(linear.Logistic(0), X, frame["chd"])
    assert_allclose(
        found.standard_error, [0.964, 0.006, 0.026, 0.057, 0.225, 0.029, 0.004, 0.010], atol=5e-4
    )


@pytest.mark.parametrize(
    "name",
    [
        "Norris",
        "Pontius",
        "NoInt1",
        "NoInt2",
        "Longley",
        "Filip",
        *(f"Wampler{i}" for i in range(1, 6)),
    ],
)
def test_nist(data_path, x64, name):
    path = data_path(f"nist/{name}.dat")
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+(\S+)", path.read_text(), re.M), float)
    values, intercept = np.loadtxt(path, skiprows=60), not name.startswith("NoInt")
    X = values[:, 1:] ** (1 if name == "Longley" else np.arange(1, len(certified) + 1 - intercept))
    found = table(linear.LeastSquares(intercept=intercept), X, values[:, 0])
    assert_allclose(
        found.standard_error[1 - intercept :],
        certified[:, 1],
        rtol=1e-6,
        atol=1e-8 * (not certified[:, 1].any()),
    )


def assert_matches(found, peer, factor=1):
    assert_allclose(found.estimate, peer.params, rtol=2e-3, atol=1e-5)
    assert_allclose(found.standard_error, peer.bse * factor, rtol=1e-3)


def test_every_kind_of_weight():
    X, y, w = problem()
    A, model, counts, groups = (
        sm.add_constant(X),
        linear.LeastSquares(),
        np.arange(120) % 4,
        np.arange(120) // 6,
    )
    peer = sm.OLS(y.repeat(counts), A.repeat(counts, axis=0)).fit()
    assert_matches(found := table(model, X, y, counts), peer)
    assert_allclose(np.log(found.p_value), np.log(peer.pvalues), rtol=1e-2)
    assert_matches(table(model, X, y, w, weights="precisions"), sm.WLS(y, A, w).fit())
    assert_matches(table(model, X, y, w, weights="sampling"), sm.WLS(y, A, w).fit(cov_type="HC0"))
    peer = sm.OLS(y, A).fit(
        cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}
    )
    assert_matches(table(model, X, y, groups=groups), peer, np.sqrt(20 / 19))


def test_poisson_and_softmax():
    X, y, _ = problem(300, kind="counts")
    counts = 1 + np.arange(300) % 3
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), freq_weights=counts).fit()
    assert_matches(table(linear.Linear(losses.poisson, 0), X, y, counts), peer)
    X, y, _ = problem(300, kind="classes")
    assert_matches(table(linear.Logistic(0), X, y), sm.MNLogit(y, sm.add_constant(X)).fit(disp=0))


def test_a_penalised_fit_gets_stability_and_a_leak_is_named():
    X, y, _ = problem()
    X[:, 4] = y + np.random.default_rng(1).normal(size=120) / 20
    frame = pd.DataFrame(X, columns=list("abcdef"))
    found = table(linear.Lasso(0.01), frame, y, folds=folds.kfold(120))
    assert found.p_value is None and found.suspect == "e" and "leak" in str(found)
    refits = [refit("squared", X[a], y[a], np.ones(96), 0.01, 1)[0] for a, _ in folds.kfold(120)]
    assert_allclose(
        found.effect_spread[1:], np.std(refits, axis=0, ddof=1) * X.std(axis=0), atol=1e-3
    )
    assert found.sign_stability[5] == 1


def test_errors():
    X, y, _ = problem()
    with pytest.raises(ValueError, match="not an optimum"):
        coefficient_table(jaxml.fit(linear.LeastSquares(), X, y), X[:60], y[:60])
    with pytest.raises(ValueError, match="Column 6"):
        table(linear.LeastSquares(), np.c_[X, X[:, 0]], y)
