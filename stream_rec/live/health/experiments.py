"""Click-through by variant and position, and how each variant compares with the control."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_rec.evaluation.estimates import Estimate, ratio, ratio_change
from stream_rec.schema.list_ids import SHARED
from stream_rec.schema.responses import MEASURES, read_total_name
from stream_rec.settings import Settings
from stream_rec.store import Store

RATES = {
    "ctr": ("clicks", "impressions"),
    "completion_rate": ("completions", "clicks"),
    "skip_rate": ("skips", "impressions"),
}
# With fewer groups in either variant, or fewer responses in the two, no difference is called.
MIN_GROUPS, MIN_RESPONSES = 10, 20

Cells = Mapping[Any, Counter[str]]  # the measures of each group of users, or of each position


def results(settings: Settings, store: Store) -> dict[str, Any]:
    """The experiment so far. Intervals are 95%, with each group of users as one observation."""
    return summarise(settings, store.feedback(settings.experiment.name))


def summarise(settings: Settings, shards: Sequence[Mapping[str, int]]) -> dict[str, Any]:
    """`shards` holds the counts of `service.feedback`."""
    groups: dict[str, dict[Any, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    positions: dict[str, dict[Any, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for shard, counts in enumerate(shards):
        for name, count in counts.items():
            variant, axis, number, measure = read_total_name(name)
            if axis == "g":
                groups[variant][shard, number][measure] += count
            else:
                positions[variant][number][measure] += count
    control, *others = settings.experiment.rankings(settings.ranking)
    variants = {}
    for variant in [control, *others, *([SHARED] if SHARED in groups else [])]:
        summary = _totals(sum(groups[variant].values(), Counter()))
        for rate, measures in RATES.items():
            summary[rate] = _rate(groups[variant], *measures)
        if variant in others:
            summary["against_control"] = {
                rate: _comparison(groups[variant], groups[control], *measures)
                for rate, measures in RATES.items()
            }
        summary["positions"] = [
            {"position": position or None} | _totals(counts) | _plain_rates(counts)
            for position, counts in sorted(positions[variant].items(), key=lambda pair: pair[0] or np.inf)
        ]
        variants[variant] = summary
    return {"name": settings.experiment.name, "control": control, "variants": variants}


def _totals(counts: Counter[str]) -> dict[str, Any]:
    return {measure: counts[measure] for measure in MEASURES}


def _plain_rates(counts: Counter[str]) -> dict[str, float | None]:
    return {
        rate: round(counts[top] / counts[bottom], 5) if counts[bottom] else None
        for rate, (top, bottom) in RATES.items()
    }


def _columns(groups: Cells, top: str, bottom: str) -> np.ndarray:
    """(2, groups): the top and the bottom of a rate, for each group that has a bottom."""
    rows = [(counts[top], counts[bottom]) for counts in groups.values() if counts[bottom]]
    return np.array(rows, float).reshape(-1, 2).T


def _rate(groups: Cells, top: str, bottom: str) -> dict[str, Any] | None:
    tops, bottoms = _columns(groups, top, bottom)
    estimate = ratio(tops, bottoms, np.arange(len(tops)))
    return estimate and _rounded(estimate._replace(low=estimate.low and max(estimate.low, 0)))


def _comparison(variant: Cells, control: Cells, top: str, bottom: str) -> dict[str, Any] | None:
    """The difference of the rates with its interval, and `lift`, that difference over the control's rate."""
    new, old = _columns(variant, top, bottom), _columns(control, top, bottom)
    if not new.size or not old.size:
        return None
    # No user is in both, so each side is zero on the other's groups.
    after, before = np.hstack([new, np.zeros_like(old)]), np.hstack([np.zeros_like(new), old])
    change = ratio_change((after[0], after[1]), (before[0], before[1]), np.arange(after.shape[1]))
    base = old[0].sum() / old[1].sum()
    enough = min(new.shape[1], old.shape[1]) >= MIN_GROUPS and new[0].sum() + old[0].sum() >= MIN_RESPONSES
    return _rounded(change) | {
        "lift": round(float(change.value / base), 4) if base else None,
        "significant": bool(enough and (change.low or 0) * (change.high or 0) > 0),
    }


def _rounded(estimate: Estimate) -> dict[str, Any]:
    return {name: value and round(value, 5) for name, value in estimate._asdict().items()}
