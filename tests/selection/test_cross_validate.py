"""What `cross_validate` returns and chooses, eagerly and under transformations."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_fit, problem, refit
from sklearn import metrics as sk
from sklearn import model_selection

import jaxml
from jaxml import cross_validate, folds, linear, losses, metrics
from jaxml._runtime import blocks, progress
from jaxml._selection import choice
from jaxml.linear import _direct

GRID = {"strength": np.array([0.3, 0.003, 1.0, 0.03])}
KEY = jax.random.key(0)


def test_the_result_of_one_call():
    X, y, w = problem()
    names = [metrics.r2, metrics.mean_absolute_error]
    options = {"train_scores": True, "path": True, "fold_fits": True}
    options["folds"] = folds.kfold(len(y))
    cv = cross_validate(linear.Ridge(), X, y, grid=GRID, metric=names, sample_weight=w, **options)
    assert_allclose(cv.grid["strength"], GRID["strength"], rtol=1e-7)
    assert_allclose(cv.mean, np.mean(cv.scores, axis=0), rtol=1e-6)
    assert_allclose(cv.standard_error, np.std(cv.scores, axis=0, ddof=1) / 5**0.5, rtol=1e-5)
    assert cv.best_index == np.argmax(cv.mean) and cv.converged.shape == (5, 4)
    best = GRID["strength"][cv.best_index]
    for fold, (train, test) in enumerate(folds.kfold(len(y))):
        coef, level = refit("squared", X[train], y[train], w[train], best)
        values = X @ coef + level
        assert_allclose(cv.predictions[test], values[test], atol=1e-4)
        assert_allclose(cv.fold_fits.coef[fold], coef, rtol=1e-3)
        for found, peer, rows in [
            (cv.scores, sk.r2_score, test),
            (cv.metrics["mean_absolute_error"], sk.mean_absolute_error, test),
            (cv.train_scores, sk.r2_score, train),
        ]:
            expected = peer(y[rows], values[rows], sample_weight=w[rows])
            assert_allclose(found[fold, cv.best_index], expected, rtol=1e-4)
    assert_same_fit(cv.one_se_fit, refit("squared", X, y, w, cv.one_se_params["strength"]), X)
    assert_array_equal(cv.path.coef[cv.best_index], cv.fit.coef)
    assert "one s.e." in str(cv) and "20 of 20 fits converged" in str(cv)


def test_label_metrics_and_one_s_own():
    X, y, _ = problem(kind="binary")
    names = np.array(["ham", "spam"])[y]

    def brier(y_true, probabilities, *, sample_weight):
        return jnp.average((probabilities[:, 1] - y_true.astype(float)) ** 2, weights=sample_weight)

    chosen = {
        "brier": metrics.Metric(brier, greater_is_better=False, needs="probabilities"),
        "ham": metrics.f1.with_options(positive="ham"),
        "matthews": metrics.matthews,
    }
    cv = cross_validate(linear.Logistic(0.01), X, names, metric=chosen, folds=folds.stratified(y))
    for fold, (_, test) in enumerate(model_selection.StratifiedKFold(5).split(X, y)):
        scores = np.asarray(cv.predictions)[test]
        expected = [
            sk.brier_score_loss(y[test], 1 / (1 + np.exp(-scores))),
            sk.f1_score(y[test], scores > 0, pos_label=0),
            sk.matthews_corrcoef(y[test], scores > 0),
        ]
        assert_allclose([cv.metrics[name][fold, 0] for name in chosen], expected, rtol=1e-5)


def test_nan_never_wins():
    means = np.array([[0.4], [np.nan], [0.2], [0.1]])
    eligible = choice.as_losses(means, np.array([True, True, True, False]), metrics.log_loss)
    assert choice.best(eligible, None, metrics.log_loss) == 2


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_one_standard_error_prefers_the_largest_strength(order):
    strength, means = np.array([10, 1, 0.1, 0.01])[order], np.c_[[5, 3.3, 3, 3.2]][order]
    best = choice.best(means, strength, metrics.log_loss)
    index = choice.one_standard_error(means, np.full((4, 1), 0.4), strength, True, best)
    assert strength[best] == 0.1 and strength[index] == 1


def test_ties_prefer_the_largest_strength():
    X, y, _ = problem()
    assert cross_validate(linear.Lasso(), X, y, grid={"strength": [20, 90, 50, 70]}).best_index == 1


def test_a_grid_is_a_product_in_the_order_given():
    X, y, _ = problem()
    grid = {"strength": [0.3, 0.03], "standardize": [False, True], "l1_ratio": [0, 1]}
    cv = cross_validate(linear.ElasticNet(), X, y, grid=grid)
    assert list(cv.grid) == list(grid) and cv.grid["standardize"].tolist() == [0, 0, 1, 1] * 2
    for index in range(8):
        alone = cross_validate(linear.ElasticNet(**cv.params(index)), X, y)
        assert_allclose(cv.scores[:, index], alone.scores[:, 0], rtol=1e-4)
    assert_same_fit(cv.fit, jaxml.fit(linear.ElasticNet(**cv.best_params), X, y), X)
    assert cv.one_se_params["l1_ratio"] == cv.best_params["l1_ratio"]


def test_a_grid_of_losses_also_under_jit():
    X, y, _ = problem()
    grid = {"intercept": [False, True], "strength": [0.1, 0.01]}
    eager = cross_validate(linear.Ridge(), X, y, grid=grid)
    jitted = jax.jit(lambda X: cross_validate(linear.Ridge(), X, y, grid=grid))(X)
    assert jitted.best_params == eager.best_params
    assert_same_fit(jitted.fit, eager.fit, X)
    both = {"loss": [losses.squared, losses.huber]}
    cv = cross_validate(linear.Ridge(0.1), X, y, grid=both, metric=metrics.r2)
    assert cv.best_params["loss"] is both["loss"][cv.best_index]


def test_the_end_of_a_grid_is_flagged():
    X, y, _ = problem(60, 30)
    cv = cross_validate(linear.Ridge(), X, y, grid={"strength": [1e3, 1e2, 1e4]})
    assert cv.at_edge["strength"] and "at an end of its grid" in str(cv)
    assert not cross_validate(linear.Ridge(), X, y).at_edge["strength"]


@pytest.mark.parametrize("budget", [2**30, 6000])
@pytest.mark.parametrize(
    ("model", "targets"), [(linear.Ridge(), 3), (linear.Ridge(), 12), (linear.Lasso(), 3)]
)
def test_per_target(model, targets, budget, monkeypatch):
    X, y, _ = problem(kind="targets")
    y = np.tile(y, targets // 3)
    y[:, 1] = np.sin(np.arange(len(y)) ** 2)
    with monkeypatch.context() as patch:
        patch.setattr(blocks, "working_bytes", lambda: budget // 8)
        cv = cross_validate(model, X, y, grid=GRID, per_target=True)
    assert cv.scores.shape == (5, 4, targets) and len(set(cv.best_index.tolist())) > 1
    for target in range(3):
        alone = cross_validate(model, X, y[:, target], grid=GRID)
        assert (cv.best_index[target], cv.one_se_index[target]) == (
            alone.best_index,
            alone.one_se_index,
        )
        assert_allclose(cv.scores[..., target], alone.scores, rtol=1e-4)
        assert_allclose(cv.predictions[:, target], alone.predictions, atol=1e-4)
        assert_allclose(jaxml.predict(cv.fit, X)[:, target], jaxml.predict(alone.fit, X), atol=1e-4)
    assert " to " in str(cv)


SCHEMES = {
    "repeated": folds.repeated(folds.kfold, 40, 4, repeats=2, key=KEY),
    "time series": folds.time_series(40, 3, gap=2),
    "leave one out": folds.leave_one_out(40),
    "splitter": model_selection.ShuffleSplit(3, train_size=20, test_size=8, random_state=0),
}


@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
def test_any_folds(scheme):
    X, y, w = problem(40, 3)
    cv = cross_validate(linear.Ridge(0.1), X, y, folds=scheme, sample_weight=w)
    splits = list(scheme.split(X) if hasattr(scheme, "split") else scheme)
    values = np.ma.array(np.zeros((len(splits), 40)), mask=True)
    for fold, (train, test) in enumerate(splits):
        coef, level = refit("squared", X[train], y[train], w[train], 0.1)
        values[fold, test] = X[test] @ coef + level
    errors = np.ma.average((values - y) ** 2, weights=w, axis=1)
    assert_allclose(cv.scores[:, 0], errors, rtol=1e-4, atol=1e-5)
    assert_allclose(cv.predictions, values.mean(axis=0).filled(np.nan), atol=1e-4)
    assert_same_fit(cv.fit, refit("squared", X, y, w, 0.1), X)


def test_groups_stay_whole_and_a_fold_without_weight_does_not_count():
    X, y, w = problem()
    groups = np.arange(120) % 5
    cv = cross_validate(linear.Ridge(0.1), X, y, groups=groups, sample_weight=w * (groups != 2))
    rest = groups != 2
    fewer = cross_validate(
        linear.Ridge(0.1), X[rest], y[rest], folds=groups[rest], sample_weight=w[rest]
    )
    assert np.isnan(cv.scores).sum() == 1
    assert_allclose([cv.mean, cv.standard_error], [fewer.mean, fewer.standard_error], rtol=1e-4)


def test_a_sorted_target_asks_for_a_key(recwarn):
    X, y, _ = problem()
    cross_validate(linear.Ridge(0.1), X, np.sort(y), key=KEY)
    cross_validate(linear.Ridge(0.1), X, y)
    assert not recwarn
    with pytest.warns(UserWarning, match="key="):
        cross_validate(linear.Ridge(0.1), X, np.sort(y))


def assert_same_study(a, b, X):
    for name in ("scores", "mean", "predictions", "train_scores"):
        if getattr(a, name) is not None:
            assert_allclose(getattr(a, name), getattr(b, name), rtol=5e-4, atol=5e-4)
    assert (a.best_index, a.one_se_index) == (b.best_index, b.one_se_index)
    assert_same_fit(a.fit, b.fit, X)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("model", "kind"), [(linear.Lasso(), "regression"), (linear.Logistic(), "binary")]
)
def test_small_tiles_give_the_same_study(model, kind, wrap, monkeypatch):
    X, y, _ = problem(kind=kind)
    options = {"grid": GRID, "train_scores": True, "path": True, "fold_fits": True}
    whole = cross_validate(model, X, y, **options)
    monkeypatch.setattr(blocks, "working_bytes", lambda: 500)
    tiled = wrap(lambda X: cross_validate(model, X, y, **options))(X)
    assert_same_study(tiled, whole, X)
    for field in ("path", "fold_fits"):
        assert_allclose(getattr(tiled, field).coef, getattr(whole, field).coef, atol=1e-3)


def test_many_row_blocks_of_a_prime_count():
    X, y, w = problem(20_011, 3, "binary")
    fit = jaxml.fit(linear.Logistic(1e-3), X, y, sample_weight=w)
    assert_same_fit(fit, refit("logistic", X, y, w, 1e-3), X, atol=1e-4)
    cv = cross_validate(linear.Ridge(1e-3), X, y, sample_weight=w, folds=2)
    assert_same_fit(cv.fit, refit("squared", X, y, w, 1e-3), X, atol=1e-5)


TRACED = {
    "ridge": (linear.Ridge(), "regression", (120, 6)),
    "lasso": (linear.Lasso(), "regression", (120, 6)),
    "softmax": (linear.Logistic(class_weight="balanced", classes=[0, 1, 2]), "classes", (120, 6)),
    "wide lasso": (linear.Lasso(), "regression", (30, 300)),
    "wide logistic": (linear.Logistic(classes=[0, 1]), "binary", (30, 300)),
}


@pytest.mark.parametrize(("model", "kind", "shape"), TRACED.values(), ids=TRACED)
def test_jit_and_vmap_equal_eager_calls(model, kind, shape, request):
    if shape[1] > shape[0] and model.has_l1:  # It nearly interpolates: float32 fixes three digits.
        request.getfixturevalue("x64")
    problems = [problem(*shape, kind, seed) for seed in (0, 1)]
    grid = {"strength": np.array([0.3, 0.03, 0.1])}

    def run(X, y, w):
        return cross_validate(model, X, y, grid=grid, sample_weight=w, key=KEY)

    batch = jax.jit(jax.vmap(run))(*map(np.stack, zip(*problems, strict=True)))
    for number, own in enumerate(problems):
        assert_same_study(jax.tree.map(lambda leaf, i=number: leaf[i], batch), run(*own), own[0])


def test_the_main_job_under_jit_traces_once():
    run = jax.jit(chex.assert_max_traces(cross_validate, 1))
    for seed in (0, 1):
        X, y, _ = problem(kind="binary", seed=seed)
        jitted, eager = (
            run(linear.Logistic(), X, y > 0),
            cross_validate(linear.Logistic(), X, y > 0),
        )
        assert_allclose(jitted.mean, eager.mean, rtol=1e-3)


def test_vmap_over_strengths_without_jit():
    X, y, _ = problem()
    fits = jax.vmap(lambda s: jaxml.fit(linear.Lasso(s), X, y))(jnp.array([0.01, 0.2]))
    assert_allclose(fits.coef[1], jaxml.fit(linear.Lasso(0.2), X, y).coef, rtol=1e-4)
    assert fits.status.name == ["converged", "converged"]


@pytest.mark.parametrize(
    ("model", "kind"), [(linear.Lasso(), "regression"), (linear.Logistic(), "binary")]
)
def test_new_values_do_not_compile(model, kind, caplog, monkeypatch):
    monkeypatch.setattr(_direct, "_MOST_FOR_ONE", 0)  # That would compile nothing at all.

    def run(seed):
        X, y, w = problem(kind=kind, seed=seed)
        ids = np.random.default_rng(seed).permutation(
            np.repeat(np.arange(3), [40, 40 - seed, 40 + seed])
        )
        cross_validate(
            model, X, y, folds=ids, sample_weight=w, grid={"strength": GRID["strength"] * seed}
        )

    jax.clear_caches()
    with jax.log_compiles():
        run(1)
        assert "Compiling" in caplog.text
        caplog.clear()
        run(2)
    assert "Compiling" not in caplog.text


def test_memory_does_not_grow_with_rows_times_folds_times_candidates():
    X, y = (
        jax.ShapeDtypeStruct((2_000_000, 128), np.float32),
        jax.ShapeDtypeStruct((2_000_000,), bool),
    )

    def run(X, y):
        return cross_validate(
            linear.Logistic(), X, y, folds=10, grid={"strength": np.geomspace(1, 1e-5, 300)}
        )

    used = jax.jit(run).lower(X, y).compile().memory_analysis()
    assert used.temp_size_in_bytes < 2 * used.argument_size_in_bytes + 2**30


def test_progress(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_DELAY", 0)
    for wanted in (False, True):
        jaxml.cross_validate(linear.Ridge(), *problem()[:2], folds=40, progress=wanted)
        assert ("jaxml" in capsys.readouterr().err) == wanted
