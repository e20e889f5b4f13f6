"""The errors that users are meant to read."""


class StreamRecError(Exception):
    """A fault that the user can fix. The message names the cause and holds no secret."""


class BadRequest(StreamRecError):
    """A fault in one `field` of a request. `place` is the character at fault in a condition, from 1."""

    def __init__(self, message: str, field: str, place: int | None = None) -> None:
        super().__init__(message)
        self.field, self.place = field, place
