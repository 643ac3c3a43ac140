"""Steps and a model, fitted together on each fold's training rows."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
from jax import Array

from jaxml._inputs.data import Data
from jaxml._inputs.frames import all_names
from jaxml._inputs.rows import count_rows
from jaxml._operators.design import Names
from jaxml._pipeline import fusions
from jaxml._pipeline.fit import PipelineFit
from jaxml._pipeline.search import FoldByFold, PipelineSearch, advance
from jaxml._runtime import AnyArray
from jaxml._runtime.closures import Aside
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml.extend import Features, Fit, Grid, Model, Search, Step, Targets, UnknownParameter
from jaxml.extend._fitting import description, fitted
from jaxml.extend._model import require_model
from jaxml.extend._search import settled


@frozen
class Pipeline(Model):
    """`Pipeline(step, ..., model)`. The task, the metric and the path come from the last.

    A grid key is bare, as "degree", or where that is ambiguous numbered, as "0.degree".

    Args:
        *steps: Steps, each fitted on a fold's training rows alone, and last any model.

    >>> import jaxml
    >>> from jaxml import linear, preprocessing
    >>> parabola = Pipeline(preprocessing.Polynomial(2), linear.LeastSquares())
    >>> fit = jaxml.fit(parabola, [[0], [1], [2]], [0, 1, 4])
    >>> print(jaxml.predict(fit, [[3]]).round(2))
    [9.]
    """

    steps: tuple[Any, ...]
    sees: ClassVar = "all rows"

    def __init__(self, *steps: Model) -> None:
        flat = [inner for s in steps for inner in (s.steps if isinstance(s, Pipeline) else (s,))]
        require_model(flat[-1] if flat else None)
        for step in flat[:-1]:
            if not (isinstance(step, Step) and getattr(step, "transforms", True)):
                raise TypeError(
                    f"Every step but the last must transform X, and {step!r} does not. Wrap a "
                    "function in preprocessing.Map, or a transformer in jaxml.sklearn.Estimator."
                )
        vars(self).update(steps=tuple(flat))

    @property
    def _start(self) -> int:
        """The steps before this one learn nothing from rows, so they run once for all folds."""
        learning = (i for i, step in enumerate(self.steps[:-1]) if step.sees != "no rows")
        return next(learning, len(self.steps) - 1)

    @property
    def traceable(self) -> bool:  # type: ignore[override]
        return all(step.traceable for step in self.steps)

    @property
    def simplifies(self) -> str | None:  # type: ignore[override]
        return self.steps[-1].simplifies

    @property
    def weights_are_copies(self) -> bool:  # type: ignore[override]
        return all(step.weights_are_copies for step in self.steps)

    @property
    def features(self) -> Features:
        return _Leading(self.steps[: self._start], self.steps[self._start].features)

    @property
    def targets(self) -> Targets | None:
        return next((step.targets for step in self.steps[::-1] if step.targets), None)

    def fit(self, data: Data, key: Array | None) -> PipelineFit:
        *steps, last = self.steps[self._start :]
        fits, final = advance(steps, last, data.X.placed_in(data), key)
        return PipelineFit((*data.X.earlier, *fits, fitted(last, final, key)))

    def search(self, data: Data, axes: Grid, key: Array | None) -> Search:
        *steps, last = self.steps[self._start :]
        earlier, data = data.X.earlier, data.X.placed_in(data)
        keys = tuple((name, name.rpartition(".")[2]) for name in axes)
        axes = {bare: axes[name] for name, bare in keys}
        if not steps:
            search, kind = last.search(data, axes, key), cast(Any, PipelineSearch)
        elif fusion := fusions.fused(steps, last, data, axes, key):
            search, kind = fusion
        else:
            whole, final = advance(steps, last, data, key)
            search = last.search(final, axes, key)
            axes = settled(axes, search.candidates)
            kind = partial(
                FoldByFold, whole=whole, key=key, axes=axes, models=Aside((*steps, last))
            )
        return kind(data, earlier, search, keys, Aside(description(last, search.data)))

    def _owner(self, name: str) -> tuple[int, str]:
        """The step that a grid key belongs to, and its name there. The last may take any."""
        number, _, bare = name.rpartition(".")
        if number:
            if not (number.isdigit() and int(number) < len(self.steps)):
                raise UnknownParameter(name, self)
            return int(number), bare
        owners = [i for i, step in enumerate(self.steps) if name in step.parameters]
        if len(owners) > 1:
            raise ValueError(
                f"Several steps take {name!r}. Write one of {[f'{i}.{name}' for i in owners]}."
            )
        return (*owners, len(self.steps) - 1)[0], name

    @property
    def parameters(self) -> set[str]:
        return {name for step in self.steps for name in step.parameters}

    def axes(self, grid: Mapping[str, Any]) -> Grid:
        owners = {name: self._owner(name) for name in grid}
        names = {bare: name for name, (i, bare) in owners.items() if i == len(self.steps) - 1}
        axes = self.steps[-1].axes({bare: grid[name] for bare, name in names.items()})
        spare = {bare: f"{len(self.steps) - 1}.{bare}" if bare in grid else bare for bare in axes}
        return {(spare | names)[bare]: values for bare, values in axes.items()}

    def replace(self, **values: Any) -> "Pipeline":
        changes: list[dict[str, Any]] = [{} for _ in self.steps]
        spelling = {self._owner(name): name for name in values}
        for (number, bare), name in spelling.items():
            changes[number][bare] = values[name]
        steps = []
        for number, step in enumerate(self.steps):
            try:
                steps += step.variants([changes[number]])
            except UnknownParameter as error:
                raise UnknownParameter(spelling[number, error.name], self) from None
        return Pipeline(*steps)

    def variants(self, settings: Sequence[Mapping[str, Any]]) -> list[Model]:
        rivals = [cast(Pipeline, each).steps for each in Model.variants(self, settings)]
        for place in range(len(self.steps) - 1):
            groups: dict[Hashable, list[int]] = {}
            for number, setting in enumerate(settings):
                owners = {self._owner(name): value for name, value in setting.items()}
                before = [
                    id(v) for at, v in owners.items() if at[0] <= place and at != (place, "k")
                ]
                groups.setdefault(tuple(before), []).append(number)
            for numbers in groups.values():
                shared = fusions.sharing_components([rivals[i] for i in numbers], place)
                for number, steps in zip(numbers, shared, strict=True):
                    rivals[number] = steps
        return [evolve(self, steps=steps) for steps in rivals]


@frozen
class _Piped:
    """X after the steps that learn nothing."""

    X: Any
    earlier: tuple[Fit, ...]
    names: Names | None = static()

    @property
    def shape(self) -> tuple[int]:
        return (count_rows(self.X),)

    def placed_in(self, data: Data) -> Data:
        return evolve(data, X=self.X, names=self.names)


@dataclasses.dataclass(frozen=True)
class _Leading:
    """The `features` of a pipeline."""

    steps: tuple[Step, ...]
    features: Features  # of the one that follows them

    def __call__(self, X: Any, weights: AnyArray | None) -> tuple[_Piped, AnyArray]:
        fits, valid = [], np.True_
        for step in self.steps:
            data = step.prepare(X)
            fits.append(fitted(step, data, None))
            X, valid = fits[-1].transform(data.X), valid & data.valid
        converted, finite = self.features(X, weights)
        return _Piped(converted, tuple(fits), all_names(X)), valid & finite
