"""The tables of docs/performance.md: each row beside its peer or its goal, with the misses in bold."""

import re
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from benchmarks.logs import LARGE
from benchmarks.results import Results, Runs

RUNS = 3
EMBEDDED, KAFKA = "embedded", "kafka"


class Goal(NamedTuple):
    """`bound` is for every log, but for the large one if `on_large` is given."""

    bound: float | None
    at_most: bool = False
    on_large: float | None = None

    def is_missed(self, value: float, log: str) -> bool:
        bound = self.on_large if log == LARGE and self.on_large else self.bound
        return bound is not None and (value > bound if self.at_most else value < bound)

    def text(self, unit: str) -> str:
        bounds = [
            f"{bound:,g}{unit}{where}"
            for bound, where in ((self.bound, ""), (self.on_large, " on Large"))
            if bound is not None
        ]
        return "; ".join(bounds) + " at most" * self.at_most


class Row(NamedTuple):
    """With `ours`, the figure is a peer's. The row then adds ours divided by it, and the goal is for that."""

    label: str
    figure: str
    goal: Goal | None = None
    ours: str | None = None

    def cell(self, log: str, runs: Runs) -> str:
        if self.figure not in runs:
            return ""
        judged = value = median(runs[self.figure])
        text = _rounded(value)
        if self.ours:
            if self.ours not in runs:
                return text
            judged = median(runs[self.ours]) / value
            text += f" ({_rounded(judged)}x)"
        text = f"**{text}**" if self.goal and self.goal.is_missed(judged, log) else text
        return text + " †" * (len(runs[self.figure]) < RUNS)


def _at_most(bound: float) -> Goal:
    return Goal(bound, at_most=True)


SPEED = (
    Row("Ingest, events a CPU-second", "ingest", Goal(250_000, on_large=150_000)),
    Row("… with folding and checkpoints", "ingest_folded"),
    Row("… a plain Faust agent", "plain_ingest", Goal(25), ours="ingest"),
    Row("… CPU time against a tenth of the log, times", "ingest_growth", _at_most(11)),
    Row("Lists ranked and cached, a CPU-second", "lists", Goal(15_000)),
    Row("… implicit's ALS, batched fold-in", "implicit_lists", Goal(None, on_large=2), ours="lists"),
    Row("Freshness p50, ms", "fresh_p50", _at_most(20)),
    Row("… p50 during refits", "refitting_p50", _at_most(20)),
    Row("Freshness p99, ms", "fresh_p99", _at_most(50)),
    Row("… p99 during refits", "refitting_p99", _at_most(50)),
    Row("… the trainer meanwhile, % of a core", "refitting_percent"),
    Row("… models published in a run", "refitting_models"),
    Row("Highest rate with lists under a second old, events a second", "highest_rate"),
    Row("Client lookup, µs", "lookup_us"),
    Row("… a bare `GET` and decode", "bare_lookup_us", _at_most(1.5), ours="lookup_us"),
    Row("HTTP p90, cached, at 4,000 a second, ms", "http_cached_p90_ms", _at_most(3.5)),
    Row("HTTP p90, ranked on the spot, at 2,000 a second, ms", "http_ranked_p90_ms", _at_most(3)),
    Row("Periodic refit, CPU-seconds", "refit_seconds"),
    Row(
        "… implicit from scratch, as accurate", "implicit_refit_seconds", _at_most(0.5), ours="refit_seconds"
    ),
    Row("First fit with the blend, CPU-seconds", "train_cpu_seconds"),
    Row("`import`, events a second", "import", Goal(250_000)),
    Row("`up` to ready on that state, s", "start_seconds", _at_most(5)),
    Row("Idle, % of a core", "idle_percent", _at_most(5)),
)
SWEEP = (
    Row("Cached lists, all with the item", "sweep_lists"),
    Row("From the hide until no list has it, s", "sweep_seconds", _at_most(15)),
    Row("The same for a second item, hidden during that sweep, s", "sweep_second_seconds", _at_most(15)),
)
CLASSIC = (
    Row("Until the answer, s", "classic_seconds"),
    Row("CPU-seconds in all", "classic_cpu_seconds"),
    Row("The server's own process meanwhile, % of a core", "classic_server_percent", _at_most(25)),
    Row("Other lists meanwhile, p99, ms", "classic_reads_p99"),
    Row("… the slowest", "classic_reads_max", _at_most(250)),
    Row("The server's peak memory, MB", "classic_server_mb"),
    Row("That of the process which fits, MB", "classic_mb"),
    Row("… after four methods", "classic_four_mb"),
)
SCALE_OUT = (
    Row("More CPU time with two workers of each role than with one, %", "scale_out_percent", _at_most(15)),
    Row("The busier ingest worker's share, %", "ingest_share_percent", _at_most(60)),
    Row("The busier rank worker's share, %", "rank_share_percent", _at_most(60)),
    Row("More CPU time on the cluster than on a single node, with one of each, %", "cluster_percent"),
)
MONITORING = (
    Row("Monitoring, % of ingest's CPU time", "monitoring_percent"),
    Row("… when nearly every event names its list", "click_through_percent", _at_most(5)),
    Row("The monitor, % of a core", "monitor_percent"),
)
SHAPES = (
    Row("Plain JSON, events a CPU-second", "plain_rate"),
    Row("Nested JSON with five mapped fields, % of that", "mapped_percent", Goal(60)),
    Row("Segment calls of about 400 bytes, five times a plain event, %", "segment_percent", Goal(60)),
    Row("Avro, %", "avro_percent", Goal(40)),
)
SIZING = (
    Row("Lasting state in Redis, GiB", "redis_gib"),
    Row("… of which the checkpoint and the model", "snapshots_gib"),
    Row("Largest cached list, bytes", "list_bytes"),
    Row("Peak memory of ingest, MB", "ingest_mb"),
    Row("… of rank", "rank_mb"),
    Row("… of the first fit", "train_mb"),
    Row("… of `import`", "import_mb"),
)


