"""The outcome of an evaluation, and the tables that the terminal and the HTML page both show."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from stream_rec.evaluation.estimates import Estimate
from stream_rec.evaluation.measures import Scores


@dataclass(frozen=True)
class Row:
    """`ndcg_change` is against the report's first row, on the same questions.

    `cached` scores the lists that a Redis lookup would have found; only a replay has it.
    """

    scores: Scores
    ndcg_change: Estimate | None
    cached: Scores | None


class Figures(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Report:
    """`counts` has the log's events, users and items, and the lists asked of each model."""

    protocol: str
    k: int
    counts: dict[str, int]
    rows: dict[str, Row]
    rmse: dict[str, Estimate]
    blend_weights: dict[str, float]

    def summary(self) -> str:
        return (
            "{protocol}: {lists:,} lists for {users_asked:,} users, from {events:,} events "
            "of {users:,} users on {items:,} items. ± is a 95% interval."
        ).format(protocol=self.protocol, **self.counts)

    def as_json(self) -> dict[str, Any]:
        return {
            "protocol": self.protocol,
            "k": self.k,
            **self.counts,
            "models": {
                name: _json(row.scores) | {"ndcg_change": _json(row.ndcg_change), "cached": _json(row.cached)}
                for name, row in self.rows.items()
            },
            "rmse": {name: _json(estimate) for name, estimate in self.rmse.items()},
            "blend_weights": self.blend_weights,
        }

    def tables(self) -> list[Figures]:
        rows = self.rows.values()

        def measure(name: str, form: str) -> list[str]:
            return [_value(getattr(row.scores, name), form) for row in rows]

        accuracy = {
            "NDCG": [with_margin(row.scores.ndcg) for row in rows],
            "As cached": [_value(row.cached.ndcg if row.cached else None, ".3f") for row in rows],
            "Precision": measure("precision", ".3f"),
            "Recall": measure("recall", ".3f"),
            "MRR": measure("mrr", ".3f"),
        }
        character = {
            "Coverage": [f"{row.scores.coverage:.1%}" for row in rows],
            "Popularity bias": measure("popularity_bias", ".2f"),
            "Variety": measure("variety", ".3f"),
            "New items": measure("new_items", ".1%"),
        }
        change = {"NDCG change": [with_margin(row.ndcg_change, "+.4f") for row in rows]}
        names = list(self.rows)
        title = f"Costs and gains, against {names[0]}" if len(names) > 1 else "What the lists hold"
        tables = [_table(f"Accuracy at {self.k}", names, accuracy), _table(title, names, change | character)]
        if any(row.scores.later_skipped and row.scores.later_skipped.value for row in rows):
            skips = {
                "Later skipped": [with_margin(row.scores.later_skipped, ".2%") for row in rows],
                "Skipped when met": [with_margin(row.scores.skipped_when_met, ".1%") for row in rows],
            }
            tables.append(_table("Skips", names, skips))
        if self.rmse:
            tables.append(
                _table("Ratings", list(self.rmse), {"RMSE": list(map(with_margin, self.rmse.values()))})
            )
        return tables


def _table(title: str, models: list[str], columns: dict[str, list[str]]) -> Figures:
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    return Figures(
        title, ["Model", *filled], [list(row) for row in zip(models, *filled.values(), strict=True)]
    )


def _value(estimate: Estimate | None, form: str) -> str:
    return "" if estimate is None else format(estimate.value, form)


def with_margin(estimate: Estimate | None, form: str = ".3f") -> str:
    """Such as `0.122 ±0.008`."""
    if estimate is None or estimate.high is None:
        return _value(estimate, form)
    return f"{estimate.value:{form}} ±{estimate.high - estimate.value:{form.lstrip('+')}}"


def _json(value: Any) -> Any:
    if isinstance(value, Scores):
        return {name: _json(measure) for name, measure in vars(value).items()}
    return value._asdict() if isinstance(value, Estimate) else value
