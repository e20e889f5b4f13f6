"""Print a user's top ten: `python lookup.py REDIS_URL USER [NAMESPACE]`. Needs redis and msgpack."""

import json
import sys

import msgpack
import redis

url, user_id, *rest = sys.argv[1:]
namespace = rest[0] if rest else "rec"

client = redis.Redis.from_url(url)  # on a cluster: redis.RedisCluster.from_url(url)
value = client.get(f"{namespace}:user:{user_id}") or client.get(f"{namespace}:trending")
print(json.dumps(msgpack.unpackb(value)["items"][:10] if value else []))
