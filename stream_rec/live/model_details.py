"""Reading the details that are stored with a model. Importing this is light."""

from collections.abc import Mapping
from typing import Any


def applied_before(details: Mapping[str, Any], prefix: str = "") -> int:
    """The counter of applied events when a model's fit began, or with the prefix `blend_` its blend's.

    Unlike the model's `events`, it includes those that had been retracted, erased or expired by then.
    A model stored by 0.1.0 has this counter as its `events`.
    """
    return details.get(f"{prefix}applied", details.get(f"{prefix}events", 0))
