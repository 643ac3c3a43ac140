"""Any jaxml model as a scikit-learn estimator."""

import contextlib
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxml import linear
from jaxml._calls import decision_function, fit, predict, predict_proba
from jaxml._inputs import checks, frames
from jaxml._inputs.indexes import aligned
from jaxml._inputs.missing import unmasked
from jaxml._operators.design import Names
from jaxml._pipeline import Pipeline
from jaxml._runtime import AnyArray
from jaxml._selection.cross_validate import cross_validate
from jaxml._selection.folding import Given, applied
from jaxml.extend import Fit, Model
from jaxml.preprocessing import Impute, OneHot
from jaxml.typing import FoldsLike, GridLike, Matrix, MetricsLike, Vector


class _Adapter(BaseEstimator):
    """What `Regressor` and `Classifier` share."""

    _names: Names | None = None  # of the columns that it was fitted on

    def __init__(
        self,
        model: Model | None = None,
        *,
        grid: GridLike | None = None,
        cv: FoldsLike = 5,
        metric: MetricsLike | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.model = model
        self.grid = grid
        self.cv = cv
        self.metric = metric
        self.random_state = random_state

    @property
    def _model(self) -> Model:
        default = linear.Logistic if isinstance(self, ClassifierMixin) else linear.Ridge
        return default() if self.model is None else self.model

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and the model's fields as `model__strength`. Returns self."""
        inner = {name[7:]: params.pop(name) for name in list(params) if name.startswith("model__")}
        super().set_params(**params)
        self.model = self._model.replace(**inner) if inner else self.model
        return self

    def __sklearn_tags__(self) -> Tags:
        tags, model = super().__sklearn_tags__(), self._model
        first = model.steps[0] if isinstance(model, Pipeline) else model
        tags.input_tags.sparse = first.takes_sparse
        tags.input_tags.allow_nan = isinstance(first, Impute | OneHot)
        tags.input_tags.string = isinstance(first, OneHot)
        return tags

    def _checked(self, X: Matrix, y: Vector | str = "no_validation", **options: Any) -> Any:
        takes = get_tags(self).input_tags
        options |= {"accept_sparse": takes.sparse and "csr", "skip_check_array": takes.string}
        return validate_data(
            self,
            unmasked(X),
            y,
            dtype=[np.float64, np.float32],
            ensure_all_finite=not takes.allow_nan,
            **options,
        )

    def _fit(self, X: Matrix, y: Vector, sample_weight: Vector | None, given: Given) -> Self:
        if sample_weight is not None and not np.any(
            sample_weight := checks.as_wide(sample_weight, "sample_weight")
        ):
            raise ValueError("sample_weight must not be all zero.")
        self._wide, self.study_ = getattr(X, "dtype", None) != np.float32, None
        self._names = frames.column_names(given.X)
        X = frames.with_names(X, self._names)
        with self._precision():
            model, key = self._model, None
            if self.random_state is not None:
                key = jax.random.key(check_random_state(self.random_state).randint(2**31))
            # scikit-learn's metrics take the columns of probabilities to be sorted.
            classes = getattr(_last_step(model), "classes", None)
            options: dict[str, Any] = {"sample_weight": sample_weight, "key": key}
            options["classes"] = classes and sorted(classes)
            if self.grid is None and not model.axes({}):
                self.fit_ = jax.device_get(fit(model, X, y, **options))
                return self
            options |= {"grid": self.grid, "metric": self.metric, "groups": given.groups}
            study = cross_validate(model, X, y, folds=applied(self.cv, given), **options)
            self.study_ = jax.device_get(study)
            self.fit_ = self.study_.fit
        return self

    def _precision(self) -> contextlib.AbstractContextManager[object]:
        return jax.enable_x64() if self._wide else contextlib.nullcontext()

    def _apply(self, function: Callable[[Fit, Matrix], AnyArray], X: Matrix) -> np.ndarray:
        check_is_fitted(self, "fit_")
        if not hasattr(self, "feature_names_in_"):  # scikit-learn checks only names that are text.
            X = frames.in_order(X, self._names)
        X = self._checked(X, reset=False)
        with self._precision():
            return np.array(function(self.fit_, X))


class Regressor(RegressorMixin, _Adapter):
    """A jaxml model as a scikit-learn regressor. It computes in float64 unless X is float32.

    Args:
        model: A jaxml model; by default a ridge regression that tunes itself. Its fields can be set
            as `model__strength`.
        grid: As for `cross_validate`, which runs if there is a grid or no strength.
        cv: Its `folds`.
        metric: Its `metric`.
        random_state: Gives the key. With None there is no key, and folds are not shuffled.

    Attributes:
        fit_: The jaxml fit, held in NumPy arrays.
        study_: The cross-validation, or None.

    >>> from jaxml import linear
    >>> regressor = Regressor(linear.Ridge(1.0)).fit([[0], [2]], [0, 4])
    >>> print(regressor.predict([[3]]).round(2))
    [4.]
    """

    score = aligned(RegressorMixin.score)

    @aligned
    def fit(
        self,
        X: Matrix,
        y: Vector,
        sample_weight: Vector | None = None,
        groups: Vector | None = None,
    ) -> "Regressor":
        """Tune if there is a choice, fit on all rows, and return self. `groups` is for `cv`."""
        given = Given(X, y, groups)
        X, y = self._checked(X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        return self._fit(X, y, sample_weight, given)

    def predict(self, X: Matrix) -> np.ndarray:
        """The predicted values: (n,) or (n, targets)."""
        return self._apply(predict, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _last_step(model: Model) -> Model:
    return model.steps[-1] if isinstance(model, Pipeline) else model


def _has_probabilities(adapter: "Classifier") -> bool:
    model = _last_step(adapter._model)
    return not hasattr(model, "loss") or model.loss.inverse_link is not None


class Classifier(ClassifierMixin, _Adapter):
    """A jaxml model as a scikit-learn classifier. It computes in float64 unless X is float32.

    Args:
        model: A jaxml model; by default a logistic regression that tunes itself. Its fields can be
            set as `model__strength`.
        grid: As for `cross_validate`, which runs if there is a grid or no strength.
        cv: Its `folds`.
        metric: Its `metric`.
        random_state: Gives the key. With None there is no key, and folds are not shuffled.

    Attributes:
        fit_: The jaxml fit, held in NumPy arrays.
        study_: The cross-validation, or None.
        classes_: The labels, sorted.

    >>> from jaxml import linear
    >>> classifier = Classifier(linear.Logistic(1.0)).fit([[0], [2]], ["no", "yes"])
    >>> print(classifier.predict([[3]]))
    ['yes']
    """

    score = aligned(ClassifierMixin.score)

    @aligned
    def fit(
        self,
        X: Matrix,
        y: Vector,
        sample_weight: Vector | None = None,
        groups: Vector | None = None,
    ) -> "Classifier":
        """Tune if there is a choice, fit on all rows, and return self. `groups` is for `cv`."""
        given = Given(X, y, groups)
        X, y = self._checked(X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self._fit(X, y, sample_weight, given)
        if self.fit_.classes is None:
            raise TypeError("This model regresses. Use jaxml.sklearn.Regressor.")
        self.classes_ = np.array(self.fit_.classes, np.asarray(y).dtype)
        return self

    def predict(self, X: Matrix) -> np.ndarray:
        """The predicted labels, (n,)."""
        return self._apply(predict, X).astype(self.classes_.dtype)

    def decision_function(self, X: Matrix) -> np.ndarray:
        """Raw scores: (n,) for two classes, and (n, classes) for more."""
        return self._apply(decision_function, X)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Matrix) -> np.ndarray:
        """Probabilities (n, classes), in the order of `classes_`, if the loss gives them."""
        return self._apply(predict_proba, X)
