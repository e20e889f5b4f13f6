"""All that the routes call, made once for each set of live settings."""

from collections.abc import Awaitable, Mapping
from copy import copy
from typing import Any

from stream_rec.roles.serve.answers import ListAnswer
from stream_rec.roles.serve.body_requests import RerankRequest
from stream_rec.roles.serve.classic_process import ClassicProcess
from stream_rec.roles.serve.classics import Classics
from stream_rec.roles.serve.http.lanes import Batcher, Lane
from stream_rec.roles.serve.http.replies import Refusal
from stream_rec.roles.serve.reader import Reader
from stream_rec.roles.serve.requests import ListRequest, PersonalRequest
from stream_rec.roles.serve.shared_engine import SharedEngine
from stream_rec.roles.serve.writer import Writer
from stream_rec.settings import Settings
from stream_rec.store import Store


def require_visitor(request: PersonalRequest | RerankRequest) -> None:
    if request.user_id is None and not request.context:
        raise Refusal(422, "Give `user_id`, or `context` for an anonymous visitor.", "user_id")


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings)
        self.live = SharedEngine(settings, self.store)
        self.reads, self.writes, self.fits = Lane("reads", 4), Lane("writes", 32), Lane("fits", 1)
        self.searches, self.audiences = Lane("searches", 1), Lane("audiences", 1)
        self.classic_process = ClassicProcess()
        self._build(settings)

    def under(self, settings: Settings) -> "Backend":
        """A backend for changed settings, on the same engine and threads. This one finishes its requests."""
        self.live.use(settings)
        successor = copy(self)
        successor._build(settings)
        return successor

    def _build(self, settings: Settings) -> None:
        self.settings = settings
        self.reader = Reader(self.live)
        self.classics = Classics(self.live, self.reader, self.classic_process)
        self.writer = Writer(settings, self.store, self.live.settle)
        self._batcher = Batcher(self.live, self.reader)

    def list_for(self, request: ListRequest, parameters: Mapping[str, Any]) -> Awaitable[ListAnswer]:
        if type(request) is PersonalRequest:
            if not request.feed:
                require_visitor(request)
            if request.is_classic:
                return self.fits.run(self.classics.answer, self.reader.ask(request, parameters))
        return self._batcher.answer(self.reader.ask(request, parameters))

    def close(self) -> None:
        for lane in (self.reads, self.writes, self.fits, self.searches, self.audiences):
            lane.close()
        self.classic_process.close()
        self.store.close()
