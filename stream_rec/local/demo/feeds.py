"""The demo's feeds. Between them they use each kind of rule, on the attributes that the crowd makes up."""

from typing import Any

_LICENSED = "user.country IS NULL OR user.country IN countries"

FEEDS: dict[str, dict[str, Any]] = {
    "home": {
        "filter": _LICENSED,
        "boost": [{"when": "original", "factor": 1.5}],
        "quota": [{"when": "published_at > now - 7 * 86400", "share": 0.2}],
        "cap": [{"by": "creator", "at_most": 2, "within": 8}],
        "cached": True,
    },
    "because-you-watched": {"source": "because"},
    "continue-watching": {"source": "continue"},
    "new-releases": {"source": "newest", "filter": _LICENSED, "pin": [{"item_id": "space-1", "place": 1}]},
    "short-and-trending": {"source": "trending", "filter": "minutes <= 15"},
    "more-like-this": {"source": "similar", "cap": [{"by": "creator", "at_most": 3}]},
}
BROWSED = [name for name, feed in FEEDS.items() if feed.get("source") != "similar"]  # these need no seed item
