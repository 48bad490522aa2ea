import pytest

from sidecar import Sidecar
from tests.sdk.support import flushed


@pytest.fixture
def sidecar(data_dir, monkeypatch):
    monkeypatch.setenv("SIDECAR_KEEP_SHARE", "1")
    with Sidecar("builder") as made:
        yield made


@pytest.fixture
def stored(sidecar, data_dir):
    return lambda: flushed(sidecar, data_dir)
