"""`make bench`: stream-rec and its peers on the same logs in one run, with the ratios.

A log is a folder name under STREAM_REC_TEST_DATA, or USERSxITEMSxEVENTS for a generated one.
Run it on an otherwise idle machine. docs/performance.md says how each figure is taken.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import http_api, live, logs, refit, sources, throughput
from benchmarks.brokers import on_apache_kafka
from benchmarks.monitoring_cost import monitoring_cost
from benchmarks.rig import Figures, Rig
from stream_rec.live.history import load_history
from stream_rec.local import warmup
from stream_rec.settings import Settings
from stream_rec.sources.files import read_events

LOGS = ("ml-1m", "kuairand-pure", "1000000x100000x7000000")
PARTS = ("peers", "import", "sources", "refit", "live", "calls", "monitoring")
PEERS = Path(__file__).parent / "peers"
PEER_PYTHON = Path(__file__).parent.parent / ".venv-peers" / "bin" / "python"

_AT_A_RATE = ("http_cached", "http_ranked")

ROWS: dict[str, Callable[[Figures], str]] = {
    "Ingest, events a CPU-second": lambda f: f"{f['ingest']:,.0f}",
    "  with folding and checkpoints": lambda f: f"{f['ingest_folded']:,.0f}",
    "  plain Faust agent": lambda f: _beside(f["ingest"], f["plain_ingest"]),
    "  rtrec, online fit": lambda f: _beside(f["ingest"], f["rtrec_events_per_cpu_second"]),
    "  mapped JSON / Segment / Avro, % of plain JSON": lambda f: " / ".join(
        f"{100 * f[f'{shape}_rate'] / f['plain_rate']:.0f}" for shape in ("mapped", "segment", "avro")
    ),
    "Lists a CPU-second": lambda f: f"{f['lists']:,.0f}",
    "  implicit ALS, batched fold-in": lambda f: _beside(f["lists"], f["implicit_lists_per_cpu_second"]),
    "  rtrec": lambda f: _beside(f["lists"], f["rtrec_lists_per_cpu_second"]),
    "Freshness p50 / p99 / max, ms": lambda f: "{fresh_p50:.0f} / {fresh_p99:.0f} / {fresh_max:.0f}".format(
        **f
    ),
    "  models swapped in meanwhile": lambda f: f"{f['fresh_refits']:.0f}",
    "Client lookup, µs": lambda f: f"{f['lookup_us']:.0f}",
    "  bare GET and decode": lambda f: _beside(f["lookup_us"], f["bare_lookup_us"]),
    "HTTP cached, a second at p90": lambda f: _http(f, "cached"),
    "HTTP ranked, a second at p90": lambda f: _http(f, "ranked"),
    "Periodic refit, CPU-seconds": lambda f: f"{f['refit_seconds']:.2f}",
    "  of which ALS": lambda f: f"{f['refit_als_seconds']:.2f}",
    "  implicit from scratch": lambda f: "{:.2f} ({:.2f}x)".format(
        f["implicit_refit_seconds"], f["refit_seconds"] / f["implicit_refit_seconds"]
    ),
    "First fit with the blend, CPU-seconds": lambda f: f"{f['train_cpu_seconds']:.0f}",
    "`import`, events a second": lambda f: f"{f['import']:,.0f}",
    "`up` to ready, s": lambda f: f"{f['start_seconds']:.1f}",
    "Idle, % of a core": lambda f: f"{f['idle_percent']:.1f}",
    "Monitoring, % of ingest": lambda f: f"{100 * f['monitoring_share']:.1f}",
    "  when events name their list": lambda f: f"{100 * f['monitoring_share_list_ids']:.1f}",
    "Lasting state in Redis, GiB": lambda f: f"{f['redis_gib']:.3f}",
    "Largest cached list, bytes": lambda f: f"{f['list_bytes']:.0f}",
    "Peak MB: ingest / rank / train": lambda f: "{ingest_mb:.0f} / {rank_mb:.0f} / {train_mb:.0f}".format(
        **f
    ),
}


def _beside(ours: float, theirs: float) -> str:
    return f"{theirs:,.0f} ({ours / theirs:.1f}x)"


def _http(figures: Figures, path: str) -> str:
    rate, p90, cached = (figures[f"http_{path}_{name}"] for name in ("per_second", "p90_ms", "from_cache"))
    return f"{rate:,.0f} at {p90:.1f} ms, {cached:.0%} cached"


def peers(path: Path) -> Figures:
    """In an environment of their own, which is made on first use."""
    if not PEER_PYTHON.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER_PYTHON.parent.parent], check=True)
        subprocess.run(
            [PEER_PYTHON, "-m", "pip", "install", "-q", "-r", PEERS / "requirements.txt"], check=True
        )
    return json.loads(subprocess.check_output([PEER_PYTHON, PEERS / "speed.py", path]))


def measure(name: str, parts: list[str], seconds: float, scratch: Path) -> Iterator[Figures]:
    path, state = logs.locate(name, scratch), scratch / "state"
    log = read_events(path, Settings())
    with Rig(state) as rig:
        yield throughput.ingest(rig, log)
        yield throughput.train(rig)
        yield throughput.lasting_state(rig)
        yield throughput.lists(rig, log)
        if "refit" in parts:
            yield refit.refit(load_history(rig.settings, rig.store)[0])
    if "peers" in parts:
        yield throughput.plain_ingest(scratch / "plain", log)
        yield peers(path)
    if "sources" in parts:
        yield sources.rates(scratch / "sources", log)
    if "import" in parts:
        yield throughput.importing(scratch / "import", path, len(log))
    if "monitoring" in parts and len(log) < 2_000_000:  # a share, which needs no larger log
        yield monitoring_cost(scratch / "monitoring", log)
    users = list(set(random.Random(0).choices(log.batch.users, k=4000)))
    if "live" in parts:
        with live.up(state) as running:
            yield live.start_and_idle(running)
            yield live.lookups(running, live.with_lists(running, users))
            yield http_api.load(running.url, users)
            if "calls" in parts:
                yield http_api.recommend_command(state, users) | http_api.calls(running.url, users)
        yield live.freshness_while_refitting(state, log.batch, users, seconds)


def table(results: dict[str, Figures]) -> str:
    def cell(show: Callable[[Figures], str], figures: Figures) -> str:
        try:
            return show(figures)
        except KeyError:  # that part was not run
            return ""

    rows = [["", *results], ["---"] * (len(results) + 1)]
    rows += [[name, *(cell(show, figures) for figures in results.values())] for name, show in ROWS.items()]
    calls = [
        name
        for name in next(iter(results.values()))
        if name.endswith("_ms") and not name.startswith(_AT_A_RATE)
    ]
    rows += [[name, *(f"{figures[name]:,.1f}" for figures in results.values())] for name in calls]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows if any(row[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", nargs="*", default=LOGS)
    parser.add_argument("--skip", nargs="*", choices=PARTS, default=[])
    parser.add_argument("--seconds", type=float, default=40, help="of load for the freshness figures")
    parser.add_argument(
        "--kafka", action="store_true", help="on one Apache Kafka broker; needs Java and Maven"
    )
    options, results = parser.parse_args(), {}
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(warmup.command(), check=True)
    parts = [part for part in PARTS if part not in options.skip]
    for name in options.logs:
        results[name] = {}
        with (
            tempfile.TemporaryDirectory() as scratch,
            threadpool_limits(1),
            on_apache_kafka(Path(scratch, "kafka")) if options.kafka else nullcontext(),
        ):
            for figures in measure(name, parts, options.seconds, Path(scratch)):
                print(name, {key: round(float(value), 3) for key, value in figures.items()}, file=sys.stderr)
                results[name] |= figures
    print(table(results))


if __name__ == "__main__":
    main()
