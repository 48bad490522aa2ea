import pytest

from tests.otlp.rig import Rig


@pytest.fixture
def rig(data_dir):
    return Rig(data_dir)
