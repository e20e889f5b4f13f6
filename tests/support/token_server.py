"""An OAuth server on loopback that grants signed tokens for client credentials."""

import base64
import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from stream_rec.local.valkey import LOOPBACK
from tests.support.maven import program

CLIENT, SECRET, AUDIENCE, ISSUER = "rec", "oauth+secret", "kafka", "tests"


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class TokenServer(ThreadingHTTPServer):
    """Tokens last `seconds`, and are for the audience asked for as the scope. `keys` is the public JWKS."""

    def __init__(self, folder):
        super().__init__((LOOPBACK, 0), _Grants)
        self.url = f"http://{LOOPBACK}:{self.server_port}/token"
        self.seconds, self.granted, self.down = 3600, 0, False
        self._key, self.keys = folder / "signing.key", folder / "jwks.json"
        self._openssl("genrsa", "-out", self._key, "2048")
        modulus = self._openssl("rsa", "-in", self._key, "-noout", "-modulus").decode().partition("=")[2]
        public = {
            "kty": "RSA",
            "kid": "1",
            "alg": "RS256",
            "e": "AQAB",
            "n": _encoded(bytes.fromhex(modulus)),
        }
        self.keys.write_text(json.dumps({"keys": [public]}))
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def token(self, audience=AUDIENCE):
        """A token and its expiry."""
        now = int(time.time())
        claims = {"sub": CLIENT, "aud": audience, "iss": ISSUER, "iat": now, "exp": now + self.seconds + 1}
        signed = ".".join(
            _encoded(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "1"}, claims)
        )
        signature = self._openssl("dgst", "-sha256", "-sign", self._key, input=signed.encode())
        self.granted += 1
        return f"{signed}.{_encoded(signature)}", claims["exp"]

    def close(self):
        self.shutdown()
        self.server_close()

    def _openssl(self, *arguments, **options):
        return subprocess.run(
            [program("openssl"), *arguments], check=True, capture_output=True, **options
        ).stdout


class _Grants(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = "Basic " + base64.b64encode(b"rec:oauth%2Bsecret").decode()
        if self.server.down:
            return self.send_error(503)
        if self.headers["Authorization"] != login or form["grant_type"] != ["client_credentials"]:
            return self.send_error(401)
        token, _ = self.server.token(*form.get("scope", []))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token, "expires_in": self.server.seconds}).encode())

    def log_message(self, *arguments):
        pass
