"""How a command reaches the running system."""

from pathlib import Path
from typing import TYPE_CHECKING

from stream_rec.settings import Settings, load_settings

if TYPE_CHECKING:
    from stream_rec.store import Store


def connect(config: Path | None, data_dir: Path | None) -> tuple[Settings, "Store"]:
    """The settings to act on, and the opened store."""
    from stream_rec.store import Store

    settings = load_settings(config, data_dir)
    return settings, Store(settings).open()
