"""A full catalogue purges its deleted entries, and every process must then hold the same."""

import random
import time

import pytest

from stream_rec.engine.query import Query
from stream_rec.live.follower import Follower
from stream_rec.settings.ranking import RankingSettings
from stream_rec.signals.records import Profiles
from tests.support.inline import Inline, event


def opinion(follower, ids):
    """All that a process says about which of these items exist and may be shown."""
    while not follower.sync():
        pass
    engine, now = follower.engine, time.time()
    return {
        "entries": engine.catalogue.entries,
        "blocked": {entry.item_id for entry in engine.catalogue.entries.values() if entry.deleted},
        "trending": set(engine.trending(Query(100), now).items),
        "tagged": set(engine.trending(Query(100, tags=("t",)), now).items),
        "allowed": engine.allowed(ids, Query(), now),
        "reranked": set(engine.rerank(Profiles.empty(1), ids, RankingSettings(), now).items),
    }


def test_posting_and_deleting_leaves_no_more_than_the_limit(make_settings):
    system = Inline(make_settings(limits={"max_items": 10}))
    running = Follower(system.settings, system.store)
    lasting = {f"lasting{n}" for n in range(5)}
    system.send_items([{"item_id": item, "tags": ["t"]} for item in lasting])
    passing = [f"passing{n}" for n in range(300)]
    for item in passing:
        for fields in ({"tags": ["t", item]}, {"deleted": True}):
            system.send_items([{"item_id": item, **fields}])
            running.sync()

    found = opinion(running, [*lasting, *passing])
    assert found == opinion(Follower(system.settings, system.store), [*lasting, *passing])
    assert found["trending"] == found["tagged"] == lasting
    assert set(found["blocked"]) == set(passing[-5:])
    assert len(found["entries"]) == 10
    assert running.engine.evidence.table.size <= 10


@pytest.mark.parametrize("seed", range(3))
def test_a_running_process_agrees_with_a_new_one_after_any_edits(make_settings, seed):
    rng, system = random.Random(seed), Inline(make_settings(limits={"max_items": 20}))
    running, ids = Follower(system.settings, system.store), [f"i{n}" for n in range(60)]
    edits = [{"deleted": True}] * 5 + [{"expires_at": 1_600_000_000}, {"title": "Back", "tags": ["t"]}]
    # Few enough with events that no process has to drop an item that exists.
    for step in range(300):
        system.send_items([{"item_id": rng.choice(ids), **rng.choice(edits)}])
        if step % 20 == 0:
            system.send([event(f"u{step}", rng.choice(ids[:3]), at=step)])
        if rng.random() < 0.7:
            running.sync()
        if step % 60 == 59:
            assert opinion(running, ids) == opinion(Follower(system.settings, system.store), ids)
    assert len(running.engine.catalogue.entries) == 20


def test_an_item_that_is_deleted_and_purged_at_once_leaves_the_cached_lists(make_settings):
    system = Inline(make_settings(limits={"max_items": 10}))
    system.send_items([{"item_id": f"i{n}"} for n in range(10)])
    system.send([event("ann", "i0")])
    system.rank_until(lambda: (cached := system.cached("similar:i0")) and "i9" in cached.items)
    system.send_items([{"item_id": "i9", "deleted": True}])
    system.send_items([{"item_id": "next"}])
    system.rank_until(lambda: all("i9" not in system.cached(key).items for key in ("similar:i0", "user:ann")))
    assert not any(entry.deleted for entry in system.ranker.follower.engine.catalogue.entries.values())
