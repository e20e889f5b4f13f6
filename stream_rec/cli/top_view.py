"""A record of the metrics topic, or the status, for a terminal."""

from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from stream_rec.cli.printable import printable
from stream_rec.schema.responses import RATES

Report = dict[str, Any]


def render(report: Report) -> RenderableType:
    """While Redis is down, a record holds little but its alerts."""
    parts: list[RenderableType] = [_text(report["label"], "yellow")] if report.get("label") else []
    parts += [
        _text(f"{alert['alert']}: {alert['message']}", "red" if alert["severity"] == "critical" else "yellow")
        for alert in report["alerts"]
    ] or [_text("No alerts", "green")]
    if "events" in report:
        facts = Table.grid(padding=(0, 2))
        facts.add_column(style="bold")
        facts.add_column(overflow="fold")
        for name, value in _facts(report).items():
            facts.add_row(name, _text(value))
        parts += ["", facts]
    variants = report.get("experiment", {}).get("variants", {})
    if any(variant["impressions"] for variant in variants.values()):
        parts += ["", _experiment(report["experiment"])]
    if report.get("feeds"):
        parts += ["", _feeds(report["feeds"])]
    return Group(*parts)


def headline(report: Report) -> str:
    """The main figures in one line."""
    recent = report["recent"]
    if recent is None:
        return f"{report['events']['applied']:,} events, lag {_number(report['lag'])}"
    return (
        f"{_number(recent['events_per_second'])} events/s, lag {_number(report['lag'])}, "
        f"event to list {_number(recent['latency_ms']['p50'])} ms, accuracy {_accuracy(recent)}"
    )


def _facts(report: Report) -> dict[str, str]:
    recent, model, redis = report["recent"], report["model"], report["redis"]
    counts = report["events"] | {"from bots": report["bot_events"], "lost": report["lost_events"]}
    lag = "unknown: Kafka does not answer" if report["lag"] is None else f"{report['lag']:,} records"
    facts = {
        "Events": ", ".join(f"{count:,} {name}" for name, count in counts.items()),
        "By type": ", ".join(f"{name} {n['applied']:,}" for name, n in report["events_by_type"].items()),
        "Rejected": ", ".join(f"{code} {count:,}" for code, count in report["rejections"].items()),
        "Lag": f"{lag}; {report['users_waiting']:,} users wait for a list",
    }
    if recent:
        rates = (_number(recent[f"{kind}_per_second"]) for kind in ("events", "lists"))
        facts |= {
            "Throughput": "{} events/s, {} lists/s".format(*rates),
            "Event to list": ", ".join(
                f"{rank} {_number(ms)} ms" for rank, ms in recent["latency_ms"].items()
            ),
            "Live accuracy": _accuracy(recent),
            "Fallback": f"{_percent(recent['fallback_share'])} of the lists served over HTTP",
        }
    weights = sorted(model["weights"].items(), key=lambda pair: -pair[1])
    fitted = f"{_number(model['age_seconds'])} s old, fitted in {model['fit_seconds']} s"
    fitted += ", frozen" if model.get("frozen") else ""
    limit = f" of {redis['limit_bytes'] / 1e6:,.0f} MB" if redis["limit_bytes"] else ""
    roles = {name: role for name, role in report["workers"].items() if role["expected"] or role["running"]}
    facts |= {
        "Model": f"version {model['version']}, {fitted}" if model["version"] else "not fitted yet",
        "Pinned blend" if model["pinned"] else "Blend": ", ".join(f"{name} {w:.0%}" for name, w in weights),
        "Redis": f"{redis['used_bytes'] / 1e6:,.0f} MB{limit}",
        "Workers": ", ".join(f"{name} {role['running']}/{role['expected']}" for name, role in roles.items()),
        "Trending": "; ".join(item["title"] or item["item_id"] for item in report.get("trending", [])[:5]),
    }
    return {name: value for name, value in facts.items() if value}


def _experiment(experiment: Report) -> Table:
    table = Table(experiment["name"], box=None, pad_edge=False)
    for heading in ("Shown", "CTR", "95%", "Completed", "Skips", "CTR lift"):
        table.add_column(heading, justify="right")
    for name, variant in experiment["variants"].items():
        ctr, completion, skips = (variant[rate] or {} for rate in ("ctr", "completion_rate", "skip_rate"))
        change = variant.get("against_control", {}).get("ctr") or {}
        lift = "control" if name == experiment["control"] else "-"
        if change.get("lift") is not None:
            lift = f"{change['lift']:+.0%}, {'significant' if change['significant'] else 'unclear'}"
        table.add_row(
            _text(name),
            _number(variant["impressions"]),
            _percent(ctr.get("value")),
            "-" if ctr.get("low") is None else f"{ctr['low'] * 100:.1f}-{ctr['high']:.1%}",
            _percent(completion.get("value")),
            _percent(skips.get("value")),
            lift,
        )
    return table


def _feeds(feeds: Report) -> Table:
    table = Table("Feed", box=None, pad_edge=False)
    for heading in ("Shown", "CTR", "Completed", "Skips"):
        table.add_column(heading, justify="right")
    for name, feed in feeds.items():
        table.add_row(_text(name), _number(feed["impressions"]), *(_percent(feed[rate]) for rate in RATES))
    return table


def _accuracy(recent: Report) -> str:
    accuracy = recent["accuracy"]
    return f"{_percent(accuracy['hit_rate'])} (trending {_percent(accuracy['trending_hit_rate'])})"


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
