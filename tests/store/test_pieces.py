"""Long profiles: what is stored in pieces reads back the same, and an event writes little."""

import random

import numpy as np
import pytest

from stream_rec import Client
from stream_rec.local.valkey import Valkey
from stream_rec.schema.events import EventParser
from stream_rec.signals.encode import to_records
from stream_rec.signals.merge import merge
from stream_rec.signals.records import MAX_RECORDS, Profiles
from stream_rec.signals.weights import SignalTable
from tests.support.inline import Inline, event


@pytest.mark.parametrize("seed", range(4))
def test_a_profile_is_the_same_however_its_edits_were_stored(settings, seed):
    rng, system = random.Random(seed), Inline(settings)
    names = ["click", "watch", "watch", "impression", "impression", "impression", "like", "unlike", "dislike"]
    events = [
        event(
            "u",
            rng.randrange(60),
            rng.choice(names),
            n // 2 * 30 - rng.choice([0, 0, 9000]),
            watch_ratio=n / 2000,
        )
        for n in range(2000)
    ]
    writers, table, whole = (
        [system.ingestor, system.new_ingestor()],
        SignalTable.of(settings.signals),
        Profiles.empty(1),
    )
    while events:
        size = rng.choice([1, 3, 20, 60])
        some, events = sorted(events[:size], key=lambda one: one["timestamp"]), events[size:]
        rng.choice(writers).apply([system.chunk(some)])
        batch, _ = EventParser(settings).parse_objects(some)
        whole = merge(whole, np.zeros(len(batch), np.int64), to_records(batch, 2e9), table).profiles
        assert system.profiles()["u"] == whole.records.tobytes()


def test_what_an_event_writes_does_not_grow_with_the_profile(make_settings, tmp_path, process_group):
    server = Valkey(tmp_path, process_group)
    system = Inline(make_settings(redis=server.url))

    def written(user, length):
        """Bytes of the append-only file for each of 400 further events."""
        system.send([event(user, n, at=60 * n) for n in range(length)])
        before = system.store.connection.client.info("persistence")["aof_current_size"]
        for n in range(length, length + 400):
            system.send([event(user, n, at=60 * n)])
        return (system.store.connection.client.info("persistence")["aof_current_size"] - before) / 400

    short, full = written("short", 100), written("anonymous", MAX_RECORDS)
    server.stop()
    assert full < 1.5 * short < 3000


def test_the_client_tops_up_without_what_a_long_profile_holds(settings):
    system = Inline(settings)
    system.send([event(f"other{user}", n, at=n) for user in range(3) for n in range(45)])
    history = [event("u", f"old{n}", at=60 * n) for n in range(100)]
    system.send(history)
    for n in range(20):
        system.send([event("u", n, "like", 7000 + 60 * n)])
    system.send([event("u", 0, "unlike", 9000)])
    system.rank_until(lambda: system.cached("trending"))
    system.store.lists.delete_users(["u"])
    with Client(settings.redis, settings.namespace) as client:
        assert set(client.recommend("u", 50)) == {str(n) for n in (0, *range(20, 45))}
