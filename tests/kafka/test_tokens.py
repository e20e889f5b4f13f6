import time

import pytest
from pydantic import ValidationError

from stream_rec.kafka.tokens import Tokens
from stream_rec.settings import Settings

OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}
CLIENT = {
    "oauth_token_url": "https://login.test/token",
    "oauth_client_id": "a",
    "oauth_client_secret": "hunter2",
}


def test_a_token_is_replaced_at_half_its_life_and_outlasts_a_failure_to(monkeypatch):
    answers = iter([("first", 1100), None, ("second", 1200)])
    tokens = Tokens(lambda: next(answers), "the test")

    def at(now):
        monkeypatch.setattr(time, "time", lambda: now)
        return tokens.current()[0], tokens.usable(), bool(tokens.failure)

    assert [at(1000), at(1049)] == [("first", True, False)] * 2
    assert at(1050) == ("first", True, True)
    assert at(1052) == ("second", True, False)
    assert at(1201) == ("second", False, True)


def test_an_expiry_in_milliseconds_is_refused_by_name():
    tokens = Tokens(lambda: ("text", time.time() * 1000), "signer:token")
    assert not tokens.usable()
    assert "signer:token" in tokens.failure and "epoch seconds" in tokens.failure


@pytest.mark.parametrize(
    "options",
    [
        OAUTH,
        CLIENT,
        OAUTH | CLIENT | {"oauth_callback": "a:b"},
        OAUTH | CLIENT | {"oauth_client_id": None},
        OAUTH | CLIENT | {"oauth_token_url": "file:///etc/token"},
        OAUTH | CLIENT | {"sasl_username": "a", "sasl_password": "hunter2"},
        OAUTH | {"oauth_callback": "no function"},
    ],
)
def test_token_settings_that_are_incomplete_or_would_be_ignored_are_refused(options):
    with pytest.raises(ValidationError) as caught:
        Settings(kafka_options=options)
    assert "hunter2" not in str(caught.value)


def test_the_client_secret_is_never_shown():
    assert "hunter2" not in repr(Settings(kafka_options=OAUTH | CLIENT))
