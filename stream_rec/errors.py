"""The errors that users are meant to read."""


class StreamRecError(Exception):
    """A fault that the user can fix. The message names the cause and holds no secret."""
