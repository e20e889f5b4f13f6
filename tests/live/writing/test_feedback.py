from zlib import crc32

from hypothesis import given
from hypothesis import settings as runs
from hypothesis import strategies as st

from stream_rec.live.health.experiments import results
from stream_rec.live.writing.attribution import checksums, places
from stream_rec.schema.list_ids import SHARED, TRACKED, make_list_id
from tests.support.inline import Inline, event, taste_groups

VARIANTS = ["a", "ab", "a-much-longer-name", SHARED]
quick = runs(max_examples=150, deadline=None, derandomize=True, database=None)


@quick
@given(st.lists(st.text(), max_size=8))
def test_checksums_are_those_of_zlib(texts):
    assert checksums(texts).tolist() == [crc32(text.encode()) for text in texts]


@quick
@given(
    st.lists(st.text(min_size=1), min_size=1, max_size=30, unique_by=lambda t: crc32(t.encode()) & 0xFFFF),
    st.sampled_from(VARIANTS),
    st.integers(0, 1000),
    st.text() | st.text("ab.-_AZ=é"),
)
def test_a_list_id_gives_back_its_variant_and_positions_beside_any_junk(items, variant, offset, junk):
    list_id = make_list_id(variant, items, offset)
    variants, positions = places([junk, *[list_id] * len(items), junk], ["x", *items, "x"], VARIANTS).tolist()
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
