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
from itertools import islice, product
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
TURN_EVENTS = 50_000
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

    Each run takes the next part of it. The shapes take turns in one worker, each with users of its own, so
    that a change in the machine's speed falls on all alike.
    """
    count = min(RUN_EVENTS, (len(scene.log.valid) - WARM_UP) // len(scene.runs))
    payloads = islice(scene.log.payloads(), WARM_UP + count * len(scene.runs))
    events = [msgspec.json.decode(value) for _, value in payloads]
    with closing(MockRegistry()) as registry:
        number, schema = registry.register(AVRO), fastavro.parse_schema(AVRO)
        shapes: dict[str, tuple[Any, Callable[[dict[str, Any]], bytes]]] = {
            "plain": (None, msgspec.json.encode),
            "mapped": (NESTED, _nested),
            "segment": (SEGMENT, _segment),
            "avro": ({}, lambda e: avro(number, schema, e | {"timestamp": round(e["timestamp"] * 1000)})),
        }
        sources = {shape: source for shape, (source, _) in shapes.items() if source is not None}
        with scene.rig(sources=sources, kafka_options={"schema_registry": registry.url}) as rig:

            def cost(shape: str, begin: int, end: int) -> float:
                own = (event | {"user_id": shape[0] + event["user_id"]} for event in events[begin:end])
                records = [(event["user_id"].encode(), shapes[shape][1](event)) for event in own]
                topic, before = (
                    shape if shape in sources else rig.settings.topics.events,
                    rig.cpu("ingest", "redis"),
                )
                rig.publisher.publish(topic, records, wait=True)
                return rig.cpu("ingest", "redis") - before

            rig.start("ingest")
            for shape in shapes:
                cost(shape, 0, WARM_UP)
            for run in scene.runs:
                spent, end = dict.fromkeys(shapes, 0.0), WARM_UP + (run + 1) * count
                for begin, shape in product(range(end - count, end, TURN_EVENTS), shapes):
                    spent[shape] += cost(shape, begin, min(begin + TURN_EVENTS, end))
                rates = {f"{shape}_rate": count / seconds for shape, seconds in spent.items()}
                yield rates | {f"{shape}_percent": 100 * spent["plain"] / spent[shape] for shape in shapes}
            _check_accepted(rig, len(shapes) * len(events))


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
