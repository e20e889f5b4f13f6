"""The HTTP server."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from stream_rec.settings.section import Section

_Origin = Annotated[str, StringConstraints(pattern=r"^https?://[^/\s*]+$", to_lower=True)]


def is_loopback(host: str) -> bool:
    """Whether a name or address, without port or brackets, can only mean this machine."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class HttpSettings(Section):
    host: str = Field(
        default="127.0.0.1", description="The address to bind. Any but loopback needs `api_key`."
    )
    port: int = Field(default=8720, ge=0, le=65535, description="The port of the API and the console.")
    ready_file: Path | None = Field(
        default=None,
        description="`/readyz` answers 503 until this exists. `up` names its `endpoints.json`.",
    )
    hosts: list[Annotated[str, StringConstraints(to_lower=True)]] = Field(
        default=[],
        description="With no `api_key`, the names besides loopback's that requests may carry in `Host`.",
    )
    origins: list[_Origin] = Field(
        default=[],
        description="Other origins, such as `https://shop.example`, whose pages may call the API.",
    )
    classic_refit_seconds: float = Field(
        default=60,
        ge=0,
        description="The longest that an on-demand classic model is kept after its data has changed.",
    )
