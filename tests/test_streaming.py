"""One pass over chunks gives what a study in memory gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import assert_same_fit, problem, refit

import jaxml
from jaxml import linear, metrics, streaming


@pytest.mark.parametrize(
    "model", [linear.Lasso(), linear.Ridge(intercept=False, standardize=False)]
)
def test_a_memory_mapped_file(model, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_CELLS", 50)
    X, y, w = problem(503)
    np.save(tmp_path / "X.npy", X)
    options = {
        "grid": {"strength": [1, 0.01]},
        "metric": ["mean_squared_error", "r2"],
        "sample_weight": w,
    }
    found = streaming.cross_validate(
        model, np.load(tmp_path / "X.npy", mmap_mode="r"), y, **options
    )
    expected = jaxml.cross_validate(model, X, y, **options)
    assert_allclose([*found.metrics.values()], [*expected.metrics.values()], rtol=1e-3)
    assert_same_fit(found.fit, expected.fit, X)
    assert found.predictions is None


def test_chunks_with_an_offset_a_constant_and_reordered_columns():
    X, Y, _ = problem(300, kind="targets")
    X[:, 0], X[:, 5] = X[:, 0] + 1.7e9, 0.1
    frame = pd.DataFrame(X, columns=list("abcdef"))
    chunks = (
        streaming.Chunk(frame.iloc[i::3, :: (-1) ** i], Y[i::3], folds=[i] * 100) for i in range(3)
    )
    cv = streaming.cross_validate(linear.LeastSquares(), chunks)
    coef = refit("squared", X[:, :5], Y, np.ones(300), 0)[0]
    assert_allclose(cv.fit.coef, np.r_[coef, np.zeros((1, 3))], rtol=1e-3, atol=1e-6)
    expected = (X - X.mean(axis=0))[:, :5] @ coef + Y.mean(axis=0)
    assert_allclose(jaxml.predict(cv.fit, frame.iloc[:, ::-1]), expected, atol=1e-3)


def test_errors():
    X, y, _ = problem()
    with pytest.raises(TypeError, match="key="):
        streaming.cross_validate(linear.Ridge(), [(X, y)])
    with pytest.raises(TypeError, match="One pass"):
        streaming.cross_validate(linear.Logistic(), X, y)
    with pytest.raises(ValueError, match="One pass"):
        streaming.cross_validate(linear.Ridge(), X, y, metric=metrics.mean_absolute_error)


def test_the_budget_changes_no_result_and_an_impossible_job_is_refused():
    X, y, _ = problem(400, 200)
    expected = jaxml.cross_validate(linear.Ridge(), X, y)
    with jaxml.memory_budget(2**20):
        assert_allclose(jaxml.cross_validate(linear.Ridge(), X, y).scores, expected.scores, 1e-3)
    with pytest.raises(MemoryError, match="GiB"):
        jaxml.fit(jaxml.density.Normal(), np.eye(2, 10**6))
