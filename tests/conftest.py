import gc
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

_SLOWEST_FILES = ("test_transports.py", "test_whole_job.py", "test_console.py", "test_demo.py")


def pytest_collection_modifyitems(items):
    # Started last, one of these would keep a single worker busy after the others have finished.
    items.sort(key=lambda item: item.path.name not in _SLOWEST_FILES)
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(scope="session", autouse=True)
def few_trusted_certificates(tmp_path_factory):
    """Each HTTP client would parse the system's hundreds, and loopback needs none of them."""
    from tests.support.certificates import make_certificates

    with pytest.MonkeyPatch.context() as patch:
        if not any(name.startswith("SIDECAR_TEST_") for name in os.environ):
            unused = make_certificates(tmp_path_factory.mktemp("trust"))
            patch.setenv("SSL_CERT_FILE", str(unused.ca))
        yield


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
