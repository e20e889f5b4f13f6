"""`make chaos`: the long run. Exits with 1 if anything was lost, counted twice or left out of date."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from stream_rec.settings import Settings
from stream_rec.sources.files import read_events
from tests.chaos.run import generated_log, run, spoiled


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, help="default: 105, or 300 with --kafka")
    parser.add_argument("--only", nargs="+", metavar="FAULT", help="strike with these, by name and in order")
    parser.add_argument(
        "--kafka", action="store_true", help="on three Apache Kafka brokers, with Redis failovers"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--log", type=Path, help="default: kuairand-pure in STREAM_REC_TEST_DATA, or generated"
    )
    parser.add_argument("--redis-server", help="a server program to use instead of the embedded Valkey")
    parser.add_argument("--no-offset-check", action="store_true", help="break ingest, to see the run fail")
    options = parser.parse_args()

    real = Path(os.environ.get("STREAM_REC_TEST_DATA", ""), "kuairand-pure", "events.csv.gz")
    log = options.log or (real if real.exists() else None)
    records = read_events(log, Settings()).payloads() if log else generated_log(200_000, options.seed)
    records = spoiled(records, options.seed)
    folder, began = Path(tempfile.mkdtemp(prefix="stream-rec-chaos-")), time.monotonic()
    print(f"{len(records):,} records of {log or 'a generated log'}, seed {options.seed}, in {folder}")
    report = run(
        folder,
        records,
        options.seed,
        names=options.only,
        count=0 if options.only else options.faults or (300 if options.kafka else 105),
        kafka=options.kafka,
        tampering="no_offset_check" if options.no_offset_check else None,
        binary=options.redis_server,
        tell=lambda line: print(f"{time.monotonic() - began:5.0f} s {line}", flush=True),
    )

    expected = report.expected
    totals = ", ".join(
        f"{expected.totals.get(name, 0):,} {name}" for name in ("applied", "duplicate", "rejected")
    )
    print(
        f"{report.faults.total()} faults of {len(report.faults)} kinds in {time.monotonic() - began:.0f} s."
    )
    print(
        f"Compared {report.comparisons} times with an undisturbed run, last on {totals}; "
        f"{len(expected.profiles):,} profiles and lists; "
        f"{len(expected.popularity):,} items; {len(expected.exact_pairs()):,} rows of neighbours."
    )
    if report.problems:
        sys.exit("FAILED: " + "; ".join(report.problems))
    print("All equal: nothing lost, nothing counted twice, every list current.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
