"""Items that were chosen elsewhere, by the caller or by a classic method, under the same filters as any."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_rec.engine.context import own_values
from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.feeds.blended import Personal
from stream_rec.engine.feeds.making import Making
from stream_rec.engine.feeds.rules import Bound
from stream_rec.engine.query import Explanation, Listing
from stream_rec.engine.ranking.filters import keys_of
from stream_rec.engine.ranking.pipeline import listings
from stream_rec.schema.top_up import topped_up


def reranked(batch: Batch, item_ids: Sequence[str]) -> Listing:
    """For a batch of one: by score, then unknown items as given, then those that the user has consumed.

    Only repeats, items that may not be shown and those that fail a filter are dropped. The last two groups
    score 0.
    """
    evidence, distinct = batch.evidence, list(dict.fromkeys(item_ids))
    source, keys = Personal(batch), keys_of(distinct)
    rules = Bound(batch, source.seeds)
    kept = rules.passing(keys)
    slots = np.where(kept, evidence.table.find(keys), -1)
    if not rules.conditions:  # what cannot be shown and has no entry to block it is merely unknown here
        kept[~kept] = [key not in evidence.catalogue.entries for key in keys[~kept].tolist()]
    names, slots = np.array(distinct, object)[kept], slots[kept]
    consumed = own_values(evidence, source.context, source.context.barred, slots[None])[0] > 0
    scored = slots[(slots >= 0) & ~consumed]
    source.batch = replace(batch, query=replace(batch.query, k=len(scored)))
    candidates = np.append(scored, np.int32(-1))[None]
    ranked = source.order(candidates, rules.lift(candidates))
    [listing] = listings(evidence, source.personal, ranked, len(scored))
    if batch.query.explain:
        listing.explanations = source.explain(ranked, len(scored))
    for rest, reason in ((names[slots < 0], "nothing is known about it"), (names[consumed], "already seen")):
        listing.items += rest.tolist()
        listing.scores += [0.0] * len(rest)
        if listing.explanations is not None:
            listing.explanations += [Explanation([reason], {}) for _ in rest]
    listing.expires = float(evidence.table.blocked_from[slots].min(initial=np.inf))
    return listing


def from_scores(batch: Batch, keys: np.ndarray, scores: np.ndarray, method: str) -> Listing:
    """For a batch of one: the first that pass of a method's items, best first, topped up by the feed."""
    evidence, query = batch.evidence, batch.query
    rules, own, step = Bound(batch, [batch.subjects[0].seeds]), dict[str, float](), max(2 * query.k, 1024)
    for start in range(0, len(keys), step):
        for at in (start + np.flatnonzero(rules.passing(keys[start : start + step]))).tolist():
            if len(own) < query.k and (item_id := evidence.name_of(keys[at])):
                own[item_id] = float(scores[at])
        if len(own) == query.k:
            break
    rest = Listing([], [])
    if len(own) < query.k:
        [rest] = Making(
            replace(batch, query=replace(query, k=query.k - len(own), exclude=(*query.exclude, *own)))
        ).lists()
    whole = topped_up(own, zip(rest.items, rest.scores, strict=True), query.k)
    listing = Listing(list(whole), list(whole.values()), bool(own))
    if query.explain:
        listing.explanations = [Explanation([f"scored by {method}"], {method: 1.0}) for _ in own]
        listing.explanations += rest.explanations or []
    return listing
