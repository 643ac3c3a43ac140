"""Any scikit-learn estimator as a jaxml model or step."""

import contextlib
import functools
import sys
from importlib.util import find_spec
from typing import Any, ClassVar

import joblib
import numpy as np
import threadpoolctl
from jax import Array
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from jaxml import losses
from jaxml._inputs import checks, frames, labels
from jaxml._inputs.data import Data
from jaxml._inputs.missing import unmasked
from jaxml._inputs.rows import count_rows, stack_rows, take_rows
from jaxml._inputs.sparse_input import as_result, as_scipy
from jaxml._operators.sparse import Operator
from jaxml._runtime import AnyArray, as_float, extras, require_known, threads
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml.extend import Features, Fit, Step, Targets, UnknownParameter
from jaxml.extend._fitting import described, description

_FLOOR = float(np.finfo(float).eps)  # The least probability, as in scikit-learn's log loss.
_MOST_COPIES = 100  # of each row on average, for an estimator that takes no weights


@frozen
class EstimatorFit(Fit):
    """The fit of an `Estimator`. A classifier's raw scores are the logs of its probabilities, or
    for two classes their difference. Without probabilities they are its decision function, in
    which the class that it predicts is lifted to the top if it lies below.

    Attributes:
        estimator: The fitted clone.

    >>> import jaxml
    >>> from sklearn.linear_model import LinearRegression
    >>> print(jaxml.fit(Estimator(LinearRegression()), [[0], [1]], [1, 3]).estimator.coef_.round(3))
    [2.]
    """

    estimator: BaseEstimator = static()
    codes: tuple[int, ...] | None = static()  # the number of each class that it has seen

    def _call(self, method: str, X: Any) -> Any:
        require_known(
            X, f"{self.estimator!r} runs on the host. Call it outside jit, vmap and grad."
        )
        with _cores():
            return getattr(self.estimator, method)(
                _as_table(frames.in_order(X, self.feature_names), _takes_names(self.estimator))
            )

    def transform(self, X: Any) -> Any:
        if not hasattr(self.estimator, "transform"):
            return super().transform(X)
        return self._named(self._call("transform", X))

    def _named(self, result: Any) -> Any:
        with contextlib.suppress(AttributeError):
            result = frames.with_names(result, tuple(self.estimator.get_feature_names_out()))
        return result

    def predict(self, X: Any) -> AnyArray:
        """A classifier's own labels, also where its scores tie."""
        if self.codes is None or self.classes is None:
            return super().predict(X)
        codes = np.array(self.codes, np.int32)[self._chosen(X).argmax(axis=1)]
        return labels.decode(codes, self.classes, None)

    def _chosen(self, X: Any) -> np.ndarray:
        """Whether each class that it has seen is a row's label: (rows, classes)."""
        return self._call("predict", X)[:, None] == self.estimator.classes_[None]

    def scores(self, X: Any) -> AnyArray:
        if self.readout is None:
            return super().scores(X)
        if self.codes is None or self.classes is None:
            return np.asarray(self._call("predict", X), float)
        scores = np.full((count_rows(X), len(self.classes)), np.log(_FLOOR))
        if hasattr(self.estimator, "predict_proba"):
            seen = np.log(np.maximum(self._call("predict_proba", X), _FLOOR))
        elif hasattr(self.estimator, "decision_function"):
            seen = self._call("decision_function", X)
            if seen.ndim == 1:
                seen = np.stack([-seen, seen], axis=1) / 2
            elif seen.shape[1] == len(self.codes):  # SVC settles tied votes without its scores.
                top = seen.max(axis=1, keepdims=True)
                seen = np.where(self._chosen(X) & (seen < top), top + 1e-5 * (1 + abs(top)), seen)
            scores += np.minimum(seen.min(axis=1, keepdims=True), 0)
        else:
            seen = self._chosen(X) - 0.5
        if seen.shape[1] != len(self.codes):
            raise ValueError(f"{self.estimator!r} must give one score for each class.")
        scores[:, self.codes] = seen
        return scores[:, 1] - scores[:, 0] if len(self.classes) == 2 else scores


