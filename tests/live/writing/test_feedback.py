from zlib import crc32

from hypothesis import given
from hypothesis import settings as runs
from hypothesis import strategies as st

from stream_rec.live.health.experiments import results
from stream_rec.live.health.prometheus import exposition
from stream_rec.live.health.status import Status
from stream_rec.live.writing.attribution import checksums, places
from stream_rec.roles.train.expiry import expire
from stream_rec.schema.list_ids import SHARED, TRACKED, make_list_id, relisted
from tests.support.inline import Inline, event, taste_groups

VARIANTS = ["a", "ab", "a-much-longer-name", SHARED]
FEEDS = ["a", "home", "home-2"]
quick = runs(max_examples=150, deadline=None, derandomize=True, database=None)


@quick
@given(st.lists(st.text(), max_size=8))
def test_checksums_are_those_of_zlib(texts):
    assert checksums(texts).tolist() == [crc32(text.encode()) for text in texts]


@quick
@given(
    st.lists(st.text(min_size=1), min_size=1, max_size=30, unique_by=lambda t: crc32(t.encode()) & 0xFFFF),
    st.sampled_from(VARIANTS),
    st.sampled_from(["", "hom", "home.a", *FEEDS]),
    st.integers(0, 1000),
    st.text() | st.text("ab.-_AZ=é"),
)
def test_a_list_id_gives_back_its_variant_feed_and_positions_beside_any_junk(
    items, variant, feed, offset, junk
):
    list_id = make_list_id(variant, items, offset, feed)
    list_ids = [junk, *[list_id] * len(items), junk]
    variants, positions, feeds = places(list_ids, ["x", *items, "x"], VARIANTS, FEEDS).tolist()
    assert feeds[1:-1] == [FEEDS.index(feed) if feed in FEEDS else -1] * len(items)
    assert relisted(list_id, ["y"]).split(".", 2)[::2] == list_id.split(".", 2)[::2]
    assert variants[1:-1] == [VARIANTS.index(variant)] * len(items)
    assert positions[1:-1] == [offset + at + 1 if at < TRACKED else 0 for at in range(len(items))]
    named, dot, _ = junk.partition(".")
    assert variants[0] == variants[-1] == (VARIANTS.index(named) if dot and named in VARIANTS else -1)


def test_responses_count_once_by_variant_and_position(make_settings):
    system = Inline(make_settings(experiment={"variants": {"old": {}, "new": {}}}))
    old, new = make_list_id("old", ["x", "y"]), make_list_id("new", ["y", "x"])
    events = [
        *(event("ann", item, "impression", list_id=old) for item in "xy"),
        *(event("bob", item, "impression", list_id=new) for item in "yx"),
        # One viewing, reported four times: one click and one completion.
        event("ann", "y", "click", at=1, list_id=old),
        *(
            event("ann", "y", "watch", at=100 * share, watch_ratio=share, list_id=old)
            for share in (0.5, 0.9, 1)
        ),
        event("bob", "y", "skip", at=1, list_id=new),
        event("bob", "not listed", "click", at=2, list_id=new),
        event("bob", "x", "click", at=3, list_id="someone else's id"),
        event("cat", "x", "click"),
    ]
    chunk = system.send(events)
    system.ingestor.apply([chunk])
    system.send(events)

    def by_position(variant):
        cells = results(system.settings, system.store)["variants"][variant]["positions"]
        return {c["position"]: (c["impressions"], c["clicks"], c["completions"], c["skips"]) for c in cells}

    assert by_position("old") == {1: (1, 0, 0, 0), 2: (1, 1, 1, 0)}
    assert by_position("new") == {1: (1, 0, 0, 1), 2: (1, 0, 0, 0), None: (0, 1, 0, 0)}
    summary = results(system.settings, system.store)["variants"]["old"]
    assert [summary[rate]["value"] for rate in ("ctr", "completion_rate", "skip_rate")] == [0.5, 1, 0]


def test_totals_are_the_same_while_packed_and_once_added_up(settings):
    system, list_id = Inline(settings), make_list_id("default", "xy")
    key = system.store.shards.keys[system.store.shards.of("ann")].feedback("experiment")
    for sent in range(1, 41):
        system.send([event("ann", item, "impression", at=sent, list_id=list_id) for item in "xy"])
        assert results(settings, system.store)["variants"]["default"]["impressions"] == 2 * sent
    assert system.store.connection.call("HLEN", key) == 3 + 8  # two positions, a group, and the last commits
    assert system.store.connection.call("PTTL", key) > 0


def test_each_feed_has_its_own_totals_and_a_deleted_one_leaves_no_field(make_settings):
    settings = make_settings(experiment={"variants": {"old": {}, "new": {}}}, feeds={"home": {}, "row": {}})
    system, events = Inline(settings), []
    shown = [("old", "home", 1), ("new", "home", 2), ("new", "row", 0), ("new", "", 1), ("new", "made-up", 4)]
    for number, (variant, feed, clicks) in enumerate(shown):
        list_id = make_list_id(variant, "wxyz", feed=feed)
        events += [event(f"u{number}", item, "impression", list_id=list_id) for item in "wxyz"]
        events += [event(f"u{number}", item, "click", at=1, list_id=list_id) for item in "wxyz"[:clicks]]
    system.send(events)

    status = Status(settings, system.store)
    feeds = status.read()["feeds"]
    assert {name: (one["impressions"], one["ctr"]) for name, one in feeds.items()} == {
        "home": (8, 0.375),
        "row": (4, 0),
    }
    assert {name: one["ctr"] for name, one in feeds["home"]["variants"].items()} == {"old": 0.25, "new": 0.5}
    line = 'feed_responses_total{experiment="experiment",feed="home",measure="clicks",variant="new"} 2.0'
    assert line in exposition(None, status).decode()
    before = results(settings, system.store)
    assert before["feeds"]["home"]["variants"]["new"]["against_control"]["ctr"]["lift"] == 1
    assert (before["variants"]["new"]["impressions"], before["variants"]["new"]["clicks"]) == (16, 7)

    later = settings.model_copy(update={"feeds": {"row": settings.feeds["row"]}})
    expire(later, system.store)
    assert results(later, system.store) == before | {"feeds": {"row": before["feeds"]["row"]}}
    fields = " ".join(name for shard in system.store.feedback("experiment") for name in shard)
    assert "row" in fields and "home" not in fields and "made-up" not in fields


def test_live_accuracy_checks_first_positive_events_against_the_lists_cached_before_them(settings):
    system = Inline(settings)
    system.send(taste_groups())
    system.rank()
    trending = system.rank_until(lambda: system.cached("trending")).items
    first, second = system.cached("user:a0").items, system.cached("user:a1").items
    picks = [("a0", first[9]), ("a1", second[10]), ("newcomer", trending[0])]
    system.ingestor = system.new_ingestor()  # with its whole allowance of samples
    before = system.store.counters()
    system.send(
        [event(user, item, at=20_000) for user, item in picks]
        + [event("a0", first[9], "like", at=20_001), event("a0", first[0], "skip", at=20_002)]
    )
    growth = system.store.counters() - before
    assert (growth["live_samples"], growth["live_hits"]) == (3, 2)
    assert growth["live_trending_hits"] == sum(item in trending[:10] for _, item in picks)
