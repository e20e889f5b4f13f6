"""When an item that a user has consumed may be shown to them again, by the `repeat` setting."""

from collections.abc import Mapping

import numpy as np

from stream_rec.settings.events import kind_of
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable


def may_return(
    profiles: Profiles,
    digests: tuple[np.ndarray, np.ndarray],
    signals: SignalTable,
    repeat: Mapping[str, float],
    clock: float,
) -> np.ndarray:
    """A flag for each row of `digests`, which is what `digest_all` gives for these profiles.

    An item returns if the user's signal on it is positive, and every event of theirs on it that `repeat`
    names has cooled down. Of the events that it does not name:

    - One that weighs more than the named ones keeps the item out. Letting viewed items return does not
      bring back a bought one.
    - A negative one, such as a skip, starts the longest of the item's cool-downs again.
    - The others, such as the view and the cart on the way to a purchase, change nothing.
    """
    (rows, starts), records = digests, profiles.records
    users, lengths = np.arange(len(profiles), dtype=np.uint64), np.diff(profiles.starts)
    # Adding the user's number to the key makes one number of each (user, item).
    row_keys = rows["item"] + np.repeat(users, np.diff(starts))
    order = np.argsort(row_keys)
    row_of = order[np.searchsorted(row_keys[order], records["item"] + np.repeat(users, lengths))]

    def most_on_item(values: np.ndarray) -> np.ndarray:
        """For each record, the largest of `values` among the user's records on that item, or 0."""
        most = np.zeros(len(rows), values.dtype)
        np.maximum.at(most, row_of, values)
        return most[row_of]

    named, waits = np.zeros(len(records), bool), np.zeros(len(records))
    for name, seconds in repeat.items():
        of_this_name = records["kind"] == kind_of(name)
        named[of_this_name], waits[of_this_name] = True, seconds
    weights = signals.weights[records["kind"]]
    waits = np.where(~named & (weights < 0), most_on_item(waits), waits)
    waits[weights > most_on_item(weights * named)] = np.inf

    # The user's own newest event may be ahead of the stream's clock.
    now = np.maximum(records["second"][np.repeat(profiles.starts[1:] - 1, lengths)], float(clock))
    returning = rows["strength"] > 0
    returning[row_of[now - records["second"] < waits]] = False
    return returning
