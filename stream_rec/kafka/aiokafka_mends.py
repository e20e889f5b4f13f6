"""Where aiokafka is made to act as Kafka's own client does. Importing this changes the library."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from aiokafka import AIOKafkaConsumer, client
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

_METADATA_SECONDS = (1, 1, 2, 4, 8)


def _contains_abort_marker(_records: PartitionRecords, batch: Any) -> bool:
    """Compaction can leave a control batch empty (KAFKA-7467), and aiokafka would never get past it."""
    marker = next(batch, None)
    return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER


PartitionRecords._contains_abort_marker = _contains_abort_marker
# Copying each decoded record into a ConsumerRecord would cost more than all the rest of its delivery.
PartitionRecords._consumer_record = staticmethod(lambda _partition, record: record)
# Its own `__next__` only passes each record on, at the price of a call.
PartitionRecords.__iter__ = lambda records: records._records_iterator
# Otherwise asking about a deleted topic would bring it back, with the broker's default settings.
client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


def mend(consumer: AIOKafkaConsumer) -> None:
    """Have the consumer ask another broker for metadata when one is silent, and not wait out its timeout."""
    update = consumer._client._metadata_update

    async def impatient_update(*arguments: Any) -> bool:
        for seconds in _METADATA_SECONDS:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await update(*arguments)  # each call picks a broker at random
        return await update(*arguments)

    consumer._client._metadata_update = impatient_update
