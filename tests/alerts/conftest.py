import pytest

from tests.alerts.history import restarted
from tests.support.store import local_client

TABLES = ("events", "content", "task_rows", "report_rows", "decision_rows", "notifications")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with local_client(tmp_path_factory.mktemp("alerts")) as client:
        yield client


@pytest.fixture
def service(client):
    """A serving process on an empty store. Opening a new store for each test would be slow."""
    for table in TABLES:
        client.service.store.command(f"TRUNCATE TABLE {table}")
    service = restarted(client.service)
    service.is_serving = True
    return service
