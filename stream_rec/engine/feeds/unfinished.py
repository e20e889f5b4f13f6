"""The source `continue`: what the user began to watch and did not finish, the latest first."""

from collections.abc import Iterator

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import OwnItems
from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.feeds.newest import by_recency
from stream_rec.engine.feeds.source import NO_SLOTS, Direct, Few
from stream_rec.engine.offers import Offers, Proposal
from stream_rec.engine.query import Listing
from stream_rec.schema.profiles import REPLACED
from stream_rec.signals.records import DISLIKE, LIKE, RATING, VALUE_STEPS, WATCH
from stream_rec.signals.weights import COMPLETE_SHARE, weights_of


class Unfinished(Direct):
    outside = "the user has no unfinished viewing of it"
    lists_any = False

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        evidence, records = batch.evidence, batch.profiles.records
        self.barred = OwnItems(NO_SLOTS, np.zeros(len(batch) + 1, np.int64))
        self.personal = np.ones(len(batch), bool)
        slots, weights = evidence.table.find(records["item"]), weights_of(records, batch.signals.weights)
        positions, starts = _unfinished(records, batch.profiles.starts, slots, weights, evidence.scratch)
        self._offers = Offers(slots[positions], starts[:-1], starts[1:])
        shares, offered = (
            (records["value"][positions] / VALUE_STEPS).round(2).tolist(),
            slots[positions].tolist(),
        )
        # For each user, the share watched by slot, the latest first.
        self._progress = [
            dict(zip(offered[begin:end], shares[begin:end], strict=True))
            for begin, end in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True)
        ]

    def proposals(self, few: Few, room: int) -> Iterator[Proposal]:
        return self.reserve(few)

    def reserve(self, few: Few) -> Iterator[Proposal]:
        yield Proposal(self._offers, 1)

    def scores(self, candidates: np.ndarray) -> np.ndarray:
        times = np.full(candidates.shape, -np.inf)
        for row, slots, own in zip(times, candidates, self._progress, strict=True):
            ages, listed = {slot: -age for age, slot in enumerate(own)}, slots[slots >= 0].tolist()
            row[: len(listed)] = [ages.get(slot, -np.inf) for slot in listed]
        return by_recency(times)

    def reasons(self, slots: np.ndarray) -> list[str]:
        shares = map(self._progress[0].get, slots.tolist())
        return ["not begun" if share is None else f"you have watched {share:.0%}" for share in shares]

    def annotate(self, listings: list[Listing]) -> None:
        names = self.batch.evidence.table.names
        for listing, own in zip(listings, self._progress, strict=True):
            shares = {str(names[slot]): share for slot, share in own.items()}
            listing.progress = [shares.get(item_id) for item_id in listing.items]


@kernel
def _unfinished(
    records: np.ndarray, starts: np.ndarray, slots: np.ndarray, weights: np.ndarray, decided: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the unfinished viewings in `records`, each user's latest first, and where they start.

    `slots` and `weights` have one value for each record. `decided` is scratch by slot, and left all zero.
    An item is decided by its latest viewing, unless a negative event came after that. A dislike or a low
    rating keeps it out whenever it was given, unless the user has changed their mind.
    """
    positions, found = np.empty(len(records), np.int64), np.zeros(len(starts), np.int64)
    count = 0
    for user in range(len(starts) - 1):
        for at in range(starts[user], starts[user + 1]):
            if records[at]["kind"] in (LIKE, DISLIKE, RATING):
                decided[slots[at]] = weights[at] < 0
        for at in range(starts[user + 1] - 1, starts[user] - 1, -1):
            record, slot = records[at], slots[at]
            if slot < 0 or decided[slot]:
                continue
            if record["kind"] == WATCH and not record["flags"] & REPLACED:
                decided[slot] = 1
                if 0 < record["value"] < COMPLETE_SHARE * VALUE_STEPS - 0.5:
                    positions[count] = at
                    count += 1
            elif weights[at] < 0 and record["kind"] not in (DISLIKE, RATING):
                decided[slot] = 1
        for at in range(starts[user], starts[user + 1]):
            decided[slots[at]] = 0
        found[user + 1] = count
    return positions[:count], found
