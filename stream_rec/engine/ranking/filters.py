"""Filters strike: what a request rules out, for every user of a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_rec.engine.query import Query
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.visibility import Visibility, showable
from stream_rec.ids import item_key

_NO_SLOTS = np.zeros(0, np.int32)


class Filter(NamedTuple):
    """It strikes while candidates are proposed, so that a narrow one still leaves each scorer its share."""

    visibility: Visibility
    excluded: np.ndarray  # slots
    wanted: np.ndarray  # a flag for each slot: whether it is of the kind that was asked for
    reserve: np.ndarray  # every wanted slot, in roughly trending order

    @classmethod
    def of(cls, evidence: Evidence, query: Query, now: float) -> "Filter":
        excluded = _NO_SLOTS
        if query.exclude or query.exclude_keys is not None:
            excluded = evidence.table.find(_excluded_keys(query))
        wanted, reserve = evidence.every_slot, evidence.trends.reserve()
        if query.tags:
            wanted, reserve = evidence.tag_filter(query.tags, query.all_tags)
        return cls(Visibility.of(evidence.table, now), excluded, wanted, reserve)


def passing(evidence: Evidence, keys: np.ndarray, query: Query, now: float) -> np.ndarray:
    """The same filters for items that were ranked elsewhere, and may have no slot: a flag for each key."""
    flags = showable(evidence.table, evidence.catalogue, keys, now)
    if excluded := set(_excluded_keys(query).tolist()):
        flags &= np.array([key not in excluded for key in keys.tolist()], bool)
    if query.tags:
        tagged = evidence.catalogue.tagged(query.tags, query.all_tags, among=set(keys.tolist()))
        flags &= np.array([key in tagged for key in keys.tolist()], bool)
    return flags


def keys_of(item_ids: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(item_key, item_ids), np.uint64, len(item_ids))


def _excluded_keys(query: Query) -> np.ndarray:
    keys = keys_of(query.exclude)
    return (
        keys if query.exclude_keys is None else np.concatenate([keys, query.exclude_keys.astype(np.uint64)])
    )
