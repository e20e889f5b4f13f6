"""The time from producing an event to reading a changed list, under load at a fixed rate."""

import random
import time
from collections.abc import Callable

import confluent_kafka
import msgpack
import msgspec
import numpy as np
import redis

from stream_rec.settings import Settings

RATE = 2000  # events a second
PROBES_A_SECOND = 100
TICK = 0.004  # seconds between rounds of sending and looking, and so the resolution
GIVE_UP = 10.0
AFTERMATH = 2.0  # seconds of load that follow `is_enough`
LONGEST = 30.0  # seconds of load, should that not come true


def measure(
    settings: Settings,
    next_event: Callable[[], tuple[str, str]],
    probe_users: list[str],
    seconds: float,
    rate: float = RATE,
    is_enough: Callable[[], bool] | None = None,
    stop_at: float = np.inf,
) -> np.ndarray:
    """Milliseconds for each probe, in the order answered, counted from when it was due so that a stall shows.

    A probe is a watch of the first item in a user's cached list. It is answered when a plain GET no longer
    has that item. `next_event` gives the user and item of each other event. The probe users need lists.
    The load lasts `seconds`, or longer until `is_enough` comes true. It ends early once a probe has
    waited `stop_at` milliseconds.
    """
    producer = confluent_kafka.Producer({"bootstrap.servers": settings.kafka, "linger.ms": 5, "log_level": 3})
    client, prefix = redis.Redis.from_url(str(settings.redis)), f"{settings.namespace}:user:"
    topic, probe_every = settings.topics.events, round(rate / PROBES_A_SECOND)
    producer.list_topics(topic)

    def produce(user: str, item: str, **fields: object) -> None:
        value = msgspec.json.encode({"user_id": user, "item_id": item, **fields})
        while True:
            try:
                return producer.produce(topic, value, user)
            except BufferError:  # the broker is behind, which the probes will show
                producer.poll(TICK)

    waiting: dict[str, tuple[str, float]] = {}
    millis, sent, began = [], 0, time.perf_counter()
    end, asked_at = LONGEST if is_enough else seconds, 0.0
    while sent < rate * end or waiting:
        elapsed = time.perf_counter() - began
        if is_enough and end == LONGEST and elapsed > asked_at + 0.25:
            end, asked_at = max(seconds, elapsed + AFTERMATH) if is_enough() else end, elapsed
        while sent < rate * min(elapsed, end):
            user = random.choice(probe_users) if sent % probe_every == 0 else None
            if (
                user
                and user not in waiting
                and (items := msgpack.unpackb(client.get(prefix + user))["items"])
            ):
                waiting[user] = items[0], began + sent / rate
                produce(user, items[0], event="watch", watch_ratio=1)
            else:
                produce(*next_event(), event="click")
            sent += 1
        producer.poll(0)
        values = client.mget([prefix + user for user in waiting]) if waiting else []
        now = time.perf_counter()
        for (user, (item, due)), value in zip(list(waiting.items()), values, strict=True):
            if (now - due) * 1000 > stop_at:
                end = 0
            if item not in msgpack.unpackb(value)["items"] or now - due > GIVE_UP:
                millis.append((now - due) * 1000)
                del waiting[user]
        time.sleep(TICK)
    producer.flush()
    return np.array(millis)