@frozen
class Estimator(Step):
    """A scikit-learn estimator or transformer, or one with its interface such as LightGBM's.

    It runs on the host, with a clone for each fit and a fit to each core, and gets the training
    rows as the user holds them. One that takes no `sample_weight` gets whole weights as repeated
    rows, and refuses others. Its parameters are keys of a grid, nested ones too. A `random_state`
    that is None is drawn from the call's `key`, if there is one.

    Args:
        estimator: It is cloned, and never changed.

    >>> import jaxml
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = np.arange(30.0)[:, None] % 3
    >>> tree = Estimator(DecisionTreeRegressor())
    >>> cv = jaxml.cross_validate(tree, X, X[:, 0], grid={"max_depth": [1, 2]})
    >>> cv.best_params
    {'max_depth': 2}
    """

    estimator: BaseEstimator = static()
    traceable: ClassVar[bool] = False
    weights_are_copies: ClassVar[bool] = False  # They mean what the estimator says.

    def __post_init__(self) -> None:
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "fit"):
            raise TypeError(
                f"Estimator takes an instance, such as Ridge(), not {self.estimator!r}."
            )
        vars(self).update(estimator=clone(self.estimator))
        for part in _parts(self.estimator):
            if remedy := _if_labels_stray(part):
                raise ValueError(f"The labels of {part!r} do not follow its scores. {remedy}.")
        if get_tags(self.estimator).input_tags.pairwise:
            raise ValueError("Folds divide the rows of X alone, so it cannot be precomputed pairs.")

    @property
    def transforms(self) -> bool:
        """Whether it can stand before other steps."""
        return hasattr(self.estimator, "transform")

    @property
    def features(self) -> Features:
        return _read_named if _takes_names(self.estimator) else _read

    @property
    def targets(self) -> Targets:
        if is_classifier(self.estimator):
            return Targets(
                losses.logistic if hasattr(self.estimator, "predict_proba") else losses.hinge
            )
        return (
            _ExactValues(losses.squared, centre=True)
            if is_regressor(self.estimator)
            else Targets(None)
        )

    def fit(self, data: Data, key: Array | None) -> EstimatorFit:
        return self._fit(data, key, "fit")[0]

    def fit_transform(self, data: Data, key: Array | None) -> tuple[Fit, Any]:
        if not hasattr(self.estimator, "fit_transform"):
            return super().fit_transform(data, key)
        fit, result, rows = self._fit(data.training(), key, "fit_transform")
        trained, others = np.flatnonzero(data.weights > 0), np.flatnonzero(data.weights == 0)
        if len(others) or len(rows) > len(trained):
            rest = [fit._call("transform", take_rows(data.X, others))] if len(others) else []
            places = np.unique(np.r_[trained[rows], others], return_index=True)[1]
            result = take_rows(stack_rows([result, *rest]), places)
        return described(fit, description(self, data)), fit._named(result)

    def _fit(
        self, data: Data, key: Array | None, method: str
    ) -> tuple[EstimatorFit, Any, AnyArray]:
        """Also what the method gave, and the rows that it was given."""
        estimator, rows = clone(self.estimator), np.arange(len(data.weights))
        estimator.set_params(**_unset_options(estimator, key))
        weights, options = data.weights.astype(float) * float(data.unit), {}
        counts = np.round(weights)
        is_whole = np.allclose(weights, counts, rtol=1e-6, atol=0)
        if has_fit_parameter(estimator, "sample_weight"):
            weights = counts if is_whole else weights
            options = {"sample_weight": weights} if (weights != 1).any() else {}
        elif any(name.split("__")[-1] == "cv" for name in estimator.get_params()):
            if np.ptp(weights):
                raise ValueError(
                    f"{estimator!r} takes no sample_weight, and copies of a row would fall on both "
                    "sides of its own folds. It cannot take unequal weights or a bootstrap."
                )
        elif is_whole and counts.mean() <= _MOST_COPIES:
            rows = np.repeat(rows, counts.astype(int))
            data = data.on_rows(rows, data.weights[rows]) if counts.max() > 1 else data
        elif np.ptp(weights):
            raise ValueError(
                f"{estimator!r} takes no sample_weight, and these are not a few whole copies of "
                "each row. Leave them out, or use estimators that take them."
            )
        y, coding = _as_y(data)
        with _cores():
            result = getattr(estimator, method)(data.X, y, **options)
        seen = getattr(estimator, "classes_", None) if is_classifier(estimator) else None
        codes = None if seen is None else tuple(coding.index(label) for label in seen)
        return EstimatorFit(estimator, codes, feature_names=data.names), result, rows

    @property
    def parameters(self) -> set[str]:
        return set(self.estimator.get_params())

    def replace(self, **values: Any) -> "Estimator":
        for name in values.keys() - self.parameters:
            raise UnknownParameter(name, self)
        return Estimator(clone(self.estimator).set_params(**values))


