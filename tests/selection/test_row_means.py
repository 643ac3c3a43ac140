"""The default metrics, taken for all folds at once, equal the metrics' own functions."""

import pytest
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml import linear
from jaxml._selection import row_means


@pytest.mark.parametrize(
    ("kind", "per_target"),
    [("binary", False), ("classes", False), ("targets", False), ("targets", True)],
)
def test_they_equal_the_metrics_under_vmap(kind, per_target, monkeypatch):
    X, y, w = problem(50, 3, kind)
    regression = kind == "targets"
    options = {
        "metric": ["mean_squared_error", "mean_absolute_error"]
        if regression
        else ["log_loss", "accuracy"],
        "grid": {"strength": [0.1, 1]},
        "sample_weight": w * (w > 0.5),
        "per_target": per_target,
        "train_scores": True,
    }
    model = linear.Ridge() if regression else linear.Logistic()
    at_once = jaxml.cross_validate(model, X, y, **options)
    monkeypatch.setattr(row_means, "by_row", lambda *_: None)
    each = jaxml.cross_validate(model, X, y, **options)
    for name in options["metric"]:
        assert_allclose(at_once.metrics[name], each.metrics[name], rtol=1e-5)
    assert_allclose(at_once.train_scores, each.train_scores, rtol=1e-5)
