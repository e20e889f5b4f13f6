"""Which settings all roles share. These are the live ones: Redis holds them, and they change at run time."""

import json
import zlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_rec.settings import Settings

# A section is shared whole, or only in the keys given. Nothing here may hold a secret or an address.
SHARED: dict[str, Any] = {
    "events": True,
    "signals": True,
    "ranking": True,
    "experiment": True,
    "training": True,
    "lists": True,
    "privacy": {"idle_days"},
    "limits": True,
}
# A change to any other section has every cached list ranked again.
_NO_BEARING_ON_LISTS = {"events", "sources", "training", "privacy", "limits"}


def digest(settings: "Settings", chosen: dict[str, Any]) -> int:
    """A 32-bit number that changes with the settings that are `chosen`, in the manner of SHARED."""
    values = settings.model_dump(mode="json", include=chosen)
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())


def lists_digest(settings: "Settings") -> int:
    """The digest of all that a cached list depends on."""
    return digest(settings, {name: SHARED[name] for name in SHARED.keys() - _NO_BEARING_ON_LISTS})
