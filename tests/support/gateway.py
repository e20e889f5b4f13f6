"""Mutual TLS and SASL/PLAIN in front of the embedded broker, which has neither."""

import shutil
import socket
import ssl
import struct
import subprocess
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from stream_rec.local.valkey import LOOPBACK

SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 17, 18, 36
AUTHENTICATION_FAILED = 58


def certificate(folder, name, password):
    """A self-signed certificate for loopback, and its encrypted key."""
    openssl = shutil.which("openssl") or pytest.skip("openssl is not installed")
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = [openssl, "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
    command += ["-out", cert, "-keyout", key, "-passout", f"pass:{password}"]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


class Gateway(ThreadingTCPServer):
    """Relays one request at a time. The broker advertises the gateway's address instead of its own."""

    daemon_threads = True

    def __init__(self, broker, cert, key, key_password, user, password):
        super().__init__((LOOPBACK, 0), _Relay)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
        self.tls.load_cert_chain(cert, key, key_password)
        self.tls.verify_mode = ssl.CERT_REQUIRED
        self.credentials = f"\0{user}\0{password}".encode()
        self.upstream = (LOOPBACK, int(broker.address.rpartition(":")[2]))
        self.address = f"{LOOPBACK}:{self.server_address[1]}"
        broker._call("broker_set_host_port", 1, LOOPBACK.encode(), self.server_address[1])
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Relay(BaseRequestHandler):
    def handle(self):
        with (
            suppress(OSError, struct.error),
            self.server.tls.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(self.server.upstream) as broker,
        ):
            self._relay(client.makefile("rwb"), broker.makefile("rwb"))

    def _relay(self, client, broker):
        known = False
        while request := _read(client):
            api, correlation = struct.unpack_from(">h", request)[0], request[4:8]
            if api == SASL_HANDSHAKE:
                reply = correlation + struct.pack(">hih5s", 0, 1, 5, b"PLAIN")
            elif api == SASL_AUTHENTICATE:
                known = request.endswith(self.server.credentials)
                reply = correlation + struct.pack(">hhi", 0 if known else AUTHENTICATION_FAILED, -1, 0)
            elif known or api == API_VERSIONS:
                _write(broker, request)
                reply = _read(broker)
            else:
                return
            if api == API_VERSIONS and reply[4:6] == b"\0\0":
                (count,) = struct.unpack_from(">i", reply, 6)
                added = struct.pack(">ihhhhhh", count + 2, SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0)
                reply = reply[:6] + added + reply[10:]
            _write(client, reply)


def _read(stream):
    return stream.read(struct.unpack(">i", stream.read(4))[0])


def _write(stream, frame):
    stream.write(struct.pack(">i", len(frame)) + frame)
    stream.flush()
