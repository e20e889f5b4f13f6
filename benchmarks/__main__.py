"""`make bench`: stream-rec beside its peers and its goals, each figure as the median of three runs.

A log is a folder name under STREAM_REC_TEST_DATA, a file, or USERSxITEMSxEVENTS for a generated one.
Run it on an otherwise idle machine. docs/performance.md says how each figure is taken.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from threadpoolctl import threadpool_limits

from benchmarks import (
    calls,
    classic,
    http_api,
    live,
    monitoring_cost,
    refit,
    scale_out,
    sources,
    sweep,
    throughput,
)
from benchmarks.brokers import on_apache_kafka
from benchmarks.logs import LARGE, tenth_of
from benchmarks.results import Results
from benchmarks.rig import Figures
from benchmarks.scene import Scene
from benchmarks.tables import EMBEDDED, KAFKA, RUNS, tables, written_into
from stream_rec.local import warmup

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "performance.md"
SMALL, MIDDLING = "ml-1m", "kuairand-pure"
LOGS = (SMALL, MIDDLING, LARGE)
MANY_USERS = tenth_of(LARGE)


class Part(NamedTuple):
    measure: Callable[[Scene], Iterable[Figures]]
    logs: tuple[str, ...] | None = None  # if one or two tell all that there is to tell
    brokers: tuple[str, ...] = (EMBEDDED,)  # Apache Kafka is for the parts whose figures depend on the broker
    shares_up: bool = False  # whether it uses `Scene.running`


def _sweep(scene: Scene) -> Iterator[Figures]:
    with scene.rig(with_state=True) as rig:
        yield from islice(sweep.sweeps(rig), len(scene.runs))


BOTH = (EMBEDDED, KAFKA)
PARTS = {
    "ingest": Part(throughput.ingest, brokers=BOTH),
    "plain-agent": Part(throughput.plain_ingest, brokers=BOTH),
    "import": Part(throughput.importing),
    "first-fit": Part(lambda scene: [scene.state_figures()]),
    "refit": Part(refit.refit),
    "lists": Part(throughput.lists),
    "start": Part(live.start, (LARGE,), BOTH),
    "idle": Part(live.idle, (LARGE,), BOTH, shares_up=True),
    "lookups": Part(live.lookups, shares_up=True),
    "http": Part(http_api.load, shares_up=True),
    "freshness": Part(live.fresh, brokers=BOTH, shares_up=True),
    "refitting": Part(live.fresh_while_refitting, brokers=BOTH, shares_up=True),
    "highest-rate": Part(live.highest_rate, (SMALL, LARGE), (KAFKA,), shares_up=True),
    "sweep": Part(_sweep, (LARGE,)),
    "classic": Part(classic.first_request, (LARGE,)),
    "calls": Part(calls.calls, (SMALL, LARGE)),
    "scale-out": Part(scale_out.scale_out, (MANY_USERS,)),
    "monitoring": Part(monitoring_cost.monitoring_cost, (MIDDLING,)),
    "shapes": Part(sources.rates, (MIDDLING,)),
}


def chosen(options: argparse.Namespace, results: Results, log: str) -> list[str]:
    """A part that is named runs on either broker, and on any log that is named too."""

    def is_wanted(name: str, part: Part) -> bool:
        suits = log in (part.logs or options.logs or LOGS)
        if options.only:
            return name in options.only and (suits or bool(options.logs))
        is_done = options.resume and results.is_done(options.broker, log, name)
        return suits and options.broker in part.brokers and not is_done

    return [name for name, part in PARTS.items() if is_wanted(name, part) and name not in options.skip]


def measure(options: argparse.Namespace, results: Results, log: str, scratch: Path) -> list[str]:
    """Returns the parts that failed. A failure does not keep the others from running."""
    kept, failed = options.folder / "states" / quote(log, safe=""), []
    if not options.resume:
        shutil.rmtree(kept, ignore_errors=True)
    scene = Scene(log, kept, scratch, options.runs)
    with ExitStack() as cleanup:
        cleanup.callback(scene.stop)
        for name in chosen(options, results, log):
            part, began = PARTS[name], time.monotonic()
            if not part.shares_up:
                scene.stop()
            try:
                results.record(options.broker, log, name, _logged(f"{log} {name}", part.measure(scene)))
            except Exception:
                traceback.print_exc()
                failed.append(f"{name} on {log}")
                scene.stop()
            print(f"{log} {name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return failed


def _logged(prefix: str, measured: Iterable[Figures]) -> Iterator[Figures]:
    for figures in measured:
        print(prefix, {name: round(float(value), 3) for name, value in figures.items()}, file=sys.stderr)
        yield figures


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("logs", nargs="*", help=f"by default {', '.join(LOGS)}")
    add("--only", nargs="+", choices=PARTS, metavar="PART", help=f"of {', '.join(PARTS)}")
    add("--skip", nargs="+", choices=PARTS, metavar="PART", default=[])
    add("--runs", type=int, default=RUNS)
    add(
        "--kafka",
        action="store_const",
        dest="broker",
        const=KAFKA,
        default=EMBEDDED,
        help="on one Apache Kafka broker; needs Java and Maven",
    )
    add(
        "--resume",
        action="store_true",
        help="keep the trained states, and the parts that are done unless named",
    )
    add("--folder", type=Path, default=ROOT / ".bench", help="for the results and the states")
    add("--tables", action="store_true", help="measure nothing, and print the results that are saved")
    add("--write", action="store_true", help="also put the tables into docs/performance.md")
    return parser.parse_args(arguments)


def main() -> None:
    options, failed = parse(), []
    results = Results(options.folder / "results.json")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    if not options.tables:
        os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        if not warmup.is_done():
            subprocess.run(warmup.command(), check=True)
    logs = options.logs or (MANY_USERS, *LOGS)
    for log in [log for log in logs if not options.tables and chosen(options, results, log)]:
        with (
            tempfile.TemporaryDirectory() as scratch,
            threadpool_limits(1),
            on_apache_kafka(Path(scratch, "kafka")) if options.broker == KAFKA else nullcontext(),
        ):
            failed += measure(options, results, log, Path(scratch))
    made = tables(results)
    for name, text in made.items():
        print(f"## {name}\n\n{text}\n")
    print(
        f"Bold misses its goal. † has under {RUNS} runs. Measured at {', '.join(sorted(results.commits()))}."
    )
    if options.write:
        PAGE.write_text(written_into(PAGE.read_text("utf-8"), made), "utf-8")
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
