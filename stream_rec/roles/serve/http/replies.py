"""JSON answers, and the one shape that every error has."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from stream_rec.errors import BadRequest, StreamRecError
from stream_rec.roles.serve.requests import faults

encode = msgspec.json.Encoder().encode


class Problem(TypedDict):
    error: str
    field: NotRequired[str]
    place: NotRequired[int]  # the character at fault in a condition, from 1


class Refusal(Exception):
    """A request that is answered with a 4xx. The message never quotes a key or a user's id."""

    def __init__(self, status: int, message: str, field: str | None = None, place: int | None = None) -> None:
        self.status = status
        self.problem: Problem = {"error": message, "field": field} if field else {"error": message}
        if place:
            self.problem["place"] = place

    @classmethod
    def invalid(cls, errors: Sequence[Mapping[str, Any]]) -> "Refusal":
        messages = faults(errors)
        place = getattr(errors[0].get("ctx", {}).get("error"), "place", None)
        return cls(422, "; ".join(messages.values()), next(iter(messages)), place)

    def response(self) -> Response:
        return reply(
            self.problem, self.status, {"WWW-Authenticate": "Bearer"} if self.status == 401 else None
        )


def reply(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(
        encode(body), status, {"Cache-Control": "no-store", **(headers or {})}, "application/json"
    )


def failed(error: StreamRecError) -> Response:
    """What is not the request's fault is the state of Redis or Kafka."""
    if isinstance(error, BadRequest):
        return Refusal(422, str(error), error.field, error.place).response()
    return reply({"error": str(error)}, 503, {"Retry-After": "1"})


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, error: Refusal) -> Response:
        return error.response()

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return Refusal.invalid(error.errors()).response()

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Response:
        return reply({"error": error.detail}, error.status_code, error.headers)

    @app.exception_handler(StreamRecError)
    async def down(_: Request, error: StreamRecError) -> Response:
        return failed(error)
