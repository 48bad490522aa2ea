import pytest

from tests.support.store import local_client


@pytest.fixture
def client(data_dir):
    with local_client(data_dir) as opened:
        yield opened
