"""Send one watch to Kafka: `python produce.py HOST:PORT USER ITEM [NAMESPACE]`. Needs confluent-kafka."""

import json
import sys
import time

from confluent_kafka import Producer

servers, user_id, item_id, *rest = sys.argv[1:]
namespace = rest[0] if rest else "rec"

event = {
    "user_id": user_id,
    "item_id": item_id,
    "event": "watch",
    "watch_ratio": 0.9,
    "timestamp": time.time(),
}

errors = []
producer = Producer({"bootstrap.servers": servers, "message.timeout.ms": 10_000})
producer.produce(
    f"{namespace}.events", json.dumps(event), key=user_id, on_delivery=lambda error, _: errors.append(error)
)
producer.flush()
if errors[0]:
    sys.exit(f"Kafka did not take the event: {errors[0].str()}")
