"""What it costs to read records in other shapes, and how much memory a large load takes.

python -m benchmarks.sources rates [LOG]     ingest of one log as plain JSON, mapped JSON and Avro
python -m benchmarks.sources memory [ROWS]   peak memory of `import` and `send` on a generated log
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import fastavro
import msgspec

from benchmarks import logs
from benchmarks.rig import Figures, Rig
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.local import warmup
from stream_rec.local.environment import environment
from stream_rec.settings import Settings
from stream_rec.sources.files import EventLog, read_events
from stream_rec.store import Unavailable
from tests.support.registry import MockRegistry, avro

EVENTS, WARM_UP = 400_000, 2000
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
# Runs the command, and then leaves what the kernel knows of its memory in the file that is named first.
_MEASURED = """import atexit, pathlib, sys
from stream_rec.cli import main
atexit.register(lambda: pathlib.Path(sys.argv[1]).write_text(pathlib.Path("/proc/self/status").read_text()))
main(sys.argv[2:])"""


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


def rates(folder: Path, log: EventLog) -> Figures:
    """The start of the log in each shape, over the CPU time of the ingest worker and of Redis."""
    events = [msgspec.json.decode(value) for _, value in islice(log.payloads(), min(EVENTS, len(log.valid)))]
    with closing(MockRegistry()) as registry:
        number, schema = registry.register(AVRO), fastavro.parse_schema(AVRO)
        shapes: dict[str, tuple[Any, Callable[[dict[str, Any]], bytes]]] = {
            "plain": (None, msgspec.json.encode),
            "mapped": (NESTED, _nested),
            "segment": (SEGMENT, _segment),
            "avro": ({}, lambda e: avro(number, schema, e | {"timestamp": round(e["timestamp"] * 1000)})),
        }
        figures = {}
        for shape, (source, encode) in shapes.items():
            records = [(event["user_id"].encode(), encode(event)) for event in events]
            sources = {} if source is None else {"theirs": source}
            with Rig(folder / shape, sources=sources, kafka_options={"schema_registry": registry.url}) as rig:
                topic = "theirs" if sources else rig.settings.topics.events
                rig.start("ingest")
                rig.publisher.publish(topic, records[:WARM_UP], wait=True)
                before = rig.cpu("ingest", "redis")
                rig.publisher.publish(topic, records[WARM_UP:], wait=True)
                figures[f"{shape}_rate"] = (len(records) - WARM_UP) / (rig.cpu("ingest", "redis") - before)
                _check_totals(rig, len(records))
    return figures


def memory(folder: Path, rows: int, verbs: Sequence[str]) -> Figures:
    """The log is in no order: each million rows cover the whole month."""
    path, status, figures = folder / "log.csv", folder / "status", {}
    with path.open("wb") as file:
        for start in range(0, rows, PART_ROWS):
            count = min(PART_ROWS, rows - start)
            part = logs.generate(count // 2, min(count // 2, 100_000), count, seed=start)
            part.sample(fraction=1, shuffle=True, seed=0).write_csv(file, include_header=not start)
    for verb in verbs:
        with Rig(folder / verb) as rig:
            if verb == "send":
                rig.start("ingest")
            checkpoints, began = Checkpoints(rig.settings, rig.store), time.monotonic()
            command = [sys.executable, "-c", _MEASURED, status, verb, path]
            with subprocess.Popen(command, env=environment(rig.settings), stdout=sys.stderr) as process:
                while process.poll() is None:
                    if verb == "send":  # the trainer's work, without which ingest would come to wait
                        with suppress(Unavailable):
                            checkpoints.maintain()
                    time.sleep(0.5)
            _check_totals(rig, rows)
        [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", status.read_text())
        figures |= {f"{verb}_mb": int(kilobytes) * 1024 / 1e6, f"{verb}_seconds": time.monotonic() - began}
    return figures


def _check_totals(rig: Rig, events: int) -> None:
    counters = rig.store.counters()
    if counters["applied"] + counters["duplicate"] != events:
        raise RuntimeError(f"Of {events} events, Redis has {counters}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("rates").add_argument("log", nargs="?", default="50000x5000x400000")
    loads = parts.add_parser("memory")
    loads.add_argument("rows", nargs="?", type=int, default=50_000_000)
    loads.add_argument("--only", nargs=1, choices=VERBS, default=VERBS)
    options = parser.parse_args()
    subprocess.run(warmup.command(), check=True)
    with tempfile.TemporaryDirectory() as scratch:
        if options.part == "memory":
            figures = memory(Path(scratch), options.rows, options.only)
        else:
            figures = rates(Path(scratch), read_events(logs.locate(options.log, Path(scratch)), Settings()))
            figures |= {f"{name}_share": rate / figures["plain_rate"] for name, rate in figures.items()}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
