"""Sources propose: the best offers of each that the filters let through become the candidates."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import bare, kernel
from stream_rec.engine.context import Context, OwnItems
from stream_rec.engine.offers import Offers, Proposal, same_for_all
from stream_rec.engine.ranking.filters import Filter
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.scorers.base import Focus
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.masks import in_mask
from stream_rec.engine.state.visibility import Visibility, may_show

WIDTH = 160  # candidates for a list of the usual length
NEWCOMERS = 3  # drawn at random from the NEWCOMER_POOL latest items, for exploration
NEWCOMER_POOL = 4096


class Selection(NamedTuple):
    """The candidates so far."""

    candidates: np.ndarray  # (users, width) distinct slots, and then -1
    filled: np.ndarray  # how many each user has
    missed: np.ndarray  # (users, n): the first offers that only a mask struck, and then -1
    struck: np.ndarray  # scratch, by slot, and left all zero

    @classmethod
    def of(cls, evidence: Evidence, users: int, width: int, misses: int = 0) -> "Selection":
        candidates = np.empty((users, max(1, min(width, evidence.table.size))), np.int32)
        missed = np.empty((users, misses), np.int32)
        candidates.fill(-1)
        missed.fill(-1)
        return cls(candidates, np.zeros(users, np.int64), missed, evidence.scratch)

    def fill(self, proposals: Iterable[Proposal], allowed: Filter, width: int, misses: int = 0) -> None:
        """Each proposal may have its share of `width`, and may add so many `misses`."""
        quotas, allowed = np.empty(len(self.filled), np.int64), allowed.bare()
        for offers, share in proposals:
            quotas[:] = share * width
            if _take(bare(self), bare(offers), quotas, allowed, misses):
                break

    def add(self, proposals: Iterable[Proposal], allowed: Filter, count: int) -> None:
        """The same, for at most `count` more candidates each."""
        limits, quotas = self.filled + count, np.empty(len(self.filled), np.int64)
        for offers, share in proposals:
            quotas[:] = share * count + 0.99
            _take(bare(self), bare(offers), np.minimum(quotas, limits - self.filled), allowed.bare(), 0)
            if not np.count_nonzero(limits - self.filled):
                break


def width_for(k: int) -> int:
    return max(WIDTH, k + k // 2)


def propose(evidence: Evidence, context: Context, allowed: Filter, k: int, focus: Focus = ()) -> np.ndarray:
    """(users, width) distinct eligible slots, where width is at least k unless there are fewer items.

    A row ends in -1 only when the user has no other eligible item.
    """
    users, width = len(context.recent), width_for(k)
    selection = Selection.of(evidence, users, width)
    reserve = Proposal(same_for_all(evidence.trends.reserve(), users), 1)
    selection.fill([*proposals(evidence, context, focus), reserve], allowed, width)
    return selection.candidates


def proposals(evidence: Evidence, context: Context, focus: Focus) -> Iterator[Proposal]:
    """The scorers' own, a few newcomers, and then what is popular."""
    evidence.refresh_indexes()
    users, items, leaders = len(context.recent), evidence.table.size, evidence.trends.leaders()
    for scorer in SCORERS:
        if scorer.offer and scorer.serves(focus) and (proposal := scorer.offer(evidence, context, focus)):
            yield proposal
    if items:
        yield Proposal(Offers(*_draw_newcomers(context.luck, items)), 1)
    yield Proposal(same_for_all(leaders.ravel(), users), 1)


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
def _take(selection: Selection, offers: Offers, quotas: np.ndarray, allowed: Filter, misses: int) -> bool:
    """Add to each user's candidates their first eligible offers, at most `quotas` (users,) of them.

    Also adds at most `misses` to their `missed`. Returns whether every user's row is now full.
    """
    candidates, filled, missed, struck = selection
    slots, begins, ends = offers
    visibility, barred, bits, rows = Visibility(*allowed[0]), OwnItems(*allowed[1]), allowed[2], allowed[3]
    width = candidates.shape[1]
    full = True
    for user in range(len(candidates)):
        count = filled[user]
        limit = min(count + quotas[user], width)
        if count < limit and begins[user] < ends[user]:
            for row in range(barred.starts[user], barred.starts[user + 1]):
                struck[barred.slots[row]] = 1
            for c in range(count):
                struck[np.uint32(candidates[user, c])] = 1
            noted = 0
            while noted < missed.shape[1] and missed[user, noted] >= 0:
                noted += 1
            most_noted = min(noted + misses, missed.shape[1])
            for at in range(begins[user], ends[user]):
                slot, passes = slots[at], True
                if slot < 0:
                    continue
                for row in range(rows.shape[1]):  # with no branch, which could not be predicted
                    passes &= in_mask(bits, rows[user, row], slot)
                if not passes:
                    if noted < most_noted:
                        missed[user, noted] = slot
                        noted += 1
                elif not struck[slot] and may_show(visibility, slot):
                    candidates[user, count], struck[slot] = slot, 1
                    count += 1
                    if count == limit:
                        break
            filled[user] = count
            for row in range(barred.starts[user], barred.starts[user + 1]):
                struck[barred.slots[row]] = 0
            for c in range(count):
                struck[np.uint32(candidates[user, c])] = 0
        full &= count == width
    return full
