import asyncio
import subprocess
import sys
import time

import pytest

from stream_rec import AsyncClient, Client, StreamRecError
from tests.support.inline import Inline, event, taste_groups


def ranked(settings):
    system = Inline(settings)
    system.send([*taste_groups(), event(42, "a1"), event("a {b}*:😀", "b1")])
    system.rank()
    system.rank_until(lambda: system.cached("trending") and system.cached("similar:a1"))
    return system


@pytest.fixture
def system(settings):
    return ranked(settings)


@pytest.fixture
def client(settings):
    with Client(settings.redis, settings.namespace) as client:
        yield client


def test_lists_are_those_in_redis(system, client):
    for found, key in [
        (client.recommend(42), "user:42"),
        (client.recommend("a {b}*:😀"), "user:a {b}*:😀"),
        (client.similar("a1"), "similar:a1"),
        (client.trending(), "trending"),
    ]:
        cached = system.cached(key)
        assert (found, found.scores, found.list_id) == (cached.items[:10], cached.scores[:10], cached.list_id)


def test_an_unknown_user_gets_trending_and_an_empty_system_nothing(settings, client):
    assert client.recommend("nobody") == []
    system = ranked(settings)
    found = client.recommend("nobody", k=3)
    assert (found, found.source) == (system.cached("trending").items[:3], "trending")


def test_the_fallback_leaves_out_what_the_user_has_consumed(system, client):
    first, second, third = system.cached("trending").items[:3]
    system.send([event("unranked", first), event("unranked", second, "impression")])
    assert client.recommend("unranked", k=2) == [second, third]


def test_a_blocked_item_is_gone_from_the_next_read_with_no_worker_running(system, client):
    before = client.recommend("a0", k=50)
    changes = [
        {"hidden": True},
        {"deleted": True},
        {"expires_at": time.time() - 1},
        {"expires_at": time.time() + 600},
    ]
    system.send_items([{"item_id": item} | change for item, change in zip(before, changes, strict=False)])
    after = client.recommend("a0", k=50)
    assert after[:47] == before[3:]
    assert len(set(after)) == len(after) == 50
    assert set(before[:3]).isdisjoint(after + client.trending(50) + client.similar("a1", 50))


def test_the_async_client_agrees(system, client):
    async def read():
        async with AsyncClient(system.settings.redis, system.settings.namespace) as other:
            return await asyncio.gather(other.recommend("a0"), other.recommend("nobody"), other.similar("a1"))

    assert asyncio.run(read()) == [client.recommend("a0"), client.trending(), client.similar("a1")]


def test_a_missing_pseudonym_key_is_an_error_and_not_a_fallback(make_settings):
    settings = ranked(make_settings(privacy={"pseudonym_key": "pepper"})).settings
    assert Client(settings.redis, settings.namespace, "pepper").recommend("a0").source == "personal"
    with pytest.raises(StreamRecError, match="pseudonym_key"):
        Client(settings.redis, settings.namespace).recommend("a0")


def test_a_lookup_loads_nothing_heavy(system):
    program = (
        "import sys, stream_rec; print(len(stream_rec.Client(*sys.argv[1:]).recommend('a0')),"
        " *{'numba', 'numpy', 'faust', 'pydantic'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, system.settings.redis, system.settings.namespace]
    assert subprocess.check_output(command, text=True).split() == ["10"]
