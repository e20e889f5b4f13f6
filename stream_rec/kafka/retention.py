"""How long a topic keeps its records, from its settings in Kafka."""

import math
from collections.abc import Iterable, Mapping

DAY_MS = 86_400_000
FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1"}

Config = Mapping[str, str]


def kept_at_least(config: Config) -> float:
    """Milliseconds for which every record is sure to escape deletion. A limit on bytes promises nothing."""
    if "delete" in config.get("cleanup.policy", "delete") and int(config.get("retention.bytes", -1)) >= 0:
        return 0
    return _retention(config)


def kept_at_most(config: Config) -> float:
    """Milliseconds after which a record is gone. Kafka deletes a segment only when its last record is due."""
    return _retention(config) + int(config.get("segment.ms", 7 * DAY_MS))


def outliving(configs: Iterable[Config]) -> dict[str, str]:
    """The settings of a topic that keeps a record a day longer than any of these; for ever, given none."""
    longest = max(map(kept_at_most, configs), default=math.inf) + DAY_MS
    return FOR_EVER if longest >= 2**63 else FOR_EVER | {"retention.ms": str(longest)}


def _retention(config: Config) -> float:
    milliseconds = int(config.get("retention.ms", -1))
    return (
        milliseconds if milliseconds >= 0 and "delete" in config.get("cleanup.policy", "delete") else math.inf
    )
