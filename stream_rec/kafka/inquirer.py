"""Put admin requests to a cluster in which any one broker may be dead."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from stream_rec.kafka.clients import DENIALS, ConnectionErrors, new_client
from stream_rec.settings import Settings

Key = TypeVar("Key")

_REPEAT_SECONDS = 0.5
_SILENT_SECONDS = 1.9  # with no answer at all, after which a new client is asked
_PAUSE_SECONDS = 0.1
_PASSING = {
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._DESTROY_BROKER,
    KafkaError.BROKER_NOT_AVAILABLE,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_CONTROLLER,
    KafkaError.REQUEST_TIMED_OUT,
}


class Inquirer:
    """Thread-safe.

    librdkafka sends each request to the broker that its metadata last named for it, and renews that
    metadata only by the clock. So a request that gets no quick answer is made again after a renewal.
    The earlier copies stay in the race, which lets a cluster that is merely slow answer too.
    """

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        self.errors = ConnectionErrors(settings)
        self._client: AdminClient = new_client(AdminClient, settings, self.errors)
        self._has_answered = self._may_be_stuck = False

    def ask(
        self,
        action: str,
        request: Callable[..., Mapping[Key, Future[Any]]],
        *arguments: Any,
        known: Collection[str] = (),
        **options: Any,
    ) -> dict[Key, Any]:
        """Call `request`, a method of AdminClient that is safe to repeat. `action` names it in errors.

        Gives each key's result, or the KafkaError that is the cluster's last word on it. Raises
        KafkaUnavailable if there is no such answer in time. `known` are the topics concerned, if they
        have been seen to exist.
        """
        deadline = time.monotonic() + self._timeout
        copies: list[Mapping[Key, Future[Any]]] = []
        trouble = KafkaError(KafkaError._TIMED_OUT)
        client = self._client
        clients = [client]  # a client that is dropped takes its requests along
        silence = _SILENT_SECONDS if self._has_answered else math.inf
        renew_at = time.monotonic() + silence
        while (left := deadline - time.monotonic()) > 0.01:
            if self._may_be_stuck or time.monotonic() > renew_at:
                # A host that vanishes closes no connection, and the client would go on asking only it.
                client = self._client = new_client(AdminClient, self._settings, self.errors)
                clients.append(client)
                self._may_be_stuck, renew_at = False, time.monotonic() + silence
            copies.append(request(client, *arguments, **options, request_timeout=left))
            with suppress(TimeoutError):
                for future in copies[-1].values():
                    future.exception(min(left, _REPEAT_SECONDS))
            for copy in [one for one in copies if all(future.done() for future in one.values())]:
                copies.remove(copy)
                answers = {key: _outcome(future) for key, future in copy.items()}
                errors = (one for one in answers.values() if isinstance(one, KafkaError))
                if not (passing := [error for error in errors if _may_pass(error, bool(known))]):
                    self._has_answered = True
                    return answers
                trouble, renew_at = passing[0], time.monotonic() + silence
                time.sleep(_PAUSE_SECONDS)
            with suppress(KafkaException):
                for topic in known or [self._settings.topics.events]:
                    client.list_topics(topic, min(left, _REPEAT_SECONDS))
        client.poll(0)  # delivers the connection errors, which say more than a timeout does
        if self._has_answered:  # the last client may be stuck too, but a long outage is to make no more
            self._may_be_stuck, self._has_answered = True, False
        raise self.errors.unavailable(action, trouble)

    def results(
        self, action: str, request: Callable[..., Mapping[Key, Future[Any]]], *arguments: Any, **options: Any
    ) -> dict[Key, Any]:
        """As `ask`, but an error for any key is raised."""
        answers = self.ask(action, request, *arguments, **options)
        for answer in answers.values():
            if isinstance(answer, KafkaError):
                raise self.errors.unavailable(action, answer)
        return answers


def _may_pass(error: KafkaError, topics_exist: bool) -> bool:
    """Brokers hear of a new topic or leader at different moments, and say so with many different errors."""
    return error.code() not in DENIALS if topics_exist else error.code() in _PASSING


def _outcome(future: Future[Any]) -> Any:
    try:
        return future.result()
    except KafkaException as error:
        return error.args[0]
