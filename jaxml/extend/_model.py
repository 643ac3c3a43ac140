"""What to fit."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, cast, final

from jax import Array

from jaxml import losses
from jaxml._inputs import checks, labels
from jaxml._inputs.data import Data
from jaxml._inputs.features import as_floats
from jaxml._inputs.frames import all_names
from jaxml._inputs.rows import count_rows
from jaxml._runtime import AnyArray, as_float
from jaxml._runtime.known import require_eager
from jaxml._runtime.options import same
from jaxml._runtime.pytree import evolve
from jaxml.extend._fit import Fit
from jaxml.extend._fitting import fitted
from jaxml.extend._one_by_one import one_by_one
from jaxml.extend._search import Grid, Search, are_continuous, as_axis, fit_on_all_rows
from jaxml.extend._targets import Targets
from jaxml.typing import Labels, Matrix, Vector

Features = Callable[[Any, AnyArray | None], tuple[Any, AnyArray]]
"""From the user's X and any weights to X as a model takes it, and whether that is valid."""


class UnknownParameter(ValueError):
    """What `Model.replace` raises for a name that it does not take.

    Args:
        name: That name.
        model: The model.

    >>> from jaxml import preprocessing
    >>> print(UnknownParameter("k", preprocessing.Impute()))
    The model takes ['strategy'], not 'k'.
    """

    def __init__(self, name: str, model: "Model") -> None:
        super().__init__(f"The model takes {sorted(model.parameters)}, not {name!r}.")
        self.name = name


class Model:
    """What to fit: a `frozen` pytree whose leaves are its continuous hyper-parameters.

    A plain model defines `fit`. An attribute `loss`, by default the squared loss, states its task,
    its link and its default metric. One that can share work among folds and candidates defines
    `search` too.

    Attributes:
        traceable: Whether `fit` is a JAX function. Otherwise it runs on the host, a fit to a core,
            and is refused under a transformation.
        sees: What `fit` is given. "training rows" is those with weight, which under `jit` and in
            a study are padded with copies of weight zero. "all rows" saves that copy: the model
            must then ignore those of weight zero. A step that learns nothing sees "no rows", and
            runs once for all folds.
        simplifies: The hyper-parameter whose greater values give simpler fits. Ties and the
            one-standard-error rule go to those.
        features: Reads X. By default it gives a finite matrix of floats.
        weights_are_copies: Whether a whole weight equals repeated rows, as `check_model` expects.
        takes_sparse: Whether its `features` do, as the scikit-learn adapters must say.
        targets: Reads y. By default as `loss` takes it.

    >>> import jaxml
    >>> from jaxml import extend
    >>> @extend.frozen
    ... class Level(extend.Fit):
    ...     mean: float
    ...     def scores(self, X):
    ...         return self.mean + 0 * X[:, 0]
    >>> @extend.frozen
    ... class Mean(extend.Model):
    ...     def fit(self, data, key):
    ...         return Level(data.weights @ data.y / data.weights.sum())
    >>> print(jaxml.predict(jaxml.fit(Mean(), [[0], [1]], [2, 4]), [[7]]))
    [3.]
    """

    traceable: ClassVar[bool] = True
    sees: ClassVar[Literal["training rows", "all rows", "no rows"]] = "training rows"
    simplifies: ClassVar[str | None] = None
    takes_sparse: ClassVar[bool] = False
    weights_are_copies: ClassVar[bool] = True

    @property
    def features(self) -> Features:
        return as_floats

    @property
    def targets(self) -> Targets | None:
        loss = losses.as_loss(getattr(self, "loss", losses.squared))
        return Targets(loss, getattr(self, "classes", None))

    @final
    def prepare(
        self,
        X: Matrix,
        y: Vector | None = None,
        sample_weight: Vector | None = None,
        classes: Labels | None = None,
    ) -> Data:
        """The user's input, checked and converted by `features` and `targets`."""
        return prepare_all([self], X, y, sample_weight, classes)[0]

    def fit(self, data: Data, key: Array | None) -> Fit:
        """The fit to `data`. `key` is the user's, or None if they gave none. By default it is the
        model's own `search` with no folds and no grid."""
        if type(self).search is Model.search:
            raise NotImplementedError(f"{type(self).__name__} must define fit(data, key).")
        return fit_on_all_rows(self.search(data, {}, key), data)

    def resume(self, data: Data, start: Fit) -> Fit:
        """`fit`, from an earlier one, for `jaxml.fit(..., start=)`."""
        raise TypeError(
            f"A {type(self).__name__} cannot start from an earlier fit. Leave out start."
        )

    def search(self, data: Data, axes: Grid, key: Array | None) -> Search:
        """What the folds and the candidates of `axes` share. By default they are fitted singly."""
        return one_by_one(self, data, axes, key, type(self).fit)

    def axes(self, grid: Mapping[str, Any]) -> Grid:
        """The keys of `grid` that one search takes together, as vectors: by default, floats for
        fields that are not `static`. A key with None is one whose range the search will find. The
        others are tried in turn, through `replace`."""
        fields = dataclasses.fields(cast(Any, self))
        # A traced value goes round the constructor, which may check it or derive others from it.
        direct = self.traceable and not hasattr(self, "__post_init__")
        together = direct or type(self).search is not Model.search
        leaves = {field.name for field in fields if together and not field.metadata}
        return {k: as_axis(v, k) for k, v in grid.items() if k in leaves and are_continuous(v)}

    @property
    def parameters(self) -> set[str]:
        """The names that a grid may have."""
        return {field.name for field in dataclasses.fields(cast(Any, self)) if field.init}

    def replace(self, **values: Any) -> Self:
        """This model with some hyper-parameters changed, and checked."""
        for name in values.keys() - self.parameters:
            raise UnknownParameter(name, self)
        return dataclasses.replace(cast(Any, self), **values)

    def variants(self, settings: Sequence[Mapping[str, Any]]) -> Sequence["Model"]:
        """`replace` for each setting that is tried in turn. They live for one study, so they may
        hold work in common."""
        return [self.replace(**setting) if setting else self for setting in settings]


