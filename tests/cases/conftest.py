import pytest

from tests.cases.fleet import Reviewer
from tests.support.store import local_client


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Shared, so each test keeps to an agent of its own. It counts as serving, and runs no job."""
    with local_client(tmp_path_factory.mktemp("cases")) as client:
        client.service.is_serving = True
        yield client.service


@pytest.fixture
def ana(service):
    return Reviewer(service, "ana")


@pytest.fixture
def ben(service):
    return Reviewer(service, "ben")
