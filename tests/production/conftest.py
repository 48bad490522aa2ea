import secrets
import warnings

import pytest

from tests.support.certificates import make_certificates
from tests.support.clickhouse import running_clickhouse
from tests.support.kafka import MockKafka, running_kafka


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def broker(tmp_path_factory, certificates):
    with running_kafka(tmp_path_factory.mktemp("kafka"), certificates) as running:
        if isinstance(running, MockKafka):
            warnings.warn(f"Testing on {running.name}: {running.why}", stacklevel=1)
        yield running


@pytest.fixture
def apache_kafka(broker):
    if isinstance(broker, MockKafka):
        pytest.skip(f"needs Apache Kafka: {broker.why}")
    return broker


@pytest.fixture(scope="session")
def new_database(tmp_path_factory, certificates):
    """Gives the variables for a fresh database, behind TLS and a password."""
    with running_clickhouse(tmp_path_factory.mktemp("clickhouse"), certificates) as url:
        is_ours = url.startswith("https://sidecar:") and "@127.0.0.1:" in url
        trust = {"SIDECAR_CLICKHOUSE_CA_FILE": str(certificates.ca)} if is_ours else {}
        yield lambda: trust | {"SIDECAR_CLICKHOUSE_URL": f"{url}/test_{secrets.token_hex(6)}"}


@pytest.fixture
def configure(monkeypatch):
    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_all
