"""Add events to opened profiles, past the retractions, erasures and log-ins that decide whose they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_rec.ids import origin_of
from stream_rec.live.writing.editor import Editor, Opened
from stream_rec.signals.facts import KEPT, fates_of, refused_by
from stream_rec.signals.merge import Merged, merge
from stream_rec.signals.weights import SignalTable

UNDECIDED = 255  # in place of an outcome
_MAX_HOPS = 16  # merges of merges. Only a circle of log-ins has more, and then the event stays


@dataclass(frozen=True)
class Incoming:
    """Events on their way into profiles, one entry each in the arrays."""

    records: np.ndarray
    item_ids: Mapping[int, str]  # by key
    # What became of each event that was handed on to another user, so that a second try does not take it
    # for a duplicate. UNDECIDED for the others.
    handed_on: np.ndarray

    @classmethod
    def of(cls, records: np.ndarray, item_ids: Mapping[int, str]) -> "Incoming":
        return cls(records, item_ids, np.full(len(records), UNDECIDED, np.uint8))


class Adder:
    def __init__(self, editor: Editor, table: SignalTable) -> None:
        self._editor, self._table = editor, table

    def add(
        self,
        opened: Opened,
        incoming: Incoming,
        rows: np.ndarray,
        owners: np.ndarray,
        fresh: np.ndarray | None = None,
        hops: int = 0,
    ) -> Merged:
        """Merge event `rows[n]` into the profile `owners[n]`. The outcomes are one for each of `rows`.

        An event that a log-in gives to another user is committed to that user first. A refused one counts as
        a duplicate. Events that are not `fresh` are left out, but are handed on all the same, since on a
        cluster that other user's shard may have lost them.
        """
        records = incoming.records.take(rows)
        kept = np.ones(len(rows), bool) if fresh is None else fresh.copy()
        if rules := self._editor.rules_for_all(opened):
            kept &= ~refused_by(rules, records)
        if ruled := [user for user, account in opened.accounts.items() if account.has_rules]:
            kept &= self._hand_on(opened, incoming, rows, owners, ruled, hops)
        if kept.all():
            return merge(opened.profiles, owners, records, self._table)
        merged = merge(opened.profiles, owners[kept], records[kept], self._table)
        outcomes = np.where(incoming.handed_on[rows] == UNDECIDED, 0, incoming.handed_on[rows])
        outcomes[kept] = merged.outcomes
        return replace(merged, outcomes=outcomes)

    def adopt(
        self, users: Sequence[str], records: np.ndarray, item_ids: Mapping[int, str], hops: int = 0
    ) -> np.ndarray:
        """Commit `records[n]` to the profile of `users[n]`, and return the outcomes. Safe to repeat."""
        incoming, outcomes = Incoming.of(records, item_ids), np.zeros(len(records), np.uint8)

        def change(opened: Opened) -> Merged:
            places = {user: place for place, user in enumerate(opened.users)}
            owners = np.array([places.get(user, -1) for user in users], np.int64)
            rows = np.flatnonzero(owners >= 0)
            merged = self.add(opened, incoming, rows, owners[rows], hops=hops)
            outcomes[rows] = merged.outcomes
            return merged

        self._editor.edit(dict.fromkeys(users), change, item_ids)
        return outcomes

    def _hand_on(
        self,
        opened: Opened,
        incoming: Incoming,
        rows: np.ndarray,
        owners: np.ndarray,
        ruled: list[int],
        hops: int,
    ) -> np.ndarray:
        """Apply the accounts of the `ruled` users to their events. Flags the events that stay with them."""
        stays, order = np.ones(len(rows), bool), np.argsort(owners, kind="stable")
        begins = np.searchsorted(owners[order], ruled).tolist()
        ends = np.searchsorted(owners[order], ruled, "right").tolist()
        leaving, takers, origins = [], [], []
        for user, begin, end in zip(ruled, begins, ends, strict=True):
            own, account = order[begin:end], opened.accounts[user]
            fates = fates_of(account, incoming.records.take(rows[own]))
            if hops == _MAX_HOPS:
                fates[fates >= 0] = KEPT
            stays[own] = fates == KEPT
            for row, fate in zip(rows[own].tolist(), fates.tolist(), strict=True):
                if fate >= 0 and incoming.handed_on[row] == UNDECIDED:
                    leaving.append(row)
                    takers.append(account.logins[fate].user or "")
                    origins.append(origin_of(opened.users[user]))
        if leaving:
            records = incoming.records.take(leaving)
            records["origin"] = np.where(records["origin"], records["origin"], origins)
            incoming.handed_on[leaving] = self.adopt(takers, records, incoming.item_ids, hops + 1)
        return stays
