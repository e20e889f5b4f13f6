"""The shared counts of a system, in a form that two systems can be compared in."""

import numpy as np
import pytest

from stream_rec.engine.state.pairs import BEGIN, LENGTH
from stream_rec.engine.state.table import CRITICS, FANS, GAIN, NEWCOMERS, SEEN, SQUARES, TREND
from stream_rec.live.follower import Follower
from stream_rec.signals import votes
from stream_rec.signals.deltas import HIT, LINK, Deltas


def counts_of(system, at):
    """By item key: its plain and decayed counts, and its neighbours. All as of the time `at`."""
    evidence = Follower(system.settings, system.store, counts_only=True).engine.evidence
    # The clock depends on the order in which the shards are read, so a crowd first sets it.
    crowd = np.array([(0, at, 0, votes.SEEN, voter) for voter in range(9)], HIT)
    evidence.fold(Deltas(crowd, np.zeros(0, LINK), []))
    table, pairs = evidence.table, evidence.pairs
    counted, neighbours = {}, {}
    for slot, key in enumerate(table.keys[: table.size].tolist()):
        stats = table.stats[slot]
        decayed = stats[TREND:SQUARES] * evidence.trends.fading()
        trending = evidence.trends.trending(np.array([slot], np.int32))
        if stats[SEEN] or np.abs(decayed).max() > 1e-6:
            counted[key] = [*stats[[FANS, CRITICS, GAIN, SEEN, NEWCOMERS]], *decayed, *trending]
        row = slice(pairs.rows[slot, BEGIN], pairs.rows[slot, BEGIN] + pairs.rows[slot, LENGTH])
        for other, count in zip(
            table.keys[pairs.neighbours[row]].tolist(), pairs.counts[row].tolist(), strict=True
        ):
            neighbours[key, other] = count
    return counted, neighbours


def assert_same_counts(system, expected, at):
    (counted, neighbours), (right_counts, right_neighbours) = counts_of(system, at), counts_of(expected, at)
    assert counted == {key: pytest.approx(row, abs=1e-4) for key, row in right_counts.items()}
    assert neighbours == right_neighbours
