"""The HTTP API and the dashboard. Importing this package is light."""

from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings
from stream_rec.settings.http import is_loopback


def check_exposure(settings: Settings) -> None:
    """Refuse settings under which strangers could read or write."""
    if settings.api_key is None and not is_loopback(settings.http.host):
        raise StreamRecError(
            f"Refusing to listen on {settings.http.host or 'every address'} without a key. "
            "Set STREAM_REC_API_KEY, or keep http.host on loopback."
        )
    if settings.read_key is not None and settings.api_key in (None, settings.read_key):
        raise StreamRecError("With a read_key, set a different api_key too, or anyone who reads could write.")
    for key in (settings.api_key, settings.read_key):
        if key is not None and not all("!" <= letter <= "~" for letter in key.get_secret_value() or " "):
            raise StreamRecError(
                "api_key and read_key travel in a header: use visible ASCII characters only."
            )
