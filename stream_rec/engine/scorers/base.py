"""What a scorer declares, and what its functions are given."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import Context
from stream_rec.engine.interactions import Interactions
from stream_rec.engine.offers import Proposal
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.fitted import Fitted
from stream_rec.schema.items import Item
from stream_rec.settings.training import TrainingSettings
from stream_rec.threads import Cores

Focus = tuple[str, ...]  # the names of the scorers that a blend leans on, which then offer more


class FitInput(NamedTuple):
    data: Interactions
    settings: TrainingSettings
    previous: Fitted  # the fit to start from; it has no parts if the data has outgrown it
    previous_rows: np.ndarray  # the row there of each of `data.keys`, or -1
    new: int  # about how many of the sequences' items that fit has not seen
    thorough: bool  # whether to study all the data again, and not only what is new
    catalogue: Sequence[Item]  # empty where a quick refit has not read it
    parts: Mapping[str, Any]  # those of this fit so far, in the order of SCORERS, but for one that `spreads`
    cores: Cores  # for a fit that `spreads`


class Fitter(NamedTuple):
    """How a scorer gets its part of the model, which it then finds in `evidence.fitted.parts[name]`.

    A part is a dataclass of arrays. Floats are stored in 16 bits, and loaded as float32.
    """

    run: Callable[[FitInput], Any]
    stored_as: tuple[str, ...]  # a name for each field, unique in the model. A released one never changes
    load: Callable[..., Any]  # the part, from its fields' arrays
    # Whether it shares its work out to the cores. The fits after it then run meanwhile, on one of them.
    spreads: bool = False


class Clues(NamedTuple):
    """What the reasons for one list are worded from."""

    slots: np.ndarray  # (1, listed items)
    deeds: list[str]  # for each of `context.recent`: 'watched Alien', or the bare title if not `for_user`
    causes: list[int]  # for each listed item, the position in `deeds` of the one that adds most to it, or -1
    for_user: bool  # false for a list of similar items


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """The blend knows a feature as `<name>.<feature>`. Stored blends use that, so it never changes.

    Candidates are (users, width) slots, with -1 for none, which reads as a blank item in the table.
    A function returns None where it has nothing to say, and its features are then 0.
    """

    name: str
    # Features where more is better. Each is divided by the best among a user's candidates, so that it runs
    # from 0 to 1, and enters a second time as a logarithm.
    scores: tuple[str, ...]
    # Features that the blend takes as they are.
    facts: tuple[str, ...] = ()
    # Scores whose best value, lost in that division, the blend also sees: as `user.<key>`.
    peaks: Mapping[str, str] = field(default_factory=dict)
    # Scores and facts that go by the user's last few items, which the `taste` blend leaves out.
    fleeting: tuple[str, ...] = ()
    # The sum of scores that stands for the scorer when it ranks alone or has a fixed weight.
    recipe: Mapping[str, float]
    # Its weight until a blend is learned.
    default_weight: float = 0.0
    # Whether it is fitted and consulted only for the blends that have it in their focus.
    on_demand: bool = False

    # (users, scores + facts, width), in the order declared.
    describe: Callable[[Evidence, Context, np.ndarray], np.ndarray | None]
    # A phrase for each listed item, shown where this scorer has a large share of its score.
    reasons: Callable[[Evidence, Context, Clues], Sequence[str | None]]
    offer: Callable[[Evidence, Context, Focus], Proposal | None] | None = None
    fit: Fitter | None = None
    # How alike it finds items, with the arguments and the result of `ranking.likeness.likeness`.
    likeness: Callable[[Evidence, np.ndarray, np.ndarray, np.ndarray], np.ndarray | None] | None = None

    def serves(self, focus: Collection[str]) -> bool:
        return not self.on_demand or self.name in focus


def because_of_cause(evidence: Evidence, context: Context, clues: Clues) -> list[str | None]:
    """The reasons of a scorer that goes by the user's items: it names the one that adds most to the score."""
    opening = "because you" if clues.for_user else "goes with"
    return [f"{opening} {clues.deeds[at]}" if at >= 0 else None for at in clues.causes]


def each_alone(count: int) -> np.ndarray:
    """Weights for one user that give each of `count` seeds a view of its own."""
    return np.eye(count, dtype=np.float32)[None]


def strongest(scores: np.ndarray) -> list[int]:
    """For each column, the row with the highest positive score, or -1."""
    return np.where(scores.max(axis=0) > 0, scores.argmax(axis=0), -1).tolist()


@kernel
def rough_log2(x: Any) -> Any:
    """Of one positive number, read off its bits: exact at powers of two, linear in between, and very fast."""
    return np.float32(np.float32(x).view(np.int32) - (127 << 23)) * np.float32(2.0**-23)
