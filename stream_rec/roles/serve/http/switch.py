"""The app that the server is given, behind which a change of settings swaps the real one."""

import gc
from collections.abc import Callable

from starlette.types import Receive, Scope, Send

from stream_rec.roles.serve.http.app import make_app
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.settings import Settings


class Switch:
    """A request is answered to its end by the app that it began on, so a change drops none."""

    def __init__(self, backend: Backend, in_step: Callable[[], bool]) -> None:
        self.backend, self._in_step = backend, in_step
        self._app = make_app(backend, in_step)

    def use(self, settings: Settings) -> None:
        self.backend = self.backend.under(settings)
        self._app = make_app(self.backend, self._in_step)
        gc.collect()  # an app is a cycle, and its Kafka clients would keep their threads and sockets

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)
