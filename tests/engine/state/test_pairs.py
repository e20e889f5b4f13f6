from collections import defaultdict

import numpy as np
import pytest

from stream_rec.engine.state.pairs import BEGIN, CLOSENESS, LENGTH, MAX_WIDTH, PairRows
from stream_rec.signals.deltas import ADD, RETRACT, START, WINDOW


def fold(pairs, runs, op=ADD):
    slots = np.concatenate(runs).astype(np.int32)
    ops = np.concatenate([[START] + [op] * (len(run) - 1) for run in runs]).astype(np.uint8)
    pairs.reserve(slots.max() + 2)
    pairs.fold(slots, ops)
    return pairs


def cells(pairs):
    return {
        (slot, int(pairs.neighbours[at])): pairs.counts[at].tolist()
        for slot, row in enumerate(pairs.rows)
        for at in range(row[BEGIN], row[BEGIN] + row[LENGTH])
    }


def by_definition(runs):
    expected = defaultdict(lambda: np.zeros(3, int))
    for run in runs:
        for at, later in enumerate(run):
            for distance in range(1, min(at, WINDOW) + 1):
                expected[run[at - distance], later] += (CLOSENESS[distance - 1], 0, 1)
                expected[later, run[at - distance]] += (0, CLOSENESS[distance - 1], 1)
    return {pair: counts.tolist() for pair, counts in expected.items()}


def random_runs(seed, count=60, items=200):
    random = np.random.default_rng(seed)
    return [random.choice(items, random.integers(2, 30), replace=False).tolist() for _ in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_counts_match_their_definition_in_any_order(seed):
    runs = random_runs(seed)
    assert cells(fold(PairRows(), runs)) == cells(fold(PairRows(), runs[::-1])) == by_definition(runs)


def test_counts_survive_the_pool_being_repacked():
    runs = random_runs(0, count=1000, items=3000)
    assert cells(fold(PairRows(), runs)) == by_definition(runs)


def test_a_retraction_is_exact():
    runs = random_runs(0)
    assert cells(fold(fold(PairRows(), runs), runs[30:], RETRACT)) == by_definition(runs[:30])


def test_retracting_what_was_never_added_leaves_nothing_negative():
    assert cells(fold(PairRows(), random_runs(0), RETRACT)) == {}


def test_a_full_row_keeps_its_strongest_neighbours():
    pairs = fold(PairRows(), [[0, 1]] * 3 + [[0, other] for other in range(2, 3000)])
    assert MAX_WIDTH * 3 // 4 <= pairs.rows[0, LENGTH] <= MAX_WIDTH
    assert cells(pairs)[0, 1] == [3 * CLOSENESS[0], 0, 3]


def test_a_full_pool_narrows_the_rows_and_keeps_the_strongest():
    pairs = fold(PairRows(pool_entries=100_000), [[0, 1]] * 9 + random_runs(1, count=3000, items=1000))
    assert pairs.rows[:, LENGTH].max() <= pairs.width < 100
    assert cells(pairs)[0, 1][2] >= 9


def test_renumbering_forgets_dropped_items_on_both_sides():
    pairs = fold(PairRows(), [[0, 1, 2]])
    pairs.renumber(np.array([-1, 0, 1, -1], np.int32))
    assert cells(pairs) == by_definition([[0, 1]])
