"""What users or their apps state about them: interests and attributes. The latest statement wins."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from stream_rec.schema.accounts import Account
from stream_rec.schema.attributes import MAX_ATTRIBUTES, Attribute, updated_attributes
from stream_rec.schema.items import Interests

Stated = Mapping[str, tuple[float, Attribute | None]]


def with_interests(account: Account, interests: Interests | None, at: float) -> Account:
    if at <= account.interests_at:
        return account
    return replace(account, interests=None if interests == Interests() else interests, interests_at=at)


def with_attributes(account: Account, stated: Stated) -> Account:
    """Raises BadRecord past the limits."""
    newer = {name: one for name, one in stated.items() if one[0] >= account.stated.get(name, (0,))[0]}
    updated_attributes(account.attributes, {name: value for name, (_, value) in newer.items()})
    latest = account.stated | newer
    # A cleared attribute keeps its time, so that an older statement that is read again cannot restore it.
    cleared = sorted((at, name) for name, (at, value) in latest.items() if value is None)
    for _, name in cleared[:-MAX_ATTRIBUTES]:
        del latest[name]
    return replace(account, stated=latest)


def stated_after(account: Account, until: int) -> Account:
    """The account without what was stated up to this time in ms."""
    return stated_when(account, lambda at: at * 1000 >= until + 1)


def stated_when(account: Account, wanted: Callable[[float], bool]) -> Account:
    """The account with only the statements whose times are wanted."""
    stated = {name: one for name, one in account.stated.items() if wanted(one[0])}
    origins = {at: origin for at, origin in account.inherited.items() if wanted(at)}
    if wanted(account.interests_at):
        return replace(account, stated=stated, inherited=origins)
    return replace(account, interests=None, interests_at=0.0, stated=stated, inherited=origins)


def inherited(account: Account, anonymous: Account, origin: int, since: int, until: int) -> Account:
    """The account with what it lacks of the statements that an anonymous id made between these times."""
    earlier, later, own = stated_after(anonymous, since), stated_after(anonymous, until), _times(account)
    if earlier.interests and not later.interests and not account.interests:
        account = with_interests(account, earlier.interests, earlier.interests_at)
    names = sorted(earlier.attributes.keys() - later.stated.keys() - account.stated.keys())
    room = MAX_ATTRIBUTES - len(account.attributes)
    account = replace(account, stated=account.stated | {name: earlier.stated[name] for name in names[:room]})
    origins = account.inherited | dict.fromkeys(sorted(_times(account) - own), origin)
    return replace(account, inherited={at: one for at, one in origins.items() if at in _times(account)})


def _times(account: Account) -> set[float]:
    return {at for at, _ in account.stated.values()} | {account.interests_at}
