"""Stand in for your own producers: `python publish.py HOST:PORT TOPIC FILE` sends each line as a record."""

import sys
from pathlib import Path

from confluent_kafka import Producer

servers, topic, file = sys.argv[1:]

errors = []
producer = Producer({"bootstrap.servers": servers, "message.timeout.ms": 30_000})
for line in Path(file).read_bytes().splitlines():  # one partition keeps them in order
    producer.produce(topic, line, partition=0, on_delivery=lambda error, _: errors.append(error))
producer.flush()
if error := next(filter(None, errors), None):
    sys.exit(f"Kafka did not take a record: {error.str()}")
