"""The peer for ingest: a straightforward Faust agent that keeps profiles and co-occurrence in sorted sets.

It is written to be fair: events come 1,000 at a time, decoded by Faust, and each batch costs two pipelined
round trips. It pairs an item with the user's last 10, as stream-rec does, but keeps one count a pair
rather than three, and does nothing about duplicates, redelivery or growth.
"""

import asyncio
import os

import faust
import redis.asyncio
import uvloop

WEIGHTS = {"click": 0.3, "watch": 1.0, "skip": -0.25, "purchase": 1.5}
WINDOW = 10
DONE = "plain:done"


async def apply(client: redis.asyncio.Redis, events: list[dict]) -> None:
    users = list({event["user_id"] for event in events})
    reads = client.pipeline(transaction=False)
    for user in users:
        reads.lrange(f"plain:recent:{user}", 0, WINDOW - 1)
    recent = dict(zip(users, await reads.execute(), strict=True))
    writes = client.pipeline(transaction=False)
    for event in events:
        user, item, weight = event["user_id"], event["item_id"], WEIGHTS.get(event["event"], 0.3)
        writes.zincrby(f"plain:profile:{user}", weight, item)
        if weight > 0:
            writes.zincrby("plain:popular", weight, item)
            for distance, other in enumerate(recent[user], 1):
                writes.zincrby(f"plain:pairs:{item}", distance**-0.5, other)
                writes.zincrby(f"plain:pairs:{other}", distance**-0.5, item)
            recent[user] = [item, *recent[user][: WINDOW - 1]]
            writes.lpush(f"plain:recent:{user}", item)
    for user in users:
        writes.ltrim(f"plain:recent:{user}", 0, WINDOW - 1)
    await writes.incrby(DONE, len(events)).execute()


async def main() -> None:
    client = redis.asyncio.Redis.from_url(os.environ["STREAM_REC_REDIS"], decode_responses=True)
    app = faust.App(
        "plain",
        broker=f"kafka://{os.environ['STREAM_REC_KAFKA']}",
        datadir=os.environ["STREAM_REC_DATA_DIR"],
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
    )

    @app.agent(app.topic("rec.events"))
    async def count(stream: faust.Stream) -> None:
        async for events in stream.take(1000, within=0.1):
            await apply(client, events)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main())
