"""A schema registry on loopback: the two GET routes that a consumer needs, after Confluent's REST API."""

import base64
import io
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro


def framed(schema_id: int, payload: bytes) -> bytes:
    return b"\0" + schema_id.to_bytes(4) + payload


def avro(schema_id, schema, record):
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, schema, record)
    return framed(schema_id, buffer.getvalue())


class MockRegistry:
    """`failure` is the status and body that every request gets instead, or "hang up"."""

    def __init__(self, credentials=None):
        self.failure, self.requests = None, 0
        self._schemas, self._subjects = [], {}
        self._authorization = credentials and f"Basic {base64.b64encode(credentials.encode()).decode()}"
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if (reply := answer(self.path, self.headers.get("Authorization"))) != "hang up":
                    body = json.dumps(reply[1]).encode()
                    self.send_response(reply[0])
                    self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def register(self, schema, kind="AVRO", subject=None, references=()):
        """Returns the id. A Protobuf schema is a FileDescriptorProto, and a reference names a subject."""
        self._schemas.append((schema, kind, references))
        self._subjects[subject] = len(self._schemas)
        return len(self._schemas)

    def _answer(self, target, authorization):
        self.requests += 1
        if self.failure:
            return self.failure
        if authorization != self._authorization:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        url, about = urlsplit(target), {}
        if by_subject := re.fullmatch(r"/subjects/(.+)/versions/1", url.path):
            number = self._subjects[subject := unquote(by_subject[1])]
            about = {"subject": subject, "version": 1, "id": number}
        elif not 0 < (number := int(url.path.removeprefix("/schemas/ids/"))) <= len(self._schemas):
            return 404, {"error_code": 40403, "message": "Schema not found"}
        schema, kind, references = self._schemas[number - 1]
        if kind != "PROTOBUF":
            text = json.dumps(schema)
        elif parse_qs(url.query).get("format") == ["serialized"]:
            text = base64.b64encode(schema.SerializeToString()).decode()
        else:
            text = 'syntax = "proto3"; // the text of the .proto file, which no test needs'
        about |= {} if kind == "AVRO" else {"schemaType": kind}  # the API leaves out its default
        named = [{"name": name, "subject": name, "version": 1} for name in references]
        return 200, about | {"schema": text} | ({"references": named} if named else {})
