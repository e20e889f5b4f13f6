"""Why one item is where it is in a list, or why it is not there."""

from dataclasses import dataclass, replace

import numpy as np

from stream_rec.conditions import tree
from stream_rec.conditions.reading import Scope, holds
from stream_rec.conditions.tree import Node
from stream_rec.conditions.values import value_of, words_of
from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.feeds.making import Making
from stream_rec.engine.feeds.newest import date_of
from stream_rec.engine.feeds.placing import spelling_of
from stream_rec.engine.query import MAX_DEPTH, Listing
from stream_rec.engine.ranking.filters import keys_of
from stream_rec.engine.ranking.rules import PENALTIES, Scored
from stream_rec.engine.state.visibility import showable
from stream_rec.schema.items import Item

_NOTICEABLE = 0.02  # the least change of a logit that is worth a reason


@dataclass(slots=True)
class Verdict:
    place: int | None  # from 1
    reasons: list[str]


def why(batch: Batch, item_id: str) -> Verdict:
    """For a batch of one. An item that is not in the list of the length asked is sought in the longest."""
    making, keys = Making(batch), keys_of([item_id])
    [slot] = batch.evidence.table.find(keys).tolist()
    if struck := _struck_by(making, keys, slot):
        return Verdict(None, struck)
    [listing] = making.lists()
    if item_id not in listing.items:
        making = Making(replace(batch, query=replace(batch.query, k=MAX_DEPTH)))
        [listing] = making.lists()
    if item_id not in listing.items:
        return Verdict(
            None, [making.source.outside, *_caps(making, listing, keys), *_penalties(making, slot)]
        )
    at = listing.items.index(item_id)
    reasons = making.explain_place(at).reasons
    listing.items = listing.items[:at]
    return Verdict(at + 1, [*reasons, *_caps(making, listing, keys), *_penalties(making, slot)])


def _struck_by(making: Making, keys: np.ndarray, slot: int) -> list[str]:
    batch, reasons = making.batch, []
    catalogue, scope = batch.evidence.catalogue, batch.scope(batch.subjects[0], making.source.seeds[0])
    entry = catalogue.entries.get(int(keys[0]))
    if not showable(batch.evidence.table, catalogue, keys, batch.now)[0]:
        reasons.append(_unshown(entry, batch.now))
    elif slot < 0:
        reasons.append("it is past limits.max_items")
    if entry is None and reasons:
        return reasons
    if keys[0] in keys_of(batch.query.exclude):
        reasons.append("the request excludes it")
    if slot >= 0 and slot in making.source.barred.slots:
        is_seed = batch.feed.source != "personal" and keys[0] in keys_of(making.source.seeds[0])
        reasons.append("it is the seed item" if is_seed else "the user has already acted on it")
    if entry is None:
        return reasons + ["it has no catalogue entry, and so passes no filter"] * bool(batch.filters)
    for part in (part for condition in batch.filters for part in condition.conjuncts):
        if not entry.deleted and not holds(part, entry, scope):
            found = "; ".join(
                dict.fromkeys(filter(None, (_reading(node, entry, scope) for node in part.walk())))
            )
            reasons.append(f"it fails the filter {part.text}" + (f" ({found})" if found else ""))
    return reasons


def _reading(node: Node, entry: Item, scope: Scope) -> str | None:
    """Such as 'price is 12'. Of a user it tells only what is missing, since the read key may ask."""
    if node.kind not in (tree.CANDIDATE, tree.USER, tree.SEED, tree.PARAMETER):
        return None
    words = words_of(value_of(entry, node.value) if node.kind == tree.CANDIDATE else scope.value(node))
    if words and node.kind == tree.USER:
        return None
    return f"{node.text or node.value} is {', '.join(words[:10])[:200] or 'missing'}"


def _unshown(entry: Item | None, now: float) -> str:
    if entry is None:
        return "nothing is known about it"
    if entry.deleted or entry.hidden:
        return "it is deleted" if entry.deleted else "it is hidden"
    verb, when = (
        ("expired", entry.expires_at) if entry.blocked_from <= now else ("is published", entry.published_at)
    )
    return f"it {verb} at {date_of(when or 0):%Y-%m-%d %H:%M} UTC"


def _caps(making: Making, above: Listing, keys: np.ndarray) -> list[str]:
    """The caps that the items above it have reached, and that may therefore have held it back."""
    if not making.batch.feed.caps:
        return []
    entry_of, reasons = making.batch.evidence.catalogue.entry, []
    entries = [entry_of(key) for key in [*keys.tolist(), *keys_of(above.items).tolist()]]
    for cap in making.batch.feed.caps:
        own, *others = (
            set(words_of(entry and value_of(entry, cap.by), spelling_of(cap))) for entry in entries
        )
        for word in sorted(own):
            if sum(word in words for words in others[-(cap.within or MAX_DEPTH) :]) >= cap.at_most:
                span = f" in {cap.within} places" if cap.within else ""
                reasons.append(f"held back by the cap of {cap.at_most}{span} where {cap.by} is {word}")
    return reasons


def _penalties(making: Making, slot: int) -> list[str]:
    batch, context, reasons = making.batch, making.source.context, []
    if context is None:
        return []
    for penalize, cause in PENALTIES.items():
        scored = Scored(
            np.array([[slot]], np.int32), np.zeros((1, 0, 1), np.float32), np.zeros((1, 1), np.float32)
        )
        penalize(batch.evidence, context, scored, batch.feed.ranking)
        if scored.logits[0, 0] < -_NOTICEABLE:
            reasons.append(f"keeps {np.exp(scored.logits[0, 0]):.0%} of its score, as {cause}")
    return reasons
