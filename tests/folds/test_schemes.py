"""The ways to divide rows into folds, against scikit-learn."""

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import in_turn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import linear_model, model_selection

from jaxml import folds

KEY = jax.random.key(0)
labels = st.lists(st.integers(0, 3), min_size=20, max_size=60).map(np.array)


def as_lists(splits):
    return [(sorted(train), sorted(test)) for train, test in splits]


@pytest.mark.filterwarnings("ignore:The least populated")
@given(y=labels, count=st.integers(2, 5))
def test_unshuffled_folds_are_scikit_learn_s(y, count):
    n = len(y)
    pairs = [
        (folds.kfold(n, count), model_selection.KFold(count)),
        (folds.stratified(y, count), model_selection.StratifiedKFold(count)),
        (folds.leave_one_out(n), model_selection.LeaveOneOut()),
        (
            folds.time_series(n, count, gap=2, max_train_size=9),
            model_selection.TimeSeriesSplit(count, gap=2, max_train_size=9),
        ),
    ]
    for ours, peer in pairs:
        assert as_lists(ours) == as_lists(peer.split(y, y))
        assert as_lists(folds.from_splits(peer.split(y, y), n)) == as_lists(ours)
        assert max(len(test) for _, test in ours) <= ours.capacity


@given(y=labels, count=st.integers(2, 5), seed=st.integers(0, 9))
def test_shuffled_strata_are_even(y, count, seed):
    ids = folds.stratified(y, count, key=jax.random.key(seed)).ids[0]
    for rows in [ids, *(ids[y == label] for label in set(y))]:
        assert np.ptp(np.bincount(rows, minlength=count)) <= 1


@given(y=labels, seed=st.integers(0, 99), shuffle=st.booleans(), stratify=st.booleans())
def test_groups_are_whole_and_no_fold_is_empty(y, seed, shuffle, stratify):
    groups = np.r_[:4, np.random.default_rng(seed).geometric(0.3, len(y) - 4)]
    found = folds.grouped(groups, 4, y=y if stratify else None, key=KEY if shuffle else None)
    assert sorted(np.concatenate([test for _, test in found])) == list(range(len(y)))
    for train, test in found:
        assert len(test) and not set(groups[train]) & set(groups[test])


def test_uneven_folds():
    assert [len(test) for _, test in folds.stratified(np.repeat([0, 1, 2], 4), 3)] == [4, 4, 4]
    tests = sorted(test.tolist() for _, test in folds.grouped([0, 0, 1, 1, 1, 2], 3))
    assert tests == [[0, 1], [2, 3, 4], [5]]


def test_stratified_groups_spread_a_rare_class():
    groups = np.repeat(np.arange(40), 5)
    y = np.isin(groups, [0, 5, 10, 15, 20])
    for _, test in folds.stratified_grouped(y, groups):
        assert (len(test), y[test].sum()) == (40, 5)


def test_keys_and_repeats():
    y = np.arange(30) % 3
    twice = folds.repeated(folds.stratified, y, 3, repeats=2, key=KEY)
    assert len(twice) == 6 and (twice.ids[0] != twice.ids[1]).any()
    traced = jax.jit(lambda y, key: folds.stratified(y, 3, key=key))(y, KEY)
    assert as_lists(traced) == as_lists(folds.stratified(y, 3, key=KEY))
    scores = model_selection.cross_val_score(linear_model.Ridge(), y[:, None], y, cv=twice)
    assert len(scores) == 6


def test_ids_and_indices():
    assert as_lists(folds.from_ids([7, -1, 3, 7])) == [([0, 1, 3], [2]), ([1, 2], [0, 3])]
    assert as_lists(folds.from_indices([0, 1], [3], n=5)) == [([0, 1], [3])]
    assert as_lists(folds.from_indices(pd.Series([0, 1]), pd.Index([3]))) == [([0, 1], [3])]
    assert as_lists(folds.from_indices([True, False, False], [False, True, False])) == [([0], [1])]
    uneven = [([1, 2], [0]), ([0, 2], [1]), ([0], [2])]
    assert as_lists(folds.from_splits(uneven, 3)) == uneven
    with pytest.raises(ValueError, match="would leak"):
        folds.from_indices([0, 1], [1, 2])
    with pytest.raises(ValueError, match="at least 3 groups"):
        folds.grouped([0, 0, 1], 3)
    with pytest.raises(ValueError, match="too few"):
        folds.time_series(10, 4, gap=5)
    with pytest.raises(TypeError, match="from_ids"):
        jax.jit(folds.from_ids)(np.arange(4))


@given(n=st.integers(5, 99), count=st.integers(2, 5))
def test_three_runs_are_dealt_to_each_fold(n, count):
    assert_array_equal(folds.interleaved(n, count).ids[0], in_turn(n, count))


@given(
    rows=st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=5, max_size=90),
    count=st.integers(2, 5),
)
def test_classes_are_dealt_evenly_and_rows_without_weight_have_no_say(rows, count):
    labels, kept = map(np.array, zip(*rows, strict=True))
    kept[:count] = True
    found = folds.interleaved(len(rows), count, y=labels, sample_weight=kept)
    ids = found.ids[0]
    assert_array_equal(ids[kept], folds.interleaved(kept.sum(), count, y=-labels[kept]).ids[0])
    assert np.bincount(ids).max() <= found.capacity
    for own in [ids, ids[kept], *(ids[kept & (labels == label)] for label in range(4))]:
        assert np.ptp(np.bincount(own, minlength=count)) <= 1


def test_each_class_has_its_own_runs_and_a_key_shuffles():
    labels = np.arange(90) % 3 == 0
    ids = folds.interleaved(90, y=labels).ids[0]
    assert_array_equal(ids[labels], in_turn(30))
    assert_array_equal(ids[~labels], in_turn(60))
    shuffled = folds.interleaved(90, y=labels, key=KEY)
    assert_array_equal(shuffled.ids, folds.stratified(labels, key=KEY).ids)
