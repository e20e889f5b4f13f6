"""Why each item is in a list: the scorers' shares of its score, and the evidence behind the largest."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_rec.engine.context import Context
from stream_rec.engine.query import Explanation
from stream_rec.engine.ranking.blend import DEFAULT_BLEND, as_shares
from stream_rec.engine.ranking.likeness import likeness
from stream_rec.engine.ranking.pipeline import Ranked
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.scorers.base import Clues, each_alone, strongest
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.vectors.recency import DEPTH, RECENT
from stream_rec.settings.events import BUILT_IN_KINDS

MIN_SHARE = 0.15  # a scorer with less gives no reason
FILLER = "fills up the list"
_VERBS = {
    BUILT_IN_KINDS[name]: verb
    for name, verb in {
        "click": "clicked",
        "watch": "watched",
        "view": "viewed",
        "dwell": "spent time on",
        "purchase": "bought",
        "like": "liked",
        "bookmark": "bookmarked",
        "rating": "rated",
    }.items()
}


def explain(
    evidence: Evidence, context: Context, ranked: Ranked, count: int, records: np.ndarray | None
) -> list[Explanation]:
    """For the first `count` items of a batch of one. `records` is the profile, or None for similar items."""
    columns = ranked.order[0, :count]
    slots = ranked.candidates[:, columns].copy()
    amounts = ranked.blends[0].contributions(ranked.features, columns)[0]
    # A learned blend credits no scorer for an item that is below average on all of them.
    unexplained = amounts.sum(axis=0) == 0
    amounts[:, unexplained] = DEFAULT_BLEND.contributions(ranked.features, columns[unexplained])[0]

    weights = each_alone(DEPTH) * context.weights[:, RECENT, None] ** 0.5
    nearest = strongest(likeness(evidence, context.recent, weights, slots)[0])
    deeds = [_deed(evidence, slot, records) for slot in context.recent[0].tolist() if slot >= 0]
    clues = Clues(slots, deeds, nearest, for_user=records is not None)
    worded = {scorer.name: scorer.reasons(evidence, context, clues) for scorer in SCORERS}

    explanations = []
    for place in range(len(columns)):
        shares = as_shares(amounts[:, place]) or {"trending": 1.0}
        explored = ranked.explored is not None and ranked.explored[0, columns[place]]
        reasons = ["new, and getting a hearing"] * bool(explored) + _reasons(shares, worded, place)
        explanations.append(Explanation(reasons or [FILLER], shares))
    return explanations


def title_of(evidence: Evidence, key: int) -> str:
    """How a reason names an item: by its id if it has no title, or is hidden."""
    entry = evidence.catalogue.entries.get(int(key))
    return (entry.title if entry and not entry.hidden else "") or evidence.name_of(key) or ""


def _deed(evidence: Evidence, slot: int, records: np.ndarray | None) -> str:
    """The item's title, after what the user last did to it: 'watched Alien'."""
    title = title_of(evidence, evidence.table.keys[slot])
    if records is None:
        return title
    kinds = records["kind"][records["item"] == evidence.table.keys[slot]].tolist()
    return f"{next((_VERBS[kind] for kind in reversed(kinds) if kind in _VERBS), 'chose')} {title}"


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
