"""Sources propose: the best offers of each that the filters let through become the candidates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import Context, OwnItems
from stream_rec.engine.offers import Offers, Proposal, same_for_all
from stream_rec.engine.ranking.filters import Filter
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.scorers.base import Focus
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.visibility import may_show

WIDTH = 160  # candidates for a list of the usual length
NEWCOMERS = 3  # drawn at random from the NEWCOMER_POOL latest items, for exploration
NEWCOMER_POOL = 4096


class _Selection(NamedTuple):
    """The candidates so far, and the items that each user may not be given."""

    candidates: np.ndarray  # (users, width)
    filled: np.ndarray  # how many each user has
    own: OwnItems
    barred: np.ndarray  # a flag for each of `own`
    struck: np.ndarray  # scratch, by slot, and left all zero


def propose(evidence: Evidence, context: Context, allowed: Filter, k: int, focus: Focus = ()) -> np.ndarray:
    """(users, width) distinct eligible slots, where width is at least k unless there are fewer items.

    A row ends in -1 only when the user has no other eligible item.
    """
    evidence.refresh_indexes()
    users, width = len(context.recent), max(WIDTH, k + k // 2)
    candidates = np.full((users, max(1, min(width, evidence.table.size))), -1, np.int32)
    filled, quotas = np.zeros(users, np.int64), np.empty(users, np.int64)
    selection = _Selection(candidates, filled, context.own, context.barred, evidence.scratch)
    for offers, share in _proposals(evidence, context, allowed, focus):
        quotas[:] = share * width
        if _take(selection, offers, quotas, allowed):
            break
    return candidates


def _proposals(evidence: Evidence, context: Context, allowed: Filter, focus: Focus) -> Iterator[Proposal]:
    """The scorers' own, a few newcomers, and then what is popular, for as long as there is room."""
    users, items, leaders = len(context.recent), evidence.table.size, evidence.trends.leaders()
    for scorer in SCORERS:
        if scorer.offer and (proposal := scorer.offer(evidence, context, focus)):
            yield proposal
    if items:
        yield Proposal(Offers(*_draw_newcomers(context.luck, items)), 1)
    yield Proposal(same_for_all(leaders.ravel(), users), 1)
    yield Proposal(same_for_all(allowed.reserve, users), 1)


@kernel
def _draw_newcomers(luck: np.ndarray, items: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Offers`, with NEWCOMERS slots for each user's `luck`. The newer, the likelier."""
    slots = np.empty(len(luck) * NEWCOMERS, np.int32)
    for user in range(len(luck)):
        for turn in range(NEWCOMERS):
            draw = (luck[user] + turn / NEWCOMERS) % 1
            slots[user * NEWCOMERS + turn] = items - 1 - int(draw**2 * min(items, NEWCOMER_POOL))
    begins = np.arange(len(luck)) * NEWCOMERS
    return slots, begins, begins + NEWCOMERS


@kernel
def _take(selection: _Selection, offers: Offers, quotas: np.ndarray, allowed: Filter) -> bool:
    """Add to each user's candidates their first eligible offers, at most `quotas` (users,) of them.

    Returns whether every user's row is now full.
    """
    candidates, filled, own, barred, struck = selection
    visibility, excluded, wanted, _ = allowed
    slots, width = offers.slots, candidates.shape[1]
    full = True
    for user in range(len(candidates)):
        count = filled[user]
        limit = min(count + quotas[user], width)
        if count < limit and offers.begins[user] < offers.ends[user]:
            for row in range(own.starts[user], own.starts[user + 1]):
                struck[own.slots[row]] = barred[row]
            for slot in excluded:
                struck[slot] = 1
            for c in range(count):
                struck[np.uint32(candidates[user, c])] = 1
            for at in range(offers.begins[user], offers.ends[user]):
                slot = slots[at]
                if slot >= 0 and not struck[slot] and wanted[slot] and may_show(visibility, slot):
                    candidates[user, count], struck[slot] = slot, 1
                    count += 1
                    if count == limit:
                        break
            filled[user] = count
            for row in range(own.starts[user], own.starts[user + 1]):
                struck[own.slots[row]] = 0
            for slot in excluded:
                struck[slot] = 0
            for c in range(count):
                struck[np.uint32(candidates[user, c])] = 0
        full &= count == width
    return full
