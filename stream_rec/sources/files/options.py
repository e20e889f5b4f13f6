"""How to read a file whose layout cannot be told from the file itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings, validated
from stream_rec.settings.sources import SourceSettings, Target
from stream_rec.sources.presets import PRESETS


class DateOrder(StrEnum):
    """What 01/02/2024 means."""

    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class Quotes(StrEnum):
    """How a quote is written inside a quoted cell, or that cells are never quoted."""

    DOUBLE = "double"
    BACKSLASH = "backslash"
    NONE = "none"


class WatchUnit(StrEnum):
    SHARE = "share"
    PERCENT = "percent"


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The defaults read any UTF-8 file with a header row and common column names.

    Each attribute is the command-line option of that name, which docs/files.md describes.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    header: Sequence[str] = ()
    event: str | None = None
    encoding: str = "utf-8"
    date_order: DateOrder | None = None
    time_format: str | None = None
    timezone: str = "UTC"
    leave: Sequence[str] = ()
    quotes: Quotes | None = None
    sheet: str | None = None
    source: str | None = None
    preset: str | None = None
    each: str | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    rating_scale: tuple[float, float] | None = None
    watch_unit: WatchUnit | None = None
    keep_ids: bool = False
    partial: bool = False

    def for_catalogue(self, columns: Mapping[str, str]) -> "ReadOptions":
        """For the catalogue that comes with a log: the options that are about how both were saved."""
        shared = ("encoding", "date_order", "time_format", "timezone", "leave", "quotes", "keep_ids")
        return ReadOptions(columns, **{name: getattr(self, name) for name in shared})

    def source_for(self, settings: Settings, target: Target) -> SourceSettings:
        """The source that `--source` names, if it does, with the other options laid over it."""
        base = self.named_source(settings) if self.source else SourceSettings(into=target)
        if base.target != target:
            raise StreamRecError(f"The source {self.source!r} is read into {base.target}, not {target}.")
        return self.laid_over(
            base, settings, columns_are_paths=bool(self.preset or base.preset or base.fields)
        )

    def named_source(self, settings: Settings) -> SourceSettings:
        if self.source not in settings.sources:
            known = ", ".join(settings.sources) or "none"
            raise StreamRecError(f"The settings have no source {self.source!r}. They have: {known}.")
        return settings.sources[self.source]

    def laid_over(self, base: SourceSettings, settings: Settings, columns_are_paths: bool) -> SourceSettings:
        """`--column` joins the source's paths, or else is left to choose among a file's headers."""
        values: dict[str, Any] = base.model_dump() | {"preset": self.preset or base.preset}
        values["into"] = base.target if self.preset else base.into
        if columns_are_paths:
            values["fields"] |= {name: path for name, path in self.columns.items() if "." not in name}
        if base.target == "events":
            values["each"] = self.each or base.each
            values["names"] |= self.names
            if self.ignore:
                usual = PRESETS[values["preset"]].ignore if values["preset"] in PRESETS else ()
                values["ignore"] = [*(usual if base.ignore is None else base.ignore), *self.ignore]
        checked = {"signals": settings.signals, "events": settings.events, "sources": {"options": values}}
        # The default event is judged like any row's, and so may have any spelling.
        return validated(checked).sources["options"].model_copy(update={"event": self.event or base.event})
