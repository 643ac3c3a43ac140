"""Any jaxml model as a scikit-learn estimator."""

import contextlib
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxml import linear
from jaxml._calls import decision_function, fit, predict, predict_proba
from jaxml._inputs import checks, frames
from jaxml._inputs.indexes import aligned
from jaxml._inputs.missing import unmasked
from jaxml._pipeline import Pipeline
from jaxml._selection.cross_validate import cross_validate
from jaxml._selection.folding import Given, applied
from jaxml.extend import Model
from jaxml.preprocessing import Impute, OneHot


class _Adapter(BaseEstimator):
    """Args:
        model: A jaxml model. Its fields can be set as `model__strength`.
        grid, metric: As for `cross_validate`, which runs if there is a grid or no strength.
        cv: Its `folds`.
        random_state: Gives the key. With None there is no key, and folds are not shuffled.

    Attributes:
        fit_: The jaxml fit, held in NumPy arrays.
        study_: The cross-validation, or None.
    """

    _names: Any = None  # of the columns that it was fitted on

    def __init__(
        self,
        model: Any = None,
        *,
        grid: Any = None,
        cv: Any = 5,
        metric: Any = None,
        random_state: Any = None,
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

    def set_params(self, **params: Any) -> Any:
        inner = {name[7:]: params.pop(name) for name in list(params) if name.startswith("model__")}
        super().set_params(**params)
        self.model = self._model.replace(**inner) if inner else self.model
        return self

    def __sklearn_tags__(self) -> Any:
        tags, model = super().__sklearn_tags__(), self._model
        first = model.steps[0] if isinstance(model, Pipeline) else model
        tags.input_tags.sparse = first.takes_sparse
        tags.input_tags.allow_nan = isinstance(first, Impute | OneHot)
        tags.input_tags.string = isinstance(first, OneHot)
        return tags

    def _checked(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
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

    def _fit(self, X: Any, y: Any, sample_weight: Any, given: Given) -> Any:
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
            options = {"sample_weight": sample_weight, "key": key}
            options["classes"] = classes and sorted(classes)
            if self.grid is None and not model.axes({}):
                self.fit_ = jax.device_get(fit(model, X, y, **options))
                return self
            options |= {"grid": self.grid, "metric": self.metric, "groups": given.groups}
            study = cross_validate(model, X, y, folds=applied(self.cv, given), **options)
            self.study_ = jax.device_get(study)
            self.fit_ = self.study_.fit
        return self

    def _precision(self) -> Any:
        return jax.enable_x64() if self._wide else contextlib.nullcontext()

    def _apply(self, function: Any, X: Any) -> np.ndarray:
        check_is_fitted(self, "fit_")
        if not hasattr(self, "feature_names_in_"):  # scikit-learn checks only names that are text.
            X = frames.in_order(X, self._names)
        X = self._checked(X, reset=False)
        with self._precision():
            return np.array(function(self.fit_, X))


class Regressor(RegressorMixin, _Adapter):
    """By default a ridge regression that tunes itself. It uses float64 unless X is float32."""

    score = aligned(RegressorMixin.score)

    @aligned
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Regressor":
        given = Given(X, y, groups)
        X, y = self._checked(X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        return self._fit(X, y, sample_weight, given)

    def predict(self, X: Any) -> np.ndarray:
        return self._apply(predict, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _last_step(model: Model) -> Any:
    return model.steps[-1] if isinstance(model, Pipeline) else model


def _has_probabilities(adapter: "Classifier") -> bool:
    model = _last_step(adapter._model)
    return not hasattr(model, "loss") or model.loss.inverse_link is not None


class Classifier(ClassifierMixin, _Adapter):
    """By default a logistic regression that tunes itself. It computes in float64 unless X is
    float32."""

    score = aligned(ClassifierMixin.score)

    @aligned
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Classifier":
        given = Given(X, y, groups)
        X, y = self._checked(X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self._fit(X, y, sample_weight, given)
        if self.fit_.classes is None:
            raise TypeError("This model regresses. Use jaxml.sklearn.Regressor.")
        self.classes_ = np.array(self.fit_.classes, np.asarray(y).dtype)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._apply(predict, X).astype(self.classes_.dtype)

    def decision_function(self, X: Any) -> np.ndarray:
        return self._apply(decision_function, X)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._apply(predict_proba, X)
