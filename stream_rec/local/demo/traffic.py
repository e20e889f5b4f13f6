"""What feeds the demo: the simulated audience, or the replay of a log."""

import json
import math
import random
import time
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol

from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.sender import Record
from stream_rec.local.demo.api import Api, Refused
from stream_rec.local.demo.crowd import SHOWN, Crowd
from stream_rec.local.demo.feeds import BROWSED, FEEDS
from stream_rec.schema.changes import SetAttributes
from stream_rec.settings import Settings
from stream_rec.settings.experiments import ExperimentSettings, Variant
from stream_rec.settings.feeds import FeedSettings

if TYPE_CHECKING:
    from stream_rec.sources.files.log import EventLog

GUEST = "guest"  # the user of the tour
STEP_SECONDS = 0.2
_VISITS, _SWING, _TIDE_SECONDS = 6, 3, 90  # visits in a step: their mean, and how they rise and fall
_BROWSING = 0.4  # the share of visits that go to one of the feeds, and not to the default list
_REPLAYED = 400  # events in a step
_HEAD_START = 50_000  # events replayed at once, at most, so that the first lists mean something
_MISTAKES: list[dict[str, Any]] = [  # so that the console has dead letters to show
    {"user_id": "old-app", "item_id": "space-1", "event": "thumbs_sideways"},
    {"user_id": "old-app", "item_id": "space-2", "event": "thumbs_sideways"},
    {"user_id": "old-app", "item_id": "space-3", "event": "click", "timestamp": "yesterday"},
]


class Traffic(Protocol):
    label: str

    def adapt(self, settings: Settings) -> Settings:
        """The settings to run with."""

    def begin(self, settings: Settings, publisher: Publisher) -> None:
        """Load the catalogue and some history."""

    def step(self, api: Api) -> bool:
        """Send STEP_SECONDS' worth of events. False once there are no more."""

    def now(self) -> float:
        """The time of the stream, in epoch seconds."""


class Simulation:
    label = "Simulated audience: every viewer and title is made up"

    def __init__(self) -> None:
        self._crowd = Crowd()

    def adapt(self, settings: Settings) -> Settings:
        """Add the demo's feeds and, unless there is an experiment, set the hybrid against popularity.

        The guest gets the hybrid.
        """
        feeds = {name: FeedSettings(**feed) for name, feed in FEEDS.items()}
        settings = settings.model_copy(update={"feeds": feeds | settings.feeds})
        variants = {"popularity": Variant(ranking={"model": "popularity"}), "hybrid": Variant(share=3)}
        experiments = (ExperimentSettings(name=f"demo-{n}", variants=variants) for n in range(1, 100))
        ours = next(one for one in experiments if one.variant_of(settings.stored_id(GUEST)) == "hybrid")
        return settings if settings.experiment.variants else settings.model_copy(update={"experiment": ours})

    def begin(self, settings: Settings, publisher: Publisher) -> None:
        self._users_topic, self._publisher = settings.topics.users, publisher
        publisher.publish(settings.topics.items, _records(self._crowd.catalogue(self.now()), "item_id"), True)
        self._introduce_arrivals()
        publisher.publish(settings.topics.events, _records(self._crowd.history(self.now()), "user_id"), True)
        publisher.publish(settings.topics.events, _records(_MISTAKES, "user_id"), True)

    def step(self, api: Api) -> bool:
        events = []
        visits = _VISITS + _SWING * math.sin(math.tau * self.now() / _TIDE_SECONDS)
        visitors = self._crowd.visitors(round(visits))
        self._introduce_arrivals()
        for viewer in visitors:
            feed = {"feed": random.choice(BROWSED)} if random.random() < _BROWSING else {}
            try:
                served = api.get("/v1/recommendations", user_id=viewer.user_id, k=SHOWN, **feed)
            except Refused:  # the feed has been deleted in the console, or now needs a seed item
                continue
            items = [item["item_id"] for item in served["items"]]
            events += self._crowd.react(viewer, items, served["list_id"], self.now())
        if events:
            api.post("/v1/events", events)
        return True

    def now(self) -> float:
        return time.time()

    def _introduce_arrivals(self) -> None:
        arrivals = self._crowd.take_arrivals()
        changes = [SetAttributes(one.user_id, self.now(), one.attributes).record() for one in arrivals]
        self._publisher.publish(self._users_topic, changes, False)


class LogTraffic:
    """Events keep their own times, and come at a fixed rate."""

    def __init__(self, name: str, log: "EventLog", items: list[dict[str, Any]]) -> None:
        self.label = f"Replay of {name}"[:200]
        self._items, self._times = items, log.batch.times
        self._records = log.payloads()
        self._sent = 0

    def adapt(self, settings: Settings) -> Settings:
        return settings

    def begin(self, settings: Settings, publisher: Publisher) -> None:
        self._topic, self._publisher = settings.topics.events, publisher
        publisher.publish(settings.topics.items, _records(self._items, "item_id"), True)
        self._send(min(max(len(self._times) // 2, _REPLAYED), _HEAD_START))

    def step(self, api: Api) -> bool:
        return self._send(_REPLAYED) > 0

    def now(self) -> float:
        return float(self._times[min(self._sent, len(self._times)) - 1])

    def _send(self, count: int) -> int:
        sent = self._publisher.publish(self._topic, islice(self._records, count), True)
        self._sent += sent
        return sent


def _records(objects: list[dict[str, Any]], key: str) -> Iterator[Record]:
    return ((str(one[key]).encode(), json.dumps(one).encode()) for one in objects)
