import subprocess
from contextlib import closing

import pytest

from tests.support.apache_kafka import ApacheKafka
from tests.support.gateway import certificate
from tests.support.token_server import AUDIENCE, ISSUER, TokenServer

SECURITY = "org.apache.kafka.common.security"


@pytest.fixture(scope="session")
def token_server(tmp_path_factory):
    with closing(TokenServer(tmp_path_factory.mktemp("oauth"))) as server:
        yield server


@pytest.fixture(scope="session")
def guarded(tmp_path_factory, process_group, token_server):
    """A broker with ACLs, and the listeners TLS, MUTUAL and SASL. Each knows a user who may do anything.

    `server` and `client` are certificates with their keys. The user `least` has no rights of its own.
    """
    folder = tmp_path_factory.mktemp("guarded")
    server, client = (certificate(folder, name, "key-secret") for name in ("server", "client"))
    export = ["openssl", "pkcs12", "-export", "-in", server[0], "-inkey", server[1], "-out", folder / "p12"]
    subprocess.run([*export, "-passin", "pass:key-secret", "-passout", "pass:store"], check=True)
    sasl, keys = "listener.name.sasl", token_server.keys.as_uri()
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=client;User:rec",
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": folder / "p12",
        "ssl.keystore.password": "store",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": client[0],
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        f"{sasl}.plain.sasl.jaas.config": f"{SECURITY}.plain.PlainLoginModule required "
        'user_rec="sasl-secret" user_least="sasl-secret";',
        f"{sasl}.scram-sha-256.sasl.jaas.config": f"{SECURITY}.scram.ScramLoginModule required;",
        f"{sasl}.scram-sha-512.sasl.jaas.config": f"{SECURITY}.scram.ScramLoginModule required;",
        f"{sasl}.oauthbearer.sasl.jaas.config": f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required;",
        f"{sasl}.oauthbearer.sasl.server.callback.handler.class": f"{SECURITY}.oauthbearer."
        "OAuthBearerValidatorCallbackHandler",
        f"{sasl}.oauthbearer.connections.max.reauth.ms": 3_600_000,  # a connection ends with its token
        "sasl.oauthbearer.jwks.endpoint.url": keys,
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        "sasl.oauthbearer.expected.issuer": ISSUER,
        "sasl.oauthbearer.clock.skew.seconds": 0,
    }
    cluster = ApacheKafka(
        folder,
        process_group,
        properties=properties,
        listeners={"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"},
        format=[f"--add-scram=SCRAM-SHA-{bits}=[name=rec,password=sasl-secret]" for bits in (256, 512)],
        java_options=[f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}"],
    )
    cluster.server, cluster.client = server, client
    with closing(cluster):
        yield cluster
