"""celer's working sets along the path."""

from functools import partial

import celer

from benchmarks.contestants import _linear, _paths
from benchmarks.contestants._common import Call, Inputs, version

VERSION = version("celer")
answer = _linear.answer


def prepare(inputs: Inputs, option: str) -> list[Call]:
    solve = partial(celer.celer_path, pb="lasso", tol=1e-4 * inputs["tighten"], max_iter=100)
    wide = {name: inputs[name].astype(float) for name in ("Z", "y")}
    return _paths.ways(partial(_paths.centred, solve), inputs | wide)
