"""Sources offer items, filters strike some, and each source's best become the candidates."""

from dataclasses import dataclass

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.query import Query
from stream_rec.engine.ranking.context import TASTE_RECENT, Context
from stream_rec.engine.ranking.evidence import Evidence
from stream_rec.engine.vectors.recency import RECENT
from stream_rec.ids import item_key

WIDTH = 160  # candidates for a list of the usual length
# The share of them that each source may fill. The leaders in popularity fill the rest.
NEIGHBOUR_SHARE, VECTOR_SHARE, CONTENT_SHARE, REPEAT_SHARE = 0.28, 0.25, 0.07, 0.1
OFFER_SOURCES = 5  # how many of the latest items offer their neighbours
NEWCOMERS = 3  # drawn at random from the NEWCOMER_POOL latest items, for exploration
NEWCOMER_POOL = 4096

_NO_SCORES = np.zeros(0, np.float32)
_ANY_TAGS = np.zeros(0, bool)


@dataclass(slots=True)
class Filter:
    """What a request rules out, for every user of a batch."""

    now: float
    excluded: np.ndarray  # slots
    tagged: np.ndarray  # a flag for each slot; empty where tags do not matter
    reserve: np.ndarray  # every slot that the tags allow, in roughly trending order

    @classmethod
    def of(cls, evidence: Evidence, query: Query, now: float) -> "Filter":
        excluded = evidence.table.find(excluded_keys(query))
        reserve = evidence.trends.reserve()
        if query.tags:
            return cls(now, excluded, *evidence.tag_filter(query.tags, query.all_tags))
        return cls(now, excluded, _ANY_TAGS, reserve)


def excluded_keys(query: Query) -> np.ndarray:
    keys = np.array([item_key(item_id) for item_id in query.exclude], np.uint64)
    return (
        keys if query.exclude_keys is None else np.concatenate([keys, query.exclude_keys.astype(np.uint64)])
    )


