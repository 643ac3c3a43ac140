"""An earlier fit as the point that a solver starts from. It changes the time, not the optimum."""

import numpy as np

from jaxml._inputs.data import Data
from jaxml._inputs.names import locate
from jaxml._runtime import as_float, constant, readable
from jaxml.linear._fit import LinearFit
from jaxml.linear._objective import Start


def start_from(fit: object, data: Data, outputs: int) -> Start:
    if not isinstance(fit, LinearFit):
        raise TypeError(f"start must be the fit of a linear model, not a {type(fit).__name__}.")
    if fit.classes != data.classes:
        raise ValueError(
            f"start has the classes {fit.classes}, and this fit {data.classes}. If a batch lacks "
            "some, pass classes=start.classes."
        )
    shape = data.X.shape[1], *(data.y.shape[1:] or [outputs] * (outputs > 1))
    if fit.coef.shape != shape:
        raise ValueError(f"start has coefficients of shape {fit.coef.shape}, and this fit {shape}.")
    arrays = fit.coef, fit.level, fit.origin, data.X.origin, data.X.gain, data.y_offset
    coef, level, before, origin, gain, offset = readable(constant(arrays))
    coef, level, before = map(as_float, (coef, level, before))
    coef = coef.reshape(len(coef), -1)
    if data.X.names and fit.feature_names and data.X.names != fit.feature_names:
        order = locate(data.X.names, fit.feature_names)
        if None in order or len(set(order)) < len(order):
            raise ValueError(
                f"start has the columns {list(fit.feature_names)!r:.200}, and X has others. "
                "Pass X.to_numpy() to pair them by position."
            )
        coef, before = coef[np.array(order)], before[:, np.array(order)]
    moved = ((origin - before).sum(axis=0)[:, None] * coef).sum(axis=0)
    return Start(
        as_float(coef.T / gain[None]), as_float(level.reshape(-1) - offset.reshape(-1) + moved)
    )
