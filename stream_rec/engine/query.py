"""What a caller asks of the engine, and what it gets back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stream_rec.conditions.tree import Node

if TYPE_CHECKING:  # the commands import this module, and must start without numpy
    from stream_rec.schema.items import Interests

MAX_DEPTH = 1000


@dataclass(frozen=True, slots=True)
class Query:
    """The length of a list, and what one request adds to its feed's filters.

    An item must carry one of `tags`, or every one with `all_tags`. `exclude` holds item ids.
    """

    k: int = 10
    tags: Sequence[str] = ()
    all_tags: bool = False
    exclude: Sequence[str] = ()
    filter: Node | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    explain: bool = False
    to_cache: bool = False  # whether to work out `Listing.missed`


@dataclass(slots=True)
class Subject:
    """Whom or what one list is for, apart from the user's events."""

    user_id: str | None = None  # as stored
    attributes: Mapping[str, Any] = field(default_factory=dict)
    interests: "Interests | None" = None
    seeds: Sequence[str] = ()  # item ids


@dataclass(slots=True)
class Explanation:
    """Why one item is listed: sentences, strongest first, and each scorer's share, adding up to 1."""

    reasons: list[str]
    shares: dict[str, float]


@dataclass(slots=True)
class Listing:
    """Distinct item ids, best first, with scores that never rise.

    `personal` is false when nothing known of the user or the seed shaped the order. `expires` is the first
    time, in epoch seconds, at which an item or a pin runs out, or `now` could turn a filter against an item.
    """

    items: list[str]
    scores: list[float]
    personal: bool = False
    expires: float = math.inf
    explanations: list[Explanation] | None = None
    seed: str | None = None  # of the source `because`
    progress: list[float | None] | None = None  # of the source `continue`: the share of each that was watched
    # The low 32 bits of the keys of the best offers that a filter struck, which an edit could let in.
    # None if so few items qualify that any could be.
    missed: bytes | None = None
