import itertools

import pytest

from tests.support.processes import running_up
from tests.support.upstream import running_upstream

_names = itertools.count()


@pytest.fixture(scope="package")
def shared_upstream():
    with running_upstream() as server:
        yield server


@pytest.fixture(scope="package")
def up(shared_upstream, tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("up") / "data"
    variables = {"SIDECAR_KEEP_SHARE": "1", "SIDECAR_PROXY_MAX_BODY_BYTES": "1000000"}
    with running_up(data_dir, "--upstream", shared_upstream.url, **variables) as running:
        yield running


@pytest.fixture
def model(shared_upstream):
    shared_upstream.seen.clear()
    return shared_upstream


@pytest.fixture
def agent():
    """A name of this test's own, since the tests share one store."""
    return f"agent{next(_names)}"
