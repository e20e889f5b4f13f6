"""A worker's own small HTTP server: /healthz, /readyz and /metrics."""

import socket
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, cast

from stream_rec.errors import StreamRecError
from stream_rec.live.health.pulse import Pulse
from stream_rec.live.health.status import Status
from stream_rec.settings import Settings
from stream_rec.settings.monitoring import WorkerRole
from stream_rec.store import Store


def start(role: str, settings: Settings, pulse: Pulse) -> ThreadingTCPServer:
    """Answer from a daemon thread, and put the port into the heartbeat. Only a monitor serves the totals."""
    host = settings.monitoring.probe_host
    port = settings.monitoring.probe_ports.get(cast(WorkerRole, role), 0)
    status = Status(settings, Store(settings)) if role == "monitor" else None

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            nonlocal status
            path = self.path.partition("?")[0]
            if path == "/healthz":
                self._answer(200, b"ok\n")
            elif path == "/readyz":
                ready = pulse.ready()
                text = "ready" if ready else pulse.cause or "no recent progress"
                self._answer(200 if ready else 503, f"{text}\n".encode())
            elif path == "/metrics":
                from stream_rec.live.health.prometheus import CONTENT_TYPE, exposition

                if status and status.settings is not pulse.settings:
                    status = Status(pulse.settings, status.store)
                self._answer(200, exposition(pulse, status), CONTENT_TYPE)
            else:
                self._answer(404, b"try /healthz, /readyz or /metrics\n")

        def _answer(self, code: int, body: bytes, content_type: str = "text/plain") -> None:
            self.send_response(code)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Probes come every few seconds, and would drown the log."""

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise StreamRecError(
            f"Cannot answer probes on {host} port {port}: {error.strerror}. "
            f"Change monitoring.probe_ports.{role} or monitoring.probe_host."
        ) from None
    pulse.about["probe_port"] = server.server_address[1]
    threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
    return server
