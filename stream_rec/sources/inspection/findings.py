"""Read a sample as ingest or a load would, and describe the outcome."""

import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_rec.errors import StreamRecError
from stream_rec.schema.events import RECORD_ERRORS, EventBatch, EventParser, Rejection
from stream_rec.settings import Settings
from stream_rec.settings.events import kind_of
from stream_rec.settings.sources import FIELDS, SourceSettings, Target
from stream_rec.sources.entry_mapping import EntryMapping
from stream_rec.sources.files.catalogue import read_items
from stream_rec.sources.files.columns import Layout
from stream_rec.sources.files.formats import read_tables
from stream_rec.sources.files.inputs import opened
from stream_rec.sources.files.log import read_events
from stream_rec.sources.files.options import ReadOptions
from stream_rec.sources.files.rejected import RejectedRows
from stream_rec.sources.files.table import BadRow
from stream_rec.sources.files.usage import Usage
from stream_rec.sources.inspection.guess import guess
from stream_rec.sources.mapping import EventMapping
from stream_rec.sources.presets import cloudevents
from stream_rec.sources.topics import Decoder, EntryReader, EventReader, Records, Unframe

SAMPLE_RECORDS = 1000


@dataclass
class Findings:
    """`read` has what the sample gives, in its order: events, items or changes to users."""

    name: str  # for the source
    source: SourceSettings
    is_guess: bool
    read: list[dict[str, Any]] = field(default_factory=list)
    rejected: RejectedRows = field(default_factory=lambda: RejectedRows([""]))
    usages: dict[Usage, str] = field(default_factory=dict)
    unknown_names: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)  # that would stop a load
    warnings: list[str] = field(default_factory=list)


def inspect_topic(
    topic: str,
    records: Records,
    settings: Settings,
    options: ReadOptions,
    into: Target | None,
    unframe: Unframe | None,
) -> Findings:
    """With the topic's own mapping or the options or, if there is neither, with a guess."""
    options = replace(options, source=options.source or (topic if topic in settings.sources else None))
    is_ours = topic in settings.input_topics and not _has_mapping(options)
    is_guess = not is_ours and not (options.source or options.preset or options.columns)
    if is_ours:
        into = settings.target_of(topic)
        source = settings.source_of(topic) if into == "events" else SourceSettings(into=into)
    else:
        base = guess(_decoded(records, unframe), into) if is_guess else _chosen(settings, options, into)
        source = options.laid_over(base, settings, columns_are_paths=True)
    found = Findings(topic, source, is_guess, rejected=RejectedRows([topic], "record"))
    rejections: Iterable[Rejection]
    if source.target == "events":
        reader = EventReader(settings, topic, unframe, None if is_ours else source)
        batch, rejections, merges = reader.read(records)
        found.read = _events(batch, settings) + [_change(merge) for merge in merges]
        found.unknown_names = _unknown_names(records, source, settings, unframe)
    elif source.target == "items":
        items, rejections = EntryReader(None if is_ours else source, unframe).items(records)
        found.read = [{"item_id": change.item_id, **change.fields} for change in items.values()]
        found.warnings = [] if is_ours else EntryMapping(source).doubtful_flags(_decoded(records, unframe))
    else:
        users, rejections = EntryReader(None if is_ours else source, unframe).users(records)
        found.read = [_change(change) for changes in users.values() for change in changes]
    found.rejected.add(0, [BadRow(one.position + 1, one.code, one.reason) for one in rejections])
    return found


def _has_mapping(options: ReadOptions) -> bool:
    return bool(options.source or options.preset or options.columns or options.each or options.names)


def _chosen(settings: Settings, options: ReadOptions, into: Target | None) -> SourceSettings:
    if options.source:
        return options.named_source(settings)
    return SourceSettings(into=into or ("items" if options.preset == "debezium" else "events"))


def _decoded(records: Records, unframe: Unframe | None) -> list[dict[str, Any]]:
    """The records that are objects, in any encoding that some preset reads."""
    decoder, objects = Decoder(SourceSettings(preset="snowplow"), unframe), []
    for position, raw in enumerate(records.values):
        with suppress(*RECORD_ERRORS):
            headers = records.headers[position] if records.headers else ()
            value = decoder.decode(raw)
            objects.append(
                cloudevents.structured(value, headers) if "ce_specversion" in dict(headers) else value
            )
    return [value for value in objects if type(value) is dict]


