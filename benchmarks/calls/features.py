"""Pipeline steps, each fitted and applied."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn import decomposition, impute, preprocessing
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from benchmarks.calls._case import Case, fit_transform, sample, words
from jaxml import text
from jaxml.decomposition import PCA
from jaxml.preprocessing import Impute, OneHot, Polynomial, Standardize


def cases(large: bool) -> Iterator[Case]:
    n, p = (100_003, 61) if large else (211, 13)
    (Z, X, _, _), rng = sample(n, p), np.random.default_rng(0)
    gappy = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    table = pd.DataFrame(rng.integers(20, size=(n, 7))).add_prefix("c").map("level {}".format)
    wide, square = (
        sample(*shape).Z
        for shape in ([(503, 20_011), (5003, 3001)] if large else [(53, 307), (211, 199)])
    )
    counts = words(50_021, 100_003)[0] if large else words(211, 1009)[0]
    for title, data, step, peer in [
        ("Standardize", X, Standardize(), preprocessing.StandardScaler()),
        ("Impute, mean", gappy, Impute(), impute.SimpleImputer()),
        ("Impute, median", gappy, Impute("median"), impute.SimpleImputer(strategy="median")),
        (
            "Polynomial",
            Z[:, :13],
            Polynomial(2),
            preprocessing.PolynomialFeatures(include_bias=False),
        ),
        ("OneHot", table, OneHot(), preprocessing.OneHotEncoder(sparse_output=False)),
        ("TfIdf", counts, text.TfIdf(), TfidfTransformer()),
        ("PCA", X, PCA(5), decomposition.PCA(5)),
        ("PCA, wide", wide, PCA(5), decomposition.PCA(5)),
        ("PCA, square", square, PCA(5), decomposition.PCA(5)),
        ("PCA, sparse", counts, PCA(5), decomposition.PCA(5)),
    ]:
        peers = {"sklearn": peer.fit_transform}
        yield Case(title, (data,), fit_transform(step), peers, isinstance(data, np.ndarray))
    numbers = (30_011 ** rng.random((min(n, 10_007), 50))).astype(int)
    documents = np.array([" ".join(map("w{}".format, row)) for row in numbers], object)
    peers = {"sklearn": CountVectorizer(ngram_range=(1, 2)).fit_transform}
    yield Case(
        "count, 2-grams", (documents,), lambda d: text.count(d, ngrams=(1, 2))[0], peers, False
    )
