"""One client's connection. Its requests are answered one at a time and in order, as Kafka does."""

import asyncio
from contextlib import closing, suppress

from stream_rec.kafka.topics import Partition
from stream_rec.local.front import batches, wire
from stream_rec.local.front.logs import MAX_BATCH_BYTES, Abandoned, Logs
from stream_rec.local.front.mock import Mock
from stream_rec.local.front.transactions import Transactions
from stream_rec.local.front.wire import Code

_MAX_REQUEST_BYTES = 100 * 2**20  # as in Kafka
_BUFFER_BYTES = 4 * 2**20  # reading stops at twice this, and TCP then holds the client back
_NO_OFFSET = -1


class Relay(asyncio.StreamReaderProtocol):
    def __init__(self, mock: Mock, logs: Logs, transactions: Transactions) -> None:
        self._requests = asyncio.StreamReader(_BUFFER_BYTES)
        super().__init__(self._requests, self._serve)
        self._mock, self._logs, self._transactions = mock, logs, transactions
        self._hung_up = False

    def eof_received(self) -> bool | None:
        self._hung_up = True
        return super().eof_received()

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        self._client = client
        with closing(client), suppress(OSError, EOFError, wire.Malformed, Abandoned):
            self._answers, self._upstream = await asyncio.open_connection(
                *self._mock.address, limit=_BUFFER_BYTES
            )
            with closing(self._upstream):
                while (size := int.from_bytes(await requests.readexactly(4))) <= _MAX_REQUEST_BYTES:
                    answer = await self._answer(wire.Request(await requests.readexactly(size)))
                    if client.is_closing():
                        return
                    if answer is not None:
                        client.write(wire.sized(answer))
                        await client.drain()

    async def _answer(self, request: wire.Request) -> bytes | None:
        if request.api == wire.PRODUCE:
            produce = wire.read_produce(request)
            outcomes = {one: await self._append(produce, one) for one in produce.batches}
            return wire.produce_answer(request, outcomes) if produce.answered else None
        if request.api == wire.FETCH:
            fetch = wire.read_fetch(request)
            found = await self._logs.wait_for_records(fetch.offsets, fetch.wait_seconds)
            return await self._ask_mock(request.frame if found else fetch.without_wait)
        if request.api == wire.ADD_PARTITIONS_TO_TXN:  # the mock would write a marker to each
            return wire.add_partitions_answer(request)
        if request.api == wire.END_TXN:
            await self._transactions.end(*wire.read_producer(request), commit=bool(request.number(1)))
            return wire.end_txn_answer(request)
        if request.api in (wire.HEARTBEAT, wire.SYNC_GROUP):
            return wire.group_answer(request, await self._ask_mock(request.frame))
        if answer := wire.too_new_answer(request):
            return answer
        return self._mock.with_lasting_ids(await self._ask_mock(self._mock.with_own_ids(request.frame)))

    async def _append(self, produce: wire.Produce, partition: Partition) -> tuple[Code, int]:
        batch, target = produce.batches[partition], self._logs.get(partition)
        if target is None:
            return Code.UNKNOWN_TOPIC_OR_PARTITION, _NO_OFFSET
        if len(batch) > MAX_BATCH_BYTES:
            return Code.MESSAGE_TOO_LARGE, _NO_OFFSET
        if not batches.is_sound(batch):
            return Code.INVALID_RECORD, _NO_OFFSET
        if batches.is_transactional(batch):
            return await self._transactions.add(produce.transactional_id, partition, batch), _NO_OFFSET

        def abandoned() -> bool:
            return produce.answered and (self._hung_up or self._client.is_closing())

        return Code.NONE, await target.append(batch, abandoned)

    async def _ask_mock(self, frame: bytes) -> bytes:
        if self._upstream.is_closing():
            raise EOFError
        self._mock.flush()
        self._upstream.write(wire.sized(frame))
        return await self._answers.readexactly(int.from_bytes(await self._answers.readexactly(4)))
