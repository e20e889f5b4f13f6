"""The first records of any topic, read without joining a group or creating anything."""

import time
from contextlib import closing

from confluent_kafka import TopicPartition

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaUnavailable, reader
from stream_rec.kafka.topics import Admin
from stream_rec.settings import Settings
from stream_rec.sources.topics import Records


def first_records(settings: Settings, topic: str, count: int) -> Records:
    """Up to `count`, from the starts of all partitions, by time."""
    admin = Admin(settings)
    if not (info := admin.describe([topic]).get(topic)):
        raise StreamRecError(f"There is no file or topic {topic!r}.")
    starts, ends = admin.starts(info.partitions), admin.ends(info.partitions)
    wanted = {one.partition: count for one in info.partitions if starts[one] < ends[one]}
    wanted = dict.fromkeys(wanted, -(-count // max(len(wanted), 1)))
    rows, heard_at = [], time.monotonic()
    with closing(reader(settings, "earliest")) as consumer:
        consumer.assign([TopicPartition(*one, start) for one, start in starts.items() if one[1] in wanted])
        while any(wanted.values()):
            message = consumer.poll(0.2)
            if message is None:
                if time.monotonic() - heard_at > settings.kafka_options.timeout_seconds:
                    raise KafkaUnavailable(f"Kafka stopped answering while {topic} was being read.")
                continue
            partition, heard_at = message.partition() or 0, time.monotonic()
            if error := message.error():
                if error.name() != "_PARTITION_EOF":
                    raise KafkaUnavailable(f"Cannot read {topic}: {error.str()}")
                wanted[partition] = 0
            elif wanted[partition]:
                wanted[partition] -= 1
                seconds = message.timestamp()[1] / 1000
                rows.append(
                    (message.value(), message.key(), max(seconds, 0) or time.time(), message.headers() or ())
                )
            if not wanted[partition]:
                consumer.pause([TopicPartition(topic, partition)])
    rows = sorted(rows, key=lambda row: row[2])[:count]
    return Records(*map(list, zip(*rows, strict=True))) if rows else Records([], [], [])