def _unknown_names(
    records: Records, source: SourceSettings, settings: Settings, unframe: Unframe | None
) -> list[str]:
    """The names of mapped events that have no weight."""
    plan, parser = Decoder(source, unframe).plan(records), EventParser(settings)
    names = EventMapping(source, settings).events(*plan).fields["event"]
    return list(dict.fromkeys(name for name in names if type(name) is str and parser.kind(name) is None))


def inspect_file(path: Path, settings: Settings, options: ReadOptions, into: Target | None) -> Findings:
    """As a load with these options would or, if that cannot begin, with a guess."""
    if into == "users":
        raise StreamRecError("Users are read from topics, not from files.")
    with opened(path) as inputs, ExitStack() as stack:
        if not (path.is_file() or path.is_dir()):  # a pipe, which has just been read
            path = stack.enter_context(inputs[0].on_disk())
        first = []
        with suppress(StreamRecError):  # the load below names the cause
            first = next(read_tables(inputs[0], Layout({}, ()), options)).records(SAMPLE_RECORDS)
        guessed = guess(first, into) if first else SourceSettings(into=into)
        base = _chosen(settings, options, into) if options.source or options.preset else guessed
        name = (
            options.source
            or re.sub(r"[^A-Za-z0-9_-]+", "-", Path(inputs[0].name).name.split(".")[0])
            or "file"
        )
        try:
            return _load(path, name, settings, options, base.target)
        except StreamRecError as error:
            refusal = Findings(name, guessed, True, questions=[str(error)])
        if _has_mapping(options) or not (guessed.preset or guessed.each or _nests(guessed)):
            return refusal
        try:
            with_guess = settings.model_copy(update={"sources": {name: guessed}})
            return replace(
                _load(path, name, with_guess, replace(options, source=name), guessed.target), is_guess=True
            )
        except StreamRecError:
            return refusal


def _nests(source: SourceSettings) -> bool:
    return any("." in path for paths in source.fields.values() for path in paths)


def _load(path: Path, name: str, settings: Settings, options: ReadOptions, into: Target) -> Findings:
    source = options.source_for(settings, into)
    if into == "items":
        items = read_items(path, options, settings, preview=True)
        found = Findings(name, source, False, list(items.objects), items.rejected, items.usages)
    else:
        log = read_events(path, settings, options, preview=True)
        events = _events(log.batch.take(np.argsort(log.batch.positions)), settings)
        found = Findings(
            name, source, False, events, log.rejected, log.usages, list(log.unknown_names), log.questions
        )
    if not (source.preset or source.fields):  # spell out what the headers were taken for
        used = [pair for usage in found.usages for pair in usage.used]
        fields: Any = {
            field: header for field, header in reversed(used) if field in FIELDS[into] and field != header
        }
        if value := dict(used).get("event_value"):
            fields = dict.fromkeys(("dwell_seconds", "rating", "watch_ratio"), value) | fields
        found.source = source.model_copy(update={"fields": dict(reversed(fields.items()))})
    return found


def _events(batch: EventBatch, settings: Settings) -> list[dict[str, Any]]:
    names = {kind_of(name): name for name in settings.signals.weights}
    numbers = (column.tolist() for column in (batch.kinds, batch.times, batch.values, batch.quantities))
    return [
        {"user_id": user, "item_id": item, "event": names[kind], "timestamp": seconds}
        | ({"value": value} if names[kind] in ("watch", "rating", "dwell") else {})
        | ({"quantity": quantity} if quantity else {})
        for user, item, kind, seconds, value, quantity in zip(batch.users, batch.items, *numbers, strict=True)
    ]


def _change(change: Any) -> dict[str, Any]:
    fields = msgspec.to_builtins(change)
    head = {"user_id": fields.pop("user"), "event": f"({fields.pop('op')})", "timestamp": fields.pop("at")}
    return head | {name: value for name, value in fields.items() if value and name != "real_ids"}
