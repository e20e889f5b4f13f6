"""What the trainer publishes: the scorers' fitted parts and the blend, with nothing about any one user."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import msgspec
import numpy as np

from stream_rec.engine.ranking.blend import DEFAULT_BLEND, Blend, LearnedBlend
from stream_rec.engine.ranking.features import NAMES
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.state.fitted import Fitted

# The arrays of a learned blend, by what their last axis runs over.
_BY_FEATURE, _BY_UNIT = ("linear", "hidden", "low", "high"), ("bias", "output")
_FITS = {scorer.name: scorer.fit for scorer in SCORERS if scorer.fit}


@dataclass(frozen=True)
class Model(Fitted):
    """`Model()` is no fit at all."""

    version: int = 0
    fitted_at: float = 0.0  # wall time
    blend: Blend = DEFAULT_BLEND

    def blend_weights(self) -> dict[str, float]:
        """Each scorer's share of the blend, adding up to 1."""
        return dict(self.blend.shares)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The parts' floats go in 16 bits. The blend goes with the names of its features."""
        about: dict[str, Any] = {"version": self.version, "fitted_at": self.fitted_at, "info": self.info}
        arrays = {"keys": self.keys}
        for scorer, part in self.parts.items():
            for name, field in zip(_FITS[scorer].stored_as, fields(part), strict=True):
                arrays[name] = _with_floats_as(np.float16, getattr(part, field.name))
        about["tables"] = {name: len(table) for name, table in self.tables.items()}
        for number, table in enumerate(self.tables.values()):
            arrays |= {f"table_{number}_{at}": _with_floats_as(np.float16, a) for at, a in enumerate(table)}
        if isinstance(self.blend, LearnedBlend):
            about |= {"features": NAMES, "shares": self.blend.shares}
            arrays |= {f"blend_{name}": getattr(self.blend, name) for name in _BY_FEATURE + _BY_UNIT}
        return arrays | {"about": np.frombuffer(msgspec.json.encode(about), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Model":
        """A scorer that is newer than the stored model has no part, and its features no weight.

        A blend that was learned on features that do not exist here gives way to the default one.
        """

        def loaded(name: str) -> np.ndarray:
            return _with_floats_as(np.float32, arrays[name])

        about = msgspec.json.decode(arrays["about"].tobytes())
        blend: Blend = DEFAULT_BLEND
        if "features" in about and set(about["features"]) <= set(NAMES):
            placing = np.array([[old == new for new in NAMES] for old in about["features"]], np.float32)
            weights = {name: loaded(f"blend_{name}") @ placing for name in _BY_FEATURE}
            weights |= {name: loaded(f"blend_{name}") for name in _BY_UNIT}
            blend = LearnedBlend(**weights, shares=about["shares"])
        keys = loaded("keys")
        parts = {
            scorer: fit.load(*map(loaded, fit.stored_as))
            for scorer, fit in _FITS.items()
            if len(keys) and all(name in arrays for name in fit.stored_as)
        }
        tables = {
            name: tuple(loaded(f"table_{number}_{at}") for at in range(size))
            for number, (name, size) in enumerate(about.get("tables", {}).items())
        }
        return cls(keys, parts, about["info"], about["version"], about["fitted_at"], blend, tables=tables)


def _with_floats_as(floats: type, array: np.ndarray) -> np.ndarray:
    """Always a copy: stored arrays are read-only, for which numba would compile every kernel again."""
    return array.astype(floats if array.dtype.kind == "f" else array.dtype)
