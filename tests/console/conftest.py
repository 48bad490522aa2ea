from datetime import timedelta

import pytest

from governance.interfaces.console.connection import open_connection
from sidecar.settings import Settings
from tests.alerts.history import NOW, ago, refusing, write_tasks
from tests.cases.fleet import excuse, record
from tests.support.store import local_client


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    """The console's own server, on simulated days that end with a model that makes excuses."""
    folder = tmp_path_factory.mktemp("console")
    with local_client(folder) as client:
        write_tasks(client.service.store, ago(days=4), NOW, 40, refusing(0), agent="shop")
        for number in range(24):
            time = ago(hours=2) + timedelta(minutes=4 * number)
            record(client.service, excuse(number), "shop", time, model="m1", category="billing")
    with open_connection(Settings(data_dir=folder)) as connection:
        yield connection
