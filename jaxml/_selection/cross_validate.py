"""Cross-validation: score every candidate on every fold, choose, and refit."""

from jax import Array
from jax.sharding import Mesh

from jaxml._inputs.indexes import aligned
from jaxml._runtime import meshes, on_device
from jaxml._runtime.progress import shown
from jaxml._selection.folding import Given, as_folds
from jaxml._selection.plan import Plan
from jaxml._selection.result import CrossValidation
from jaxml._selection.select import select
from jaxml._selection.spread import spread
from jaxml.extend import Model
from jaxml.typing import FoldsLike, GridLike, Labels, Matrix, MetricsLike, Vector


@aligned
@meshes.any_axes
def cross_validate(
    model: Model,
    X: Matrix,
    y: Vector,
    *,
    folds: FoldsLike = 5,
    grid: GridLike | None = None,
    metric: MetricsLike | None = None,
    sample_weight: Vector | None = None,
    groups: Vector | None = None,
    key: Array | None = None,
    classes: Labels | None = None,
    per_target: bool = False,
    pooled: bool | None = None,
    approximate: bool = False,
    train_scores: bool = False,
    path: bool = False,
    fold_fits: bool = False,
    mesh: Mesh | None = None,
    progress: bool = False,
) -> CrossValidation:
    """Score each candidate on held-out rows, choose the best, and fit it on all rows.

    Args:
        model: Any model or pipeline that predicts.
        X: The rows, in any form that the model takes.
        y: A value or a label for each row.
        folds: A count, an array of fold ids, a scikit-learn splitter, (train, test) pairs, or what
            a function in `jaxml.folds` returns. A count gives `folds.interleaved`, within each
            class for a classifier, or `folds.grouped` if there are `groups`.
        grid: Values to try for each hyper-parameter, as a full product. A linear model whose
            strength is set neither here nor in the model gets an automatic path.
        metric: One metric, or a list or dict of them; the first selects. By default the mean
            squared error, or the log loss for a classifier.
        sample_weight: Weighs both the fits and the scores.
        groups: A label for each row. No group is on both sides of a split.
        key: Shuffles the folds, and seeds a model that draws random numbers.
        classes: Every possible label. Required when `y` is traced and not boolean.
        per_target: For two-dimensional `y`, choose for each target separately.
        pooled: Whether to score all held-out rows together, once, rather than fold by fold. By
            default only where folds hold out one row and a metric, such as the AUC, needs more.
        approximate: For leave-one-out, estimate a linear model's held-out scores from its fit on
            all rows. Ridge with `standardize=False` does so exactly, without being asked.
        train_scores, path, fold_fits: Whether to fill these fields of the result.
        mesh: Devices to divide the candidates or folds among. Each gets all of X, so this is for
            a large study of small data. For large X, shard its rows instead.
        progress: Whether to show a progress bar.

    Returns:
        The scores, the choice and its fit.

    >>> import numpy as np
    >>> from jaxml import linear
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 20))
    >>> y = X[:, 0] + rng.normal(size=100)
    >>> cv = cross_validate(linear.Lasso(), X, y, grid={"strength": [0.01, 0.1, 1]})
    >>> print(cv.scores.shape, cv.best_params["strength"])
    (5, 3) 0.1
    """
    plan = Plan.of(model, X, y, grid, metric, sample_weight, classes, key, per_target)
    wanted = {"train_scores": train_scores, "path": path, "fold_fits": fold_fits}
    keep = frozenset(name for name, flag in wanted.items() if flag)
    folds = as_folds(folds, plan.data, Given(X, y, groups), key)
    study_of = plan.studies(folds, keep, pooled, approximate)
    if mesh is not None and not model.traceable:
        raise ValueError("This model runs on the host, where it uses every core. Leave out mesh.")
    with shown(progress):
        return on_device(select(plan, lambda number: spread(study_of(number), mesh)))