def tables(results: Results) -> dict[str, str]:
    """By name, those that have any figures."""
    logs = results.of(EMBEDDED)
    made = {
        "speed": table(SPEED, logs),
        "kafka": table((*SPEED, *SWEEP), results.of(KAFKA)),
        "sweep": table(SWEEP, logs),
        "classic": table(CLASSIC, logs),
        "scale-out": table(SCALE_OUT, logs),
        "routes": table(_named("call:", logs), logs, "CPU time, ms"),
        "commands": _markdown("CPU-seconds; peak MB", _named("command:", logs), logs, _with_memory),
        "monitoring": table(MONITORING, logs),
        "shapes": table(SHAPES, logs),
        "sizing": table(SIZING, logs),
    }
    return {name: text for name, text in made.items() if text}


def table(rows: Sequence[Row], logs: dict[str, Runs], corner: str = "") -> str:
    """Rows and columns with no figure are left out."""
    return _markdown(corner, rows, logs, Row.cell)


def written_into(page: str, made: dict[str, str]) -> str:
    """The page with each table in place of what lies between its two markers."""
    for name, text in made.items():
        markers = rf"(<!-- table {name} -->\n).*?(<!-- end -->)"
        page, found = re.subn(markers, lambda at, text=text: f"{at[1]}{text}\n{at[2]}", page, flags=re.DOTALL)
        if not found:
            raise ValueError(f"The page has no place for the table {name}")
    return page


def _markdown(
    corner: str, rows: Sequence[Row], logs: dict[str, Runs], cell: Callable[[Row, str, Runs], str]
) -> str:
    rows = [row for row in rows if any(row.figure in runs for runs in logs.values())]
    columns = {corner: [row.label for row in rows]}
    if any(row.goal for row in rows):
        columns["Goal"] = [row.goal.text("x" * bool(row.ours)) if row.goal else "" for row in rows]
    for log in sorted(logs, key=lambda log: log == LARGE):
        if any(cells := [cell(row, log, logs[log]) for row in rows]):
            columns["Large" if log == LARGE else log] = cells
    header, *lines = (f"| {' | '.join(cells)} |" for cells in (columns, *zip(*columns.values(), strict=True)))
    return "\n".join([header, "|" + "---|" * len(columns), *lines]) if lines else ""


def _named(prefix: str, logs: dict[str, Runs]) -> list[Row]:
    """The rows of the figures whose names are their labels."""
    names = dict.fromkeys(name for runs in logs.values() for name in runs if name.startswith(prefix))
    return [Row(name.removeprefix(prefix), name) for name in names]


def _with_memory(row: Row, log: str, runs: Runs) -> str:
    memory = Row("", f"memory:{row.label}").cell(log, runs)
    return memory and f"{row.cell(log, runs).removesuffix(' †')}; {memory}"


def _rounded(value: float) -> str:
    """To three significant digits, and two below 10."""
    value = float(f"{value:.{2 if abs(value) < 10 else 3}g}")
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:g}"
