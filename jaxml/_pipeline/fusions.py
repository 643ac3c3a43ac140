"""Pairs of a step and what follows it that need not be fitted fold by fold.

| Step | Before | Saves |
|---|---|---|
| `Standardize` | a linear model | The model standardises for itself, with all folds together |
| `TfIdf` | a linear model on many terms | The products apply each fold's idf, all together |
| `PCA` | anything | One decomposition in each fold serves every `k` of a grid |
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, cast

from jax import Array

from jaxml._inputs.data import Data
from jaxml._operators.design import Design
from jaxml._operators.split import Split
from jaxml._pipeline.fit import PipelineFit
from jaxml._pipeline.search import BehindSteps, PipelineSearch, advance
from jaxml._runtime import AnyArray, loop, readable
from jaxml._runtime.closures import Aside
from jaxml._runtime.known import Shared
from jaxml._runtime.pytree import evolve, frozen, static
from jaxml.decomposition import PCA
from jaxml.extend import Batch, Features, Fit, Grid, Model, Scorer, Search, Step
from jaxml.linear import Linear
from jaxml.linear.solvers.protocol import has_gram
from jaxml.preprocessing import Standardize
from jaxml.text import TfIdf
from jaxml.text._tfidf import weighed_by_fold


def fused(
    steps: Sequence[Step], last: Model, data: Data, axes: Grid, key: Array | None
) -> tuple[Search, Callable[..., PipelineSearch]] | None:
    """The last model's search, and the kind of search that goes round it, if `steps` fuse."""
    if len(steps) != 1 or not isinstance(last, Linear):
        return None
    # Class weights enter a linear model's standard deviations, but not a separate step's.
    same_scales = last.intercept and (last.standardize is not False or last.class_weight is None)
    if type(step := steps[0]) is Standardize and same_scales:
        return evolve(last, standardize=True).search(data, axes, key), _Standardized
    if type(step) is TfIdf and not has_gram(data.X) and last.unpenalised == 0:
        # Only a path that is yet to be spanned depends on the values.
        spanned = any(values is None for values in axes.values())
        final = advance(steps, last, data, key)[1] if spanned else data
        return last.search(final, axes, key), partial(_Weighed, step=step)
    return None


@frozen
class _Standardized(PipelineSearch):
    def solve(self, split: Split, candidates: Grid) -> Batch:
        return _Rescaled(**vars(PipelineSearch.solve(self, split, candidates)), split=split)


@frozen
class _Rescaled(BehindSteps):
    """The step is fitted only for the fits that are asked for."""

    split: Split

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        weights = self.split.training_weights(data.weights)[fit]
        step: Any = readable(Standardize().fit(evolve(data, weights=weights), None))
        raw = cast(PipelineFit, BehindSteps.extract(self, data, fit, choice))[-1]
        trailing = (1,) * raw.level.ndim
        level = raw.level + (raw.coef.T * step.centre.reshape(*trailing, -1)).sum(axis=-1)
        coef = raw.coef * step.scale.reshape(-1, *trailing)
        last = evolve(raw, coef=coef, intercept=level, level=level, origin=0 * raw.origin)
        return PipelineFit((*self.steps, step, last))


@frozen
class _Weighed(PipelineSearch):
    step: TfIdf

    def solve(self, split: Split, candidates: Grid) -> Batch:
        fits, X = weighed_by_fold(self.step, self.data.X, split.training_weights(self.data.weights))
        scaled = evolve(self, last=evolve(self.last, data=evolve(self.data, X=X)))
        return _WithIdf(**vars(PipelineSearch.solve(scaled, split, candidates)), idf=fits)


@frozen
class _WithIdf(BehindSteps):
    idf: Fit  # stacked

    def scorer(self, data: Data) -> Scorer:
        return _Reweighing(data.X, self.idf, self.last.scorer(evolve(data, X=None)))

    def extract(self, data: Data, fit: int, choice: AnyArray) -> Fit:
        steps = (*self.steps, loop.take(self.idf, fit))
        return BehindSteps(steps, self.last, self.fields).extract(data, fit, choice)


@frozen
class _Reweighing:
    X: Design  # the counts
    idf: Fit
    last: Scorer

    def __call__(self, fit: Array, rows: Array) -> Callable[[Array], Array]:
        return evolve(self.last, X=loop.take(self.idf, fit).transform(self.X))(fit, rows)


@frozen
class _LeadingComponents(Step):
    """A `PCA` whose fit is the start of a wider one's."""

    k: int | None = static()
    widest: PCA = static()
    fits: Aside[Shared] = static()
    sees: ClassVar = "all rows"
    common_unit: ClassVar = True

    @property
    def features(self) -> Features:
        return self.widest.features

    def fit(self, data: Data, key: Array | None) -> Fit:
        fit = self.fits.value.get(data.weights, lambda: self.widest.fit(data, key))
        names = "components", "explained_variance", "explained_variance_ratio", "scale"
        return evolve(fit, **{name: readable(getattr(fit, name))[: self.k] for name in names})


def sharing_components(rivals: Sequence[tuple[Model, ...]], place: int) -> list[tuple[Model, ...]]:
    """For pipelines whose steps are the same up to `place`, but for its `k`."""
    pcas: list[Any] = [steps[place] for steps in rivals]
    blind = all(step.targets is None for step in rivals[0][:place])  # The rivals' y may differ.
    if len(rivals) < 2 or type(pcas[0]) is not PCA or not blind:
        return list(rivals)
    sizes = [pca.k for pca in pcas]
    widest, fits = evolve(pcas[0], k=None if None in sizes else max(sizes)), Aside(Shared())
    return [
        (*steps[:place], _LeadingComponents(k, widest, fits), *steps[place + 1 :])
        for steps, k in zip(rivals, sizes, strict=True)
    ]
