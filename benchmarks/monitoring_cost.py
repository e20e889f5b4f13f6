"""The share of ingest's CPU time that monitoring takes.

The same batches go in turn through two ingestors on one Valkey. One is as shipped; in the other, the
class that counts click-through and samples live accuracy is replaced by one that does nothing. Time is
that of this thread and of Valkey. Faust's own work is left out, which can only overstate the share.
The monitor is a process of its own.
"""

import json
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any
from unittest.mock import patch

from benchmarks.rig import Figures, Rig
from benchmarks.scene import Scene
from stream_rec.local.demo.crowd import SHOWN, Crowd
from stream_rec.roles.ingest.ingestor import Chunk, Ingestor
from stream_rec.roles.rank.worker import RankWorker
from stream_rec.schema.list_ids import make_list_id
from stream_rec.settings.experiments import DEFAULT_VARIANT
from stream_rec.store import Store

EVENTS = 150_000
BATCH = 5000  # about what one fetch brings when ingest is the bottleneck
MONITOR_SECONDS = 4


class _NoFeedback:
    def __init__(self, *_: object) -> None:
        pass

    def responses(self, *_: object) -> dict[int, Any]:
        return {}

    record = sample_accuracy = __init__


def monitoring_cost(scene: Scene) -> Iterator[Figures]:
    """For the log, and for simulated traffic in which nearly every event names its list."""
    plain = [value for _, value in islice(scene.log.payloads(), EVENTS)]
    listed = list(islice(_responses(), EVENTS))
    for _ in scene.runs:
        with scene.rig() as rig:
            yield {
                "monitoring_percent": 100 * _ingest_share(rig, "log", iter(plain)),
                "click_through_percent": 100 * _ingest_share(rig, rig.settings.namespace, iter(listed)),
                "monitor_percent": 100 * _monitor_share(rig),
            }


def _ingest_share(rig: Rig, namespace: str, values: Iterator[bytes]) -> float:
    def pipeline(name: str) -> tuple[Ingestor, RankWorker, str]:
        settings = rig.settings.model_copy(update={"namespace": name})
        ingestor = Ingestor(settings, Store(settings), lambda letters: None)
        ingestor.resume("source")
        return ingestor, RankWorker(settings, Store(settings)), settings.topics.events

    def cpu() -> float:
        used = rig.store.connection.client.info("cpu")
        return time.thread_time() + used["used_cpu_sys"] + used["used_cpu_user"]

    with patch("stream_rec.live.writing.profiles.Feedback", _NoFeedback):
        bare = pipeline(f"{namespace}-bare")
    pipelines, spent = (pipeline(namespace), bare), [0.0, 0.0]
    for turn in range(EVENTS // BATCH):
        batch: list[bytes | None] = list(islice(values, BATCH))
        first, size = turn * BATCH, len(batch)
        for side in (turn % 2, 1 - turn % 2) if batch else ():
            ingestor, ranker, topic = pipelines[side]
            offsets = list(range(first, first + size))
            chunk = Chunk(
                "source", topic, 0, offsets, batch, [None] * size, [time.time()] * size, first + size
            )
            before = cpu()
            ingestor.apply([chunk])
            spent[side] += cpu() - before if turn else 0  # the first turn loads code
            # So that the samples find lists to read. The time that this takes lets ingest sample more
            # events than it would if it never paused.
            ranker.turn(set())
    return 1 - spent[1] / spent[0]


def _responses() -> Iterator[bytes]:
    """What an audience does with lists of the videos that the viewers before them found."""
    audience, now = Crowd(size=20_000), time.time() - 86400
    found = [event["item_id"] for event in audience.history(now, each=1)[::2]]
    for visit in range(EVENTS):
        items = list(dict.fromkeys(found[visit % (len(found) - 20) :][:20]))
        [viewer] = audience.visitors(1)
        events = audience.react(viewer, items[:SHOWN], make_list_id(DEFAULT_VARIANT, items), now + visit / 10)
        yield from (json.dumps(event).encode() for event in events)


def _monitor_share(rig: Rig) -> float:
    """Of one core, while the totals move, so that the click-through results are worked out on every turn."""
    rig.start("monitor")
    time.sleep(rig.settings.monitoring.interval_seconds)
    before, began = rig.cpu("monitor", "redis"), time.monotonic()
    for _ in range(MONITOR_SECONDS):
        rig.store.count({"applied:click": 1})
        time.sleep(1)
    return (rig.cpu("monitor", "redis") - before) / (time.monotonic() - began)
