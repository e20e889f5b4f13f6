from stream_rec.kafka.dead_letters import Letter, resend
from stream_rec.live.catalogue import read_items
from stream_rec.live.users.export import export_user
from stream_rec.settings.shared import with_shared
from tests.support.inline import T0, Inline, event

SOURCES = {
    "tracks": {"preset": "segment"},
    "products": {"preset": "debezium"},
    "members": {"preset": "debezium", "into": "users"},
}


def call(kind, at, user=None, **more):
    return {"type": kind, "userId": user, "anonymousId": "a", "messageId": at, "timestamp": T0 + at, **more}


def test_sources_of_all_kinds_in_one_batch_count_once_when_it_is_read_again(make_settings):
    system = Inline(make_settings(sources=SOURCES, privacy={"pseudonym_key": "k" * 32}))
    order = {"products": [{"product_id": 1}, {"product_id": 2}, {}, {}]}
    tracks = [
        call("track", 1, event="Product Viewed", properties={"product_id": 1}),
        call("page", 2),
        call("identify", 3, "ann"),
        call("track", 4, "ann", event="Order Completed", properties=order),
    ]
    many = {f"a{n}": 1 for n in range(500)}
    members = [
        {"op": "c", "after": {"id": "ann", "country": "FR"}},
        {"op": "u", "after": {"id": "ann"} | many},
    ]
    chunks = [
        system.chunk(tracks, "tracks"),
        system.chunk([event("bo", 1), b"?"]),
        system.chunk(
            [{"op": "c", "after": {"id": 1, "name": "Mug", "price": 4}}, {"op": "m", "after": None}],
            "products",
        ),
        system.chunk(members, "members"),
        system.chunk(tracks[3:], "tracks", partition=1),
    ]
    system.ingestor.apply(chunks)
    letters = [(letter.topic, letter.offset, letter.code) for letter in system.letters]
    assert sorted(letters) == sorted(
        [
            ("members", 1, "too_large"),
            (system.settings.topics.events, 1, "malformed"),
            ("tracks", 0, "invalid"),
            ("tracks", 3, "invalid"),
        ]
    )
    system.ingestor.apply(chunks)
    counters = system.store.counters()
    assert (*system.totals(), counters["ignored"], counters["items_ignored"]) == (4, 2, 5, 2, 1)
    assert read_items(system.store, ["1"])[0].attributes == {"price": 4}

    def exported():
        return export_user(system.settings, system.store, "ann", str) or {"events": []}

    ann = exported()
    assert ([one["event"] for one in ann["events"]], ann["attributes"]) == (
        ["view", "purchase", "purchase"],
        {"country": "FR"},
    )

    system.send([{"op": "d", "before": {"id": "ann"}}], "members")
    assert not exported()["events"]


def test_letters_of_a_source_are_resent_to_our_own_topics(make_settings):
    system = Inline(make_settings(sources=SOURCES))
    saved = call(
        "track", 1, "ann", event="Saved", properties={"products": [{"product_id": 1}, {"product_id": 2}]}
    )
    system.send([saved, b"?"], "tracks")
    system.send([{"op": "c", "after": {"code": 7, "name": "Mug"}}], "products")
    mended = {
        "tracks": {"preset": "segment", "names": {"Saved": "bookmark"}},
        "products": {"preset": "debezium", "fields": {"item_id": "code"}},
    }
    settings = with_shared(system.settings, {"sources": mended})

    class Publisher:
        def publish(self, topic, records, wait):
            assert topic in (settings.topics.events, settings.topics.items)
            return len(system.send([value for _, value, _ in records], topic).values)

    letters = [
        Letter(at=0, timestamp=one.time, **{k: v for k, v in vars(one).items() if k != "time"})
        for one in system.letters
    ]
    assert resend(settings, Publisher(), letters) == 3
    assert (system.store.counters()["applied:bookmark"], read_items(system.store, ["7"])[0].title) == (
        2,
        "Mug",
    )
