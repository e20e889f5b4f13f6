"""The checks of `stream-rec doctor`. They only read, and they never open the store, which would write."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from stream_rec.errors import StreamRecError
from stream_rec.live.doctor import kafka_checks, redis_checks, worker_checks
from stream_rec.live.doctor.results import Result, attempted
from stream_rec.live.shared_settings.commands import Resolved, resolve
from stream_rec.settings import load_settings


def examine(config: Path | None, data_dir: Path | None) -> list[Result]:
    """Every result, in a fixed order. Raises StreamRecError only if the settings cannot be read."""
    own = load_settings(config, data_dir)
    results, reached = redis_checks.reach(own)
    resolved: Resolved | None = None
    if reached:
        try:
            resolved = resolve(config, data_dir)
        except StreamRecError as error:
            results.append(Result.problem("settings", str(error), "Then run this command again."))
    with ThreadPoolExecutor(1) as pool:  # both halves mostly wait
        # The live settings may name topics that this command's own do not.
        on_kafka = pool.submit(attempted, "kafka", kafka_checks.check(resolved.settings if resolved else own))
        if resolved:
            with closing(resolved.store):
                results += attempted("redis", redis_checks.check(resolved.settings, resolved.store))
                results += attempted("workers", worker_checks.check(resolved))
        return results + on_kafka.result()
