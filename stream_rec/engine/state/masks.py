"""Which items meet a condition: one bit for each slot, kept for reuse and patched after catalogue edits.

A mask is shared by all users for whom the condition reads the same, such as all children or all of a country.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.conditions import tree
from stream_rec.conditions.reading import Scope, holds, judge, letter_case, turning_time
from stream_rec.conditions.tree import ALWAYS, Node
from stream_rec.conditions.values import Spelling
from stream_rec.engine.state.columns import Columns
from stream_rec.engine.state.flags import Flags, bytes_for
from stream_rec.engine.state.trends import Trends

MAX_MASKS = 1100  # more than one batch can use. A mask takes memory only once it is used
NARROW = 0.05  # of the items. Below this share, those that pass are listed rather than searched for
POOL = 2048  # the most that are listed
_NEARLY_ALL = 0.9  # of the items. Such a mask, which is often one user's own, does not narrow a listing
_PATCHED = 256  # edits that are judged one by one. After more, a mask is worked out afresh
_MEMBER_LISTS = 256
_OUTSIDE_ROW = MAX_MASKS + 1  # and row 0 stays empty


@dataclass(slots=True, eq=False)
class Mask:
    row: int  # of `Masks.bits`
    count: int = 0
    serial: int = 0  # changes with its bits
    edits: int = 0  # how many of the catalogue's edits it reflects
    since: float = -math.inf  # the values of `now` for which it holds
    until: float = math.inf


class _Members(NamedTuple):
    slots: np.ndarray
    serials: list[int]  # of their masks
    edits: int  # as in `Mask`
    hits: int  # of `Trends`, when they were sorted


class Masks:
    """Each row of `bits` holds one mask's `Flags`. Good while the table keeps its capacity and numbering."""

    def __init__(self, columns: Columns, trends: Trends) -> None:
        self.columns, self._table, self._trends = columns, columns.table, trends
        self.bits = np.zeros((_OUTSIDE_ROW + 1, bytes_for(self._table.capacity)), np.uint8)
        self._nothing = Mask(0)
        self._masks: OrderedDict[tuple, Mask] = OrderedDict()
        self._free = list(range(MAX_MASKS, 0, -1))
        self._members: OrderedDict[tuple, _Members] = OrderedDict()
        self._edited: deque[int] = deque(maxlen=_PATCHED)  # the latest slots
        self._edits, self._serials = 0, count(1)

    def note(self, slots: np.ndarray) -> None:
        """These slots' entries have changed."""
        self._edited.extend(slots[-_PATCHED:].tolist())
        self._edits += len(slots)

    def of(self, condition: Node, scope: Scope) -> Mask:
        """Only items with an entry. Good until MAX_MASKS others are asked for, or the catalogue changes."""
        key = (condition, *[(type(value := scope.value(name)), value) for name in condition.inputs])
        mask = self._masks.get(key)
        if mask and mask.since <= scope.now < mask.until and self._edits - mask.edits <= _PATCHED:
            self._masks.move_to_end(key)
            if mask.edits < self._edits:
                self._patch(mask, condition, scope)
            return mask
        flags = self._flags(condition, scope)
        if isinstance(flags, bool):  # quick to find, and so not worth a row
            return self.of(ALWAYS, scope) if flags else self._nothing
        flags = Flags.of(flags)
        if condition is not ALWAYS:
            flags &= Flags(self.bits[self.of(ALWAYS, scope).row])
        mask = self._masks.pop(key, None)
        self._masks[key] = mask = Mask(mask.row if mask else self._free_row())
        self.bits[mask.row] = flags.bits
        mask.count, mask.serial, mask.edits = flags.count(), next(self._serials), self._edits
        if condition.clocks:
            mask.since, mask.until = scope.now, float(self.next_turn(condition, scope, slice(None)).min())
        return mask

    def prepare(self, condition: Node, pseudonym: Spelling) -> None:
        """Build now the columns that it can read, for any user."""
        scope = _Anyone(0, pseudonym=pseudonym)
        for node in condition.walk():
            if node.kind in (tree.COMPARE, tree.OVERLAP, tree.PRESENT, tree.TRUTH):
                self._flags(node, scope)

    def struck_by(self, exclusion: Node, scope: Scope) -> np.ndarray | None:
        """The slots that fail a condition of which `Node.is_exclusion` is true. No mask is made for it."""
        found = judge(exclusion.parts[0], _Holders(self, scope, slice(None)), scope)
        return None if found is False else found

    def outside(self, condition: Node) -> Mask:
        """All the slots that a condition with no inputs leaves out, with an entry or not.

        Good until the next call, or until the catalogue changes.
        """
        inside = self.of(condition, Scope(0))
        np.invert(self.bits[inside.row], out=self.bits[_OUTSIDE_ROW])
        return Mask(_OUTSIDE_ROW, self._table.size - inside.count, inside.serial)

    def members(self, masks: Sequence[Mask]) -> np.ndarray | None:
        """The items that may be in all these masks, in trending order. None unless they are a small share.

        With fewer than POOL, none is missing. Otherwise they are the first, and may lack the latest edits.
        """
        size, hits = self._table.size or 1, self._trends.hits
        key = tuple({mask: None for mask in masks if mask.count < _NEARLY_ALL * size})
        if math.prod([mask.count / size for mask in key]) >= NARROW:
            return None
        known, serials = self._members.pop(key, None), [mask.serial for mask in key]
        if (
            known is None
            or hits - known.hits > len(known.slots) / 4
            or (known.serials != serials and (len(known.slots) < POOL or self._edits - known.edits > POOL))
        ):
            flags = Flags(np.bitwise_and.reduce(self.bits[[mask.row for mask in key]]))
            slots = flags.slots() if flags.count() < POOL else flags.first(self._trends.reserve(), POOL)
            slots = slots[slots < self._table.size]
            known = _Members(
                slots[np.lexsort((slots, -self._trends.trending(slots)))], serials, self._edits, hits
            )
        self._members[key] = known
        if len(self._members) > _MEMBER_LISTS:
            self._members.popitem(last=False)
        return known.slots

    def next_turn(self, condition: Node, scope: Scope, slots: np.ndarray | slice) -> np.ndarray:
        """For each of these slots, a later `now` before which the condition stays as it is."""
        turns = np.full(self._table.listed[slots].shape, np.inf)
        with np.errstate(all="ignore"):
            for comparison in condition.clocks:
                meeting = turning_time(comparison, _Slots(self, scope, slots), scope)
                ahead = np.maximum(np.floor(meeting), scope.now + 1)
                np.minimum(turns, np.where(meeting > scope.now - 1, ahead, np.inf), out=turns)
        return turns

    def _flags(self, condition: Node, scope: Scope) -> Any:
        table = self._table
        if condition is ALWAYS:
            return table.listed
        if condition.kind == tree.OVERLAP and all(part.kind == tree.CANDIDATE for part in condition.parts):
            left, right = (self.columns.words(part.value, letter_case(condition)) for part in condition.parts)
            return left.overlaps(right)
        with np.errstate(all="ignore"):
            return judge(condition, _Slots(self, scope, slice(None)), scope)

    def _patch(self, mask: Mask, condition: Node, scope: Scope) -> None:
        slots = np.array(list(islice(reversed(self._edited), self._edits - mask.edits)))
        bits = self.bits[mask.row]
        for slot, entry in zip(slots.tolist(), self.columns.entries(slots), strict=True):
            if (passes := holds(condition, entry, scope)) != bool(bits[slot >> 3] >> (slot & 7) & 1):
                bits[slot >> 3] ^= 1 << (slot & 7)
                mask.count, mask.serial = mask.count + (1 if passes else -1), next(self._serials)
        mask.edits = self._edits
        if condition.clocks:
            mask.since = scope.now
            mask.until = min(mask.until, float(self.next_turn(condition, scope, slots).min()))

    def _free_row(self) -> int:
        return self._free.pop() if self._free else self._masks.popitem(last=False)[1].row


