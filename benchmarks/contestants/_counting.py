"""`CountVectorizer` on all the cores."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.contestants import _cores


def _count(longest: int, documents: Sequence[str]) -> tuple[Any, list[str]]:
    vectorizer = CountVectorizer(ngram_range=(1, longest))
    return vectorizer.fit_transform(documents), list(vectorizer.get_feature_names_out())


def count_in_parts(documents: np.ndarray, longest: int = 1) -> Any:
    """Count a part of the documents in each process, and merge the vocabularies."""
    parts = _cores.in_processes(partial(_count, longest), np.array_split(documents, _cores.CORES))
    merged = dict.fromkeys(sorted(term for _, terms in parts for term in terms))
    column = {term: index for index, term in enumerate(merged)}
    blocks = []
    for counts, terms in parts:
        columns = np.array([column[term] for term in terms], np.int32)[counts.indices]
        shape = counts.shape[0], len(column)
        blocks.append(scipy.sparse.csr_matrix((counts.data, columns, counts.indptr), shape))
    return scipy.sparse.vstack(blocks, format="csr")
