"""The Faust app in a thread of its own, kept on the live settings."""

import asyncio
import threading
import time
from concurrent.futures import Future

import uvloop

from stream_rec.kafka.dead_letters import DeadLetterWriter
from stream_rec.kafka.lag import LagMeter
from stream_rec.kafka.predecessors import with_predecessors
from stream_rec.kafka.topic_check import prepare_topics
from stream_rec.kafka.topics import Admin
from stream_rec.roles.ingest.faust_app import IngestApp
from stream_rec.roles.ingest.ingestor import Ingestor
from stream_rec.roles.ingest.intake import Intake
from stream_rec.settings import Settings
from stream_rec.store import Store

_STOP_SECONDS = 5.0


class Consumer:
    """It runs from its making until `close`. `outcome` gets the error that ends it sooner."""

    def __init__(self, settings: Settings, store: Store, letters: DeadLetterWriter) -> None:
        prepare_topics(settings)
        self._store, self.letters = store, letters
        self._admin = Admin(settings, timeout=3)
        self._start(with_predecessors(settings, self._admin))

    def use(self, settings: Settings) -> None:
        """Once this returns, no record that is yet to be fetched is read under the earlier settings."""
        settings = with_predecessors(settings, self._admin)
        if set(settings.input_topics) == set(self.intake.topic_names):
            self.intake.next_ingestor = Ingestor(settings, self._store, self.letters)
        else:  # Faust fixes its topics at its start
            prepare_topics(settings)
            self.close()
            self._start(settings)

    def close(self) -> None:
        self._finish.set()
        self._thread.join(_STOP_SECONDS)  # leaving the group is a courtesy, and hangs while Kafka is down

    def _start(self, settings: Settings) -> None:
        store = self._store
        self.intake = Intake(
            self._admin, store, Ingestor(settings, store, self.letters), settings.input_topics
        )
        self.lag, self.began = LagMeter(settings, store), time.monotonic()
        self.outcome: Future[None] = Future()
        self._finish = threading.Event()
        consuming = _consume(settings, self.intake, self._admin.in_memory, self._finish, self.outcome)
        self._thread = threading.Thread(target=uvloop.run, args=[consuming], name="faust", daemon=True)
        self._thread.start()


async def _consume(
    settings: Settings, intake: Intake, in_memory: bool, finish: threading.Event, outcome: Future[None]
) -> None:
    try:
        app = IngestApp(settings, intake, in_memory)
        await app.start()
        while not finish.is_set() and not app.failure:
            await asyncio.sleep(0.2)
        if app.failure:
            outcome.set_exception(app.failure)
        else:
            intake.close()
        await app.stop()
    except Exception as error:
        if not outcome.done():
            outcome.set_exception(error)
