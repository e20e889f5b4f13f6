"""The security settings, as aiokafka takes them."""

import asyncio
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from aiokafka.helpers import create_ssl_context

from stream_rec.kafka.tokens import Tokens, tokens
from stream_rec.settings import Settings


class _TokenProvider(AbstractTokenProvider):
    def __init__(self, source: Tokens, extensions: dict[str, str]) -> None:
        self._source, self._extensions = source, extensions

    async def token(self) -> str:
        return (await asyncio.to_thread(self._source.current))[0]

    def extensions(self) -> dict[str, str]:
        return self._extensions


def login(settings: Settings) -> dict[str, Any]:
    options = settings.kafka_options
    security: dict[str, Any] = {
        "security_protocol": options.security_protocol,
        "sasl_mechanism": options.sasl_mechanism,
    }
    if source := tokens(options):
        security["sasl_oauth_token_provider"] = _TokenProvider(source, options.oauth_extensions)
    if options.sasl_password:
        security["sasl_plain_username"] = options.sasl_username
        security["sasl_plain_password"] = options.sasl_password.get_secret_value()
    if options.uses_tls:
        security["ssl_context"] = create_ssl_context(
            cafile=options.ssl_ca_file,
            certfile=options.ssl_cert_file,
            keyfile=options.ssl_key_file,
            password=options.ssl_key_password and options.ssl_key_password.get_secret_value(),
        )
    return security
