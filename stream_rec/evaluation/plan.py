"""What one evaluation compares, and how. Light enough for the command line to import."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import get_args

from stream_rec.engine import classic
from stream_rec.errors import StreamRecError
from stream_rec.settings.ranking import RankingModel, RankingSettings

ENGINE_MODELS: tuple[str, ...] = get_args(RankingModel)
MAX_CART = 100
CONTROLS = {"diversity": 0.3, "popularity_damping": 0.3, "exploration": 0.2}


class Protocol(StrEnum):
    REPLAY = "replay"
    NEXT_VISIT = "next-visit"
    LEAVE_LAST_OUT = "leave-last-out"
    HOLDOUT = "holdout"
    RANDOM_HOLDOUT = "random-holdout"
    NEW_ITEMS = "new-items"


_REPLAYS = (Protocol.REPLAY, Protocol.NEXT_VISIT)


@dataclass(frozen=True)
class Plan:
    """`None` is a default that depends on the protocol.

    `test_share` is of the log in a replay, and of each user's items in a holdout. `targets` caps the lists
    asked of each model. `vary` holds `NAME=VALUE` changes to the ranking settings, each tried on its own.
    """

    protocol: Protocol = Protocol.REPLAY
    models: Sequence[str] = ()
    vary: Sequence[str] = ()
    k: int = 10
    test_share: float | None = None
    targets: int | None = None
    refits: int = 10
    min_user_items: int = 1
    min_item_users: int = 1
    seed: int = 0
    cart: int | None = None  # how many items of an order a `together` feed is given; None draws a number

    @property
    def share(self) -> float:
        return self.test_share or (0.1 if self.protocol in _REPLAYS else 0.2)

    @property
    def max_targets(self) -> int:
        return self.targets or (6000 if self.protocol in _REPLAYS else 20_000)

    def contenders(self, ranking: RankingSettings, has_catalogue: bool) -> dict[str, RankingSettings | None]:
        """Each row of the report: the settings it ranks with, or None for the classic model of that name.

        With no `models`, these are the engine's models, and CONTROLS unless something else is varied.
        """
        if self.protocol is Protocol.NEW_ITEMS:
            if not has_catalogue:
                raise StreamRecError(
                    "The new-items protocol needs --items: it knows a new item by its entry."
                )
            if not self.models:  # the others have nothing to say about an item without events
                return replace(self, models=("hybrid", "content")).contenders(ranking, has_catalogue)
        usable = [
            name
            for name in (*ENGINE_MODELS, *classic.MODELS)
            if has_catalogue or name not in ("content", *classic.CONTENT_MODELS)
        ]
        names = usable if "all" in self.models else self.models or [n for n in usable if n in ENGINE_MODELS]
        for name in names:
            if name not in usable:
                needs_items = name.startswith("content") and not has_catalogue
                advice = "Content models need --items." if needs_items else f"Use all, {', '.join(usable)}."
                raise StreamRecError(f"Cannot evaluate the model {name!r}. {advice}")
        rows = {name: _changed(ranking, "model", name) if name in ENGINE_MODELS else None for name in names}
        changes = self.vary or ([] if self.models else [f"{name}={to}" for name, to in CONTROLS.items()])
        if changes:
            rows = {ranking.model: ranking} | rows
        for change in changes:
            name, _, value = (part.strip() for part in change.partition("="))
            rows[f"{ranking.model} {name}={value}"] = _changed(ranking, name, value)
        return rows


def _changed(ranking: RankingSettings, name: str, value: str) -> RankingSettings:
    from pydantic import ValidationError

    given = value.replace(",", " ").split() if name == "goal_events" else value
    try:
        return RankingSettings.model_validate(ranking.model_dump() | {name: given})
    except ValidationError as error:
        raise StreamRecError(f"Cannot set ranking.{name} to {value!r}: {error.errors()[0]['msg']}.") from None
