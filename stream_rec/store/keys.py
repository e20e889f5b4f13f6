"""Every Redis key, with what bounds it. This is stored format 2.

A script may touch one hash slot only, so keys that change together share a `{tag}`.
"""

from typing import NamedTuple

from stream_rec.feed_names import BUILT_IN_SOURCES, PERSONAL, SIMILAR, TRENDING


class ProfileKeys(NamedTuple):
    """Two hashes: see pieces.py."""

    heads: str
    pieces: str


class LedgerKeys:
    """Data that changes in atomic commits, together with the Kafka offsets that it reflects."""

    def __init__(self, namespace: str, tag: str, entries: str) -> None:
        self.prefix = f"{namespace}:{{{tag}}}:"
        # Hash: version, journal position, erasure count, and an offset for each of `Keys.partition_ids`.
        self.state = self.prefix + "state"
        # Hash. Profiles expire after privacy.idle_days; items are capped by limits.max_items.
        self.entries = self.prefix + entries
        # Stream. Deltas are trimmed at checkpoints and capped by limits.max_delta_megabytes;
        # the catalogue's keeps its latest 1,000 changes.
        self.journal = self.prefix + "journal"
        # Hash of totals, with a fixed set of fields for each configured event name.
        self.counters = self.prefix + "counters"


class ShardKeys(LedgerKeys):
    """The users whose id hashes to one shard."""

    def __init__(self, namespace: str, shard: int) -> None:
        super().__init__(namespace, str(shard), "heads")
        self.pieces = self.prefix + "pieces"  # goes with the head, and holds at most 12,500 records for it
        self.profiles = ProfileKeys(self.entries, self.pieces)
        self.copy = ProfileKeys(
            self.prefix + "copy:heads", self.prefix + "copy:pieces"
        )  # for a recount; minutes
        self.accounts = self.prefix + "accounts"  # hash of all else on a user; goes with the profile
        self.erased = self.prefix + "erased"  # sorted set of hashed ids by time; privacy.idle_days
        self.erased_ahead = self.prefix + "erased-ahead"  # hash of fingerprints and log-in times for some
        self.retracted = self.prefix + "retracted"  # set of the `Keys.retractions` that are carried out here
        self.changed = self.prefix + "changed"  # sorted set of users by oldest event not in their list
        self.stale = (
            self.prefix + "stale"
        )  # set of users to rank in spare time; like `changed`, one a profile
        self.recent = self.prefix + "recent"  # sorted set of the 16 users whose profiles changed last
        self.claims = self.prefix + "claims"  # hash of batches being ranked; given back after seconds
        self.ranked = self.prefix + "ranked"  # sorted set by tier and list age (refresh.py); one a profile

    def feedback(self, experiment: str) -> str:
        """Hash of click-through totals, with fields for each variant and each feed that exists.

        Each writer adds up to 32 fields of packed counts: see feedback.py. Expires privacy.idle_days after
        its last write.
        """
        return f"{self.prefix}feedback:{experiment}"


class CatalogueKeys(LedgerKeys):
    def __init__(self, namespace: str) -> None:
        super().__init__(namespace, "items", "catalogue")
        self.blocked = self.prefix + "blocked"  # sorted set of items by the time they go; one an entry
        self.blocks = self.prefix + "blocks"  # string that changes whenever `blocked` does


class ListKeys(NamedTuple):
    """The cached lists of one kind, each named after a stored user id or an item id."""

    prefix: str

    def of(self, owner: str) -> str:
        return self.prefix + owner


class Keys:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        # Strings that apps read. Each expires lists.ttl_days after its last write.
        self.users = ListKeys(f"{namespace}:user:")
        self.similar = ListKeys(f"{namespace}:similar:")
        self.trending = f"{namespace}:trending"
        self.feeds_prefix = f"{namespace}:feed:"  # see `list_of`
        self.due = f"{namespace}:due"  # sorted set of lists' keys by their `expires`; one a list

        self.format = f"{namespace}:format"  # string: the version, and the settings fixed at first start
        self.progress = f"{namespace}:progress"  # hash: offset applied, for each of `partition_ids`
        self.partition_ids = f"{namespace}:partitions"  # sorted set by last use; privacy.idle_days
        self.workers = f"{namespace}:workers"  # hash of heartbeats; a silent one goes within a day
        self.wake = f"{namespace}:wake"  # a channel, not a key
        self.refresh_debt = f"{namespace}:refresh-debt"  # hash of two numbers; expires in an hour
        self.settings = f"{namespace}:{{settings}}:record"  # string: the live settings as JSON, under 1 MB
        self.settings_token = f"{namespace}:{{settings}}:token"  # string that changes with them
        self.model_versions = f"{namespace}:{{model}}:versions"  # hash with a field for each `kept_model`
        self.model_controls = f"{namespace}:{{model}}:controls"  # hash of at most `frozen` and `reset`
        # Hash of the dead letters that Kafka refused: 20,000 or 32 MiB. Expires 30 days after its last write.
        self.held_letters = f"{namespace}:held-letters"
        self.retractions = f"{namespace}:{{items}}:retractions"  # hash of at most 10,000 rules
        self.recounts = f"{namespace}:{{counts}}:recounts"  # hash of two numbers
        self.catalogue = CatalogueKeys(namespace)

    def lists_of(self, feed: str) -> ListKeys:
        if feed in (PERSONAL, SIMILAR):
            return self.users if feed == PERSONAL else self.similar
        return ListKeys(f"{self.feeds_prefix}{feed}:")

    def fallback_of(self, feed: str) -> str:
        """The feed's list for no user and no item."""
        return self.trending if feed in BUILT_IN_SOURCES else self.feeds_prefix + feed

    def list_of(self, feed: str, owner: str | None) -> str:
        return self.fallback_of(feed) if owner is None or feed == TRENDING else self.lists_of(feed).of(owner)

    def read_list_key(self, key: str) -> tuple[str, str | None]:
        """The reverse of `list_of`. No feed's name has a colon."""
        if key.startswith(self.feeds_prefix):
            feed, _, owner = key.removeprefix(self.feeds_prefix).partition(":")
            return feed, owner or None
        for feed, lists in ((PERSONAL, self.users), (SIMILAR, self.similar)):
            if key.startswith(lists.prefix):
                return feed, key.removeprefix(lists.prefix)
        return TRENDING, None

    def shard(self, shard: int) -> ShardKeys:
        return ShardKeys(self.namespace, shard)

    def snapshot(self, name: str) -> str:
        """Hash holding `counts` or `model`, each replaced whole. Bounded by limits.max_items."""
        return f"{self.namespace}:{{{name}}}:snapshot"

    def kept_model(self, version: int) -> str:
        """A model that was live. Bounded by training.kept_versions and training.kept_megabytes."""
        return f"{self.namespace}:{{model}}:{version}:snapshot"

    def staging(self, name: str, token: str) -> str:
        """A snapshot being written. Expires in minutes if its writer dies."""
        return f"{self.namespace}:{{{name}}}:staging:{token}"

    def lease(self, name: str) -> str:
        """String naming the one process that may do a job. Expires in seconds."""
        return f"{self.namespace}:{{{name}}}:lease"

    def note(self, name: str) -> str:
        """String in which a role keeps a small JSON document across restarts. Expires after 30 days."""
        return f"{self.namespace}:note:{name}"
