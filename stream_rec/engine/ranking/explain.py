"""Why each item is in a list: the scorers' shares of its score, and the evidence behind the largest."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stream_rec.engine.context import Context
from stream_rec.engine.query import Explanation
from stream_rec.engine.ranking.blend import DEFAULT_BLEND, as_shares
from stream_rec.engine.ranking.features import describe
from stream_rec.engine.ranking.pipeline import Ranked
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.scorers.base import Clues
from stream_rec.engine.state.evidence import Evidence
from stream_rec.schema.events import UNKNOWN_WATCH_SHARE
from stream_rec.schema.profiles import UNDONE
from stream_rec.settings.events import BUILT_IN_KINDS
from stream_rec.signals.records import VALUE_STEPS, WATCH
from stream_rec.signals.weights import SignalTable, weights_of

MIN_SHARE = 0.15  # a scorer with less gives no reason
FILLER = "fills up the list"
_MOSTLY_WATCHED = round(UNKNOWN_WATCH_SHARE * VALUE_STEPS)
_DEEDS = {
    BUILT_IN_KINDS[name]: deed
    for name, deed in {
        "click": "clicked {}",
        "watch": "watched {}",
        "view": "viewed {}",
        "dwell": "spent time on {}",
        "cart": "put {} in your cart",
        "purchase": "bought {}",
        "like": "liked {}",
        "bookmark": "bookmarked {}",
        "rating": "rated {}",
    }.items()
}


class Past(NamedTuple):
    """What a list was made from."""

    records: np.ndarray | None  # the user's profile, or None for a list of similar items
    signals: SignalTable
    without: Callable[[np.ndarray], Context]  # for each of these item keys, the context had it not been there


def explain(
    evidence: Evidence, context: Context, ranked: Ranked, count: int, past: Past
) -> list[Explanation]:
    """For the first `count` items of a batch of one."""
    columns = ranked.order[0, :count]
    slots = ranked.candidates[:, columns].copy()
    amounts = ranked.blends[0].contributions(ranked.features, columns)[0]
    # A learned blend credits no scorer for an item that is below average on all of them.
    unexplained = amounts.sum(axis=0) == 0
    if unexplained.any():
        amounts[:, unexplained] = DEFAULT_BLEND.contributions(ranked.features, columns[unexplained])[0]

    own = context.recent[0][context.recent[0] >= 0]
    if len(own) > 1 and context.personal[0] and count:
        causes = _chances_without(evidence, ranked, past.without(evidence.table.keys[own]))[
            :, columns
        ].argmin(0)
    else:
        causes = np.full(len(columns), min(len(own), 1) - 1)
    deeds = _deeds(evidence, evidence.table.keys[own], past)
    clues = Clues(slots, deeds, causes.tolist(), for_user=past.records is not None)
    worded = {scorer.name: scorer.reasons(evidence, context, clues) for scorer in SCORERS}

    explanations = []
    for place in range(len(columns)):
        shares = as_shares(amounts[:, place]) or {"trending": 1.0}
        explored = ranked.explored is not None and ranked.explored[0, columns[place]]
        reasons = ["new, and getting a hearing"] * bool(explored) + _reasons(shares, worded, place)
        explanations.append(Explanation(reasons or [FILLER], shares))
    return explanations


def _chances_without(evidence: Evidence, ranked: Ranked, contexts: Context) -> np.ndarray:
    """(contexts, width): each candidate's share of all the candidates' scores in each of these contexts."""
    candidates, blend = np.repeat(ranked.candidates, len(contexts.recent), axis=0), ranked.blends[0]
    logits = np.where(
        candidates >= 0, blend.logits(describe(evidence, contexts, candidates, blend.focus)), -np.inf
    )
    scores = np.exp(logits - logits.max(axis=1, keepdims=True))
    return scores / scores.sum(axis=1, keepdims=True)


def title_of(evidence: Evidence, key: int) -> str:
    """How a reason names an item: by its id if it has no title, or is hidden."""
    entry = evidence.catalogue.entries.get(int(key))
    return (entry.title if entry and not entry.hidden else "") or evidence.name_of(key) or ""


def _deeds(evidence: Evidence, keys: np.ndarray, past: Past) -> list[str]:
    """Each item's title, after the weightiest thing that the user did to it and has not taken back."""
    titles, records = [title_of(evidence, key) for key in keys.tolist()], past.records
    if records is None or not titles:
        return titles
    weights = weights_of(records, past.signals.weights) * (records["flags"] & UNDONE == 0)
    chiefs = records.take(np.where(records["item"] == keys[:, None], weights, -np.inf).argmax(axis=1))
    return [
        ("started {}" if kind == WATCH and value < _MOSTLY_WATCHED else _DEEDS.get(kind, "chose {}")).format(
            title
        )
        for title, kind, value in zip(titles, chiefs["kind"].tolist(), chiefs["value"].tolist(), strict=True)
    ]


def _reasons(
    shares: Mapping[str, float], worded: Mapping[str, Sequence[str | None]], place: int
) -> list[str]:
    """The phrases for the item at `place`, strongest first. Scorers that agree add up their shares."""
    totals: dict[str, float] = {}
    for scorer, share in shares.items():
        if phrase := worded[scorer][place]:
            totals[phrase] = totals.get(phrase, 0) + share
    return [
        phrase for phrase in sorted(totals, key=lambda phrase: -totals[phrase]) if totals[phrase] >= MIN_SHARE
    ]
