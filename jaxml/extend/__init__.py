"""The protocols that every model, step and penalty follows, built in or not."""

from jaxml._inputs.data import Data
from jaxml._operators.split import Split
from jaxml._runtime.pytree import frozen, static
from jaxml.extend._check import check_model
from jaxml.extend._fit import Fit
from jaxml.extend._model import Features, Model, Step, UnknownParameter
from jaxml.extend._readout import Readout
from jaxml.extend._search import Batch, Footprint, Grid, Scorer, Search, Stacked, product
from jaxml.extend._targets import Targets
from jaxml.penalties import Penalty

__all__ = [
    "Batch",
    "Data",
    "Features",
    "Fit",
    "Footprint",
    "Grid",
    "Model",
    "Penalty",
    "Readout",
    "Scorer",
    "Search",
    "Split",
    "Stacked",
    "Step",
    "Targets",
    "UnknownParameter",
    "check_model",
    "frozen",
    "product",
    "static",
]
