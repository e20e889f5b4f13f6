"""Earlier namespaces whose events this one reads. Their catalogue and changes to users must come along."""

from contextlib import suppress

from stream_rec.kafka.clients import KafkaDenied
from stream_rec.kafka.topics import Admin
from stream_rec.settings import Settings, Topics


def with_predecessors(settings: Settings, admin: Admin) -> Settings:
    """Add to `events.inherit` each namespace whose own events topic is among the topics that are read.

    It counts as a namespace only if all of its topics exist, since `shop.users` could be anybody's.
    """
    found = list(settings.events.inherit)
    for topic in settings.input_topics:
        namespace, _, last = topic.rpartition(".")
        if last == "events" and namespace not in ("", settings.namespace, *found):
            with suppress(KafkaDenied):
                if len(admin.describe(Topics.of(namespace))) == len(Topics._fields):
                    found.append(namespace)
    return settings.model_copy(update={"events": settings.events.model_copy(update={"inherit": found})})
