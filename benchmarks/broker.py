"""The embedded broker's CPU time for a record and for a fetch, beside the mock cluster with no front.

Run it with `python -m benchmarks.broker`. Requests go one at a time, which is their dearest way.
"""

import json
import socket
import struct
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from aiokafka.record.default_records import DefaultRecordBatchBuilder

from benchmarks.rig import Rig
from stream_rec.kafka.topics import Partition
from stream_rec.local.broker import Broker
from stream_rec.local.front import wire

SHAPES = {1: 10_000, 10: 5000, 1000: 1000}  # records in a batch, and batches sent
FETCHES = 10_000


def batch_of(count: int) -> bytes:
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 2**20)
    for n in range(count):
        event = {"user_id": f"u{n}", "item_id": f"i{n}", "event": "click", "timestamp": 1_700_000_000 + n}
        builder.append(n, 1000, f"u{n}".encode(), json.dumps(event).encode(), [])
    return bytes(builder.build())


def measure(address: str, partition: Partition, cpu: Callable[[], float]) -> dict[str, float]:
    """Microseconds of `cpu` for each kind of work."""
    host, port = address.split(":")
    with socket.create_connection((host, int(port))) as connection, connection.makefile("rb") as answers:

        def micros(frame: bytes, times: int) -> float:
            before = cpu()
            for _ in range(times):
                connection.sendall(wire.sized(frame))
                answers.read(int.from_bytes(answers.read(4)))
            return (cpu() - before) / times * 1e6

        name = partition.topic.encode()
        fetch = struct.pack(">hhihiiiibih", wire.FETCH, 4, 0, -1, -1, 500, 1, 2**20, 0, 1, len(name)) + name
        micros(wire.produce_request((partition, batch_of(10))), 1)
        figures = {"A fetch of 10 records": micros(fetch + struct.pack(">iiqi", 1, 0, 0, 2**20), FETCHES)}
        for count, times in SHAPES.items():
            request = wire.produce_request((partition, batch_of(count)))
            figures[f"A record, in batches of {count:,}"] = micros(request, times) / count
        return figures


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, Rig(Path(scratch)) as rig, closing(Broker()) as bare:
        # A topic that ingest does not read is spooled alike, and never waits for Redis.
        partition = Partition(rig.settings.topics.dead_letters, 0)
        whole = measure(str(rig.settings.kafka), partition, lambda: rig.cpu("broker"))
        bare.create_topics(rig.settings)
        alone = measure(bare.address, partition, lambda: time.process_time() - time.thread_time())
    print("| CPU time, µs | With the front | The mock alone |\n|---|---|---|")
    for work, micros in whole.items():
        print(f"| {work} | {micros:.2f} | {alone[work]:.2f} |")


if __name__ == "__main__":
    main()
