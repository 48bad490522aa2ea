import pytest

from tests.providers.wire import Wire
from tests.support.processes import running_up
from tests.support.upstream import running_upstream


@pytest.fixture(scope="package")
def model():
    """The scripted upstream behind `up`."""
    with running_upstream() as server:
        yield server


@pytest.fixture(scope="package")
def up(model, tmp_path_factory):
    """One server for all these tests, which keep apart by the agent's name."""
    data_dir = tmp_path_factory.mktemp("apis") / "data"
    with running_up(
        data_dir, "--upstream", model.url, "--upstream", f"azure={model.url}/az"
    ) as running:
        yield running


@pytest.fixture
def wire(data_dir):
    return Wire(data_dir)
