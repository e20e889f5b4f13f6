"""Read profiles, and turn changes into commits. Events, merges, erasure and retraction all end here."""

import time
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, compress, repeat

import numpy as np

from stream_rec.ids import user_hashes
from stream_rec.schema.accounts import Account
from stream_rec.schema.windows import Rule
from stream_rec.signals.deltas import Deltas
from stream_rec.signals.edits import packed_edits
from stream_rec.signals.entries import encode_deltas
from stream_rec.signals.merge import Merged
from stream_rec.signals.records import Profiles
from stream_rec.store import Store
from stream_rec.store.pieces import SHORT_BYTES, SHORT_RECORDS, stored_form
from stream_rec.store.shards import Erasure, ShardCommit, ShardView

_KNOWN_BYTES = 64 * 2**20


@dataclass
class Opened:
    """The users of some shards, end to end. View v has those from `bases[v]` up to `bases[v + 1]`."""

    views: list[ShardView]
    bases: list[int]
    users: list[str]
    profiles: Profiles  # an erased user's is empty, with a horizon against old events
    accounts: dict[int, Account]  # by user, for those that were read. Change one through `set_account`
    unsaved: set[int] = field(default_factory=set)  # users whose account is to be stored with the profile
    edited: set[int] = field(default_factory=set)  # users to store even if their events did not change
    hashes: np.ndarray | None = None  # `user_hashes` of the users, if the caller has them already
    removing: bool = False  # whether events are taken out, so that no trace of them may stay
    moving: bool = False  # whether all of those live on with another user, so that readers need not be told

    def set_account(self, user: int, account: Account) -> None:
        if account != self.accounts[user]:
            self.accounts[user] = account
            self.unsaved.add(user)
            self.edited.add(user)


