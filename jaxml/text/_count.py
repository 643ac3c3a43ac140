"""Counting the terms of documents."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from jaxml._inputs import checks
from jaxml._runtime.status import warn
from jaxml.text._limits import as_bounds, as_limit, within_limits
from jaxml.text._tokens import Rules, Tokens, numbering

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BATCH = 1 << 19  # Tokens that are read at once.
_LookUp = Callable[[list[str]], Iterable[int]]


class Vocabulary(list[str]):
    """The terms in column order, as a list.

    It remembers how they were counted, so that `count` reads new documents in the same way.

    Attributes:
        rules: The options that `count` had, from `ngrams` to `tokenizer`.

    >>> vocabulary = count(["free prize"], ngrams=(1, 2))[1]
    >>> vocabulary
    ['free', 'free prize', 'prize']
    >>> count(["A free prize draw"], vocabulary=vocabulary)[0].toarray().tolist()
    [[1, 1, 1]]
    """

    __slots__ = "__dict__", "_known"  # The second is no part of a pickle.
    rules = Rules()

    def _columns(self) -> dict[str, int]:
        """The column of each term. It is kept until the list changes, for a stream of messages."""
        if (known := getattr(self, "_known", None)) is None:
            known = self._known = dict(zip(_as_terms(self), itertools.count()))
        return known


def _forgetting(change: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(change)
    def method(self: Any, /, *arguments: Any, **options: Any) -> Any:
        self._known = None
        return change(self, *arguments, **options)

    return method


for _name in (
    *("append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"),
    *("__delitem__", "__iadd__", "__imul__", "__setitem__"),
):
    setattr(Vocabulary, _name, _forgetting(getattr(list, _name)))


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
) -> tuple["csr_array", Vocabulary]:
    """Count the words, or the n-grams of words or characters, in each document.

    A word is a lower-cased run of two or more letters, digits, marks or underscores, in composed
    form (NFC). For a script that puts no spaces between words, pass `characters` or `tokenizer`.

    Args:
        documents: Any iterable of strings. It is read once.
        ngrams: The least and the most tokens in a term; (1, 1) by default.
        vocabulary: Count these terms alone, in this order. If it came from `count`, its options
            are the defaults here. Your own terms are lower-cased as the documents are, and by
            default `ngrams` reaches the longest of them.
        characters: Whether the tokens are characters rather than words.
        binary: Whether to record presence rather than a count.
        lowercase: True by default.
        stop_words: Tokens to drop before n-grams are formed.
        tokenizer: From a document, already lower-cased and composed, to its tokens.
        min_df: Keep the terms that are in at least this many documents. A float is a share. This
            and the next two look at every document, so to cross-validate set them on `TfIdf`,
            which applies them in each fold.
        max_df: Keep those that are in at most this many, or this share.
        max_terms: Then keep only so many, the most frequent.

    Returns:
        A SciPy CSR array of counts (documents, terms), and the terms, sorted unless given. A
            `vocabulary` that came from `count` with these options is returned itself, not a copy.

    >>> counts, vocabulary = count(["Free prize, free!", "See you"])
    >>> vocabulary, counts.toarray().tolist()
    (['free', 'prize', 'see', 'you'], [[2, 1, 0, 0], [0, 0, 1, 1]])
    """
    given = {"ngrams": ngrams, "characters": characters, "binary": binary}
    given |= {"lowercase": lowercase, "stop_words": stop_words, "tokenizer": tokenizer}  # type: ignore[dict-item]
    rules = _as_rules(getattr(vocabulary, "rules", Rules()), given)
    most = None if max_terms is None else checks.as_count(max_terms, "max_terms")
    limits = as_limit(min_df, "min_df"), as_limit(max_df, "max_df"), most
    if vocabulary is None:
        columns: dict[str, int] = numbering()
        counts = _tally(documents, rules, lambda new: map(columns.__getitem__, new), columns)
        counts, terms = _select(counts, list(columns), limits)
    else:
        if limits != (1, 1, None):
            raise ValueError("min_df, max_df and max_terms choose terms. Leave out vocabulary.")
        counted_so = isinstance(vocabulary, Vocabulary) and vocabulary.rules == rules
        terms = cast(Vocabulary, vocabulary) if counted_so else _as_terms(vocabulary)
        if not isinstance(vocabulary, Vocabulary) and ngrams is None:
            longest = max(len(term if rules.characters else term.split()) for term in terms)
            rules = dataclasses.replace(rules, ngrams=(1, max(longest, 1)))
        columns = terms._columns() if counted_so else _columns(terms, rules)
        absent = itertools.repeat(-1)
        counts = _tally(documents, rules, lambda new: map(columns.get, new, absent), terms)
    terms.rules = rules
    return counts, terms


def _as_rules(defaults: Rules, given: dict[str, Any]) -> Rules:
    given = {name: value for name, value in given.items() if value is not None}
    if "ngrams" in given:
        if np.shape(given["ngrams"]) != (2,):
            raise TypeError(f"ngrams must be a pair, such as (1, 2), not {given['ngrams']!r}.")
        least = checks.as_count(given["ngrams"][0], "ngrams[0]")
        given["ngrams"] = least, checks.as_count(given["ngrams"][1], "ngrams[1]", least)
    if "stop_words" in given:
        given["stop_words"] = frozenset(_strings(given["stop_words"], "stop_words"))
    rules = dataclasses.replace(defaults, **given) if given else defaults
    if rules.characters and (rules.tokenizer or rules.stop_words):
        raise ValueError("tokenizer and stop_words are for words. Leave out characters.")
    return rules


def _as_terms(vocabulary: Iterable[str]) -> Vocabulary:
    if isinstance(vocabulary, Mapping):  # From terms to columns, as scikit-learn keeps it.
        if set(vocabulary.values()) != set(range(len(vocabulary))):
            raise ValueError(
                f"vocabulary must give its terms the columns 0 to {len(vocabulary) - 1}, each "
                "once. Renumber them, or pass a list of the terms in the order of their columns."
            )
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    elif isinstance(vocabulary, set | frozenset):
        vocabulary = sorted(vocabulary)
    terms = Vocabulary(map(str, _strings(vocabulary, "vocabulary")))
    if not 0 < len(set(terms)) == len(terms):
        raise ValueError("vocabulary must hold one or more terms, each of them once.")
    return terms


def _columns(terms: Vocabulary, rules: Rules) -> dict[str, int]:
    """The column of each of the user's own terms, spelt as it will be read from a document."""
    spelt = [*map(rules.normalise, terms)]
    columns = dict(zip(spelt, itertools.count()))
    if rules.tokenizer is not None:  # It may give tokens in any case.
        return columns | dict(zip(terms, itertools.count()))
    if len(columns) < len(terms):
        twice = next(term for place, term in enumerate(spelt) if columns[term] != place)
        raise ValueError(
            f"vocabulary has several terms that are read as {twice!r}. Keep one, or pass "
            "lowercase=False if they differ in case."
        )
    counts = _tally(spelt, rules, lambda new: map(columns.get, new, itertools.repeat(-1)), terms)
    if lost := [terms[place] for place in np.flatnonzero(counts.diagonal() == 0)]:
        warn(
            f"{len(lost)} terms of vocabulary, such as {lost[:3]}, can never be counted with these "
            "options. Check ngrams and stop_words, or pass a tokenizer."
        )
    return columns


