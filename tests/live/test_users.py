import inspect
import itertools
import sys
import time
from dataclasses import replace

import pytest

from stream_rec.ids import pseudonym
from stream_rec.live.history import StoredProfiles
from stream_rec.live.lists import ListWriter
from stream_rec.live.users.changes import Users
from stream_rec.live.users.export import export_user
from stream_rec.roles.train.expiry import expire
from stream_rec.schema.changes import Erase, Merge, SetAttributes, SetInterests
from stream_rec.schema.items import Interests
from stream_rec.signals.records import MAX_RECORDS
from tests.support.counts import assert_same_counts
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
    pages = StoredProfiles(system.settings, system.store).named_sample()
    assert sorted(user for users, _ in pages for user in users) == ["ann", "bob"]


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


def take_turns(system):
    """Ana, bo and ana again use one device, and each logs in. Returns the records of the users topic."""
    records = []
    for turn, user in enumerate(["ana", "bo", "ana"]):
        system.send([event("device", f"{user}-{turn}", at=100 * turn)])
        changes = [SetInterests("device", T0 + 100 * turn + 1, Interests((f"{user}'s taste",)))]
        changes += [Merge(user, T0 + 100 * turn + 50, "device")]
        records += [system.users.apply(change).change.record()[1] for change in changes]
    system.send([event("device", "nobody's yet", at=1000)])
    return records


def test_each_export_holds_that_persons_data_alone(system):
    take_turns(system)
    system.rank()
    name_of = system.ranker.follower.engine.name_of
    ana, bo, device = (
        export_user(system.settings, system.store, u, name_of) for u in ("ana", "bo", "device")
    )
    assert [one["item_id"] for one in ana["events"]] == ["ana-0", "ana-2"]
    assert (ana["merged"][0]["stored_as"], ana["merged"][0]["events"]) == ("device", ana["events"])
    assert (ana["interests"]["tags"], bo["interests"]["tags"]) == (("ana's taste",), ("bo's taste",))
    for held, others in ((ana, ["bo"]), (bo, ["ana", "nobody"]), (device, ["ana", "'bo", "bo-"])):
        assert not any(other in repr(held | {"list": None}) for other in others)


@pytest.mark.parametrize("changes_first", [False, True])
@pytest.mark.parametrize("erased", [None, "ana", "bo"])
def test_a_rebuild_keeps_the_history_of_all_who_share_a_device(system, make_settings, erased, changes_first):
    records = take_turns(system)
    if erased:
        records.append(system.users.apply(Erase(erased, T0 + 2000)).change.record()[1])
    rebuilt = Inline(make_settings())
    events = [event("device", item, at=at) for item, at in [("ana-0", 0), ("bo-1", 100), ("ana-2", 200)]]
    steps = [
        ([*events, event("device", "nobody's yet", at=1000)], None),
        (records, rebuilt.settings.topics.users),
    ]
    for step in reversed(steps) if changes_first else steps:
        rebuilt.send(*step)
    expected = {"ana": ["ana-0", "ana-2"], "bo": ["bo-1"]} | ({erased: None} if erased else {})
    for one in (system, rebuilt):
        assert {user: items_of(one, user) for user in ("ana", "bo")} == expected
    assert system.profiles() == rebuilt.profiles()


def test_a_log_in_that_is_heard_of_late_gets_its_events(system):
    system.send([event("device", "first"), event("device", "second", at=20)])
    system.users.apply(Merge("bo", T0 + 30, "device"))
    system.users.apply(Merge("ana", T0 + 10, "device"))
    assert (items_of(system, "ana"), items_of(system, "bo")) == (["first"], ["second"])


def test_a_log_in_that_is_heard_of_late_gets_what_was_stated_before_it(system):
    for change in [
        SetAttributes("device", T0 + 5, {"city": "Oslo"}),
        SetInterests("device", T0 + 6, Interests(("drama",))),
        SetAttributes("bo", T0 + 7, {"plan": "free"}),
        SetAttributes("device", T0 + 20, {"age": 50}),
        Merge("bo", T0 + 30, "device"),
        Merge("ana", T0 + 10, "device"),
    ]:
        system.users.apply(change)
    ana, bo = (system.users.read(user)[1] for user in ("ana", "bo"))
    assert (ana.attributes, ana.interests) == ({"city": "Oslo"}, Interests(("drama",)))
    assert (bo.attributes, bo.interests) == ({"plan": "free", "age": 50}, None)


def test_a_rebuild_that_reads_a_long_history_first_keeps_earlier_statements_and_log_ins(system):
    system.send([event("ana", f"i{n}", at=600 * n + 100) for n in range(MAX_RECORDS + 50)])
    system.users.apply(SetAttributes("ana", T0, {"city": "Oslo"}))
    system.users.apply(Merge("ana", T0 + 1, "device"))
    profile, account = system.users.read("ana")
    assert profile.headers["horizon"][0] > (T0 + 1) * 1000
    assert (account.attributes, account.aliases) == ({"city": "Oslo"}, ("device",))


def test_merging_back_is_ignored(system):
    system.send([event("device", "a")])
    for at, (user, anonymous) in enumerate([("ana", "device"), ("device", "ana"), ("ana", "ana")], 1):
        system.users.apply(Merge(user, T0 + at, anonymous))
    assert (items_of(system, "ana"), items_of(system, "device")) == (["a"], [])


