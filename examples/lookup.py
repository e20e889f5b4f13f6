"""Print a user's top ten: `python lookup.py REDIS_URL USER [NAMESPACE]`. Needs redis and msgpack."""

import hmac
import json
import os
import sys

import msgpack
import redis


def user_key(namespace: str, user_id: str, pseudonym_key: str | None) -> str:
    """The pseudonym key is None unless the system has one."""
    if pseudonym_key:
        user_id = hmac.new(pseudonym_key.encode(), user_id.encode(), "sha256").hexdigest()[:32]
    return f"{namespace}:user:{user_id}"


def decode(value: bytes) -> dict:
    return json.loads(value) if value.startswith(b"{") else msgpack.unpackb(value)


def main(url: str, user_id: str, namespace: str = "rec") -> None:
    key = user_key(namespace, user_id, os.environ.get("STREAM_REC_PRIVACY__PSEUDONYM_KEY"))
    client = redis.Redis.from_url(url)  # on a cluster: redis.RedisCluster.from_url(url)
    value = client.get(key) or client.get(f"{namespace}:trending")
    print(json.dumps(decode(value)["items"][:10] if value else []))


if __name__ == "__main__":
    main(*sys.argv[1:])
