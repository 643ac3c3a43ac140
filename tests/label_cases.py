"""A small problem with three classes, and labels of many types."""

import numpy as np
import pandas as pd
import polars as pl

from jaxml import linear

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 2))
CODES = np.digitize(X[:, 0] + rng.normal(size=60), [-0.5, 0.5])
LOGISTIC = linear.Logistic(1 / 60, standardize=False)
DAYS = pd.date_range("2020", periods=3)
KINDS = {
    "times": pd.Series(DAYS.as_unit("ns") + pd.Timedelta(1)),
    "days": DAYS.to_numpy().astype("M8[D]"),
    "dates": list(DAYS.date),
    "durations": pd.Series(DAYS - DAYS[0]),
    "periods": pd.Series(DAYS.to_period("D")),
    "zoned": pd.Series(DAYS.tz_localize("Asia/Tokyo")),
    "polars": pl.Series(DAYS.tz_localize("Asia/Tokyo")),
    "intervals": pd.Series(pd.cut([1, 5, 11], [0, 2, 10, 12])),
    "tuples": [("a", 2), ("a", 10), ("b", 1)],
    "levels": pd.MultiIndex.from_tuples([(1, 2), (1, 3), (2, 1)]),
    "strings": np.array(["a", "b", "c"], np.dtypes.StringDType(na_object=None)),
    "bytes": [b"a", b"b", b"c"],
}
