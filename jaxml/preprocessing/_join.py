"""Different steps for different columns."""

import dataclasses
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, cast

from jax import Array

from jaxml._inputs import checks
from jaxml._inputs.data import Data
from jaxml._inputs.gaps import as_gappy
from jaxml._inputs.names import are_places
from jaxml._inputs.rows import count_rows
from jaxml._inputs.sparse_input import as_rows
from jaxml._operators.applying import work
from jaxml._operators.design import Dense, Design
from jaxml._operators.sparse import Joined
from jaxml._runtime import AnyArray, host, xp
from jaxml._runtime.pytree import evolve, frozen
from jaxml.extend import Features, Fit, Step, Targets, UnknownParameter
from jaxml.extend._fit import transformed
from jaxml.extend._fitting import fitted
from jaxml.typing import Matrix


def _parts(X: Matrix, count: int) -> tuple[Matrix, ...]:
    if not isinstance(X, tuple) or len(X) != count:
        raise TypeError(f"This Join has {count} steps, so X must be a tuple of {count} matrices.")
    return X


def _require_same_rows(parts: Sequence[Matrix]) -> None:
    rows = [count_rows(part) for part in parts]
    if len(set(rows)) > 1:
        raise ValueError(f"The parts of X must have the same rows, but they have {rows}.")


@frozen
class JoinFit(Fit):
    """A fitted `Join`. Index it as you would `parts`.

    Attributes:
        parts: The fit of each step, in order.

    >>> import jaxml
    >>> from jaxml.preprocessing import Standardize
    >>> fit = jaxml.fit(Join(Standardize(), Standardize()), ([[0], [2]], [[10], [30]]))
    >>> print(jaxml.transform(fit[1], [[40]]).round(2))
    [[2.]]
    """

    parts: tuple[Fit, ...]

    def __getitem__(self, index: int) -> Fit:
        return self.parts[index]

    def transform(self, X: Matrix) -> Joined | Dense:
        pairs = zip(self.parts, _parts(X, len(self.parts)), strict=True)
        return _joined([transformed(fit, part) for fit, part in pairs])


def _joined(parts: Sequence[Any]) -> Joined | Dense:
    _require_same_rows(parts)
    joined = Joined.of([as_rows(p)[0] if checks.is_sparse(p) else as_gappy(p)[0] for p in parts])
    if any(part.sparse for part in joined.parts):
        return joined
    part_names = [part.names or () for part in joined.parts]
    names = None if any(map(are_places, part_names)) else sum(part_names, ())
    return Dense(_side_by_side(joined.parts), None, joined.gain, joined.origin, names)


@host.light(lambda parts: work(sum(part.cells for part in parts)))
def _side_by_side(parts: Sequence[Design]) -> Array:
    return xp.hstack([part.columns() for part in parts])


@frozen
class Join(Step):
    """`Join(step, ...)` takes a tuple of matrices, gives each to its step, and sets the results
    side by side. They are sparse if any is. A grid key goes to every step that takes it.

    For words and a few numbers, use `Join(text.TfIdf(), Standardize())` on `(counts, numbers)`.

    Args:
        *steps: One for each matrix of X, in order.

    >>> import jaxml
    >>> from jaxml.preprocessing import Standardize
    >>> fit = jaxml.fit(Join(Standardize(), Standardize()), ([[0], [2]], [[10], [30]]))
    >>> print(jaxml.transform(fit, ([[2]], [[40]])).round(2))
    [[1. 2.]]
    """

    steps: tuple[Step, ...]
    sees: ClassVar = "all rows"

    def __init__(self, *steps: Step) -> None:
        if not steps or not all(isinstance(step, Step) for step in steps):
            raise TypeError(f"Join takes one or more steps that transform X, not {steps!r}.")
        vars(self).update(steps=steps)

    @property
    def traceable(self) -> bool:  # type: ignore[override]
        return all(step.traceable for step in self.steps)

    @property
    def weights_are_copies(self) -> bool:  # type: ignore[override]
        return all(step.weights_are_copies for step in self.steps)

    @property
    def features(self) -> Features:
        return _Readers(tuple(step.features for step in self.steps))

    @property
    def targets(self) -> Targets | None:
        return Targets(None) if any(step.targets for step in self.steps) else None

    def fit(self, data: Data, key: Array | None) -> JoinFit:
        return JoinFit(tuple(fitted(step, part, key) for step, part in self._pairs(data)))

    def fit_transform(self, data: Data, key: Array | None) -> tuple[Fit, Any]:
        fits, parts = zip(
            *(s.fit_transform(part, key) for s, part in self._pairs(data)), strict=True
        )
        return JoinFit(fits), _joined(parts)

    def _pairs(self, data: Data) -> Iterator[tuple[Step, Data]]:
        names = dict(cast(Any, data.names) or ())
        for place, step in enumerate(self.steps):
            yield step, evolve(data, X=data.X[place], names=names.get(place))

    @property
    def parameters(self) -> set[str]:
        return {name for step in self.steps for name in step.parameters}

    def replace(self, **values: Any) -> "Join":
        for name in values.keys() - self.parameters:
            raise UnknownParameter(name, self)
        changes = [{k: v for k, v in values.items() if k in s.parameters} for s in self.steps]
        return Join(*(s.replace(**change) for s, change in zip(self.steps, changes, strict=True)))


@dataclasses.dataclass(frozen=True)
class _Readers:
    readers: tuple[Features, ...]

    def __call__(self, X: Matrix, weights: AnyArray | None) -> tuple[tuple[Matrix, ...], AnyArray]:
        pairs = zip(self.readers, _parts(X, len(self.readers)), strict=True)
        parts, valid = zip(*(read(part, weights) for read, part in pairs), strict=True)
        _require_same_rows(parts)
        return parts, functools.reduce(operator.and_, valid)
