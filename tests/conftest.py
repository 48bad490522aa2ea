import os

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

for name in list(os.environ):
    if name.startswith(("SIDECAR_", "OTEL_")) and not name.startswith("SIDECAR_TEST_"):
        del os.environ[name]
# Otherwise each of the many commands that the tests start compiles the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    """Every test has a data directory of its own, and sees no personal settings."""
    monkeypatch.setenv("SIDECAR_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data"


@pytest.fixture
def upstream():
    from tests.support.upstream import running_upstream

    with running_upstream() as server:
        yield server
