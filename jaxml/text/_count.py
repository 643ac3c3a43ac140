"""Counting the terms of documents."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxml._core import inputs
from jaxml.text._limits import as_limit, within_limits
from jaxml.text._tokens import Rules, Tokens, numbering

_BATCH = 1 << 21  # Characters that are read at once.


class Vocabulary(list[str]):
    """The terms in column order. It remembers how they were counted, so that `count` reads new
    documents in the same way."""

    rules = Rules()


def count(
    documents: Iterable[str],
    *,
    ngrams: tuple[int, int] | None = None,
    vocabulary: Iterable[str] | None = None,
    characters: bool | None = None,
    binary: bool | None = None,
    lowercase: bool | None = None,
    stop_words: Iterable[str] | None = None,
    tokenizer: Callable[[str], Iterable[str]] | None = None,
    min_df: int | float = 1,
    max_df: int | float = 1.0,
    max_terms: int | None = None,
) -> tuple[Any, Vocabulary]:
    """A SciPy CSR array of counts (documents, terms), and the terms, sorted.

    A word is a lower-cased run of two or more letters, digits, marks or underscores, in composed
    form (NFC). For a script that puts no spaces between words, pass `characters` or `tokenizer`.

    Args:
        documents: Any iterable of strings. It is read once.
        ngrams: The least and the most tokens in a term; (1, 1) by default.
        vocabulary: Count these terms alone, in this order. If it came from `count`, its options
            are the defaults here.
        characters: Whether the tokens are characters rather than words.
        binary: Whether to record presence rather than a count.
        lowercase: True by default.
        stop_words: Tokens to drop before n-grams are formed.
        tokenizer: From a document, already lower-cased and composed, to its tokens.
        min_df, max_df, max_terms: Keep the terms that are in this many documents (a float is a
            share), and then only the most frequent. These look at every document, so to
            cross-validate set them on `TfIdf`, which applies them in each fold.

    >>> counts, vocabulary = count(["Free prize, free!", "See you"])
    >>> vocabulary, counts.toarray().tolist()
    (['free', 'prize', 'see', 'you'], [[2, 1, 0, 0], [0, 0, 1, 1]])
    """
    given = {"ngrams": ngrams, "characters": characters, "binary": binary}
    given |= {"lowercase": lowercase, "stop_words": stop_words, "tokenizer": tokenizer}  # type: ignore[dict-item]
    rules = _as_rules(getattr(vocabulary, "rules", Rules()), given)
    most = None if max_terms is None else inputs.as_count(max_terms, "max_terms")
    limits = as_limit(min_df, "min_df"), as_limit(max_df, "max_df"), most
    if vocabulary is None:
        columns: dict[str, int] = numbering()
        counts = _tally(documents, rules, columns, lambda terms: map(columns.__getitem__, terms))
        counts, terms = _select(counts, list(columns), limits)
    else:
        if limits != (1, 1, None):
            raise ValueError("min_df, max_df and max_terms choose terms. Leave out vocabulary.")
        terms, columns = _as_terms(vocabulary)
        absent = itertools.repeat(-1)
        counts = _tally(documents, rules, columns, lambda new: map(columns.get, new, absent))
    terms.rules = rules
    return counts, terms


def _as_rules(defaults: Rules, given: dict[str, Any]) -> Rules:
    given = {name: value for name, value in given.items() if value is not None}
    if "ngrams" in given:
        if np.shape(given["ngrams"]) != (2,):
            raise TypeError(f"ngrams must be a pair, such as (1, 2), not {given['ngrams']!r}.")
        least = inputs.as_count(given["ngrams"][0], "ngrams[0]")
        given["ngrams"] = least, inputs.as_count(given["ngrams"][1], "ngrams[1]", least)
    if "stop_words" in given:
        given["stop_words"] = frozenset(_strings(given["stop_words"], "stop_words"))
    rules = dataclasses.replace(defaults, **given)
    if rules.characters and (rules.tokenizer or rules.stop_words):
        raise ValueError("tokenizer and stop_words are for words. Leave out characters.")
    return rules


def _as_terms(vocabulary: Any) -> tuple[Vocabulary, dict[str, int]]:
    if isinstance(vocabulary, Mapping):  # From terms to columns, as scikit-learn keeps it.
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    elif isinstance(vocabulary, set | frozenset):
        vocabulary = sorted(vocabulary)
    terms = Vocabulary(map(str, _strings(vocabulary, "vocabulary")))
    columns = dict(zip(terms, itertools.count()))
    if not 0 < len(columns) == len(terms):
        raise ValueError("vocabulary must hold one or more terms, each of them once.")
    return terms, columns


def _strings(values: Any, name: str) -> Iterator[str]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(
            f"{name} must be an iterable of strings, not one {type(values).__name__}. Put a single "
            "one in a list."
        )
    if len(getattr(values, "shape", ())) > 1:  # Iterating over a table gives its column names.
        raise TypeError(f"{name} must be one column of strings, but its shape is {values.shape}.")  # type: ignore[attr-defined]
    for position, value in enumerate(values):
        if not isinstance(value, str):
            remedy = "Decode it" if isinstance(value, bytes) else "Drop or replace it"
            raise TypeError(f"{name}[{position}] must be a string, not {value!r:.40}. {remedy}.")
        yield value


def _batches(documents: Iterable[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for document in _strings(documents, "documents"):
        batch.append(document)
        if (size := size + len(document) + 1) > _BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def _tally(documents: Any, rules: Rules, columns: dict[str, int], look_up: Any) -> Any:
    """The counts, with terms numbered by `look_up`, which gives -1 for one to leave out."""
    import scipy.sparse

    def numbers(terms: list[str]) -> np.ndarray:
        return np.fromiter(look_up(terms), np.int64, len(terms))

    tokens, singles, parts = Tokens(rules), np.zeros(0, np.int64), []
    for batch in _batches(documents):
        rows, ids = tokens.read(batch)
        cells = [np.zeros(0, np.int64)]
        if rules.ngrams[0] == 1:
            singles = np.append(singles, numbers(tokens.names[len(singles) :]))
            cells.append(rows << 32 | singles[ids])
        for starts, kinds, terms in _ngrams(rows, ids, tokens.names, rules):
            cells.append(rows[starts] << 32 | numbers(terms)[kinds])
        found = np.concatenate(cells)
        found, times = np.unique(found[found >= 0], return_counts=True)
        lengths = np.bincount(found >> 32, minlength=len(batch))
        parts.append((times.astype(np.int32), found.astype(np.int32), lengths))
    times, indices, lengths = map(np.concatenate, zip(*parts, strict=True))
    if not len(lengths):
        raise ValueError("documents is empty. A generator can be read only once.")
    values = np.ones_like(times) if rules.binary else times
    pointers = np.r_[0, np.cumsum(lengths)].astype(np.int32 if len(times) < 2**31 else np.int64)
    return scipy.sparse.csr_array((values, indices, pointers), (len(lengths), len(columns)))


def _ngrams(
    rows: np.ndarray, ids: np.ndarray, names: list[str], rules: Rules
) -> Iterator[tuple[np.ndarray, np.ndarray, list[str]]]:
    """For each wanted length above one: where the n-grams start, which distinct one each is, and
    the distinct ones, which alone are spelt out."""
    starts, kinds, terms = np.arange(len(ids)), ids, names
    gap = "" if rules.characters else " "
    for size in range(2, rules.ngrams[1] + 1):
        fits = np.append(rows, -1)[starts + size - 1] == rows[starts]
        if not fits.any():
            return
        starts = starts[fits]
        pairs, kinds = np.unique(kinds[fits] << 32 | ids[starts + size - 1], return_inverse=True)
        heads, lasts = (pairs >> 32).tolist(), pairs.astype(np.int32).tolist()
        terms = [f"{terms[i]}{gap}{names[j]}" for i, j in zip(heads, lasts, strict=True)]
        if size >= rules.ngrams[0]:
            yield starts, kinds, terms


def _select(counts: Any, terms: list[str], limits: tuple[Any, ...]) -> tuple[Any, Vocabulary]:
    """The columns within the limits, sorted by term."""
    order = np.array(sorted(range(len(terms)), key=terms.__getitem__), int)
    if limits != (1, 1, None) or isinstance(limits[0], float) or isinstance(limits[1], int):
        having, totals = (np.bincount(counts.indices, w, len(terms)) for w in (None, counts.data))
        order = order[within_limits(having[order], totals[order], counts.shape[0], *limits)]
    if not len(order):
        cause = "min_df and max_df leave none" if terms else "they hold no tokens"
        raise ValueError(f"The documents have no terms: {cause}.")
    return counts.tocsc()[:, order].tocsr(), Vocabulary(map(terms.__getitem__, order.tolist()))
