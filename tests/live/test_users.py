import itertools
import time

import pytest

from stream_rec.ids import pseudonym
from stream_rec.live.export import export_user
from stream_rec.live.history import load_history
from stream_rec.live.lists import ListWriter
from stream_rec.live.users import Users
from stream_rec.roles.train.expiry import expire
from stream_rec.schema.changes import Erase, Merge, SetInterests
from stream_rec.schema.items import Interests
from tests.support.inline import T0, Inline, event, taste_groups


@pytest.fixture
def system(settings):
    system = Inline(settings)
    system.users = Users(settings, system.store)
    return system


def items_of(system, user):
    system.ranker.follower.sync()
    held = export_user(system.settings, system.store, user, system.ranker.follower.engine.name_of)
    return held and [one["item_id"] for one in held["events"]]


def mentions(system, text):
    return [key for key, value in system.dump().items() if text in key or text in value]


def test_an_erased_user_is_nowhere_and_old_events_do_not_bring_them_back(system):
    ahead = event("secret-user", "a2", at=time.time() + 3600 - T0)
    old = [event("secret-user", "a1"), ahead, event("secret-guest", "a3")]
    system.send(taste_groups() + old)
    system.users.apply(SetInterests("secret-user", time.time(), Interests(("drama",))))
    system.users.apply(Merge("secret-user", time.time(), "secret-guest"))
    system.rank()
    assert mentions(system, "secret-user") and mentions(system, "secret-guest")
    system.users.apply(Erase("secret-user", time.time()))
    assert system.cached("user:secret-user") is None
    system.send([*old, event("secret-user", "late", at=5)])
    system.rank()
    assert mentions(system, "secret-") == mentions(system, "drama") == []


def test_an_erased_user_can_start_afresh(system):
    system.send([event("u", "old")])
    erasure = Erase("u", time.time())
    system.users.apply(erasure)
    system.send([event("u", "new", at=erasure.at + 1 - T0), event("u", "old")])
    system.send([erasure.record()[1]], system.settings.topics.users)
    assert items_of(system, "u") == ["new"]


def test_a_list_ranked_before_an_erasure_does_not_outlive_it(system):
    system.send(taste_groups())
    writer = ListWriter(system.settings, system.store, system.ranker.follower)
    slow = system.store.queue.claim_users(["a0"])
    system.users.apply(Erase("a0", time.time()))
    system.rank_until(lambda: system.store.queue.backlog()["changed"] == 0)
    writer.write(slow)
    system.rank()
    assert system.cached("user:a0") is None


def test_a_merge_takes_events_up_to_the_log_in_even_late_ones(system):
    system.send([event("guest", "a"), event("ann", "b", at=1)])
    system.users.apply(Merge("ann", T0 + 10, "guest"))
    assert items_of(system, "ann") == ["a", "b"]
    system.send([event("guest", "late", at=5), event("guest", "next person's", at=20), event("guest", "a")])
    system.rank()
    system.users.apply(Merge("bob", T0 + 30, "guest"))
    assert (items_of(system, "ann"), items_of(system, "bob")) == (["a", "b", "late"], ["next person's"])
    assert system.totals() == (4, 1, 0)
    assert sorted(load_history(system.settings, system.store)[1]) == ["ann", "bob"]


def test_a_rebuild_gives_the_same_users_wherever_the_events_fall_among_the_changes(make_settings):
    events = [event("guest", "a"), event("ann", "b", at=1), event("ann", "c", at=40)]
    changes = [
        Merge("ann", T0 + 10, "guest"),
        SetInterests("ann", T0 + 11, Interests(("x",))),
        Erase("ann", T0 + 30),
    ]
    for place, rounds in itertools.product(range(4), (1, 2)):
        system = Inline(make_settings())
        steps = [([change.record()[1]], system.settings.topics.users) for change in changes]
        steps.insert(place, (events, None))
        for step in steps * rounds:
            system.send(*step)
        assert {user: len(records) // 32 for user, records in system.profiles().items()} == {"ann": 1}
        assert Users(system.settings, system.store).read("ann")[1].interests is None


def test_idle_profiles_expire_with_their_lists(make_settings):
    system = Inline(make_settings(privacy={"idle_days": 1 / 86400}))
    system.send([event("idle-user", "a")])
    system.rank_until(
        lambda: (
            system.send([event("busy", "a", at=time.time() - T0)]) and expire(system.settings, system.store)
        )
    )
    system.rank()
    assert list(system.profiles()) == ["busy"]
    assert mentions(system, "idle-user") == []


def test_pseudonyms_keep_ids_out_of_redis(make_settings):
    system = Inline(make_settings(privacy={"pseudonym_key": "pepper"}))
    system.send([*taste_groups(), event("ann@example.org", "a1")])
    system.rank()
    assert mentions(system, "ann@") == mentions(system, "pepper") == []
    assert system.cached(f"user:{pseudonym('ann@example.org', 'pepper')}").source == "personal"
    assert items_of(system, "ann@example.org") == ["a1"]
