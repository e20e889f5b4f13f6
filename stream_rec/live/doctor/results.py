"""What a check reports."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from stream_rec.errors import StreamRecError

MAX_SKEW_SECONDS = 5  # well under the silence after which a worker is missed, and far over NTP's error


class Result(NamedTuple):
    """`message` and `remedy` are sentences with no secret. `check` is a stable name, such as `redis.rights`.

    A `problem` loses data or stops work. A `warning` may be intended, or is a check that could not be made.
    """

    check: str
    status: Literal["ok", "warning", "problem"]
    message: str
    remedy: str | None = None

    @classmethod
    def ok(cls, check: str, message: str) -> "Result":
        return cls(check, "ok", message)

    @classmethod
    def warning(cls, check: str, message: str, remedy: str) -> "Result":
        return cls(check, "warning", message, remedy)

    @classmethod
    def problem(cls, check: str, message: str, remedy: str) -> "Result":
        return cls(check, "problem", message, remedy)


def attempted(check: str, results: Iterable[Result]) -> list[Result]:
    """A generator's results. If a server fails midway, those so far and that failure."""
    found = []
    try:
        for result in results:
            found.append(result)
    except StreamRecError as error:
        found.append(Result.problem(check, str(error), "Mend that, and run this command again for the rest."))
    return found


def skewed(check: str, whose: str, seconds: float) -> list[Result]:
    """A problem if a clock that is `seconds` ahead of this machine's is too far from it, and else nothing."""
    if abs(seconds) <= MAX_SKEW_SECONDS:
        return []
    side = "ahead of" if seconds > 0 else "behind"
    message = f"The clock of {whose} is {abs(seconds):,.0f} s {side} this machine's."
    return [Result.problem(check, message, "Keep both machines' clocks set with NTP.")]