class _Anyone(Scope):
    """No value is missing in it, so no comparison is decided without a look at the items."""

    def value(self, node: Node) -> Any:
        return 1


class _Slots:
    """The `Candidates` of a condition, over columns. Only `number` can be asked of a part of the slots."""

    def __init__(self, masks: Masks, scope: Scope, slots: np.ndarray | slice) -> None:
        self._masks, self._columns, self._scope, self._slots = masks, masks.columns, scope, slots

    def number(self, name: str) -> np.ndarray:
        return self._columns.numbers(name).values[self._slots]

    def present(self, name: str) -> np.ndarray:
        return self._columns.numbers(name).present

    def has(self, name: str, words: tuple[str, ...], spelling: Spelling) -> Flags | bool:
        if (holders := self._columns.words(name, spelling).holders(words)) is None:
            return False
        return Flags.at(holders, self._columns.table.capacity)

    def overlap(self, node: Node) -> Flags:
        return Flags(self._masks.bits[self._masks.of(node, self._scope).row])


class _Holders(_Slots):
    """For one OVERLAP alone: it gives the slots that have the words, in place of flags."""

    def has(self, name: str, words: tuple[str, ...], spelling: Spelling) -> Any:
        holders = self._columns.words(name, spelling).holders(words)
        return False if holders is None else holders


@kernel(inline="always")
def in_mask(bits: np.ndarray, row: int, slot: int) -> bool:
    """Whether this slot, which is not -1, is in the mask with this row."""
    return bits[np.uint32(row), np.uint32(slot) >> 3] >> (slot & 7) & 1 != 0


@kernel
def flags_of(bits: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """(users, masks, width): whether each of `slots` (users, width) is in each of `rows` (users, masks)."""
    flags = np.zeros((len(rows), rows.shape[1], slots.shape[1]), np.bool_)
    for user in range(len(rows)):
        for mask in range(rows.shape[1]):
            for c in range(slots.shape[1]):
                flags[user, mask, c] = slots[user, c] >= 0 and in_mask(bits, rows[user, mask], slots[user, c])
    return flags
