"""Click-through by variant, position and feed, and how each variant compares with the control."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stream_rec.evaluation.estimates import Estimate, ratio, ratio_change
from stream_rec.live.health.feeds import with_rates
from stream_rec.schema.list_ids import SHARED
from stream_rec.schema.responses import RATES, counted_feeds, read_total_name
from stream_rec.settings import Settings
from stream_rec.settings.experiments import DEFAULT_VARIANT
from stream_rec.store import Store

# With fewer groups in either variant, or fewer responses in the two, no difference is called.
MIN_GROUPS, MIN_RESPONSES = 10, 20

Cells = Mapping[Any, Counter[str]]  # the measures of each group of users, or of each position


def results(settings: Settings, store: Store) -> dict[str, Any]:
    """The experiment so far. Intervals are 95%, with each group of users as one observation."""
    shards = store.feedback(settings.experiment.name)
    return summarise(settings, shards) | {"feeds": _by_feed(settings, shards)}


def summarise(settings: Settings, shards: Sequence[Mapping[str, int]]) -> dict[str, Any]:
    """The variants over all lists, from `Store.feedback`."""
    groups, positions = _cells(), _cells()
    for shard, variant, axis, number, measure, _, count in _totals(shards):
        cell = groups[variant][shard, number] if axis == "g" else positions[variant][number]
        cell[measure] += count
    variants = _variants(settings, groups)
    for variant, summary in variants.items():
        summary["positions"] = [
            {"position": position or None} | with_rates(counts)
            for position, counts in sorted(positions[variant].items(), key=lambda pair: pair[0] or np.inf)
        ]
    return {"name": settings.experiment.name, "control": next(iter(variants)), "variants": variants}


def _by_feed(settings: Settings, shards: Sequence[Mapping[str, int]]) -> dict[str, Any]:
    feeds: dict[str, dict[str, Cells]] = defaultdict(_cells)
    counted = counted_feeds(settings.feeds)
    for shard, variant, _, number, measure, feed, count in _totals(shards):
        if feed in counted:
            feeds[feed][variant][shard, number][measure] += count
    return {feed: {"variants": _variants(settings, feeds[feed])} for feed in sorted(feeds)}


def _cells() -> dict[str, Cells]:
    """By variant."""
    return defaultdict(lambda: defaultdict(Counter))


def _totals(shards: Sequence[Mapping[str, int]]) -> Iterator[tuple[int, str, str, int, str, str, int]]:
    for shard, counts in enumerate(shards):
        yield from ((shard, *read_total_name(name), count) for name, count in counts.items())


def _variants(settings: Settings, groups: Mapping[str, Cells]) -> dict[str, Any]:
    """Each variant's totals and rates, the control's first."""
    control, *others = settings.experiment.variants or [DEFAULT_VARIANT]
    variants = {}
    for variant in [control, *others, *([SHARED] if SHARED in groups else [])]:
        variants[variant] = summary = with_rates(sum(groups[variant].values(), Counter()), rates=())
        for rate, measures in RATES.items():
            summary[rate] = _rate(groups[variant], *measures)
        if variant in others:
            summary["against_control"] = {
                rate: _comparison(groups[variant], groups[control], *measures)
                for rate, measures in RATES.items()
            }
    return variants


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
    # Each group's two parts are one observation. Taken apart, how the users happen to fall into groups would
    # make every experiment on that audience too bold, or every one too timid.
    groups = sorted({*variant, *control})
    after, before = (
        np.array(
            [[side.get(group, Counter())[measure] for group in groups] for measure in (top, bottom)], float
        )
        for side in (variant, control)
    )
    change = ratio_change((after[0], after[1]), (before[0], before[1]), np.arange(len(groups)))
    base = old[0].sum() / old[1].sum()
    enough = min(new.shape[1], old.shape[1]) >= MIN_GROUPS and new[0].sum() + old[0].sum() >= MIN_RESPONSES
    return _rounded(change) | {
        "lift": round(float(change.value / base), 4) if base else None,
        "significant": bool(enough and (change.low or 0) * (change.high or 0) > 0),
    }


def _rounded(estimate: Estimate) -> dict[str, Any]:
    return {name: value and round(value, 5) for name, value in estimate._asdict().items()}
