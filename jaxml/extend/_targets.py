"""How a model reads y."""

import dataclasses
from typing import Any

import numpy as np

from jaxml import losses
from jaxml._inputs import labels
from jaxml._inputs.data import Data, supervised_data
from jaxml._runtime import AnyArray
from jaxml.extend._readout import Readout


@dataclasses.dataclass(frozen=True)
class Targets:
    """Reads y as a loss takes it. Models whose `Targets` are equal share one copy.

    Args:
        loss: States the task. With None, y is optional and nothing is predicted, as for a step.
        classes: Every possible label, unless the call gives them.
        centre: Whether values may lose an offset, which keeps their digits in float32. The fit
            must then add `data.y_offset` to its scores.

    >>> from jaxml import linear
    >>> data = linear.Logistic().prepare([[0.0], [1.0]], ["no", "yes"])
    >>> Targets(losses.logistic).readout(data).classes
    ('no', 'yes')
    """

    loss: losses.Loss | None
    classes: labels.Classes | None = None
    centre: bool = False

    def read(self, y: Any, weights: AnyArray, classes: labels.Classes | None) -> Data:
        """The user's y as a `Data` that has no X."""
        loss, classes = self.loss, self.classes if classes is None else classes
        if loss is None:
            if y is None:
                return Data(None, None, None, weights, np.True_, None)
            are_values = classes is None and labels.as_targets(y, "y").dtype.kind in "biuf"
            loss = losses.squared if are_values else losses.logistic
        return supervised_data(y, weights, loss, classes, centre=self.centre)

    def readout(self, data: Data) -> Readout | None:
        """What the scores of a fit to `data` mean."""
        if self.loss is None:
            return None
        loss = self.loss.for_classes(len(data.classes or ()))
        return Readout(loss, data.classes, data.target_names)