def propose(
    evidence: Evidence, context: Context, allowed: Filter, k: int, focus: tuple[str, ...] = ()
) -> np.ndarray:
    """(users, width) distinct eligible slots, where width is at least k unless there are fewer items.

    A row ends in -1 only when the user has no other eligible item. `focus` names the scorers that a fixed
    blend leans on, which then propose more.
    """
    evidence.refresh_indexes()
    table, users = evidence.table, len(context.recent)
    width = max(WIDTH, k + k // 2)
    candidates = np.full((users, max(1, min(width, table.size))), -1, np.int32)
    filled = np.zeros(users, np.int64)
    rules = (
        context.slots,
        context.barred,
        context.starts,
        allowed.excluded,
        allowed.tagged,
        table.blocked_from,
    )
    steps, widths = np.arange(users + 1), np.full(users, float(width))

    def take(share: float | np.ndarray, slots: np.ndarray, scores: np.ndarray, starts: np.ndarray) -> None:
        _take(
            candidates, filled, share * widths, slots, scores, starts, *rules, allowed.now, evidence.scratch
        )

    def take_in_order(share: float | np.ndarray, slots: np.ndarray) -> None:
        take(share, np.ascontiguousarray(slots), _NO_SCORES, steps[:0])

    leaders = evidence.trends.leaders()
    if "popularity" in focus:
        take_in_order(1, leaders[:, -1])
    elif "trending" in focus or not context.personal.all():
        take_in_order(~context.personal | ("trending" in focus), leaders[:, 0])
    if context.likes.any():
        sources = context.recent[:, :OFFER_SOURCES].copy()
        weights = context.weights[:, RECENT, :OFFER_SOURCES].copy()
        take(NEIGHBOUR_SHARE, *evidence.neighbours.offers(sources, weights))
        if len(head := evidence.head):
            scores = _head_scores(evidence, context, "factors" in focus).ravel()
            take(VECTOR_SHARE * (context.likes > 0), head, scores, steps * len(head))
        if context.returning.any():
            take(REPEAT_SHARE, context.slots, context.rows["strength"] * context.returning, context.starts)
    if context.terms is not None and context.term_weights is not None:
        # With no history, content is all there is to go on.
        share = CONTENT_SHARE * np.where((context.likes == 0) | ("content" in focus), 4, 1)
        take(share, *evidence.content.offers(context.terms, context.term_weights[:, 0]))
    if table.size:
        draws = (context.seeds[:, None] + np.arange(NEWCOMERS) / NEWCOMERS) % 1
        newcomers = (table.size - 1 - (draws**2 * min(table.size, NEWCOMER_POOL)).astype(np.int32)).ravel()
        take(1, newcomers, _NO_SCORES, steps * NEWCOMERS)
    take_in_order(1, leaders.ravel())
    if filled.min() < candidates.shape[1]:
        take_in_order(1, allowed.reserve)
    return candidates


def _head_scores(evidence: Evidence, context: Context, by_factors: bool) -> np.ndarray:
    """(users, head), by the factors or else by the sequence model."""
    assert context.tastes is not None and context.intents is not None  # only a fitted model has a head
    if by_factors:
        return context.tastes[:, TASTE_RECENT] @ evidence.head_factors
    logits = context.intents @ evidence.head_targets
    logits -= logits.max(axis=1, keepdims=True)
    return np.exp(logits, out=logits)


@kernel
def _take(
    candidates: np.ndarray,
    filled: np.ndarray,
    quotas: np.ndarray,
    slots: np.ndarray,
    scores: np.ndarray,
    starts: np.ndarray,
    own: np.ndarray,
    barred: np.ndarray,
    own_starts: np.ndarray,
    excluded: np.ndarray,
    tagged: np.ndarray,
    blocked_from: np.ndarray,
    now: float,
    scratch: np.ndarray,
) -> None:
    """Add up to a quota of eligible offers to each user's candidates, the highest positive scores first.

    With no `scores`, offers are taken in their order. With no `starts`, every user is offered all of them,
    and so too if there are fewer `slots` than `scores`, each user scoring them in their own way.
    Scores are sorted only roughly, into 256 bands of about 9% each, which their bits give directly.
    """
    bits = scores.view(np.int32)
    heads, following = np.empty(256, np.int32), np.empty(len(scores), np.int32)
    for user in range(len(candidates)):
        begin, end = (starts[user], starts[user + 1]) if len(starts) else (0, len(slots))
        count, shift = filled[user], begin if len(slots) < len(scores) else 0
        limit = min(count + int(quotas[user]), candidates.shape[1])
        if begin == end or count == limit:
            continue
        for row in range(own_starts[user], own_starts[user + 1]):
            scratch[own[row]] = barred[row]
        for slot in excluded:
            scratch[slot] = 1
        for c in range(count):
            scratch[candidates[user, c]] = 1
        heads.fill(-1)
        if len(scores):
            top = 0
            for at in range(begin, end):
                top = max(top, bits[np.uint64(at)])
            for at in range(end - 1, begin - 1, -1):
                if bits[np.uint64(at)] > 0:
                    band = np.uint64(min((top - bits[np.uint64(at)]) >> 20, 255))
                    following[np.uint64(at)], heads[band] = heads[band], at
        else:
            heads[0] = begin
        for band_number in range(len(heads)):
            at = heads[band_number]
            while 0 <= at < end and count < limit:
                slot = slots[at - shift]
                if (
                    slot >= 0
                    and not scratch[slot]
                    and now < blocked_from[slot]
                    and (len(tagged) == 0 or tagged[slot])
                ):
                    candidates[user, count], scratch[slot] = slot, 1
                    count += 1
                at = following[at] if len(scores) else at + 1
        filled[user] = count
        for row in range(own_starts[user], own_starts[user + 1]):
            scratch[own[row]] = 0
        for slot in excluded:
            scratch[slot] = 0
        for c in range(count):
            scratch[candidates[user, c]] = 0
