"""The time from producing an event to reading a changed list, under load at a fixed rate."""

import json
import random
import time
from collections.abc import Callable

import confluent_kafka
import msgpack
import numpy as np
import redis

from stream_rec.settings import Settings

RATE = 2000  # events a second
PROBE_EVERY = 40  # events
TICK = 0.004  # seconds between rounds of sending and looking, and so the resolution
GIVE_UP = 10.0


def measure(
    settings: Settings, next_event: Callable[[], tuple[str, str]], probe_users: list[str], seconds: float
) -> np.ndarray:
    """Milliseconds for each probe, counted from when it was due, so that a stall shows.

    A probe is a watch of the first item in a user's cached list. It is answered when a plain GET no longer
    has that item. `next_event` gives the user and item of each other event. The probe users need lists.
    """
    producer = confluent_kafka.Producer({"bootstrap.servers": settings.kafka, "linger.ms": 5, "log_level": 3})
    client, prefix = redis.Redis.from_url(str(settings.redis)), f"{settings.namespace}:user:"
    producer.list_topics(settings.topics.events)

    def produce(user: str, item: str, **fields: object) -> None:
        producer.produce(
            settings.topics.events, json.dumps({"user_id": user, "item_id": item, **fields}), user
        )

    waiting: dict[str, tuple[str, float]] = {}
    millis, sent, began = [], 0, time.perf_counter()
    while sent < RATE * seconds or waiting:
        while sent < RATE * min(time.perf_counter() - began, seconds):
            user = random.choice(probe_users) if sent % PROBE_EVERY == 0 else None
            if (
                user
                and user not in waiting
                and (items := msgpack.unpackb(client.get(prefix + user))["items"])
            ):
                waiting[user] = items[0], began + sent / RATE
                produce(user, items[0], event="watch", watch_ratio=1)
            else:
                produce(*next_event(), event="click")
            sent += 1
        producer.poll(0)
        values = client.mget([prefix + user for user in waiting]) if waiting else []
        now = time.perf_counter()
        for (user, (item, due)), value in zip(list(waiting.items()), values, strict=True):
            if item not in msgpack.unpackb(value)["items"] or now - due > GIVE_UP:
                millis.append((now - due) * 1000)
                del waiting[user]
        time.sleep(TICK)
    producer.flush()
    return np.array(millis)
