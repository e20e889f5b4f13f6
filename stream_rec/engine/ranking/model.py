"""What the trainer publishes: the scorers' fitted parts and the blend, with nothing about any one user."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import msgspec
import numpy as np

from stream_rec.engine.ranking.aims import NEXT, Aim
from stream_rec.engine.ranking.blend import DEFAULT_BLEND, UNLEARNED, Blend, LearnedBlend
from stream_rec.engine.ranking.features import NAMES
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.state.fitted import Fitted
from stream_rec.engine.state.trends import TrendMix

# The arrays of a learned blend, by what their last axis runs over.
_BY_FEATURE, _BY_UNIT = ("linear", "hidden", "low", "high"), ("bias", "output")
_FITS = {scorer.name: scorer.fit for scorer in SCORERS if scorer.fit}


@dataclass(frozen=True)
class Model(Fitted):
    """`Model()` is no fit at all."""

    version: int = 0
    fitted_at: float = 0.0  # wall time
    blend: Blend = DEFAULT_BLEND  # of NEXT
    other_blends: Mapping[Aim, LearnedBlend] = field(default_factory=dict)

    def blend_for(self, aim: Aim) -> Blend:
        """Its own once learned. Until then that of its goal with any event, or the goal's fixed one."""
        if aim == NEXT:
            return self.blend
        if aim in self.other_blends:
            return self.other_blends[aim]
        return self.blend_for(Aim(aim.goal)) if aim.events else UNLEARNED[aim.goal]

    def with_blend(self, aim: Aim, blend: LearnedBlend) -> "Model":
        if aim == NEXT:
            return replace(self, blend=blend)
        return replace(self, other_blends={**self.other_blends, aim: blend})

    def blend_weights(self) -> dict[str, float]:
        """Each scorer's share of the blend, adding up to 1."""
        return dict(self.blend.shares)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The parts' floats go in 16 bits. The blends go with the names of their features."""
        about: dict[str, Any] = {"version": self.version, "fitted_at": self.fitted_at, "info": self.info}
        about |= {"trend_mix": self.trend_mix, "features": NAMES, "other_blends": []}
        arrays = {"keys": self.keys}
        for scorer, part in self.parts.items():
            for name, array in zip(_FITS[scorer].stored_as, fields(part), strict=True):
                arrays[name] = _with_floats_as(np.float16, getattr(part, array.name))
        about["tables"] = {name: len(table) for name, table in self.tables.items()}
        for number, table in enumerate(self.tables.values()):
            arrays |= {f"table_{number}_{at}": _with_floats_as(np.float16, a) for at, a in enumerate(table)}
        if isinstance(self.blend, LearnedBlend):
            about["shares"] = self.blend.shares
            arrays |= _blend_arrays(self.blend, "blend")
        for number, (aim, blend) in enumerate(self.other_blends.items()):
            about["other_blends"].append(aim._asdict() | {"shares": blend.shares})
            arrays |= _blend_arrays(blend, f"blend{number}")
        return arrays | {"about": np.frombuffer(msgspec.json.encode(about), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Model":
        """A scorer that is newer than the stored model has no part, and its features no weight.

        Blends that were learned on features that do not exist here give way to the fixed ones.
        """

        def loaded(name: str) -> np.ndarray:
            return _with_floats_as(np.float32, arrays[name])

        about, keys = msgspec.json.decode(arrays["about"].tobytes()), loaded("keys")
        parts = {
            scorer: fit.load(*map(loaded, fit.stored_as))
            for scorer, fit in _FITS.items()
            if len(keys) and all(name in arrays for name in fit.stored_as)
        }
        tables = {
            name: tuple(loaded(f"table_{number}_{at}") for at in range(size))
            for number, (name, size) in enumerate(about.get("tables", {}).items())
        }
        mix = msgspec.convert(about.get("trend_mix", ()), TrendMix)
        model = cls(keys, parts, about["info"], mix, about["version"], about["fitted_at"], tables=tables)
        if not set(names := about.get("features", ())) <= set(NAMES):
            return model
        placing = np.array([[old == new for new in NAMES] for old in names], np.float32)
        stored = [(NEXT, "blend", about["shares"])] if "shares" in about else []
        for number, other in enumerate(about.get("other_blends", ())):
            stored.append((Aim(other["goal"], tuple(other["events"])), f"blend{number}", other["shares"]))
        for aim, prefix, shares in stored:
            weights = {name: loaded(f"{prefix}_{name}") @ placing for name in _BY_FEATURE}
            weights |= {name: loaded(f"{prefix}_{name}") for name in _BY_UNIT}
            model = model.with_blend(aim, LearnedBlend(**weights, shares=shares, focus=aim.focus))
        return model


def _blend_arrays(blend: LearnedBlend, prefix: str) -> dict[str, np.ndarray]:
    return {f"{prefix}_{name}": getattr(blend, name) for name in _BY_FEATURE + _BY_UNIT}


def _with_floats_as(floats: type, array: np.ndarray) -> np.ndarray:
    """Always a copy: stored arrays are read-only, for which numba would compile every kernel again."""
    return array.astype(floats if array.dtype.kind == "f" else array.dtype)
