"""What a blend is learned for: a goal, and the events that count as reaching it."""

from collections.abc import Iterable
from typing import NamedTuple

from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.scorers.base import Focus
from stream_rec.settings.ranking import Goal, RankingSettings


class Aim(NamedTuple):
    """Lists with the same aim share a blend."""

    goal: Goal = "next"
    events: tuple[str, ...] = ()  # distinct and sorted. With none, every positive event counts

    @classmethod
    def of(cls, ranking: RankingSettings) -> "Aim":
        return cls(ranking.goal, ranking.goal_events and tuple(sorted(set(ranking.goal_events))))

    @property
    def focus(self) -> Focus:
        """The scorers that its blend consults besides the usual ones."""
        return ("affinity",) if self.goal == "taste" else ()

    def __str__(self) -> str:
        return f"{self.goal} ({', '.join(self.events)})" if self.events else self.goal


NEXT = Aim()


def aims_of(rankings: Iterable[RankingSettings]) -> list[Aim]:
    """NEXT, which is always learned, and then the other aims of these. Each comes after its stand-in."""
    return sorted({NEXT, *map(Aim.of, rankings)})


def scorers_in_demand(rankings: Iterable[RankingSettings]) -> set[str]:
    """The names of the on-demand scorers that these ask for, by their goal or by a pinned weight."""
    named = {name for ranking in rankings for name in (*Aim.of(ranking).focus, *ranking.weights)}
    return {scorer.name for scorer in SCORERS if scorer.on_demand and scorer.name in named}
