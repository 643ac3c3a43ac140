"""scikit-learn's estimators as jaxml's models and steps, and jaxml's models as its estimators."""

from jaxml import stored
from jaxml._runtime.extras import require

require("sklearn", "sklearn")

from jaxml.sklearn._adapters import Classifier, Regressor
from jaxml.sklearn._estimator import Estimator, EstimatorFit

__all__ = ["Classifier", "Estimator", "EstimatorFit", "Regressor"]

Classifier.__module__ = Regressor.__module__ = __name__  # for their pickles
stored.register(__name__, __all__)
