"""The buckets in which rank workers count how long events wait for their list."""

import math

# Upper bounds of the `latency:<ms>` totals, from an event's production to its user's list being stored.
LATENCY_MILLIS = (5, 10, 15, 20, 30, 50, 75, 100, 150, 250, 500, 1000, 2500, 5000, 15_000, 60_000, math.inf)
