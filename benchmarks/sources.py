"""What it costs to read records in other shapes, and how much memory a large load takes.

The first is a part of `make bench`. For the second, on a generated log: python -m benchmarks.sources [ROWS]
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import fastavro
import msgspec

from benchmarks import logs
from benchmarks.rig import Figures, Rig, check_totals, command
from benchmarks.scene import Scene
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.local import warmup
from stream_rec.store import Unavailable
from tests.support.registry import MockRegistry, avro

RUN_EVENTS, WARM_UP = 100_000, 2000
PART_ROWS = 1_000_000
VERBS = ("import", "send")

NESTED = {
    "fields": {
        "user_id": ["actor.member", "actor.device"],
        "item_id": "object.id",
        "event": "verb",
        "timestamp": "at",
        "watch_ratio": "object.progress",
    }
}
SEGMENT = {"preset": "segment", "fields": {"watch_ratio": "properties.progress"}}
AVRO_FIELDS = {"user_id": "string", "item_id": "string", "event": "string", "watch_ratio": ["null", "double"]}
AVRO = {
    "type": "record",
    "name": "Event",
    "fields": [
        *({"name": name, "type": kind} for name, kind in AVRO_FIELDS.items()),
        {"name": "timestamp", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ],
}


def _nested(event: dict[str, Any]) -> bytes:
    thing = {"id": event["item_id"], "progress": event.get("watch_ratio")}
    actor = {"member": event["user_id"], "device": "web"}
    return msgspec.json.encode(
        {"actor": actor, "verb": event["event"], "object": thing, "at": event["timestamp"]}
    )


def _segment(event: dict[str, Any]) -> bytes:
    at = datetime.fromtimestamp(event["timestamp"], UTC)
    call = {
        "type": "track",
        "event": event["event"],
        "userId": event["user_id"],
        "anonymousId": f"device-of-{event['user_id']}",
        "messageId": f"{event['item_id']}-{event['event']}-{event['timestamp']}-{event.get('watch_ratio')}",
        **dict.fromkeys(("timestamp", "sentAt", "receivedAt"), at),
        "context": {"library": {"name": "analytics.js", "version": "4.1.0"}, "locale": "en-GB"},
        "properties": {"product_id": event["item_id"], "progress": event.get("watch_ratio")},
    }
    return msgspec.json.encode(call)


def rates(scene: Scene) -> Iterator[Figures]:
    """The start of the log in each shape, over the CPU time of the ingest worker and of Redis.

    Each run takes the next part of it.
    """
    count = min(RUN_EVENTS, (len(scene.log.valid) - WARM_UP) // len(scene.runs))
    payloads = islice(scene.log.payloads(), WARM_UP + count * len(scene.runs))
    events, plain = [msgspec.json.decode(value) for _, value in payloads], {}
    with closing(MockRegistry()) as registry:
        number, schema = registry.register(AVRO), fastavro.parse_schema(AVRO)
        shapes: dict[str, tuple[Any, Callable[[dict[str, Any]], bytes]]] = {
            "plain": (None, msgspec.json.encode),
            "mapped": (NESTED, _nested),
            "segment": (SEGMENT, _segment),
            "avro": ({}, lambda e: avro(number, schema, e | {"timestamp": round(e["timestamp"] * 1000)})),
        }
        for shape, (source, encode) in shapes.items():
            records = [(event["user_id"].encode(), encode(event)) for event in events]
            sources = {} if source is None else {"theirs": source}
            with scene.rig(sources=sources, kafka_options={"schema_registry": registry.url}) as rig:
                topic = "theirs" if sources else rig.settings.topics.events
                rig.start("ingest")
                rig.publisher.publish(topic, records[:WARM_UP], wait=True)
                for run in scene.runs:
                    before = rig.cpu("ingest", "redis")
                    rig.publisher.publish(topic, records[WARM_UP + run * count :][:count], wait=True)
                    rate = count / (rig.cpu("ingest", "redis") - before)
                    yield {
                        f"{shape}_rate": rate,
                        f"{shape}_percent": 100 * rate / plain.setdefault(run, rate),
                    }
                _check_accepted(rig, len(records))


def memory(folder: Path, rows: int, verbs: Sequence[str]) -> Figures:
    """The log is in no order: each million rows cover the whole month."""
    path, figures = folder / "log.csv", {}
    with path.open("wb") as file:
        for start in range(0, rows, PART_ROWS):
            count = min(PART_ROWS, rows - start)
            part = logs.generate(count // 2, min(count // 2, 100_000), count, seed=start)
            part.sample(fraction=1, shuffle=True, seed=0).write_csv(file, include_header=not start)
    for verb in verbs:
        with Rig(folder / verb) as rig:
            if verb == "send":
                rig.start("ingest")
            spent = command(
                rig.settings, verb, path, meanwhile=partial(_maintain, rig) if verb == "send" else None
            )
            _check_accepted(rig, rows)
        figures |= {
            f"{verb}_{name}": getattr(spent, name) for name in ("megabytes", "seconds", "cpu_seconds")
        }
    return figures


def _maintain(rig: Rig) -> None:
    """The trainer's work, without which ingest would come to wait."""
    with suppress(Unavailable):
        Checkpoints(rig.settings, rig.store).maintain()
    time.sleep(0.5)


def _check_accepted(rig: Rig, events: int) -> None:
    check_totals(rig.store, events)
    if rejected := rig.store.counters()["rejected"]:
        raise RuntimeError(f"{rejected} events were rejected")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="?", type=int, default=50_000_000)
    parser.add_argument("--only", nargs=1, choices=VERBS, default=VERBS)
    options = parser.parse_args()
    subprocess.run(warmup.command(), check=True)
    with tempfile.TemporaryDirectory() as scratch:
        figures = memory(Path(scratch), options.rows, options.only)
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
