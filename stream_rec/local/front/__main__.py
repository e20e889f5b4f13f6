"""Run the front on a listening socket that it inherits. `BrokerProcess` starts it, and waits for its line."""

import asyncio
import os
import secrets
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import Any

import uvloop

from stream_rec.kafka.topics import Partition, topic_specs
from stream_rec.live.health.logs import configure
from stream_rec.local.front.logs import Logs
from stream_rec.local.front.mock import Mock
from stream_rec.local.front.relay import Relay
from stream_rec.local.front.spool import partitions_in
from stream_rec.local.front.transactions import Transactions
from stream_rec.local.front.upkeep import Upkeep
from stream_rec.settings import Settings, load_settings

_DEFAULT_PARTITIONS = 4  # of a topic that the mock creates because a producer asked about it


def _identity(folder: Path) -> str:
    """Made once for a folder. A new one tells ingest that the offsets start again."""
    file = folder / "identity"
    if not (file.exists() and file.read_text()):
        with file.open("w") as draft:
            print(secrets.token_hex(6), file=draft, flush=True)
            os.fsync(draft.fileno())
    return file.read_text().strip()


def _crash(_loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """The spool and the mock may differ after an unforeseen error, and a new process mends that."""
    if "exception" in context and not isinstance(context["exception"], OSError):
        traceback.print_exception(context["exception"])
        os._exit(1)


async def _run(settings: Settings, folder: Path, listener: socket.socket) -> None:
    topics = {name: spec.partitions for name, spec in topic_specs(settings).items()}
    for name, number in partitions_in(folder / "topics"):
        topics[name] = max(topics.get(name, _DEFAULT_PARTITIONS), number + 1)
    mock = Mock(topics, listener.getsockname(), _identity(folder))
    partitions = [Partition(name, number) for name, count in topics.items() for number in range(count)]
    logs = Logs(folder / "topics", mock, partitions, settings.input_topics)
    transactions = Transactions(folder / "transactions", logs)
    upkeep = Upkeep(settings, mock, logs, transactions)

    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_exception_handler(_crash)
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    async with asyncio.TaskGroup() as tasks:
        for work in (transactions.finish_commits(), upkeep.follow_redis(), upkeep.tidy()):
            tasks.create_task(work)
        await loop.create_server(lambda: Relay(mock, logs, transactions), sock=listener)
        print("ready", flush=True)
        await stop.wait()
        await upkeep.sync()
        os._exit(0)  # all that was acknowledged is on disk, and the mock's threads are not worth waiting for


if __name__ == "__main__":
    own_settings = load_settings(discover=False)
    configure(own_settings)
    uvloop.run(_run(own_settings, Path(sys.argv[2]), socket.socket(fileno=int(sys.argv[1]))))