class Editor:
    """Not thread-safe. It keeps the long profiles that it wrote last, and reads only their heads again."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: OrderedDict[str, bytes] = OrderedDict()  # a dict is slow to give up its oldest
        self._known_bytes = 0
        self._staged: dict[int, dict[str, bytes]] = {}  # the long profiles in each shard's latest commit
        self._rules: list[Rule] = []
        self._rules_seen: dict[int, bytes] = {}

    def open(
        self, users: Mapping[int, list[str]], partition_ids: Sequence[str] = (), all_accounts: bool = False
    ) -> Opened:
        """Read these users, given by shard, and the accounts of those whose events have to be checked."""
        views = self._store.shards.read(users, partition_ids, self._known)
        bases = list(accumulate((len(view.users) for view in views), initial=0))
        names = list(chain.from_iterable(view.users for view in views))
        profiles = Profiles.unpack_whole(list(chain.from_iterable(view.profiles for view in views)))
        # Every change to an account also changes the profile's revision, which a commit checks.
        wanted = range(len(names)) if all_accounts else profiles.headers["has_rules"].nonzero()[0].tolist()
        packed = self._store.shards.accounts(names[user] for user in wanted) if wanted else {}
        opened = Opened(views, bases, names, profiles, {u: Account.unpack(packed[names[u]]) for u in wanted})
        for view, base in zip(views, bases, strict=False):
            for at, erasure in view.erased.items():
                profiles.headers["horizon"][base + at] = erasure.horizon
                if erasure.account:
                    opened.accounts[base + at] = Account.unpack(erasure.account)
                    opened.unsaved.add(base + at)
        return opened

    def rules_for_all(self, opened: Opened) -> list[Rule]:
        """The retractions that name no user, as of these views or later."""
        seen = {view.shard: view.state.retractions for view in opened.views}
        if any(self._rules_seen.get(shard, b"") != count for shard, count in seen.items()):
            self._rules = self._store.retractions.read()
            self._rules_seen |= seen
        return self._rules

    def commits(
        self, opened: Opened, merged: Merged, item_ids: Mapping[int, str], since: Sequence[float | None]
    ) -> list[ShardCommit]:
        """One for each view: the profiles, accounts and deltas. `item_ids` names the items that may be new.

        The changed users of view v are queued for ranking as of `since[v]`, or with None in spare time.
        A user of whom nothing is left is removed. Call `done` for each commit that succeeds.
        """
        headers, changed = merged.profiles.headers, merged.changed.copy()
        if opened.edited:
            changed[list(opened.edited)] = True
        headers["written"][changed] = np.maximum(headers["written"][changed] + 1, int(time.time() * 1e6))
        before, after = opened.profiles.starts, merged.profiles.starts
        lengths, gone = after[1:] - after[:-1], np.zeros(len(changed), bool)
        for user, account in opened.accounts.items():
            headers["has_rules"][user] = account.has_rules
            gone[user] = changed[user] and account.is_blank and not lengths[user]
        kept = changed & ~gone
        long = kept & (np.maximum(lengths, before[1:] - before[:-1]) > SHORT_RECORDS)
        if opened.hashes is None:
            opened.hashes = np.fromiter(user_hashes(opened.users), np.int64, len(changed))
        merged.deltas.set_voters(opened.hashes >> 24)
        packed, is_kept = merged.profiles.pack(), kept.tolist()
        special = (long | gone).nonzero()[0].tolist()
        edits = {}
        if special and not opened.removing:
            edits = dict(
                zip(special, packed_edits(opened.profiles, merged.profiles, np.array(special)), strict=True)
            )

        commits, revisions = [], opened.profiles.headers["written"]
        named = list(map(item_ids.get, merged.deltas.hits["item"].tolist(), repeat("")))
        hit_bounds = merged.deltas.ends[:, 0]
        for view, begin, end, produced in zip(
            opened.views, opened.bases, opened.bases[1:], since, strict=False
        ):
            commit, heads = self._store.shards.begin(view), packed[begin:end]
            forms, staged, removed = {}, {}, []
            for user in special[bisect_left(special, begin) : bisect_left(special, end)]:
                name, old_head = opened.users[user], view.heads[user - begin]
                if gone[user]:
                    removed.append(user)
                    continue
                forms[name] = stored_form(old_head, packed[user], edits.get(user))
                heads[user - begin], staged[name] = forms[name].head, packed[user]
            names, read_as = view.users, revisions[begin:end]
            if not all(own := is_kept[begin:end]):
                names, heads, read_as = list(compress(names, own)), list(compress(heads, own)), read_as[own]
            if names:
                commit.replace(names, read_as.tobytes(), heads)
            if forms:
                commit.put_pieces(forms)
            for user in (user for user in opened.unsaved if begin <= user < end and is_kept[user]):
                account = opened.accounts[user]
                commit.set_account(opened.users[user], None if account == Account() else account.pack())
            if removed:
                self._remove(commit, opened, headers, removed, [view.heads[user - begin] for user in removed])
            if removed or (names and opened.removing and not opened.moving):
                commit.note_removal()
            # Removed users too: should this process die now, a rank worker deletes their lists.
            commit.queue(names + [opened.users[user] for user in removed] if removed else names, produced)
            hits, links = merged.deltas.between(begin, end)
            if len(hits) or len(links):
                first = hit_bounds.item(begin)
                commit.journal_entry = encode_deltas(Deltas(hits, links, named[first : first + len(hits)]))
            self._staged[view.shard] = staged
            commits.append(commit)
        return commits

    def done(self, shard: int) -> None:
        """Note that the shard's commit from the last call of `commits` succeeded."""
        for user, profile in self._staged.pop(shard).items():
            self._known_bytes -= len(self._known.pop(user, b""))
            if len(profile) > SHORT_BYTES:
                self._known[user] = profile
                self._known_bytes += len(profile)
        while self._known_bytes > _KNOWN_BYTES:
            self._known_bytes -= len(self._known.popitem(last=False)[1])

    def edit(
        self,
        users: Iterable[str],
        change: Callable[[Opened], Merged],
        item_ids: Mapping[int, str] | None = None,
        urgent: bool = True,
    ) -> None:
        """Change these distinct users, shard by shard. Where another writer got in between, do it again."""
        pending = self._store.shards.group(users)
        shards = list(pending)
        while pending:
            opened = self.open(pending, all_accounts=True)
            merged = change(opened)
            if not opened.edited and not merged.changed.any():
                break
            commits = self.commits(
                opened, merged, item_ids or {}, [time.time() if urgent else None] * len(pending)
            )
            for view, made in zip(opened.views, self._store.commit(commits), strict=True):
                if made:
                    self.done(view.shard)
                    del pending[view.shard]
        if len(pending) < len(shards):
            self._store.progress.announce({}, shards)

    def _remove(
        self,
        commit: ShardCommit,
        opened: Opened,
        headers: np.ndarray,
        users: list[int],
        heads: list[bytes | None],
    ) -> None:
        commit.remove([opened.users[user] for user in users], heads)
        for user in users:
            if horizon := int(headers["horizon"][user]):
                account = opened.accounts[user]
                erasure = Erasure(horizon, None if account == Account() else account.pack())
                commit.remember_erasure(opened.users[user], erasure)
