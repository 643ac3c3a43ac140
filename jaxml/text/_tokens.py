"""From a batch of documents to a number for each word or character."""

import dataclasses
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter

import numpy as np

_JOINERS = "\u200c\u200d"  # They shape Persian and Indic words from within.
_INVISIBLE = re.compile("[\u00ad\u2060\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_SPACES = re.compile(r"\s\s+")


class _WordCharacters(dict[int, int]):
    """A table for `str.translate` that turns all else into spaces. Unlike the pattern `\\w`, it
    keeps combining marks, which are the vowels of many scripts."""

    def __missing__(self, point: int) -> int:
        character = chr(point)
        kept = unicodedata.category(character)[0] in "LMN" or character in "_" + _JOINERS
        self[point] = point if kept else ord(" ")
        return self[point]


_WORD_CHARACTERS = _WordCharacters()
_ASCII = bytes(_WORD_CHARACTERS[point] for point in range(256))  # the same, for bytes: much faster


def _trimmed(run: str) -> str:
    """Marks at the start of a run belong to the symbol before it."""
    bases = (i for i, c in enumerate(run) if unicodedata.category(c)[0] not in "MC")
    return run[next(bases, len(run)) :].rstrip(_JOINERS)


@dataclasses.dataclass(frozen=True)
class Rules:
    """How a document becomes terms. The fields are the arguments of `count`."""

    ngrams: tuple[int, int] = (1, 1)
    characters: bool = False
    binary: bool = False
    lowercase: bool = True
    stop_words: frozenset[str] = frozenset()
    tokenizer: Callable[[str], Iterable[str]] | None = None

    def normalise(self, text: str) -> str:
        text = text.lower() if self.lowercase else text
        return text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def numbering() -> defaultdict[str, int]:
    """A mapping that gives each new key the next number."""
    return defaultdict(itertools.count().__next__)


def _since(numbers: dict[str, int], known: int) -> list[str]:
    """The keys that came after the first so many."""
    return [*itertools.islice(reversed(numbers), len(numbers) - known)][::-1]


class Tokens:
    """Numbers the distinct tokens of all batches. Each is judged once, however often it occurs."""

    def __init__(self, rules: Rules) -> None:
        self.names: list[str] = []
        self.documents = 0  # that have been read to their end
        self._rules, self._runs, self._numbers = rules, numbering(), numbering()
        self._verbatim = rules.characters or rules.tokenizer is not None
        self._stops = {rules.normalise(word) for word in rules.stop_words}
        self._verdicts = np.zeros(0, np.int64)  # for each run: its token's number, or -1

    def read(self, documents: Iterable[str], size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The document and the number of every token, in order, about `size` tokens at a time. A
        long document goes into several batches."""
        ids: list[int] = []
        owners: list[int] = []
        lengths: list[int] = []
        for document in documents:
            whole = self._split(self._rules.normalise(document))
            for start in range(0, len(whole), size):
                runs = whole if len(whole) <= size else whole[start : start + size]
                # itemgetter looks up many keys soonest, but for one it gives no tuple.
                ids += itemgetter(*runs)(self._runs) if len(runs) > 1 else [self._runs[runs[0]]]
                owners.append(self.documents)
                lengths.append(len(runs))
                if len(ids) >= size:
                    yield self._batch(ids, owners, lengths)
                    ids, owners, lengths = [], [], []
            self.documents += 1
        yield self._batch(ids, owners, lengths)

    def _batch(
        self, ids: list[int], owners: list[int], lengths: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        new = _since(self._runs, len(self._verdicts))
        self._verdicts = np.append(self._verdicts, self._judge(new))
        tokens = self._verdicts[np.fromiter(ids, np.int64, len(ids))]
        rows = np.repeat(np.array(owners, np.int64), np.array(lengths, np.int64))
        return rows[tokens >= 0], tokens[tokens >= 0]

    def _split(self, text: str) -> list[str] | str:
        if self._rules.characters:
            return _SPACES.sub(" ", text)
        if self._rules.tokenizer is None:
            if text.isascii():
                return text.encode().translate(_ASCII).decode().split()
            return text.translate(_WORD_CHARACTERS).split()
        tokens = self._rules.tokenizer(text)
        if isinstance(tokens, str):
            raise TypeError("tokenizer must give a list of strings, not one string.")
        return list(tokens)

    def _judge(self, runs: list[str]) -> np.ndarray:
        if not all(isinstance(run, str) for run in runs):
            raise TypeError("tokenizer must give strings.")
        shortest = 0 if self._verbatim else 2
        tokens = runs if self._verbatim else [r if r.isascii() else _trimmed(r) for r in runs]
        numbers, stops = self._numbers, self._stops
        verdicts = [-1 if len(t) < shortest or t in stops else numbers[t] for t in tokens]
        self.names += _since(numbers, len(self.names))
        return np.array(verdicts, np.int64)
