"""What comes in from Kafka: each topic's rate, and the records that ingest could not use."""

from collections import Counter
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.dead_letters import Letter, read_letters
from stream_rec.kafka.lag import LagMeter
from stream_rec.live.health.status import KAFKA_SECONDS, topic_rates
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.replies import reply

MAX_LETTERS = 10_000
EXAMPLE_BYTES = 2000


def sources_router(backend: Backend) -> APIRouter:
    routes, settings = APIRouter(tags=["data"]), backend.settings
    meter = LagMeter(settings, backend.store, KAFKA_SECONDS)

    def describe() -> list[dict[str, Any]]:
        rates, lags = topic_rates(backend.store), dict[str, int]()
        with suppress(KafkaUnavailable):
            for partition, lag in meter.by_partition().items():
                lags[partition.topic] = lags.get(partition.topic, 0) + lag
        return [
            {
                "topic": topic,
                "into": settings.target_of(topic),
                "preset": settings.sources[topic].preset if topic in settings.sources else None,
                "records_per_second": rates.get(topic),
                "lag": lags.get(topic),
            }
            for topic in settings.input_topics
        ]

    @routes.get("/v1/sources", response_model=dict[str, list[dict[str, Any]]])
    async def sources() -> Response:
        """Each topic that ingest reads.

        The rate is null with no monitor at work. The lag is null if Kafka lacks the topic or is silent.
        """
        backend.live.require()
        return reply({"sources": await backend.reads.run(describe)})

    return routes


def letters_router(backend: Backend) -> APIRouter:
    """Not for the read key: a letter holds whatever a producer sent."""
    routes = APIRouter(tags=["data"])

    def by_cause(last: int) -> dict[str, Any]:
        counts, examples = Counter[tuple[str, str]](), {}
        for letter in read_letters(backend.settings, last):
            counts[letter.code, letter.topic] += 1
            examples[letter.code, letter.topic] = _example(letter)
        causes = [
            {"code": code, "topic": topic, "count": count, "example": examples[code, topic]}
            for (code, topic), count in counts.most_common()
        ]
        return {"letters": counts.total(), "causes": causes}

    @routes.get("/v1/dead-letters", response_model=dict[str, Any])
    async def dead_letters(
        last: Annotated[int, Query(ge=1, le=MAX_LETTERS, description="How many letters to read.")] = 1000,
    ) -> Response:
        """The latest dead letters by code and topic, the most frequent first, each with an example."""
        return reply(await backend.writes.run(by_cause, last))  # the lane for work that waits for Kafka

    return routes


def _example(letter: Letter) -> dict[str, Any]:
    value = letter.value or b""
    return {
        "at": letter.at,
        "reason": letter.reason,
        "partition": letter.partition,
        "offset": letter.offset,
        "value": value[:EXAMPLE_BYTES].decode(errors="backslashreplace"),
        "truncated": len(value) > EXAMPLE_BYTES,
    }