class Step(Model):
    """A model whose fit has `transform`, so that it may stand before others in a `Pipeline`.

    One that sees "training rows" gets their y too: values, or class numbers.

    Attributes:
        common_unit: Whether its columns share a unit, so that a linear model should not
            standardise them.

    >>> from jaxml import preprocessing
    >>> isinstance(preprocessing.Standardize(), Step)
    True
    """

    common_unit: ClassVar[bool] = False

    @property
    def targets(self) -> Targets | None:
        return Targets(None) if self.sees == "training rows" else None

    def fit_transform(self, data: Data, key: Array | None) -> tuple[Fit, Any]:
        """The fit, and all rows of `data` as the next step is fitted on them. A step that encodes y
        may give its training rows other values than `transform` would."""
        fit = fitted(self, data, key)
        return fit, fit.transform(data.X)


def require_model(model: Any) -> None:
    if not isinstance(model, Model):
        hint = " Wrap it in jaxml.sklearn.Estimator." * hasattr(model, "get_params")
        raise TypeError(
            f"model must be a jaxml model, such as linear.Ridge(), not {model!r}.{hint}"
        )


def prepare_all(
    models: Sequence[Model], X: Any, y: Any, sample_weight: Any, classes: Any
) -> list[Data]:
    """`Model.prepare` for each. Those that read X or y alike share one copy."""
    if not all(model.traceable for model in models):
        require_eager(
            f"{models[0]!r} runs on the host, so it must be called outside jit, vmap and grad."
        )
    classes = classes if classes is None else labels.as_classes(classes)  # A generator runs out.
    given = None if sample_weight is None else checks.as_weights(sample_weight, None)[0]
    matrices = _once_each([model.features for model in models], lambda read: read(X, given))
    weights, valid = checks.as_weights(sample_weight, count_rows(matrices[0][0]))

    def read_y(targets: Targets | None) -> Data:
        return (targets or Targets(None)).read(y if targets else None, weights, classes)

    common = {"weights": as_float(weights), "unit": checks.weight_unit(sample_weight)}
    pairs = zip(matrices, _once_each([model.targets for model in models], read_y), strict=True)
    return [
        evolve(data, X=matrix, valid=data.valid & valid & finite, names=all_names(X), **common)
        for (matrix, finite), data in pairs
    ]


def _once_each(readers: Sequence[Any], read: Callable[[Any], Any]) -> list[Any]:
    results: list[Any] = []
    for reader in readers:
        earlier = (
            result for other, result in zip(readers, results, strict=False) if same(other, reader)
        )
        results.append(next(earlier, None) or read(reader))
    return results
