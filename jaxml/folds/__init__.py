"""Ways to divide rows into folds. Pass the result to `cross_validate` as `folds=`."""

from jaxml.folds._folds import Folds, from_ids, from_indices, from_splits
from jaxml.folds._schemes import (
    grouped,
    interleaved,
    kfold,
    leave_one_out,
    repeated,
    stratified,
    stratified_grouped,
    time_series,
)

__all__ = [
    "Folds",
    "from_ids",
    "from_indices",
    "from_splits",
    "grouped",
    "interleaved",
    "kfold",
    "leave_one_out",
    "repeated",
    "stratified",
    "stratified_grouped",
    "time_series",
]