@pytest.mark.parametrize("record_ahead", [0, 120], ids=["events ahead", "Kafka's records too"])
def test_a_device_with_a_fast_clock_is_merged_and_erased_whole(system, make_settings, record_ahead):
    def send(to, events):
        chunk = to.chunk(events)
        to.ingestor.apply([replace(chunk, times=[time.time() + record_ahead] * len(events))])

    events = [event("device", n, at=time.time() - T0 + 120 + n) for n in range(10)]
    send(system, events)
    applied = [system.users.apply(Merge("ana", system.users.now_for("device"), "device"))]
    assert items_of(system, "ana") == [str(n) for n in range(10)]
    applied.append(system.users.apply(Erase("ana", system.users.now_for("ana"))))
    time.sleep(0.002)
    send(system, [*events, *(one | {"user_id": "ana"} for one in events)])
    assert system.profiles() == {}
    send(system, [event("ana", "new", at=time.time() - T0)])
    assert items_of(system, "ana") == ["new"]

    for events_first in (False, True):
        rebuilt = Inline(make_settings())
        send(rebuilt, events * events_first)
        rebuilt.send([one.change.record()[1] for one in applied], rebuilt.settings.topics.users)
        send(rebuilt, events)
        assert rebuilt.profiles() == {}


def test_erasure_and_expiry_take_the_users_share_out_of_the_counts(system, make_settings):
    others = Inline(make_settings())
    others.send([one for one in taste_groups() if one["user_id"] not in ("a1", "a2")])
    system.send([one for one in taste_groups() if one["user_id"] == "a2"])
    idle_since = time.time()
    system.send([one for one in taste_groups() if one["user_id"] != "a2"])
    assert system.users.apply(Erase("a1", time.time())).removed == 8
    privacy = system.settings.privacy.model_copy(update={"idle_days": (time.time() - idle_since) / 86400})
    assert expire(system.settings.model_copy(update={"privacy": privacy}), system.store) == 1
    assert_same_counts(system, others, T0 + 20_000)


def test_attributes_take_the_latest_statement_in_any_order_and_go_with_the_user(make_settings):
    changes = [
        SetAttributes("ana", T0 + 1, {"country": "se", "kids": True}),
        SetAttributes("ana", T0 + 2, {"kids": None, "plan": "family"}),
    ]
    for ordered in (changes, changes[::-1]):
        system = Inline(make_settings())
        system.send([change.record()[1] for change in ordered], system.settings.topics.users)
        users = Users(system.settings, system.store)
        assert users.read("ana")[1].attributes == {"country": "se", "plan": "family"}
    for change in (Erase("ana", T0 + 3), *changes):
        users.apply(change)
    assert mentions(system, "family") == []


def test_an_erasure_that_format_1_published_under_a_pseudonym_still_applies(make_settings):
    system = Inline(make_settings(privacy={"pseudonym_key": "pepper"}))
    system.send([event("ana", "a"), event("bo", "a")])
    old = [{"op": "erase", "user": user, "at": T0 + 1} for user in (pseudonym("ana", "pepper"), "bo")]
    system.send(old, system.settings.topics.users)
    assert system.profiles() == {}


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
@pytest.mark.parametrize("events_first", [False, True])
def test_an_erased_users_events_reach_nobody_who_logs_in_after_them(system, order, events_first):
    """A source's merges are in its events topic, so a rebuild reads them in any order with the erasure."""
    changes = [Merge("ana", T0 + 10, "device"), Merge("bo", T0 + 20, "device"), Erase("ana", T0 + 30)]
    events = [event("device", "ana's", at=5), event("device", "bo's", at=15)]
    system.send(events * events_first)
    for number in order:
        system.users.apply(changes[number])
    system.send(events)
    assert (items_of(system, "ana"), items_of(system, "bo")) == (None, ["bo's"])


def test_an_erasure_follows_merges_of_merges_to_any_depth(system):
    system.send([event("secret-0", "a")])
    for number in range(60):
        system.users.apply(Merge(f"secret-{number + 1}", T0 + 1 + number, f"secret-{number}"))
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 50)  # so that a short chain stands for a long one
    try:
        assert system.users.apply(Erase("secret-60", time.time())).removed == 1
    finally:
        sys.setrecursionlimit(limit)
    system.rank()
    assert mentions(system, "secret-") == []


def test_ids_that_were_merged_into_each_other_in_turn_are_erased(system):
    system.users.apply(Merge("secret-a", T0 + 1, "secret-b"))
    keys = system.store.shards.keys[system.store.shards.of("secret-b")]
    system.store.connection.run([("HDEL", key, "secret-b") for key in (keys.entries, keys.accounts)])  # idle
    system.send([event("secret-a", "a")])
    system.users.apply(Merge("secret-b", T0 + 2, "secret-a"))
    assert system.users.apply(Erase("secret-b", time.time())).removed == 1
    system.rank()
    assert mentions(system, "secret-") == []


def test_a_merge_is_no_erasure_to_other_writers_and_readers(system):
    """An erasure fails the shard's commits that are on their way, and drops every classic model."""
    system.send([event("device", "a")])
    system.users.apply(Merge("ana", T0 + 1, "device"))
    assert items_of(system, "ana") == ["a"]
    assert not any(view.erasures for view in system.store.views([]))
