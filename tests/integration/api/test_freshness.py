"""When the cache answers and when it must not."""

import time
from concurrent.futures import ThreadPoolExecutor

from stream_rec import Client
from stream_rec.live.writing.backfill import backfill
from stream_rec.roles.train.fitting import train_now
from stream_rec.schema.events import EventParser
from tests.support.api import AWKWARD, ids, serving
from tests.support.polling import eventually
from tests.support.world import START, share_of


def import_events(api, events):
    """Change profiles behind the server's back, as ingest does."""
    objects = [{"user_id": u, "item_id": i, "event": "click", "timestamp": t} for u, i, t in events]
    backfill(api.settings, api.store, EventParser(api.settings).parse_objects(objects)[0])


def every_list(api, k):
    return [
        ids(api.recommend("a1", k=k)),
        ids(api.recommend("stranger", k=k)),
        ids(api.recommend(context="a3", k=k)),
        ids(api.recommend("a1", model="user-knn", k=k)),
        ids(api.get("/v1/similar-items", item_id="a3", k=k)),
        ids(api.get("/v1/trending", k=k)),
    ]


def test_an_empty_system_then_awkward_ids_and_tags(start):
    api = start()
    assert every_list(api, 10) == [[]] * 6
    assert ids(api.recommend("a1", model="content-kmeans", explain=True)) == []

    api.describe(*({"item_id": text, "tags": [text]} for text in AWKWARD))
    api.send([(text, text) for text in AWKWARD])
    with Client(api.settings.redis, api.settings.namespace) as client:
        for text in AWKWARD:
            others = set(AWKWARD) - {text}
            assert set(ids(api.recommend(text))) == set(client.recommend(text)) == others
            assert set(ids(api.get("/v1/similar-items", item_id=text))) == others
            assert set(ids(api.get("/v1/trending", exclude=text))) == others
            assert ids(api.get("/v1/trending", tag=text)) == [text]
            assert api.get("/v1/users", user_id=text)["events"][0]["item_id"] == text
    api.send([(9223372036854775807, 7)])
    assert len(api.get("/v1/users", user_id="9223372036854775807")["events"]) == 2


def test_without_a_rank_worker_no_outdated_list_is_served(start):
    api = start(roles=["ingest"]).plant()
    first = api.recommend("a1")
    assert first["cached"]

    import_events(api, [("a1", ids(first)[0], api.time)])
    after = api.recommend("a1")
    assert not after["cached"]
    assert ids(first)[0] not in ids(after)

    assert api.recommend("a2")["cached"]
    import_events(api, [(f"b{n}", "a0", api.time + 120) for n in range(10)])
    eventually(lambda: not api.recommend("a2")["cached"], what="the stream's clock to age the list")

    api.time += 120
    api.send([("a2", "a0")])
    assert api.recommend("a2")["cached"]
    version = train_now(api.settings, api.store)["version"]
    assert not api.recommend("a2")["cached"]
    assert api.get("/v1/model")["version"] == version

    api.send([("a2", "a1")])
    variants = {"other": {"ranking": {"model": "popularity"}}}
    changed = api.settings.model_copy(update={"experiment": type(api.settings.experiment)(variants=variants)})
    with serving(changed, roles=()) as second:
        answer = second.recommend("a2")
        assert (answer["cached"], answer["variant"]) == (False, "other")
        eventually(lambda: ids(api.recommend("a2")) == ids(answer), what="the first server to follow")


def test_a_list_ages_by_the_wall_clock_and_a_batch_keeps_users_apart(start):
    api = start(roles=["ingest"], lists={"max_age_seconds": 1}).plant()
    users = [f"{group}{n}" for n in range(30) for group in "ab"]
    eventually(lambda: not any(api.recommend(user)["cached"] for user in users))
    alone = [ids(api.recommend(user, k=1 + n % 20)) for n, user in enumerate(users)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda n: ids(api.recommend(users[n], k=1 + n % 20)), range(60))) == alone


def test_catalogue_edits_apply_on_the_next_read_of_any_server(start):
    api = start().plant()
    with (
        serving(api.settings, roles=()) as other,
        Client(api.settings.redis, api.settings.namespace) as client,
    ):
        gone = hidden, expired, deleted, expiring = ids(api.recommend("a1"))[:4]
        api.describe({"item_id": hidden, "hidden": True}, {"item_id": expired, "expires_at": time.time() - 1})
        api.call("DELETE", "/v1/items", item_id=deleted)
        for items in (*every_list(other, 10), *every_list(other, 60), client.recommend("a1")):
            assert len(items) >= 10
            assert not set(items) & {hidden, expired, deleted}
        assert ids(other.call("POST", "/v1/rerank", {"user_id": "a1", "items": gone})) == [expiring]

        api.describe({"item_id": expiring, "expires_at": (soon := time.time() + 1)})
        api.send([("a1", "b0"), *((f"fan{n}", deleted) for n in range(20))])
        eventually(lambda: time.time() > soon)
        train_now(api.settings, api.store)
        assert not any(set(items) & set(gone) for items in (*every_list(other, 10), *every_list(other, 60)))
        keys = [api.store.keys.users.of(f"a{n}") for n in range(60)] + [api.store.keys.trending]
        eventually(lambda: not any(set(cached.items) & set(gone) for cached in api.store.lists.read(keys)))

        api.describe(
            {"item_id": hidden, "hidden": False, "tags": ["back"]}, {"item_id": "new", "tags": "back"}
        )
        assert set(ids(other.recommend("a1", tag="back"))) == {hidden, "new"}
        [entry] = other.get("/v1/items", item_id=[hidden, deleted, "unknown"])["items"]
        assert (entry["title"], entry["tags"]) == (f"Film {hidden}", ["back"])


def test_a_heavy_user_pages_to_the_full_depth_past_5000_consumed_items(start):
    api = start(roles=["ingest"])
    clicks = [(f"u{n % 100}", f"i{n % 6100}", START + 30 * n) for n in range(12_200)]
    import_events(api, clicks + [("heavy", f"i{n}", START + 60 * n) for n in range(5000)])
    api.time = START + 400_000
    api.send([("heavy", "i0")])
    seen, cursor = [], None
    while (page := api.recommend("heavy", k=90, cursor=cursor))["items"]:
        seen, cursor = seen + ids(page), page["next_cursor"]
    assert len(seen) == len(set(seen)) == 1000
    assert len(cursor) < 5400
    for items in (seen, ids(api.get("/v1/trending", user_id="heavy", k=1000))):
        assert min(int(item[1:]) for item in items) >= 5000


def test_consumed_items_return_after_their_cool_down(start):
    api = start(ranking={"repeat": {"purchase": 3600}}).plant()
    api.send([("shopper", "a1", "purchase"), ("shopper", "a2", "watch")])
    assert not {"a1", "a2"} & set(ids(api.recommend("shopper", k=60)))
    api.time += 7200
    api.send([(f"later{n}", "a3") for n in range(10)])
    for answer in (api.recommend("shopper", k=60), api.get("/v1/trending", user_id="shopper", k=60)):
        assert {"a1", "a2"} & set(ids(answer)) == {"a1"}
    assert share_of("a", ids(api.recommend("shopper"))) >= 0.9
