"""Whether the system keeps up and whether its lists work: metrics, alerts, click-through and probes."""

VERSION = 1  # of the records on the metrics and alerts topics. Adding a field does not change it
