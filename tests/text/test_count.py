"""Counting the terms of documents, against scikit-learn."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer

from jaxml import text
from jaxml.text import _count


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"ngrams": (1, 3), "binary": True}, {"ngram_range": (1, 3), "binary": True}),
        ({"ngrams": (2, 2), "stop_words": ["to"]}, {"ngram_range": (2, 2), "stop_words": ["to"]}),
        ({"ngrams": (2, 4), "characters": True}, {"ngram_range": (2, 4), "analyzer": "char"}),
        ({"min_df": 3, "max_df": 0.1, "lowercase": False},) * 2,
        ({"max_df": 1},) * 2,
        ({"tokenizer": str.split}, {"tokenizer": str.split, "token_pattern": None}),
    ],
)
def test_counts_equal_scikit_learns(sms, ours, theirs, monkeypatch):
    monkeypatch.setattr(_count, "_BATCH", 20_000)
    train, new = sms["text"][:1500], sms["text"][1500:2000]
    counts, vocabulary = text.count(iter(train), **ours)
    peer = CountVectorizer(**theirs)
    assert (counts != peer.fit_transform(train)).nnz == 0
    assert vocabulary == list(peer.get_feature_names_out())
    vocabulary = pickle.loads(pickle.dumps(vocabulary))
    assert (text.count(new, vocabulary=vocabulary)[0] != peer.transform(new)).nnz == 0


@given(st.lists(st.text("abÉß_1 .-\n", max_size=30), max_size=6), st.integers(1, 3))
def test_any_small_corpus(documents, longest):
    documents = [*documents, "one word"]
    expected = CountVectorizer(ngram_range=(1, longest)).fit_transform(documents)
    assert_array_equal(text.count(documents, ngrams=(1, longest))[0].toarray(), expected.toarray())


@pytest.mark.parametrize(
    ("document", "tokens"),
    [
        ("किताब पानी", ["किताब", "पानी"]),
        ("nai\u0308ve NAÏVE", ["na\u00efve"]),
        ("مَدْرَسَة، می\u200cخواهم", ["مَدْرَسَة", "می\u200cخواهم"]),
        ("\u2764\ufe0fyou 👩\u200d👧ok pri\u00adze", ["ok", "prize", "you"]),
    ],
)
def test_tokens_in_other_scripts(document, tokens):
    assert text.count([document])[1] == tokens


def test_the_size_limit_keeps_the_most_frequent():
    assert text.count(["cc cc cc bb aa", "dd dd"], max_terms=3)[1] == ["aa", "cc", "dd"]


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        ("one string", {}, "not one str"),
        (["ok", b"bytes"], {}, r"documents\[1\].*Decode"),
        (["ok", "ok", None], {}, r"documents\[2\]"),
        (pd.Series(["ok", np.nan]), {}, r"documents\[1\].*nan"),
        (pd.DataFrame({"text": ["ok"]}), {}, "one column"),
        ([], {}, "empty"),
        (["a ."], {}, "no tokens"),
        (["ok"], {"ngrams": (2, 1)}, "at least 2"),
        (["ok"], {"stop_words": "english"}, "not one str"),
        (["ok"], {"vocabulary": ["ok", "ok"]}, "once"),
    ],
)
def test_errors(documents, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        text.count(documents, **options)


def counted(document, vocabulary, **options):
    return text.count([document], vocabulary=vocabulary, **options)[0].toarray()[0].tolist()


@pytest.mark.filterwarnings("error::UserWarning")
def test_own_terms_are_read_as_documents_are():
    assert counted("Paris in May", ["Paris", "May"]) == [1, 1]
    assert counted("Paris in may", ["Paris", "May"], lowercase=False) == [1, 0]
    assert counted("Naïve New York", ["nai\u0308ve", "New York", "york"]) == [1, 1, 1]
    assert counted("a 1", ["A", "NUM"], tokenizer=lambda s: s.replace("1", "NUM").split()) == [1, 1]
    assert counted("fig pear pear", {"fig": 1, "pear": 0}) == [2, 1]
    with pytest.raises(ValueError, match="columns 0 to 1"):
        counted("fig", {"fig": 0, "pear": 5})
    with pytest.raises(ValueError, match=r"'may'.*lowercase=False"):
        counted("may", ["May", "may"])
    with pytest.warns(UserWarning, match=r"\['e-mail', 'a'\], can never be counted"):
        assert counted("a mail", ["e-mail", "a", "mail"]) == [0, 0, 1]


@pytest.mark.filterwarnings("error::UserWarning")
@given(st.lists(st.text("ab ", max_size=25), max_size=4), st.integers(1, 9), st.booleans())
def test_a_document_may_span_batches(documents, size, characters):
    documents = ["aa bb ab", *documents]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_count, "_BATCH", size)
        counts, terms = text.count(documents, ngrams=(1, 4), characters=characters)
    peer = CountVectorizer(ngram_range=(1, 4), analyzer="char" if characters else "word")
    assert_array_equal(counts.toarray(), peer.fit_transform(documents).toarray())
    assert terms == list(peer.get_feature_names_out())


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_long_document_takes_no_more_memory_than_a_batch(monkeypatch):
    monkeypatch.setattr(_count, "_BATCH", 2048)
    document = "to be or not " * 40_000
    tracemalloc.start()
    counts, terms = text.count([document], characters=True, ngrams=(1, 5))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts.sum() == 5 * len(document) - 10 and counts[0, terms.index("ot to")] == 39_999
    assert peak < 5 * len(document)


def test_a_vocabulary_is_read_again_once_it_has_changed():
    terms = text.count(["free prize"])[1]
    assert text.count(["free draw"], vocabulary=terms)[1] is terms
    terms.insert(0, "draw")
    for vocabulary in (terms, pickle.loads(pickle.dumps(terms))):
        assert text.count(["free draw"], vocabulary=vocabulary)[0].toarray().tolist() == [[1, 1, 0]]
    terms[0] = "free"
    with pytest.raises(ValueError, match="each of them once"):
        text.count(["free"], vocabulary=terms)
