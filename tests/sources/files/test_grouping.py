"""A large log is loaded with each user's events together, and gives what it would in time order."""

import json
import random
from itertools import groupby

import numpy as np
import pytest

from stream_rec.engine.state.table import FANS
from stream_rec.live.follower import Follower
from stream_rec.live.writing import backfill
from stream_rec.settings import Settings
from stream_rec.sources.files import grouping, read_events, spool
from tests.support.inline import T0, Inline

ROWS, USERS, PLAIN = 6000, 60, 100


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Times repeat within a user, whose events must then keep the order of the file."""
    monkeypatch.setattr(grouping, "PLAIN_ROWS", PLAIN)
    monkeypatch.setattr(spool, "RUN_BYTES", 50_000)
    monkeypatch.setattr(spool, "BLOCK_ROWS", 100)
    monkeypatch.setattr(spool, "BLOCKS_AT_ONCE", 4)
    pick, names = random.Random(0).randrange, ("click", "like", "dislike", "skip", "unlike")
    rows = (f"u{pick(USERS)},i{pick(40)},{names[pick(5)]},{T0 + pick(2000) * 600}\n" for _ in range(ROWS))
    (tmp_path / "log.csv").write_text("user_id,item_id,event,timestamp\n" + "".join(rows))
    return tmp_path / "log.csv"


@pytest.mark.parametrize("groups", [7, grouping._MAX_GROUPS])
def test_each_users_rows_keep_their_order_and_the_latest_come_last(path, monkeypatch, groups):
    monkeypatch.setattr(grouping, "_MAX_GROUPS", groups)
    log = read_events(path, Settings())
    before = list(log.payloads())
    log.group_by_user()
    after = list(log.payloads())
    assert after != before and after[-PLAIN // 4 :] == before[-PLAIN // 4 :]
    assert sorted(after, key=lambda record: record[0]) == sorted(before, key=lambda record: record[0])
    assert [json.loads(value)["item_id"] for _, value in after] == log.batch.items


def test_progress_moves_through_both_passes(path):
    told = []
    read_events(path, Settings()).group_by_user(told.append)
    assert told == sorted(told) and 0 < told[0] < ROWS / 20 and told[-1] == ROWS


def test_a_user_is_taken_up_a_few_times_however_long_the_history(path):
    log = read_events(path, Settings())
    log.group_by_user()
    assert len(list(groupby(log.batch.users))) < ROWS / 10


def test_a_small_log_stays_in_time_order(path, monkeypatch):
    monkeypatch.setattr(grouping, "PLAIN_ROWS", ROWS)
    log = read_events(path, Settings())
    log.group_by_user()
    assert (np.diff(log.batch.times) >= 0).all()


def test_profiles_and_counts_are_those_of_time_order(path, make_settings, monkeypatch):
    monkeypatch.setattr(backfill, "_BATCH", 200)

    def loaded(grouped):
        system, log = Inline(make_settings()), read_events(path, Settings())
        follower = Follower(system.settings, system.store, counts_only=True)
        if grouped:
            log.group_by_user()
        backfill.backfill(system.settings, system.store, log.batches(), (), lambda _: follower.sync())
        trends = follower.engine.evidence.trends
        slots = np.argsort(trends.table.keys[: trends.table.size])
        return system.profiles(), trends.table.stats[slots, FANS].tolist(), trends.trending(slots)

    (*plain, plain_trending), (*grouped, grouped_trending) = loaded(False), loaded(True)
    assert grouped == plain
    assert grouped_trending == pytest.approx(plain_trending, rel=0.02)
