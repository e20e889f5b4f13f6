"""What ranking needs to know of each user in a batch, read from their profiles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from stream_rec.compiled import bare, kernel
from stream_rec.engine.repeats import may_return
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.vectors.recency import DEPTH, view_weights
from stream_rec.schema.items import Interests
from stream_rec.signals.batches import digest_all
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable

LIKED = 64  # how many of a user's latest liked items are read
DISLIKED = 8

_Result = TypeVar("_Result")


class OwnItems(NamedTuple):
    """Every item in each profile, end to end: user u has those from `starts[u]` up to `starts[u + 1]`."""

    slots: np.ndarray
    starts: np.ndarray


@dataclass(slots=True)
class Context:
    """Arrays over users. Slots are -1, and weights 0, where a user has too few items."""

    own: OwnItems
    # One for each of `own`.
    rows: np.ndarray  # DIGEST
    barred: np.ndarray  # consumed, skipped or disliked

    # (users, LIKED + DISLIKED): the latest liked items and then the latest disliked ones, the newest first.
    latest: np.ndarray  # slots
    strengths: np.ndarray
    emphasis: np.ndarray  # the root of each strength's size

    recent: np.ndarray  # (users, DEPTH): the first of `latest`
    seconds: np.ndarray  # their times
    weights: np.ndarray  # (users, VIEWS, DEPTH): their weights by age, times `emphasis`

    # (users, DEPTH): the latest items of either sign. A skip, too, tells what the user is being shown.
    met: np.ndarray
    refused: np.ndarray  # flags those that were skipped or disliked
    met_recency: np.ndarray  # (users, VIEWS, DEPTH): their weights by age

    likes: np.ndarray  # how many liked items the profile has
    personal: np.ndarray  # whether the user has done or stated anything
    luck: np.ndarray  # from 0 to 1: differs between users and with each event

    # For each of `own`: consumed, but let back in by the `repeat` setting. None without that setting.
    returning: np.ndarray | None = None
    interests: np.ndarray | None = None  # (users, MAX_TERMS) packed terms; None if there are none to match
    derived: dict[Callable, Any] = field(default_factory=dict)  # see `once_per_batch`


def once_per_batch(
    derive: Callable[[Evidence, Context], _Result],
) -> Callable[[Evidence, Context], _Result]:
    """For what a scorer works out about the users, and needs both to offer and to describe."""

    @wraps(derive)
    def remembered(evidence: Evidence, context: Context) -> _Result:
        if derive not in context.derived:
            context.derived[derive] = derive(evidence, context)
        return context.derived[derive]

    return remembered


def read_context(
    evidence: Evidence,
    signals: SignalTable,
    profiles: Profiles,
    repeat: Mapping[str, float],
    interests: Sequence[Interests | None] | None = None,
) -> Context:
    rows, starts = digest_all(profiles.records, profiles.starts, signals)
    own = OwnItems(evidence.table.find(rows["item"]), starts)
    context = Context(own, rows, *_latest(profiles.records, profiles.starts, rows, bare(own)))
    if repeat:
        context.returning = may_return(profiles, (rows, starts), signals, repeat, evidence.trends.clock.now)
        context.barred &= ~context.returning
    if interests and evidence.content.described and any(interests):
        context.interests = evidence.content.vocabulary.pack(interests)
        context.personal |= context.interests[:, 0] != 0
    return context


def own_values(
    evidence: Evidence, context: Context, values: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """From a value for each of `context.own`, that of each candidate; 0 if it is not the user's own."""
    return values_at(context.own, values.astype(np.float32, copy=False), candidates, evidence.scratch)


@kernel
def _latest(
    records: np.ndarray, record_starts: np.ndarray, rows: np.ndarray, own: OwnItems
) -> tuple[np.ndarray, ...]:
    """From the arrays of `Profiles` and their DIGEST rows, the fields of `Context` from `barred` to `luck`.

    An item is as old as its last event.
    """
    slots, starts = own
    users = len(starts) - 1
    latest = np.empty((users, LIKED + DISLIKED), np.int32)
    latest.fill(-1)
    strengths = np.zeros((users, LIKED + DISLIKED), np.float32)
    seconds, likes = np.zeros((users, DEPTH), np.int64), np.zeros(users, np.int64)
    met, met_seconds = np.full((users, DEPTH), -1, np.int32), np.zeros((users, DEPTH), np.int64)
    refused = np.zeros((users, DEPTH), np.bool_)
    personal, luck = np.zeros(users, np.bool_), np.zeros(users)
    ending_at = np.zeros(len(records), np.int64)  # 1 + the row of the item whose last event this is
    for user in range(users):
        begin, end = record_starts[user], record_starts[user + 1]
        for row in range(starts[user], starts[user + 1]):
            if rows[row]["last"] >= 0:
                ending_at[begin + rows[row]["last"]] = row + 1
                likes[user] += rows[row]["strength"] > 0
                personal[user] = True
        if end > begin:
            luck[user] = records[end - 1]["fingerprint"] / 2**32
        liked, disliked, either = 0, LIKED, 0
        for at in range(end - 1, begin - 1, -1):
            row = ending_at[at] - 1
            if row < 0 or slots[row] < 0:
                continue
            strength = rows[row]["strength"]
            if strength != 0 and either < DEPTH:
                met[user, either], met_seconds[user, either] = slots[row], records[at]["second"]
                refused[user, either] = strength < 0
                either += 1
            if strength > 0 and liked < LIKED:
                latest[user, liked], strengths[user, liked] = slots[row], strength
                if liked < DEPTH:
                    seconds[user, liked] = records[at]["second"]
                liked += 1
            elif strength < 0 and disliked < LIKED + DISLIKED:
                latest[user, disliked], strengths[user, disliked] = slots[row], strength
                disliked += 1
    recent, emphasis = latest[:, :DEPTH].copy(), np.sqrt(np.abs(strengths))
    weights, met_recency = view_weights(recent >= 0, seconds), view_weights(met >= 0, met_seconds)
    for user in range(users):
        for view in range(weights.shape[1]):
            for age in range(DEPTH):
                weights[user, view, age] *= emphasis[user, age]
    likings = latest, strengths, emphasis, recent, seconds, weights
    return (rows["first"] >= 0, *likings, met, refused, met_recency, likes, personal, luck)


@kernel
def values_at(own: OwnItems, values: np.ndarray, candidates: np.ndarray, scratch: np.ndarray) -> np.ndarray:
    """(users, width), from one value for each of `own` and candidates of (users, width)."""
    slots, starts = own
    found = np.zeros(candidates.shape, np.float32)
    for user in range(len(candidates)):
        for row in range(starts[user], starts[user + 1]):
            if slots[row] >= 0:
                scratch[slots[row]] = row + 1
        for c in range(candidates.shape[1]):
            if scratch[candidates[user, c]]:
                found[user, c] = values[scratch[candidates[user, c]] - 1]
        for row in range(starts[user], starts[user + 1]):
            scratch[slots[row]] = 0
    return found
