import numpy as np
import pytest

from stream_rec.engine.scorers import sequence
from stream_rec.engine.vectors.sequence import SequenceModel, Sequences

LENGTH, NEW = 100_000, 5000


def sequences(seconds, items=None):
    """Of users with ten items each."""
    at = np.arange(len(seconds), dtype=np.int32)
    return Sequences(at % 50 if items is None else items, seconds, at // 10 * 10)


def studied(data, new, monkeypatch):
    examples = []
    monkeypatch.setattr(
        SequenceModel, "train", lambda _, data, positions, settled: examples.extend(positions)
    )
    sequence._continue(SequenceModel.untrained(100), data, new, np.ones(100, bool))
    return np.bincount(examples, minlength=LENGTH)


@pytest.mark.parametrize("count", [1, 37, 5000])
def test_the_latest_positions_are_those_of_a_full_sort(count):
    data = sequences(np.random.default_rng(count).integers(0, 40, 1000))
    positions = data.predictable()
    by_time = positions[np.argsort(data.seconds[positions], kind="stable")]
    assert data.latest(positions, count).tolist() == by_time[-count:].tolist()


@pytest.mark.parametrize(("new", "examples"), [(NEW, NEW), (2000, 4096)])
def test_the_study_of_many_new_events_on_old_items_is_cut_short(new, examples, monkeypatch):
    data = sequences(np.arange(LENGTH))
    times = studied(data, new, monkeypatch)
    assert times[data.predictable()[-new:]].all()
    assert times.sum() == examples


@pytest.mark.parametrize(("new", "on_new_items"), [(100, False), (NEW, True)])
def test_a_few_new_events_or_those_on_new_items_are_studied_twice(new, on_new_items, monkeypatch):
    data = sequences(np.arange(LENGTH))
    data.items[-new:] += 50 * on_new_items
    times = studied(data, new, monkeypatch)
    assert (times[data.predictable()[-new:]] >= 2).all()
    assert times.sum() == 3 * new


def test_the_examples_grow_with_a_history_that_is_past_their_bound(monkeypatch):
    monkeypatch.setattr(sequence, "MAX_EXAMPLES", 100)
    assert [len(set(sequence._shuffled(np.arange(n), 4))) for n in (30, 300, 3000)] == [30, 100, 600]
