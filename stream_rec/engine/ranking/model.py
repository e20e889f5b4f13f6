"""What the trainer publishes: item vectors and the blend. It holds nothing about any one user."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from stream_rec.engine.ranking.blend import DEFAULT_BLEND, Blend, LearnedBlend
from stream_rec.engine.ranking.features import NAMES
from stream_rec.engine.vectors.sequence import SequenceModel

# The arrays of a learned blend, by what their last axis runs over.
_BY_FEATURE, _BY_UNIT = ("linear", "hidden", "low", "high"), ("bias", "output")


@dataclass(frozen=True)
class Model:
    """Row i of `factors` and of the sequence model is the item `keys[i]`. `Model()` is no fit at all."""

    version: int = 0
    fitted_at: float = 0.0  # wall time
    info: dict[str, Any] = field(default_factory=dict)  # plain values, for status pages
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # ascending
    factors: np.ndarray = field(default_factory=lambda: np.zeros((0, 1), np.float32))
    sequence: SequenceModel = field(default_factory=lambda: SequenceModel.untrained(0))
    blend: Blend = DEFAULT_BLEND

    @cached_property
    def folded(self) -> np.ndarray:
        """The factors Y times (Y'Y + ridge)^-1/2.

        The dot product of a row with a weighted sum of rows is then the least-squares fold-in of a user
        with those items, and no system has to be solved for each list.
        """
        variances, axes = np.linalg.eigh((self.factors.T @ self.factors).astype(np.float64))
        ridge = 0.1 * variances.mean() + 1e-3
        return self.factors @ (axes / np.sqrt(np.maximum(variances, 0) + ridge)).astype(np.float32)

    @cached_property
    def inverse_lengths(self) -> np.ndarray:
        """1 / the length of each `folded` row, damped for the short ones, whose direction is mostly noise."""
        lengths = np.linalg.norm(self.folded, axis=1)
        return 1 / (lengths + 0.1 * lengths.mean() + np.float32(1e-6))

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        """The row of each key, or -1."""
        if not len(self.keys):
            return np.full(len(keys), -1, np.int32)
        rows = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[rows] == keys, rows, -1).astype(np.int32)

    def blend_weights(self) -> dict[str, float]:
        """Each scorer's share of the blend, adding up to 1."""
        return dict(self.blend.shares)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Vectors go as 16-bit floats. The blend goes with the names of its features."""
        about: dict[str, Any] = {"version": self.version, "fitted_at": self.fitted_at, "info": self.info}
        arrays = {"keys": self.keys, "factors": self.factors.astype(np.float16)}
        arrays |= {
            f"sequence_{name}": array.astype(np.float16) for name, array in vars(self.sequence).items()
        }
        if isinstance(self.blend, LearnedBlend):
            about |= {"features": NAMES, "shares": self.blend.shares}
            arrays |= {f"blend_{name}": getattr(self.blend, name) for name in _BY_FEATURE + _BY_UNIT}
        return arrays | {"about": np.frombuffer(msgspec.json.encode(about), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Model":
        """A blend that was learned on features that do not exist here gives way to the default one."""

        def floats(name: str) -> np.ndarray:
            return arrays[name].astype(np.float32)

        about = msgspec.json.decode(arrays["about"].tobytes())
        blend: Blend = DEFAULT_BLEND
        if "features" in about and set(about["features"]) <= set(NAMES):
            placing = np.array([[old == new for new in NAMES] for old in about["features"]], np.float32)
            parts = {name: floats(f"blend_{name}") @ placing for name in _BY_FEATURE}
            parts |= {name: floats(f"blend_{name}") for name in _BY_UNIT}
            blend = LearnedBlend(**parts, shares=about["shares"])
        sequence = SequenceModel(*(floats(f"sequence_{part.name}") for part in fields(SequenceModel)))
        keys = arrays["keys"].copy()
        return cls(
            about["version"], about["fitted_at"], about["info"], keys, floats("factors"), sequence, blend
        )
