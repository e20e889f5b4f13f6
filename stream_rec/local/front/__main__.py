"""Run the front on a listening socket that it inherits. `BrokerProcess` starts it, and waits for its line."""

import asyncio
import os
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import Any

import uvloop

from stream_rec.kafka.specs import topic_specs
from stream_rec.live.health.logs import configure
from stream_rec.local.front.logs import Logs
from stream_rec.local.front.mock import Mock
from stream_rec.local.front.relay import Relay
from stream_rec.local.front.transactions import Transactions
from stream_rec.local.front.upkeep import Upkeep
from stream_rec.settings import Settings, load_settings


def _crash(_loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """The spool and the mock may differ after an unforeseen error, and a new process mends that."""
    if "exception" in context and not isinstance(context["exception"], OSError):
        traceback.print_exception(context["exception"])
        os._exit(1)


async def _run(settings: Settings, folder: Path, listener: socket.socket) -> None:
    topics = {name: spec.partitions for name, spec in topic_specs(settings).items()}
    mock = Mock(folder / "cluster.json", topics, listener.getsockname())
    logs = Logs(folder / "topics", mock, settings.input_topics)
    transactions = Transactions(folder / "transactions", logs)
    upkeep = Upkeep(settings, mock, logs, transactions)

    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_exception_handler(_crash)
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    await upkeep.follow_inputs()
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
