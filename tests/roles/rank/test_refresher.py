import json
import random
import time

import pytest

from stream_rec.live.follower import Follower
from stream_rec.live.lists import ListWriter
from stream_rec.live.users.changes import Users
from stream_rec.live.writing.backfill import backfill
from stream_rec.roles.rank.refresher import Refresher
from stream_rec.roles.rank.worker import RankWorker
from stream_rec.roles.train.fitting import train_now
from stream_rec.schema.changes import Erase, SetAttributes
from stream_rec.schema.events import EventParser
from stream_rec.store import queue
from tests.support.inline import T0, Inline, event, taste_groups

USERS = [f"{group}{n}" for group in "ab" for n in range(40)]
DAY = 86400


@pytest.fixture
def start(make_settings):
    """A system in which everyone has a list, and any list that is older than a change is outdated."""

    def start(events=None, shards=2, ranking=None, **lists):
        settings = make_settings(
            ranking=ranking or {}, lists={"max_age_seconds": 1e-3} | lists, redis_options={"shards": shards}
        )
        system = Inline(settings)
        system.send(taste_groups() if events is None else events)
        system.rank()
        return system

    return start


def refresher_of(system, follower=None):
    """As a worker that has just started has it, with the counts of what it does."""
    follower = follower or Follower(system.settings, system.store)
    writer = ListWriter(system.settings, system.store, follower)
    return Refresher(system.settings, system.store, follower, writer), writer.counts


def break_news(system, item="news", at=20_000):
    time.sleep(0.003)  # lists are dated to the millisecond
    system.send([event(f"fan{n}", item, at=at + n) for n in range(20)])


def have(system, item, users=USERS):
    keys = [system.store.keys.users.of(user) for user in users]
    return [bool(cached and item in cached.items) for cached in system.store.lists.read(keys)]


def test_a_new_trend_reaches_the_lists_of_users_who_are_away(start):
    system = start(size=500)
    break_news(system)
    system.rank_until(lambda: all(have(system, "news")))


def test_a_worker_that_starts_later_takes_over_imported_users_and_a_new_model(start):
    system = start([], max_age_seconds=3600)
    values = [json.dumps(one).encode() for one in taste_groups()]
    batch, _ = EventParser(system.settings).parse_records(values, [time.time()] * len(values))
    backfill(system.settings, system.store, batch)
    system.rank()
    system.ranker.close()
    train_now(system.settings, system.store)
    system.ranker = RankWorker(system.settings, system.store)
    system.rank_until(lambda: all(system.cached(f"user:{user}").model == 1 for user in USERS))


def test_nothing_is_ranked_while_nothing_changes_even_after_a_restart(start):
    system = start()
    time.sleep(0.003)
    refresher, counts = refresher_of(system)
    for _ in system.store.shards.keys:
        assert not refresher.rest()
        refresher.step()
    assert not counts["refreshed"]
    assert refresher.rest()


@pytest.mark.parametrize("lists", [{"max_age_seconds": 3600}, {"refresh_cores": 0}])
def test_young_lists_stay_and_so_do_all_with_no_budget(start, lists):
    system = start(size=500, **lists)
    break_news(system)
    for _ in range(50):
        system.ranker.turn(set())
    assert not any(have(system, "news"))


def test_workers_share_the_users_and_rank_none_twice(start):
    system = start(size=500, refresh_cores=1000)
    break_news(system)
    system.store.connection.run([("DEL", keys.changed) for keys in system.store.shards.keys])
    time.sleep(0.003)
    workers = [refresher_of(system) for _ in range(2)]
    for _ in range(40):
        for refresher, _ in workers:
            refresher.step()
    assert all(have(system, "news"))
    shares = [counts["refreshed"] for _, counts in workers]
    assert sum(shares) == len(USERS) and min(shares) > 0


