"""What a caller asks of the engine, and what it gets back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

MAX_DEPTH = 1000


@dataclass(frozen=True, slots=True)
class Query:
    """The length of a list and its filters.

    An item must carry one of `tags`, or every one with `all_tags`. `exclude` holds item ids and
    `exclude_keys` their 64-bit keys.
    """

    k: int = 10
    tags: Sequence[str] = ()
    all_tags: bool = False
    exclude: Sequence[str] = ()
    exclude_keys: "np.ndarray | None" = None
    explain: bool = False


@dataclass(slots=True)
class Explanation:
    """Why one item is listed: sentences, strongest first, and each scorer's share, adding up to 1."""

    reasons: list[str]
    shares: dict[str, float]


@dataclass(slots=True)
class Listing:
    """Distinct item ids, best first, with scores that never rise.

    `personal` is false when nothing known of the user shaped the order. `expires` is the earliest
    `expires_at` among the items, in epoch seconds.
    """

    items: list[str]
    scores: list[float]
    personal: bool = False
    expires: float = math.inf
    explanations: list[Explanation] | None = None
