"""What ranking needs to know of each user in a batch, read from their profiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.ranking.evidence import Evidence
from stream_rec.engine.state.content import pack
from stream_rec.engine.vectors.products import pool
from stream_rec.engine.vectors.recency import CONTEXT, LASTING, PREVIOUS, RECENT, VIEWS, view_weights
from stream_rec.schema.items import Interests
from stream_rec.settings.events import KIND_CODES, kind_of
from stream_rec.signals.batches import digest_all
from stream_rec.signals.records import IMPRESSION, Profiles
from stream_rec.signals.weights import SignalTable

LIKED = 64  # items that the long-run taste is summed from
DISLIKED = 8
PAIR_VIEWS = VIEWS[:PREVIOUS]
INTEREST_WEIGHT = 1.5  # stated interests count as this many full watches just now, roughly
# The three sums of factors in `Context.tastes`.
TASTE_LASTING, TASTE_RECENT, TASTE_DISLIKED = range(3)

_RECENT_TASTE = (0.8 ** np.arange(LIKED)).astype(np.float32)


@dataclass(slots=True)
class Context:
    """Arrays over users. Slots are -1, and weights 0, where a user has too few items."""

    # Every item in each profile, end to end: user u has rows starts[u] to starts[u + 1].
    starts: np.ndarray
    rows: np.ndarray  # DIGEST
    slots: np.ndarray
    barred: np.ndarray  # consumed, skipped or disliked
    returning: np.ndarray  # consumed, but let back in by the `repeat` setting

    recent: np.ndarray  # (users, CONTEXT) slots of liked items, the newest first
    seconds: np.ndarray  # their times
    weights: np.ndarray  # (users, PAIR_VIEWS, CONTEXT), by recency and signal strength
    disliked: np.ndarray  # (users, DISLIKED) slots
    severity: np.ndarray  # (users, 1, DISLIKED), from 0 to 1
    likes: np.ndarray  # how many liked items the profile has
    personal: np.ndarray  # whether the user has done or stated anything
    seeds: np.ndarray  # from 0 to 1: differs between users and with each event

    # None without a catalogue.
    terms: np.ndarray | None = None  # (users, 1 + CONTEXT, MAX_TERMS): interests, then `recent`
    term_weights: np.ndarray | None = None  # (users, 1, 1 + CONTEXT)
    # None without a fitted model.
    tastes: np.ndarray | None = None  # (users, 3, factors)
    intents: np.ndarray | None = None  # (users, DIMENSIONS), from the sequence model


def read_context(
    evidence: Evidence,
    signals: SignalTable,
    profiles: Profiles,
    repeat: Mapping[str, float],
    interests: Sequence[Interests | None] | None = None,
) -> Context:
    rows, starts = digest_all(profiles.records, profiles.starts, signals)
    slots = evidence.table.find(rows["item"])
    latest, strengths, seconds, facts = _latest(profiles.records, profiles.starts, rows, slots, starts)
    recent, disliked = latest[:, :CONTEXT].copy(), latest[:, LIKED:].copy()
    by_age = view_weights(recent >= 0, seconds)
    emphasis = np.sqrt(np.abs(strengths))
    barred = acted = rows["first"] >= 0
    if repeat:
        cooling = _cooling(profiles, rows, starts, repeat, evidence.trends.clock.now)
        barred = acted & (cooling | (rows["strength"] <= 0))
    context = Context(
        starts=starts,
        rows=rows,
        slots=slots,
        barred=barred,
        returning=acted ^ barred,
        recent=recent,
        seconds=seconds,
        weights=by_age[:, :PREVIOUS] * emphasis[:, None, :CONTEXT],
        disliked=disliked,
        # Squared, so that one skip is weak evidence and repeated skips or a dislike are strong.
        severity=np.minimum(strengths[:, None, LIKED:] ** 2, 1),
        likes=facts[:, 0],
        personal=facts[:, 1] > 0,
        seeds=facts[:, 2] / 2**32,
    )
    if evidence.content.described:
        _add_content(context, evidence, interests)
    model = evidence.model
    if len(model.keys):
        model_rows = evidence.table.model_rows[latest]
        weights = np.zeros((len(latest), 3, LIKED + DISLIKED), np.float32)
        weights[:, TASTE_LASTING, :LIKED] = emphasis[:, :LIKED]
        weights[:, TASTE_RECENT, :LIKED] = emphasis[:, :LIKED] * _RECENT_TASTE
        weights[:, TASTE_DISLIKED, LIKED:] = emphasis[:, LIKED:]
        context.tastes = pool(model.folded, model_rows, weights)
        context.intents = model.sequence.queries(model_rows[:, :CONTEXT].copy(), by_age)
    return context


def _add_content(context: Context, evidence: Evidence, interests: Sequence[Interests | None] | None) -> None:
    users = len(context.recent)
    context.terms = evidence.content.terms[np.hstack([np.full((users, 1), -1), context.recent])]
    context.term_weights = np.full((users, 1, 1 + CONTEXT), INTEREST_WEIGHT, np.float32)
    context.term_weights[:, 0, 1:] = context.weights[:, RECENT] + 0.3 * context.weights[:, LASTING]
    if interests and any(interests):
        context.terms[:, 0] = pack(interests)
        context.personal |= context.terms[:, 0, 0] != 0


def _cooling(
    profiles: Profiles, rows: np.ndarray, starts: np.ndarray, repeat: Mapping[str, float], clock: float
) -> np.ndarray:
    """For each row, whether the user has an event on the item that does not let it return yet."""
    waits = np.full(KIND_CODES, np.inf, np.float32)
    waits[IMPRESSION] = 0
    waits[[kind_of(name) for name in repeat]] = list(repeat.values())
    records, users = profiles.records, np.arange(len(profiles), dtype=np.uint64)
    lengths = np.diff(profiles.starts)
    newest = records["second"][np.repeat(profiles.starts[1:] - 1, lengths)]
    waiting = np.maximum(newest, float(clock)) - records["second"] < waits[records["kind"]]
    # Adding the user's number to the key makes one number of each (user, item).
    held = (records["item"] + np.repeat(users, lengths))[waiting]
    return np.isin(rows["item"] + np.repeat(users, np.diff(starts)), held)


@kernel
def _latest(
    records: np.ndarray, record_starts: np.ndarray, rows: np.ndarray, slots: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each user's LIKED latest liked and DISLIKED latest disliked items, side by side, newest first.

    Returns their slots and strengths, the times of the first CONTEXT, and each user's number of liked
    items, number of items acted on, and latest record's fingerprint.
    """
    users = len(starts) - 1
    latest = np.empty((users, LIKED + DISLIKED), np.int32)
    latest.fill(-1)
    strengths = np.zeros((users, LIKED + DISLIKED), np.float32)
    seconds, facts = np.zeros((users, CONTEXT), np.int64), np.zeros((users, 3), np.int64)
    ending_at = np.zeros(len(records), np.int64)
    for user in range(users):
        begin, end = record_starts[user], record_starts[user + 1]
        for row in range(starts[user], starts[user + 1]):
            if rows[row]["last"] >= 0:
                ending_at[begin + rows[row]["last"]] = row + 1
                facts[user, 0] += rows[row]["strength"] > 0
                facts[user, 1] += 1
        if end > begin:
            facts[user, 2] = records[end - 1]["fingerprint"]
        liked, disliked = 0, LIKED
        for at in range(end - 1, begin - 1, -1):
            row = ending_at[at] - 1
            if row < 0 or slots[row] < 0:
                continue
            strength = rows[row]["strength"]
            if strength > 0 and liked < LIKED:
                latest[user, liked], strengths[user, liked] = slots[row], strength
                if liked < CONTEXT:
                    seconds[user, liked] = records[at]["second"]
                liked += 1
            elif strength < 0 and disliked < LIKED + DISLIKED:
                latest[user, disliked], strengths[user, disliked] = slots[row], strength
                disliked += 1
    return latest, strengths, seconds, facts
