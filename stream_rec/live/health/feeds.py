"""Each feed's click-through, as plain totals. `experiments` has the intervals."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from stream_rec.schema.responses import MEASURES, RATES, counted_feeds, read_total_name
from stream_rec.settings import Settings


def feed_totals(settings: Settings, shards: Sequence[Mapping[str, int]]) -> dict[str, Any]:
    """For the feeds that exist and have responses, from `Store.feedback`."""
    feeds: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    counted = counted_feeds(settings.feeds)
    for counts in shards:
        for name, count in counts.items():
            variant, _, _, measure, feed = read_total_name(name)
            if feed in counted:
                feeds[feed][variant][measure] += count
    return {
        feed: with_rates(sum(variants.values(), Counter()))
        | {"variants": {name: with_rates(variants[name], ["ctr"]) for name in sorted(variants)}}
        for feed, variants in sorted(feeds.items())
    }


def with_rates(counts: Counter[str], rates: Sequence[str] = tuple(RATES)) -> dict[str, Any]:
    """Every measure, and these rates of them. A rate of nothing is None."""
    totals: dict[str, Any] = {measure: counts[measure] for measure in MEASURES}
    for rate in rates:
        top, bottom = (counts[measure] for measure in RATES[rate])
        totals[rate] = round(top / bottom, 5) if bottom else None
    return totals
