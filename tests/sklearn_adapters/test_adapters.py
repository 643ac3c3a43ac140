"""jaxml's models as scikit-learn's estimators."""

import jax
import pytest
from numpy.testing import assert_allclose
from reference import problem, refit
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from jaxml import linear
from jaxml.sklearn import Classifier, Regressor


@pytest.mark.parametrize(
    "estimator",
    [Regressor(linear.Ridge(0.01)), Classifier(linear.Logistic(0.01))],
    ids=["regressor", "classifier"],
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert len(results) > 50
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]


def test_adapters_keep_float64_and_tune_themselves():
    X, y, w = problem()
    fitted = Regressor().fit(X, y, sample_weight=w)
    coef, intercept = refit("squared", X, y, w, float(fitted.study_.best_params["strength"]))
    assert_allclose(fitted.predict(X), X @ coef + intercept, rtol=1e-10)
    assert not jax.config.jax_enable_x64
    search = GridSearchCV(Regressor(), {"model__strength": [100, 0.01]}, cv=2).fit(X, y)
    assert search.best_estimator_.model.strength == 0.01