class _ExactValues(Targets):
    """y stays in float64, and loses its offset only if adding that back gives every digit."""

    def read(self, y: Any, weights: AnyArray, classes: Any) -> Data:
        data, exact = super().read(y, weights, classes), checks.as_wide(y, "y")
        offset = data.y_offset * (exact - data.y_offset + data.y_offset == exact).all(axis=0)
        return evolve(data, y=exact - offset, y_offset=as_float(offset))


def _as_y(data: Data) -> tuple[np.ndarray | None, list[Any]]:
    """In the user's coding where scikit-learn takes it, and the label of each class number."""
    if data.classes is None:
        return None if data.y is None else data.y + data.y_offset, []
    given = labels.as_vector(data.classes)
    given = given if given.dtype.kind in "biufU" else np.arange(len(given))
    return given[data.y], given.tolist()


def _read(X: Any, weights: AnyArray | None) -> tuple[Any, AnyArray]:
    return _as_table(X, False), np.True_


def _read_named(X: Any, weights: AnyArray | None) -> tuple[Any, AnyArray]:
    return _as_table(X, True), np.True_


def _parts(estimator: BaseEstimator) -> list[Any]:
    """The estimator, and the estimators and functions within it."""
    parts = estimator, *estimator.get_params().values()
    return [p for p in parts if (callable(p) or hasattr(p, "fit")) and not isinstance(p, type)]


def _if_labels_stray(part: Any) -> str | None:
    """The remedy, if it does not predict the class with the greatest score."""
    if getattr(part, "probability", None) is True:
        return "Leave out probability=True, and use CalibratedClassifierCV(..., ensemble=False)"
    if getattr(part, "decision_function_shape", None) == "ovo":
        return 'Pass decision_function_shape="ovr"'
    if isinstance(part, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return "Wrap its estimator, and give cv.predictions to metrics.choose_threshold"
    return None


def _takes_names(estimator: BaseEstimator) -> bool:
    """Whether to hand on a step's names in a DataFrame: only if all the code is scikit-learn's.
    LightGBM refuses many of `OneHot`'s names, and a user's function may index an array."""
    modules = (getattr(part, "__module__", None) or "" for part in _parts(estimator))
    return all(name.startswith("sklearn.") for name in modules) and bool(find_spec("pandas"))


def _as_table(X: Any, named: bool) -> Any:
    """What scikit-learn reads, and whose rows can be picked."""
    if checks.is_sparse(X):
        if isinstance(X, Operator):  # Its trees and LIBLINEAR take 32-bit indices only.
            X = as_result(X)
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return X.tocsr() if hasattr(X, "tocsr") else as_scipy(X)
    X = frames.from_rows(X)
    if frames.wrap(X, series=True) is not None:
        return X
    is_text = isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], str)
    array = np.asarray(X, object) if is_text else np.asarray(checks.as_array(unmasked(X), "X"))
    if isinstance(X, list | tuple) and array.dtype.kind in "US":  # Numbers among text stay numbers.
        array = np.asarray(X, object)
    names = frames.column_names(X) if named else None
    if names and set(map(type, names)) == {str} and len(set(names)) == len(names):
        return extras.require("pandas", "frames").DataFrame(array, columns=names)
    return array


def _unset_options(estimator: BaseEstimator, key: Array | None) -> dict[str, Any]:
    """The seeds that `key` decides, and one thread for a library that would take every core."""
    unset = [name for name, value in estimator.get_params().items() if value is None]
    options: dict[str, Any] = {}
    if key is not None:
        seeds = checks.generator(key)
        options = {
            name: int(seeds.integers(2**31)) for name in unset if name.endswith("random_state")
        }
    if (
        threads.is_spread()
        and "n_jobs" in unset
        and not type(estimator).__module__.startswith("sklearn.")
    ):
        options["n_jobs"] = 1
    return options


def _cores() -> contextlib.AbstractContextManager[Any]:
    """One core while other fits have the rest, and otherwise all."""
    if threads.is_spread():
        return _openmp(len(sys.modules)).limit(limits=1)
    return joblib.parallel_config("threading", n_jobs=threads.cores())


@functools.lru_cache(maxsize=1)
def _openmp(modules: int) -> threadpoolctl.ThreadpoolController:
    """Finding the libraries takes milliseconds, and only an import can add one."""
    return threadpoolctl.ThreadpoolController().select(user_api="openmp")
