"""Steps and a model, fitted together on each fold's training rows."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import jax
from jax import Array

from jaxml._core import inputs, loop, memo
from jaxml._core.arrays import AnyArray, is_traced
from jaxml._core.data import Data
from jaxml._core.design import Design
from jaxml._core.frames import all_names, column_names
from jaxml._core.kernels import compiled
from jaxml._core.pytree import evolve, frozen, static
from jaxml._core.split import Split
from jaxml._model import Batch, Fit, Grid, Model, Path, Readout, Step, require_model
from jaxml._pipeline.batches import Absorbed, Behind, PerFold, Together
from jaxml._pipeline.fit import PipelineFit
from jaxml.preprocessing import Standardize


@frozen
class Pipeline(Model):
    """`Pipeline(step, ..., model)`. The task, the metric and the path come from the last.

    A grid key is bare, as "degree", or where that is ambiguous numbered, as "0.degree".

    >>> import jaxml
    >>> from jaxml import linear, preprocessing
    >>> parabola = Pipeline(preprocessing.Polynomial(2), linear.LeastSquares())
    >>> fit = jaxml.fit(parabola, [[0], [1], [2]], [0, 1, 4])
    >>> print(jaxml.predict(fit, [[3]]).round(2))
    [9.]
    """

    steps: tuple[Any, ...]

    def __init__(self, *steps: Model) -> None:
        flat = [inner for s in steps for inner in (s.steps if isinstance(s, Pipeline) else (s,))]
        require_model(flat[-1] if flat else None)
        for step in flat[:-1]:
            if not isinstance(step, Step):
                raise TypeError(f"Every step but the last must transform X, and {step!r} does not.")
        vars(self).update(steps=tuple(flat))

    @property
    def _last(self) -> Model:
        return self.steps[-1]

    @property
    def _start(self) -> int:
        """The steps before this one learn nothing from rows, so they run once for all folds."""
        return next((i for i, s in enumerate(self.steps[:-1]) if s.learns), len(self.steps) - 1)

    def _data(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Data:
        weights, valid = inputs.as_weights(sample_weight, self.steps[0]._row_count(X))
        fits = []
        for step in self.steps[: self._start]:
            fits.append(step._fit(step._data(X, None, None, None), None))
            X = fits[-1]._transform(X)
        converted, finite = self.steps[self._start]._features(X, weights)
        data = self._last._targets(converted, y, weights, valid & finite, classes)
        return evolve(
            data, names=all_names(X), earlier=tuple(fits), unit=inputs.weight_unit(sample_weight)
        )

    def _conversion(self) -> Hashable:
        first = self.steps[self._start]
        return self.steps[: self._start], first._conversion(), self._last._conversion()

    def _readout(self, data: Data) -> Readout:
        return self._last._readout(data)

    def _runs_user_code(self) -> bool:
        return self._last._runs_user_code()

    def _pinned(self, data: Data) -> "Pipeline":
        return evolve(self, steps=(*self.steps[:-1], self._last._pinned(data)))

    def _advance(self, data: Data, key: Array | None) -> tuple[tuple[Fit, ...], Data]:
        """Fit the steps that learn, and give the data as the last model takes it."""
        fits: list[Fit] = []
        source = id(data.X)
        for step, following in itertools.pairwise(self.steps[self._start :]):
            before = source, repr(self.steps[: self._start + len(fits)])
            fits.append(_fit_step(step, data, key, before))
            given = fits[-1]._transform(data.X)
            X, finite = following._features(given, data.weights)
            data = evolve(
                data,
                X=X,
                valid=data.valid & finite,
                names=column_names(given),
                common_unit=step.common_unit,
            )
        return tuple(fits), data

    def _fit(self, data: Data, key: Array | None) -> PipelineFit:
        fits, final = self._advance(data, key)
        return PipelineFit((*data.earlier, *fits, self._last._fit(final, key)))

    def _fit_grid(self, data: Data, candidates: Grid, key: Array | None) -> Batch:
        fits, final = self._advance(data, key)
        frame = final.X.frame() if isinstance(final.X, Design) and fits else None
        inner = self._last._fit_grid(final, self._bare(candidates), key)
        return Behind(fits, frame, inner)

    def _fit_many(self, data: Data, split: Split, candidates: Grid, key: Array | None) -> Batch:
        learning = self.steps[self._start : -1]
        if not learning:
            return Behind((), None, self._last._fit_many(data, split, self._bare(candidates), key))
        if learning == (Standardize(),) and (same := self._last._standardizing()) is not None:
            return Absorbed(same._fit_many(data, split, self._bare(candidates), key), split)
        weights = split.training_weights(data.weights)[: split.count + self._refits_with_folds()]
        scalable = len(learning) == 1 and self._last._takes_by_fold(data)
        if scalable and (scaled := learning[0]._by_fold(data, weights)):
            steps, X = scaled
            inner = self._last._fit_many(evolve(data, X=X), split, self._bare(candidates), key)
            return Together(steps, X.frame(), inner)

        def one_fold(own: AnyArray) -> Batch:
            return self._fit_grid(evolve(data, weights=own), candidates, key)

        return PerFold(loop.each(one_fold, weights, given=(self, data, candidates, key)))

    def _refits_with_folds(self) -> bool:
        return self._last._refits_with_folds()

    def _leaves_one_out(self, data: Data, keys: tuple[str, ...], approximate: bool) -> bool:
        bare = tuple(self._bare(dict.fromkeys(keys)))
        return self._start == len(self.steps) - 1 and self._last._leaves_one_out(
            data, bare, approximate
        )

    def _leave_one_out(
        self, data: Data, candidates: Grid, key: Array | None
    ) -> tuple[Batch, Array]:
        inner, scores = self._last._leave_one_out(data, self._bare(candidates), key)
        return Behind((), None, inner), scores

    def _separates_targets(self) -> bool:
        return self._last._separates_targets()

    def _footprint(self, data: Data) -> tuple[int, int]:
        if self._start == len(self.steps) - 1:
            return self._last._footprint(data)
        return self._last._footprint(_final.eval_shape(self, data))  # type: ignore[attr-defined]

    def _owner(self, name: str) -> tuple[int, str] | None:
        """The step that a grid key belongs to, and its name there."""
        number, _, bare = name.rpartition(".")
        if number:
            known = number.isdigit() and int(number) < len(self.steps)
            return (int(number), bare) if known and self.steps[int(number)]._takes(bare) else None
        owners = [i for i, step in enumerate(self.steps) if name in step._fields()]
        if len(owners) > 1:
            raise ValueError(
                f"Several steps take {name!r}. Write one of {[f'{i}.{name}' for i in owners]}."
            )
        last = len(self.steps) - 1
        return (owners[0], name) if owners else (last, name) if self._last._takes(name) else None

    def _bare(self, grid: Grid) -> Grid:
        return {name.rpartition(".")[2]: values for name, values in grid.items()}

    def _fields(self) -> set[str]:
        return {name for step in self.steps for name in step._fields()}

    def _takes(self, name: str) -> bool:
        return self._owner(name) is not None

    def _batches(self, name: str, values: Any) -> bool:
        number, bare = self._owner(name) or (None, name)
        return number == len(self.steps) - 1 and self._last._batches(bare, values)

    def _as_axis(self, name: str, values: Any) -> AnyArray:
        return self._last._as_axis(name.rpartition(".")[2], values)

    def _among(self, rivals: Sequence[Any]) -> "Pipeline":
        columns = zip(*(rival.steps for rival in rivals), strict=True)
        return Pipeline(*(step._among(own) for step, own in zip(self.steps, columns, strict=True)))

    def _with(self, **values: Any) -> "Pipeline":
        steps = list(self.steps)
        for name, value in values.items():
            number, bare = self._owner(name) or (0, name)
            steps[number] = steps[number]._with(**{bare: value})
        return Pipeline(*steps)

    def _covering(self, grid: Grid) -> "Pipeline":
        return Pipeline(*self.steps[:-1], self._last._covering(self._bare(grid)))

    def _tunes(self, grid: Grid) -> bool:
        return self._last._tunes(self._bare(grid))

    def _path(self, data: Data, grid: Grid, key: Array | None) -> Path:
        path = self._last._path(self._advance(data, key)[1], self._bare(grid), key)
        return _Renamed(path, tuple(zip(self._bare(grid), grid, strict=True)))


def _fit_step(step: Step, data: Data, key: Array | None, before: Hashable) -> Fit:
    """Rivals in a grid share one fit, if the same rows went through the same steps `before`."""
    shared = step._shared()
    fitted = functools.partial(shared._fit, data, key)
    if shared is step or is_traced(data, key):
        return step._from_shared(fitted())
    return step._from_shared(
        memo.remember(lambda: (before, shared, memo.digest(data.weights)), fitted)
    )


@compiled
def _final(pipeline: Pipeline, data: Data) -> Data:
    """Only ever asked for its shapes, which `jit` remembers."""
    return pipeline._advance(data, jax.random.key(0))[1]


@frozen
class _Renamed:
    """A path whose keys are spelt as in the user's grid."""

    path: Path
    names: tuple[tuple[str, str], ...] = static()

    def grid(self) -> Grid:
        return {dict(self.names).get(name, name): v for name, v in self.path.grid().items()}

    def respan(self, losses: AnyArray) -> tuple[AnyArray, Path]:
        again, wider = self.path.respan(losses)
        return again, evolve(self, path=wider)
