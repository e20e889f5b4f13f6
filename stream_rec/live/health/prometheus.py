"""The Prometheus view: each process's own figures, and the system's totals."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from stream_rec.live.health.experiments import summarise
from stream_rec.live.health.pulse import Pulse
from stream_rec.live.health.reading import Reading, family
from stream_rec.live.health.status import Status
from stream_rec.schema.latency import LATENCY_MILLIS
from stream_rec.schema.responses import MEASURES
from stream_rec.store import Unavailable

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4

_OWN = {
    "partitions": ("worker_partitions", "Partitions that this ingest worker holds."),
    "model": ("worker_model_version", "The model that this process ranks with."),
    "clock": ("worker_clock_seconds", "The stream's clock in this process."),
    "working": ("worker_training", "Whether this trainer is at work."),
    "leading": ("worker_leading", "Whether this monitor is the one that reports."),
}


def exposition(pulse: Pulse | None, status: Status | None) -> bytes:
    """The text for a scrape. With Redis down the totals are left out, and `stream_rec_redis_up` is 0."""

    class Ours(Collector):
        def collect(self) -> Iterator[Metric]:
            if pulse:
                yield from _own(pulse)
            if status:
                yield from _system(status)

    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(Ours())
    return generate_latest(registry)


def _own(pulse: Pulse) -> Iterator[Metric]:
    yield _gauge(
        "ready", "Whether this process has made progress lately.", {pulse.role: pulse.ready()}, "role"
    )
    for field, value in pulse.info.items():
        if field in _OWN:
            yield _gauge(*_OWN[field], value)


def _system(status: Status) -> Iterator[Metric]:
    try:
        reading = status.reading()
        report = status.report(reading)
        experiment = summarise(status.settings, status.store.feedback(status.settings.experiment.name))
    except Unavailable:
        yield _gauge("redis_up", "Whether Redis answers.", 0)
        return
    counters, model, workers = reading.counters, report["model"], report["workers"]
    events = {
        (name, outcome): count
        for name, outcomes in report["events_by_type"].items()
        for outcome, count in outcomes.items()
    }
    feedback = {
        (experiment["name"], variant, measure): summary[measure]
        for variant, summary in experiment["variants"].items()
        for measure in MEASURES
    }
    by_feed = {
        (experiment["name"], feed, variant, measure): summary[measure]
        for feed, totals in report["feeds"].items()
        for variant, summary in totals["variants"].items()
        for measure in MEASURES
    }
    alerts = {(alert["alert"], alert["subject"], alert["severity"]): 1 for alert in report["alerts"]}
    yield _gauge("redis_up", "Whether Redis answers.", 1)
    yield _gauge("kafka_up", "Whether Kafka answers.", reading.lag is not None)
    yield _counter("events", "Valid events taken in.", events, "event", "outcome")
    yield _counter("rejected_events", "Events sent to the dead-letter topic.", report["rejections"], "code")
    yield _counter("ignored_events", "Records that their source passes over.", counters["ignored"])
    yield _counter("bot_events", "Applied events that came from bots.", counters["bot"])
    yield _counter("lost_events", "Records that retention removed unread.", counters["lost"])
    yield _counter("items", "Catalogue records taken in.", report["items"], "outcome")
    yield _gauge("lag_records", "Records in Kafka that are not applied yet.", reading.lag)
    yield _gauge("users_waiting", "Users whose list lacks an applied event.", report["users_waiting"])
    yield _latency(reading)
    yield _counter("lists_written", "Lists stored in Redis.", report["lists_written"], "source")
    yield _counter("refreshed_users", "Users whose lists the refresh renewed.", report["refresh"]["users"])
    yield _counter("refresh_cpu_seconds", "CPU time of the refresh.", report["refresh"]["cpu_seconds"])
    yield _counter("lists_served", "Lists served over HTTP.", report["lists_served"], "source")
    yield _counter("accuracy_samples", "Events checked against the cached lists.", counters["live_samples"])
    hits = {"personal": counters["live_hits"], "trending": counters["live_trending_hits"]}
    yield _counter("accuracy_hits", "Those whose item was in the top 10.", hits, "list")
    yield _counter("responses", "Responses to served lists.", feedback, "experiment", "variant", "measure")
    yield _counter(
        "feed_responses", "Those to each feed.", by_feed, "experiment", "feed", "variant", "measure"
    )
    yield _gauge("model_version", "The live model.", model["version"])
    yield _gauge("model_age_seconds", "Time since it was fitted.", model["age_seconds"])
    yield _gauge("model_fit_seconds", "Time that its fit took.", model["fit_seconds"])
    yield _gauge("blend_weight", "Each scorer's share of the blend.", model["weights"], "scorer")
    yield _gauge("redis_used_bytes", "Memory in use on all primaries.", report["redis"]["used_bytes"])
    yield _gauge("redis_limit_bytes", "Their maxmemory.", report["redis"]["limit_bytes"])
    for count in ("running", "expected"):
        by_role = {role: counts[count] for role, counts in workers.items()}
        yield _gauge(f"workers_{count}", f"Processes {count}.", by_role, "role")
    yield _gauge("alert", "Open alerts.", alerts, "alert", "subject", "severity")


def _latency(reading: Reading) -> Metric:
    counts, buckets, total = family(reading.counters, "latency"), [], 0
    for bound in LATENCY_MILLIS:
        total += counts.get(str(bound), 0)
        buckets.append((floatToGoString(bound / 1000), total))
    meaning = "From an event's production to its user's list being stored."
    seconds = reading.counters["latency_sum_micros"] / 1e6
    return HistogramMetricFamily("stream_rec_freshness_seconds", meaning, buckets, seconds)


def _counter(name: str, meaning: str, values: Any, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"stream_rec_{name}", meaning, labels=labels), values)


def _gauge(name: str, meaning: str, values: Any, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"stream_rec_{name}", meaning, labels=labels), values)


def _filled(metric: CounterMetricFamily | GaugeMetricFamily, values: Any) -> Metric:
    """`values` is a number, None for no sample, or numbers by their label or tuple of labels."""
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        if value is not None:
            metric.add_metric([key] if isinstance(key, str) else key, float(value))
    return metric
