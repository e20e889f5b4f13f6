"""The HTTP server."""

from pydantic import Field

from stream_rec.settings.section import Section


class HttpSettings(Section):
    host: str = Field(
        default="127.0.0.1", description="The address to bind. Any but loopback needs `api_key`."
    )
    port: int = Field(default=8720, ge=0, le=65535, description="The port of the API and the dashboard.")
