"""Values in Confluent's framing: a zero byte, the id of a schema in a registry, then the encoded record."""

from stream_rec.settings.kafka import KafkaSettings
from stream_rec.sources.topics import Unframe


def unframer(options: KafkaSettings) -> Unframe | None:
    """The function that decodes such values, if there is a registry."""
    if not options.schema_registry:
        return None
    from stream_rec.kafka.schemas.registry import Registry  # its client takes long to import

    return Registry(options).unframe
