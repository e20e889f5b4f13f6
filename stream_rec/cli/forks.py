"""Share work out to forked processes, which start with all that this one has loaded and copy little of it."""

import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from stream_rec.errors import StreamRecError

T = TypeVar("T")


def in_forks(work: Callable[[int], Iterable[T]], processes: int) -> Iterator[T]:
    """All that `work` yields for each number below `processes`, as it comes. One process means no fork.

    A fork waits until what it yielded is taken, and ends when this process does or the iterator is closed.
    `work` may rely on no other thread, and so cannot use polars.
    """
    if processes == 1:
        yield from work(0)
        return
    context, forks = multiprocessing.get_context("fork"), dict[Any, Any]()
    try:
        for number in range(processes):
            receiver, sender = context.Pipe(duplex=False)
            with sender:
                arguments = work, number, sender, [*forks, receiver]
                (fork := context.Process(target=_send, args=arguments, daemon=True)).start()
            forks[receiver] = fork
        running = set(forks)
        while running:
            ready: list[Any] = wait(running)
            for receiver in ready:
                try:
                    message = receiver.recv()
                except (EOFError, OSError):
                    running.remove(receiver)
                    forks[receiver].join()
                    if status := forks[receiver].exitcode:
                        raise StreamRecError(f"A process ended early, with status {status}.") from None
                    continue
                if isinstance(message, StreamRecError):
                    raise message
                yield message
    finally:
        for receiver, fork in forks.items():
            fork.kill()
            fork.join()
            receiver.close()


def _send(
    work: Callable[[int], Iterable], number: int, sender: Connection, receivers: list[Connection]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    for receiver in receivers:  # or a send to a dead parent would wait for ever
        receiver.close()
    try:
        for message in work(number):
            sender.send(message)
    except StreamRecError as error:
        sender.send(StreamRecError(str(error)))
    except BrokenPipeError:
        pass
