"""Why each item is in a list: the scorers' shares of its score, and the evidence behind the largest."""

from collections.abc import Mapping

import numpy as np

from stream_rec.engine.query import Explanation
from stream_rec.engine.ranking.blend import DEFAULT_BLEND, as_shares
from stream_rec.engine.ranking.context import Context
from stream_rec.engine.ranking.evidence import Evidence
from stream_rec.engine.ranking.likeness import each_alone, likeness
from stream_rec.engine.ranking.pipeline import Ranked
from stream_rec.engine.state.table import FANS
from stream_rec.engine.vectors.recency import CONTEXT, RECENT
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
    amounts = ranked.blends[0].contributions(ranked.features)[0][:, columns]
    # A learned blend credits no scorer for an item that is below average on all of them.
    unexplained = amounts.sum(axis=0) == 0
    amounts[:, unexplained] = DEFAULT_BLEND.contributions(ranked.features)[0][:, columns[unexplained]]

    weights = each_alone(CONTEXT) * context.weights[:, RECENT, None] ** 0.5
    by_any = _strongest(likeness(evidence, context.recent, weights, slots)[0])
    by_content = [-1] * count
    if context.terms is not None and context.term_weights is not None:
        weights = each_alone(1 + CONTEXT) * context.term_weights[:, :1] ** 0.5
        by_content = _strongest(evidence.content.scores(context.terms, weights, slots)[0])
    deeds = [_deed(evidence, slot, records) for slot in context.recent[0].tolist() if slot >= 0]
    because = [f"because you {deed}" if records is not None else f"goes with {deed}" for deed in deeds]
    similar = ["matches your interests"]
    similar += [
        f"similar in content: you {deed}" if records is not None else f"similar in content to {deed}"
        for deed in deeds
    ]

    explanations = []
    for place, slot in enumerate(slots[0].tolist()):
        phrases = {"history": "one to come back to"}
        if evidence.table.stats[slot, FANS] > 1:
            phrases |= {"trending": "trending now", "popularity": "popular"}
        if by_any[place] >= 0:
            phrases |= dict.fromkeys(("cooccurrence", "factors", "sequence"), because[by_any[place]])
        if by_content[place] >= 0:
            phrases["content"] = similar[by_content[place]]
        shares = as_shares(amounts[:, place]) or {"trending": 1.0}
        explored = ranked.explored is not None and ranked.explored[0, columns[place]]
        reasons = ["new, and getting a hearing"] * bool(explored) + _reasons(shares, phrases)
        explanations.append(Explanation(reasons or [FILLER], shares))
    return explanations


def _strongest(scores: np.ndarray) -> list[int]:
    """For each column, the row with the highest positive score, or -1."""
    return np.where(scores.max(axis=0) > 0, scores.argmax(axis=0), -1).tolist()


def _deed(evidence: Evidence, slot: int, records: np.ndarray | None) -> str:
    """The item's title, after what the user last did to it: 'watched Alien'."""
    entry = evidence.catalogue.entries.get(int(evidence.table.keys[slot]))
    title = (entry.title if entry and not entry.hidden else "") or evidence.table.names[slot]
    if records is None:
        return title
    kinds = records["kind"][records["item"] == evidence.table.keys[slot]].tolist()
    return f"{next((_VERBS[kind] for kind in reversed(kinds) if kind in _VERBS), 'chose')} {title}"


def _reasons(shares: Mapping[str, float], phrases: Mapping[str, str]) -> list[str]:
    totals: dict[str, float] = {}
    for scorer, share in shares.items():
        if scorer in phrases:
            totals[phrases[scorer]] = totals.get(phrases[scorer], 0) + share
    return [
        phrase for phrase in sorted(totals, key=lambda phrase: -totals[phrase]) if totals[phrase] >= MIN_SHARE
    ]
