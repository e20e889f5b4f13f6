"""The `serve` role. One thread answers requests, and the caller's keeps the engine in step with Redis."""

import gc
import socket
import threading
from contextlib import closing, suppress

import uvicorn
from threadpoolctl import threadpool_limits

from stream_rec.errors import StreamRecError
from stream_rec.live.health.pulse import Pulse
from stream_rec.live.pacing import Budget, Every, keep_trying
from stream_rec.live.shared_settings.following import LiveSettings
from stream_rec.roles.serve.http import check_exposure
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.switch import Switch
from stream_rec.settings import Settings
from stream_rec.settings.http import HttpSettings
from stream_rec.store import Unavailable

_POLL_SECONDS = 0.5  # the longest that a missed wake-up can delay anything
_FOLLOW_SECONDS = 0.05  # between two folds of deltas, since one large fold is cheaper than many small ones
_FOLLOW_SHARE = 0.5  # of the time, so that reads go on during a flood of events


def run(settings: Settings, stop: threading.Event, pulse: Pulse) -> None:
    check_exposure(settings)
    threadpool_limits(1)  # on arrays this small, BLAS threads only get in each other's way
    with closing(Backend(settings)) as backend, _listen(settings.http) as listener:
        app, shared = Switch(backend, pulse.ready), LiveSettings(settings, backend.store, pulse)
        with suppress(Unavailable):  # before the first request, if Redis allows
            shared.follow(app.use)
        config = uvicorn.Config(
            app,
            loop="uvloop",
            http="httptools",
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="warning",
            access_log=False,  # URLs hold user ids
            proxy_headers=False,
            server_header=False,
            headers=[("x-content-type-options", "nosniff")],
            timeout_keep_alive=75,  # longer than most proxies keep an idle connection
            timeout_graceful_shutdown=3,
        )
        server = uvicorn.Server(config)
        answering = threading.Thread(target=server.run, args=([listener],), name="http")
        answering.start()
        try:
            keep_trying(lambda: _follow(app, shared, stop, pulse, answering), stop, pulse.wait)
        finally:
            server.should_exit = True
            answering.join()
        backend.live.flush_counts()


def _listen(http: HttpSettings) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
        return socket.create_server((http.host, http.port), family=family, backlog=2048)
    except OSError as error:
        raise StreamRecError(f"Cannot listen on {http.host} port {http.port}: {error.strerror}.") from None


def _follow(
    app: Switch, shared: LiveSettings, stop: threading.Event, pulse: Pulse, answering: threading.Thread
) -> None:
    live, poll, upkeep, budget = app.backend.live, Every(_POLL_SECONDS), Every(1), Budget()
    try:
        shared.follow(app.use)
        live.open(pulse.wait)
        gc.freeze()  # a full collection of numba's objects would stall reads for tens of milliseconds
        with closing(live.store.listen()) as listener:
            woken: set[int] | None = set()
            while not stop.is_set():
                if not answering.is_alive():
                    raise StreamRecError("The HTTP server has stopped.")
                shared.follow(app.use)
                everything, caught_up = poll.due() or woken == set() or live.outage, True
                if everything or woken:
                    with budget.spending(_FOLLOW_SHARE):
                        caught_up = live.sync(None if everything else woken)
                pulse.beat(
                    model=live.engine.model.version, clock=live.engine.clock, recount=live.follower.recount
                )
                if upkeep.due():
                    live.flush_counts()
                    app.backend.classic_process.tidy()
                stop.wait(max(budget.rest(), _FOLLOW_SECONDS))
                woken = listener.wait(_POLL_SECONDS) if caught_up else set()
    except Unavailable as error:
        live.outage = str(error)
        raise
