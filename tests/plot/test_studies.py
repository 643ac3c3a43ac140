"""Plots, and the extra that they need."""

import subprocess
import sys

import jax
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from reference import problem

import jaxml
from jaxml import cluster, evaluation, linear, plot
from jaxml.decomposition import PCA

KEY = jax.random.key(0)
NAMES = ["$x_1", "<b>", r"$\broken$", "_under", "e", "f"]


def drawn(function, *arguments, **options):
    """The axes, once rendered, and every text on them."""
    ax = Figure().subplots()
    assert function(*arguments, ax=ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax, {text.get_text() for text in ax.findobj(matplotlib.text.Text)}


def test_plots_of_studies():
    X, y, _ = problem()
    cv = jaxml.cross_validate(linear.Lasso(), pd.DataFrame(X, columns=NAMES), y, path=True)
    ax, texts = drawn(plot.validation_curve, cv)
    assert_allclose(ax.lines[0].get_ydata().astype(float), cv.mean[::-1])
    assert [line.get_xdata()[0] for line in ax.lines[-2:]] == [
        cv.best_params["strength"],
        cv.one_se_params["strength"],
    ]
    assert {"best", "one s.e."} <= texts and set(NAMES) <= drawn(plot.coefficient_path, cv)[1]
    assert len(cv.to_frame()) == 50 and "<table>" in cv._repr_html_()
    model, grid = linear.Ridge(1.0), {"strength": [1, 0.01]}
    assert "training" in drawn(plot.learning_curve, evaluation.learning_curve(model, X, y))[1]
    assert (
        "variance"
        in drawn(
            plot.bias_variance, evaluation.bias_variance(model, X, y, draws=25, grid=grid, key=KEY)
        )[1]
    )
    test = evaluation.permutation_test(model, X, y, permutations=19, key=KEY)
    assert "real y, p = 0.05" in drawn(plot.permutation_null, test)[1]
    assert (
        drawn(plot.loss_history, [1, 0.1, 0.001, np.nan], label=NAMES[2])[0].get_yscale() == "log"
    )


def test_plots_of_labels_show_them_as_typed():
    y, X = np.array(NAMES * 2), problem(12)[0]
    fit = jaxml.fit(PCA(2), X)
    assert set(NAMES) <= drawn(plot.confusion_matrix, y, y[::-1])[1]
    assert set(NAMES) <= drawn(plot.dendrogram, cluster.linkage(X), labels=y)[1]
    assert set(NAMES) <= drawn(plot.pca_scatter, fit, X, y)[1]
    assert_allclose(
        [bar.get_height() for bar in drawn(plot.scree, fit)[0].patches],
        fit.explained_variance_ratio,
    )
    assert (
        f"{NAMES[2]}, AUC 0.750" in drawn(plot.roc, [0, 1, 0, 1], [1, 2, 3, 4], label=NAMES[2])[1]
    )
    assert "average precision 0.833" in drawn(plot.precision_recall, [0, 1, 0, 1], [1, 2, 3, 4])[1]


def test_importing_loads_no_extra_and_a_missing_one_is_named(monkeypatch):
    code = "import sys, jaxml; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"matplotlib", "sklearn", "pandas", "polars", "tqdm"} & set(loaded.stdout.split())
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[plot\]"'):
        plot.loss_history([1, 2])
