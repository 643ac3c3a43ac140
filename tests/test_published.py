"""Published results, under default settings.

ESL is Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, 2nd edition.
"""

import re

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxml
from jaxml import linear, metrics


def estimates(fit):
    return np.r_[fit.intercept, fit.coef]


@pytest.fixture
def prostate(data_path):
    frame = pd.read_csv(data_path("prostate.csv"))
    Z = frame.loc[:, "lcavol":"pgg45"]
    return (Z - Z.mean()) / Z.std(), frame["lpsa"], frame["train"] == "T"


def test_esl_table_3_2(prostate):
    Z, y, train = prostate
    fit = jaxml.fit(linear.LeastSquares(), Z[train], y[train])
    assert_allclose(
        estimates(fit), [2.46, 0.68, 0.26, -0.14, 0.21, 0.31, -0.29, -0.02, 0.27], atol=5e-3
    )


@pytest.mark.parametrize(
    ("model", "columns", "published", "error"),
    [
        (
            linear.LeastSquares(),
            8,
            [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267],
            0.521,
        ),
        (linear.LeastSquares(), 2, [2.477, 0.740, 0.316], 0.492),
        (linear.Lasso(0.2092), 8, [2.468, 0.533, 0.169, 0, 0.002, 0.094, 0, 0, 0], 0.479),
    ],
    ids=["least squares", "subset", "lasso"],
)
def test_esl_table_3_3(prostate, model, columns, published, error):
    Z, y, train = prostate
    Z = Z.iloc[:, :columns]
    fit = jaxml.fit(model, Z[train], y[train])
    assert_allclose(estimates(fit), published, atol=5e-4)
    assert_allclose(
        metrics.mean_squared_error(y[~train], jaxml.predict(fit, Z[~train])), error, atol=5e-4
    )


def test_esl_table_4_2(data_path):
    frame = pd.read_csv(data_path("saheart.csv"))
    frame["famhist"] = frame["famhist"].str.strip() == "Present"
    X = frame[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]]
    fit = jaxml.fit(linear.Logistic(0), X, frame["chd"])
    assert_allclose(
        estimates(fit), [-4.130, 0.006, 0.080, 0.185, 0.939, -0.035, 0.001, 0.043], atol=5e-4
    )


def test_esl_spambase_error(data_path):
    frame = pd.read_csv(data_path("spambase.csv"))
    X, y, test = frame.drop(columns=["test", "spam"]), frame["spam"], frame["test"] == 1
    fit = jaxml.fit(linear.Logistic(0), X[~test], y[~test])
    assert fit.converged
    assert (
        round(100 * (1 - float(metrics.accuracy(y[test], jaxml.predict(fit, X[test])))), 1) == 7.6
    )
    deviance = 2 * 3065 * metrics.log_loss(y[~test], scores=jaxml.decision_function(fit, X[~test]))
    assert_allclose(deviance, 1125.00653, rtol=1e-5)


def test_diabetes_lasso_entry_order(data_path):
    """Efron, Hastie, Johnstone and Tibshirani, Least Angle Regression (2004), Figure 1."""
    frame = pd.read_csv(data_path("diabetes.csv"))
    grid = {"strength": np.geomspace(46, 0.15, 200)}
    cv = jaxml.cross_validate(linear.Lasso(), frame.iloc[:, :10], frame["y"], grid=grid, path=True)
    entry = np.argmax(np.asarray(cv.path.coef) != 0, axis=0)
    assert len(set(entry)) == 10
    assert list(np.argsort(entry) + 1) == [3, 9, 4, 7, 2, 10, 5, 8, 6, 1]


def test_california_coefficients(data_path):
    """Pace and Barry, Sparse Spatial Autoregressions (1997)."""
    d = pd.read_csv(data_path("california_housing.csv.gz"))
    income, people = d["medianIncome"], d["population"]
    ratios = [d["housingMedianAge"], d["totalRooms"] / people, d["totalBedrooms"] / people]
    X = np.c_[
        income, income**2, income**3, np.log([*ratios, people / d["households"], d["households"]]).T
    ]
    y = np.log(d["medianHouseValue"])
    published = [11.4939, 0.4790, -0.0166, -0.0002, 0.1570, -0.8582, 0.8043, -0.4077, 0.0477]
    # Some values lie too near a rounding boundary for float32 to settle their last printed digit.
    with jax.enable_x64():
        exact = estimates(jaxml.fit(linear.LeastSquares(), X, y))
    assert_allclose(exact, published, atol=5e-5)
    assert_allclose(estimates(jaxml.fit(linear.LeastSquares(), X, y)), exact, atol=5e-5)


def test_golub_lasso(data_path):
    """Not published: computed with scikit-learn in float64."""
    frame = pd.read_csv(data_path("golub_leukemia.csv.gz"))
    X, y, train = frame.iloc[:, 3:], frame["cancer"] == "AML", frame["split"] == "train"
    fit = jaxml.fit(linear.Lasso(0.05), X[train], y[train])
    assert np.count_nonzero(fit.coef) == 19
    penalty = 0.05 * np.abs(fit.coef * X[train].std(ddof=0).to_numpy()).sum()
    error = metrics.mean_squared_error(y[train], jaxml.predict(fit, X[train]))
    assert_allclose(error / 2 + penalty, 0.0305988087, rtol=1e-5)


def nist(path):
    lines = path.read_text().splitlines()
    certified = [float(line.split()[1]) for line in lines[30:60] if re.match(r"\s*B\d+\s", line)]
    values = np.loadtxt(lines[60:])
    y, X = values[:, 0], values[:, 1:]
    if X.shape[1] == 1 and len(certified) > 1:
        X = X ** np.arange(1, len(certified))
    return X, y, np.array(certified)


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Longley", "Filip"]


@pytest.mark.parametrize("name", NIST + [f"Wampler{i}" for i in range(1, 6)])
def test_nist_certified_values_to_five_digits(data_path, x64, name):
    X, y, certified = nist(data_path(f"nist/{name}.dat"))
    fit = jaxml.fit(linear.LeastSquares(intercept="NoInt" not in name), X, y)
    assert_allclose(estimates(fit)[-len(certified) :], certified, rtol=1e-5)


def test_filip_is_beyond_float32_and_says_so(data_path):
    X, y, _ = nist(data_path("nist/Filip.dat"))
    with pytest.warns(jaxml.ConvergenceWarning, match="collinear"):
        assert jaxml.fit(linear.LeastSquares(), X, y).status == "ill_conditioned"
