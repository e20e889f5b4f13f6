import json
import random
import time

import pytest

from stream_rec.engine.query import Query
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.follower import Follower
from stream_rec.live.lists import ListWriter
from stream_rec.roles.rank.worker import RankWorker
from stream_rec.store import queue
from tests.support.inline import Inline, event, taste_groups


@pytest.fixture
def system(settings):
    system = Inline(settings)
    system.send(taste_groups())
    system.rank()
    return system


def group_of(items):
    [group] = {item[0] for item in items}
    return group


def test_taste_groups_get_their_own_lists_and_a_switch_is_followed(system):
    assert (group_of(system.cached("user:a0").items[:10]), group_of(system.cached("user:b0").items[:10])) == (
        "a",
        "b",
    )
    seen = {one["item_id"] for one in taste_groups() if one["user_id"] == "a0"}
    assert seen.isdisjoint(system.cached("user:a0").items)
    system.send([event("a0", f"b{n}", "watch", 20_000 + n, watch_ratio=1) for n in range(3)])
    system.rank()
    assert group_of(system.cached("user:a0").items[:5]) == "b"


def test_one_event_gives_a_new_user_a_personal_list(system):
    system.send([event("new", "b3", at=20_000)])
    system.rank()
    cached = system.cached("user:new")
    assert (cached.source, len(cached.items), group_of(cached.items[:10])) == ("personal", 50, "b")
    assert cached.scores == sorted(cached.scores, reverse=True)
    assert len(system.store.connection.call("GET", system.store.keys.users.of("new"))) < 1000


def test_trending_and_similar_lists_are_kept(system):
    assert len(system.rank_until(lambda: system.cached("trending")).items) == 50
    similar = system.rank_until(lambda: system.cached("similar:a1"))
    assert group_of(similar.items[:10]) == "a"
    assert "a1" not in similar.items


def test_lists_can_be_json(make_settings):
    system = Inline(make_settings(lists={"format": "json"}))
    system.send([event("u", "a"), event("v", "a"), event("v", "b", at=1)])
    system.rank()
    value = json.loads(system.store.connection.call("GET", system.store.keys.users.of("u")))
    assert (value["items"], value["scores"], value["at"]) == (["b"], [1], pytest.approx(time.time(), abs=60))


def test_a_list_from_older_state_never_replaces_a_newer_one(system):
    writer = ListWriter(system.settings, system.store, Follower(system.settings, system.store))
    slow = system.store.queue.claim_users(["a0"])
    best = system.cached("user:a0").items[0]
    system.send([event("a0", best, at=20_000)])
    writer.rewrite(["a0"])
    writer.write(slow)
    assert best not in system.cached("user:a0").items


def test_users_claimed_by_a_worker_that_died_are_ranked_by_another(system, monkeypatch):
    system.send([event("new", "a1", at=20_000)])
    with monkeypatch.context() as patch:
        patch.setattr(queue, "CLAIM_SECONDS", 0)
        [claim] = system.store.queue.claim(range(16), 10)
    assert claim.users == ["new"]
    assert system.rank_until(lambda: system.cached("user:new")).source == "personal"


def test_hidden_expired_and_deleted_items_leave_every_cached_value(system):
    system.rank_until(lambda: system.cached("similar:a1") and system.cached("trending"))
    system.ranker.close()
    system.ranker = RankWorker(system.settings, system.store)  # one that has ranked none of these users
    gone = system.cached("user:a0").items[:3]
    changes = [{"hidden": True}, {"deleted": True}, {"expires_at": time.time() + 0.5}]
    system.send_items([{"item_id": item} | change for item, change in zip(gone, changes, strict=True)])
    keys = [key for page in system.store.lists.scan() for key in page] + [system.store.keys.trending]
    system.rank_until(
        lambda: all(set(gone).isdisjoint(cached.items) for cached in system.store.lists.read(keys))
    )
    system.rank()
    assert len(system.cached("user:a0").items) == 50


def test_a_hidden_item_is_taken_out_after_new_events_and_before_lists_are_ranked_again(system):
    users = [f"visitor{n}" for n in range(3000)]
    system.send([event(user, "a0", at=20_000) for user in users])
    system.rank()
    keys, worker = [system.store.keys.users.of(user) for user in users], system.ranker
    item = system.cached("user:visitor0").items[0]
    system.send_items([{"item_id": item, "hidden": True}])
    system.rank_until(lambda: worker._curator.is_pressed)
    system.send([event("latest", "b0", at=20_001)])
    while worker._curator.is_pressed:
        worker.turn(set())
    lists = system.store.lists.read(keys)
    assert {(len(cached.items), len(cached.scores), item in cached.items) for cached in lists} == {
        (49, 49, False)
    }
    assert len(system.cached("user:latest").items) == 50
    system.rank()
    assert {len(cached.items) for cached in system.store.lists.read(keys)} == {50}


def test_a_follower_that_missed_trimmed_deltas_reloads_and_agrees(system):
    asleep, awake = (Follower(system.settings, system.store) for _ in range(2))
    rng = random.Random(1)
    system.send([event(f"c{n % 30}", f"c{rng.randrange(9)}", at=20_000 + n) for n in range(200)])
    awake.sync()  # before the trim, so it folds every delta and owes nothing to the checkpoint
    checkpoints = Checkpoints(system.settings, system.store)
    checkpoints.write()
    checkpoints.trim()
    assert not any(view.journal_bytes for view in system.store.views([]))
    asleep.sync()

    def scores(engine):
        lists = {item: engine.similar(item, Query(100), 0) for item in ("a0", "b0", "c0")}
        lists["trending"] = engine.trending(Query(100), 0)
        return {
            (name, item): score
            for name, listing in lists.items()
            for item, score in zip(listing.items, listing.scores, strict=True)
        }

    assert set(asleep.engine.similar("c0", Query(8), 0).items) == {f"c{n}" for n in range(1, 9)}
    assert scores(asleep.engine) == pytest.approx(scores(awake.engine), rel=1e-4)


def test_a_follower_notices_that_redis_was_emptied(system):
    for key in system.dump():
        system.store.connection.call("DEL", key)
    system.ranker.follower.sync()
    assert system.ranker.follower.engine.trending(Query(), 0).items == []


def test_items_that_are_shown_again_return_to_the_cached_lists(system):
    keys = ["user:a0", "user:b0", "similar:a1", "similar:b1"]
    system.rank_until(lambda: all(map(system.cached, keys)))
    before = [set(system.cached(key).items[:10]) for key in keys]
    items = [f"{group}{n}" for group in "ab" for n in range(10, 30)]
    for hidden in (True, False):
        system.send_items([{"item_id": item, "hidden": hidden} for item in items])
        system.rank_until(
            lambda gone=hidden: all(set(items).isdisjoint(system.cached(key).items) == gone for key in keys)
        )
        system.rank()
    system.rank_until(lambda: all(len(system.cached(key).items) == 50 for key in keys))
    assert all(top <= set(system.cached(key).items[:20]) for key, top in zip(keys, before, strict=True))
