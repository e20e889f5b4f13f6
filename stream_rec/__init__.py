"""A streaming recommender: events in from Kafka, ranked lists out of Redis."""

from typing import TYPE_CHECKING, Any

from stream_rec.errors import StreamRecError

if TYPE_CHECKING:
    from stream_rec.client import AsyncClient, Client, Recommendations

__all__ = ["AsyncClient", "Client", "Recommendations", "StreamRecError"]


def __getattr__(name: str) -> Any:
    # Every module of the package runs this file first, and most need no Redis client.
    if name in __all__:
        from stream_rec import client

        return getattr(client, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