def test_workers_share_one_budget(start):
    cores = 1e-4
    system = start(refresh_cores=cores)
    system.store.connection.call("DEL", system.store.keys.refresh_debt)
    break_news(system)
    workers, began = [refresher_of(system) for _ in range(3)], time.monotonic()
    for refresher, _ in workers:
        refresher.step()
    spent = [counts["refresh_micros"] / 1e6 for _, counts in workers]
    assert min(spent) > 0
    assert workers[-1][0].rest() == pytest.approx(sum(spent) / cores, abs=time.monotonic() - began + 1.1)


def test_a_user_who_has_acted_goes_before_the_refresh(start):
    system = start(size=500, refresh_cores=1000)
    break_news(system)
    for n in range(10):
        system.send([event("busy", f"a{n}", at=21_000 + n)])
        system.ranker.turn(set())
        assert f"a{n}" not in system.cached("user:busy").items
    assert not any(have(system, "news"))


def test_lists_of_regular_users_are_ranked_more_often_than_those_of_users_long_away(start):
    rng = random.Random(0)
    events = [event(f"away{n}", f"i{rng.randrange(20)}", at=n) for n in range(300)]
    events += [event(f"here{n % 300}", f"i{rng.randrange(20)}", at=20 * DAY + n) for n in range(2400)]
    system = start(events, shards=1)
    refresher, _ = refresher_of(system, system.ranker.follower)
    stamps, times = {}, {"away": 0, "here": 0}
    users = [f"{kind}{n}" for kind in times for n in range(300)]
    for step in range(200):
        system.send([event("busy", "i0", at=21 * DAY + step)])
        system.ranker.follower.sync()
        refresher.step()
        found = system.store.lists.read([system.store.keys.users.of(user) for user in users])
        for user, cached in zip(users, found, strict=True):
            times[user[:4]] += stamps.get(user, cached.v) != cached.v
            stamps[user] = cached.v
    assert times["here"] > 3 * times["away"] > 0


def test_the_refresh_keeps_a_list_past_its_lifetime_only_where_the_fallback_could_break_a_filter(start):
    system = start(ttl_days=1 / DAY, refresh_cores=1000, ranking={"filter": "NOT (user.kids AND scary)"})
    system.send([SetAttributes("a2", time.time(), {"kids": True}).record()[1]], system.settings.topics.users)
    system.send([event("a1", "b1", at=19_000)])
    steps = iter(range(10**6))

    def is_gone():
        system.send([event("busy", "a0", at=20_000 + next(steps))])
        system.rank()
        system.ranker.turn(None)
        return "'a1'" not in repr([value for key, value in system.dump().items() if key.endswith(":ranked")])

    system.rank_until(is_gone)
    assert system.cached("user:a1") is None
    assert system.store.shards.user("a1")[0]
    assert "'a2'" in repr([value for key, value in system.dump().items() if key.endswith(":ranked")])


def test_a_user_who_is_erased_during_a_refresh_is_not_put_back(start):
    system = start([*taste_groups(), event("secret", "a1")], shards=1)
    claims = system.store.queue.claim_oldest(0, range(8), time.time() + 60, 100)
    assert "secret" in claims[0].users
    Users(system.settings, system.store).apply(Erase("secret", T0 + 1))
    ListWriter(system.settings, system.store, system.ranker.follower).write(claims)
    system.rank()
    assert not [key for key, value in system.dump().items() if "secret" in key + value]
    assert system.store.connection.call("ZCARD", system.store.shards.keys[0].ranked) == len(USERS)


def test_users_whom_a_dead_worker_took_come_back_into_the_refresh(start, monkeypatch):
    system = start(shards=1)
    ranked = system.store.shards.keys[0].ranked
    with monkeypatch.context() as patch:
        patch.setattr(queue, "CLAIM_SECONDS", -1)
        system.store.queue.claim_oldest(0, range(8), time.time() + 60, 100)
    assert system.store.connection.call("ZCARD", ranked) == 0
    system.rank_until(lambda: system.store.connection.call("ZCARD", ranked) == len(USERS))
