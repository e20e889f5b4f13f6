"""The side of a model that scorers read: which items were fitted, and what each scorer made of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_rec.engine.state.trends import TrendMix


@dataclass(frozen=True)
class Fitted:
    """Row i of a part's item vectors is `keys[i]`. A scorer that has not been fitted has no part."""

    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # ascending
    parts: Mapping[str, Any] = field(default_factory=dict)  # by the scorer's name
    info: dict[str, Any] = field(default_factory=dict)  # plain values about the fit, for status pages
    trend_mix: TrendMix = field(default_factory=TrendMix)
    # What was learned for the sources of feeds, by name. Each has item keys of its own.
    tables: Mapping[str, tuple[np.ndarray, ...]] = field(default_factory=dict, kw_only=True)

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        """The row of each key, or -1."""
        if not len(self.keys):
            return np.full(len(keys), -1, np.int32)
        rows = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[rows] == keys, rows, -1).astype(np.int32)
