"""The `serve` role."""

import threading
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from fastapi import FastAPI

from stream_rec.service.pulse import Pulse
from stream_rec.settings import Settings
from stream_rec.web import check_exposure


def run(settings: Settings, stop: threading.Event, pulse: Pulse) -> None:
    check_exposure(settings)
    app = FastAPI()
    app.get("/healthz")(lambda: {"status": "ok"})
    app.get("/readyz")(lambda: {"status": "ready"})
    server = uvicorn.Server(uvicorn.Config(app, settings.http.host, settings.http.port, access_log=False))
    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(server.run)
        while not stop.wait(0.2) and not serving.done():
            if server.started:
                pulse.beat()
        server.should_exit = True