def _strings(values: Iterable[str], name: str) -> Iterator[str]:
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


def _tally(documents: Iterable[str], rules: Rules, look_up: _LookUp, columns: Sized) -> "csr_array":
    """The counts, with terms numbered by `look_up`, which gives -1 for one to leave out."""
    import scipy.sparse

    tokens, parts, first = Tokens(rules), [], 0
    waiting = so_far = np.zeros(0, np.int64)
    for cells in _cells(_strings(documents, "documents"), tokens, rules, look_up):
        filled, times = np.unique(np.append(waiting, cells[cells >= 0]), return_counts=True)
        times[np.searchsorted(filled, waiting)] += so_far - 1
        # The counts of the document that is being read wait for the rest of it.
        done = np.searchsorted(filled, tokens.documents << 32)
        filled, waiting, times, so_far = filled[:done], filled[done:], times[:done], times[done:]
        lengths = np.bincount((filled >> 32) - first, minlength=tokens.documents - first)
        parts.append((times.astype(np.int32), filled.astype(np.int32), lengths))
        first = tokens.documents
    if not tokens.documents:
        raise ValueError("documents is empty. A generator can be read only once.")
    times, indices, lengths = map(np.concatenate, zip(*parts, strict=True))
    values = np.ones_like(times) if rules.binary else times
    pointers = np.zeros(tokens.documents + 1, np.int32 if len(times) < 2**31 else np.int64)
    lengths.cumsum(out=pointers[1:])
    return scipy.sparse.csr_array((values, indices, pointers), (tokens.documents, len(columns)))


def _cells(
    documents: Iterable[str], tokens: Tokens, rules: Rules, look_up: _LookUp
) -> Iterator[np.ndarray]:
    """For each batch, `document << 32 | column` for every occurrence of a term."""

    def numbers(terms: list[str]) -> np.ndarray:
        return np.fromiter(look_up(terms), np.int64, len(terms))

    singles = rows = ids = np.zeros(0, np.int64)
    for new_rows, new_ids in tokens.read(documents, _BATCH):
        # An n-gram may start in the last tokens of the batch before.
        carried = min(rules.ngrams[1] - 1, len(ids))
        rows = np.append(rows[len(rows) - carried :], new_rows)
        ids = np.append(ids[len(ids) - carried :], new_ids)
        cells = [np.zeros(0, np.int64)]
        if rules.ngrams[0] == 1:
            singles = np.append(singles, numbers(tokens.names[len(singles) :]))
            cells.append(new_rows << 32 | singles[new_ids])
        for size, starts, kinds, terms in _ngrams(rows, ids, tokens.names, rules):
            first = np.searchsorted(starts, carried - size + 1)
            cells.append(rows[starts[first:]] << 32 | numbers(terms)[kinds[first:]])
        yield np.concatenate(cells)


def _ngrams(
    rows: np.ndarray, ids: np.ndarray, names: list[str], rules: Rules
) -> Iterator[tuple[int, np.ndarray, np.ndarray, list[str]]]:
    """For each wanted length above one: it, where the n-grams start, which distinct one each is,
    and the distinct ones, which alone are spelt out."""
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
            yield size, starts, kinds, terms


def _select(
    counts: "csr_array", terms: list[str], limits: tuple[float, float, int | None]
) -> tuple["csr_array", Vocabulary]:
    """The columns within the limits, sorted by term."""
    order = np.array(sorted(range(len(terms)), key=terms.__getitem__), int)
    if limits != (1, 1, None) or isinstance(limits[0], float) or isinstance(limits[1], int):
        having, totals = (np.bincount(counts.indices, w, len(terms)) for w in (None, counts.data))
        order = order[
            within_limits(
                having[order], totals[order], counts.shape[0], as_bounds(*limits[:2]), limits[2]
            )
        ]
    if not len(order):
        cause = "min_df and max_df leave none" if terms else "they hold no tokens"
        raise ValueError(f"The documents have no terms: {cause}.")
    return counts.tocsc()[:, order].tocsr(), Vocabulary(map(terms.__getitem__, order.tolist()))
