"""A first mapping for records of an unknown shape. It is only ever shown, for a person to check."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from stream_rec.schema.events import RECORD_ERRORS
from stream_rec.settings.sources import FIELDS, SourceSettings, Target
from stream_rec.sources.files import catalogue, event_rows
from stream_rec.sources.files.questions import looks_like_times
from stream_rec.sources.files.survey import samples
from stream_rec.sources.flags import flag_of
from stream_rec.sources.headers import plain
from stream_rec.sources.presets import PRESETS, preset_of
from stream_rec.sources.presets.preset import Preset, Record

_LAST_RESORTS = {
    "user_id": "actorid accountid",
    "item_id": "objectid targetid",
    "event": f"{event_rows.VAGUE_EVENT_HEADERS} kind verb",
}


def guess(records: list[Record], into: Target | None) -> SourceSettings:
    presets = Counter(filter(None, map(preset_of, records)))
    if presets.total() * 2 > len(records):
        name = presets.most_common(1)[0][0]
        preset, flags = PRESETS[name], {}
        if SourceSettings(preset=name, into=into).target == "items":
            flags = _flags(samples(_unwrapped(records, preset)), preset.attributes_under or "")
        return _source(flags, preset=name, into=into)
    values = samples(records)
    each, elements = next(_arrays_of_items(values), (None, {}))
    fields = _fields(elements | values, event_rows.ALIASES)
    of_items = _fields(values, catalogue.ALIASES)
    if into is None and "user_id" not in fields and ("event" not in fields or "title" in of_items):
        into = "items"
    if into == "items":
        fields, each = {field: paths[:1] for field, paths in of_items.items()}, None
        fields |= _flags(values, fields.get("item_id", [""])[0].rpartition(".")[0])
    elif into == "users":
        each = None
    else:
        if "id" in elements:
            fields.setdefault("item_id", ["id"])
        if times := [path for path, cells in (elements | values).items() if looks_like_times(path, cells)]:
            fields.setdefault("timestamp", times[:1])
        if visitors := [path for path in values if plain(path.rpartition(".")[2]) == "anonymousid"]:
            fields["user_id"] = fields.get("user_id", []) + visitors
    wanted = FIELDS[into or "events"]
    return _source({field: fields[field] for field in fields if field in wanted}, into=into, each=each)


def _source(fields: dict[str, list[str]], **others: Any) -> SourceSettings:
    named: Any = {field: paths for field, paths in fields.items() if paths != [field]}
    return SourceSettings(fields=named, **others)


def _unwrapped(records: list[Record], preset: Preset) -> Iterator[Record]:
    for record in records:
        with suppress(*RECORD_ERRORS):
            yield preset.unwrap(record) if preset.unwrap else record


def _flags(values: dict[str, list[Any]], parent: str) -> dict[str, list[str]]:
    """The flags directly under `parent`. Once they are named, a word that is not known gets rejected."""
    fields: dict[str, list[str]] = {}
    for path, cells in values.items():
        under, _, key = path.rpartition(".")
        if under == parent and (flag := flag_of(key, cells)) and flag.is_clear:
            fields.setdefault(flag.field, []).append(path)
    return fields


def _arrays_of_items(values: dict[str, list[Any]]) -> Iterator[tuple[str, dict[str, list[Any]]]]:
    for path, cells in values.items():
        elements = samples(e for cell in cells if type(cell) is list for e in cell if type(e) is dict)
        if "id" in elements or "item_id" in _fields(elements, event_rows.ALIASES):
            yield path, elements


def _fields(paths: Iterable[str], aliases: dict[str, Any]) -> dict[str, list[str]]:
    """The paths that end in the likeliest name for each field, as `user.id` and `context.userId` both do."""
    endings = {path: {plain("".join(path.split(".")[-steps:])) for steps in (1, 2)} for path in paths}
    fields: dict[str, list[str]] = {}
    for field, groups in aliases.items():
        for group in (plain(field), *groups, _LAST_RESORTS.get(field, "")):
            if found := [path for path, names in endings.items() if names & set(group.split())]:
                fields.setdefault(field, found)
    return fields


def as_toml(name: str, source: SourceSettings, unknown_names: Iterable[str]) -> str:
    """The source as a table for the settings file, with a comment on the names that are left to decide."""
    lines = [f"[sources.{_toml(name)}]"]
    for key, value in source.model_dump(exclude_defaults=True).items():
        if key in ("fields", "attributes"):
            value = {
                k: paths[0] if len(paths) == 1 and type(paths) is list else paths
                for k, paths in value.items()
            }
        if key != "into" or value != source.model_copy(update={"into": None}).target:
            lines.append(f"{key} = {_toml(value)}")
    if unknown := list(unknown_names):
        lines.append(f"# Add each of these to `names` or to `ignore`: {_toml(unknown)}")
    return "\n".join(lines)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (
            f"{key if key.isidentifier() and key.isascii() else _toml(key)} = {_toml(v)}"
            for key, v in value.items()
        )
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)
