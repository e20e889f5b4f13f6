"""Event logs and catalogues from CSV, TSV, JSON, Parquet and workbooks.

`read_events` and `read_items` are imported on first use, so that the options can be had without polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stream_rec.sources.files.options import ReadOptions

if TYPE_CHECKING:
    from stream_rec.sources.files.catalogue import read_items
    from stream_rec.sources.files.log import EventLog, read_events

__all__ = ["EventLog", "ReadOptions", "read_events", "read_items"]

_MODULES = {"EventLog": "log", "read_events": "log", "read_items": "catalogue"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
