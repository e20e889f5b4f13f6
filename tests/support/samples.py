"""The samples of each stored format, in tests/store."""

from pathlib import Path

import msgpack

from stream_rec.store import Store


def load_sample(settings, version):
    """Put the sample into the namespace of `settings` as that format wrote it. Returns the connection."""
    connection = Store(settings).connection
    commands = msgpack.unpackb((Path(__file__).parents[1] / f"store/format-{version}.msgpack").read_bytes())
    connection.run([(name, f"{settings.namespace}:{key}", *rest) for name, key, *rest in commands])
    return connection
