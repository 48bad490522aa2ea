import gc
import os
from functools import partial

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
    if name.startswith(("SIDECAR_", "OTEL_", "AWS_")) and not name.startswith("SIDECAR_TEST_"):
        del os.environ[name]
# Output is fitted to these. readline sets them in pytest's main process, and workers inherit them.
for name in ("LINES", "COLUMNS"):
    os.environ.pop(name, None)
# AWS's libraries get made-up credentials, and look for no others.
os.environ |= {"AWS_ACCESS_KEY_ID": "SIDECARKEY", "AWS_SECRET_ACCESS_KEY": "sidecar-secret"}
os.environ |= {"AWS_SESSION_TOKEN": "sidecar-session", "AWS_EC2_METADATA_DISABLED": "true"}
for name in (
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_CREDENTIAL_FILE",
    "BOTO_CONFIG",
):
    os.environ[name] = os.devnull
# Only the tests that ask for the encoder get it, so that the rest need no download.
os.environ["SIDECAR_READER_ENCODER"] = "off"
# Otherwise each of the many commands that the tests start compiles the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

SLOW = (
    *("*/test_console.py", "*/test_up.py", "alerts/test_commands.py", "alerts/test_timelines.py"),
    *("alerts/test_upgrade.py", "cases", "causes/test_commands.py", "causes/test_stored_causes.py"),
    *("console", "damage/test_store_parts.py", "demo", "experiments/test_command.py"),
    *("experiments/test_gate.py", "experiments/test_store.py", "files/test_commands.py"),
    *("files/test_fuzzed.py", "grafana", "investigation/test_command.py"),
    *("investigation/test_search.py", "judge/test_judge_cases.py", "otlp/test_receiver.py"),
    *("policy/test_proxy.py", "production", "providers/test_frameworks.py"),
    *("providers/test_long_histories.py", "providers/test_official_clients.py"),
    *("providers/test_recipes.py", "proxy/test_assessors.py", "proxy/test_company_proxy.py"),
    *("proxy/test_losses.py", "proxy/test_survival.py", "release/test_later_fixtures.py"),
    *("release/test_speed_benchmark.py", "release/test_stored_data.py"),
    *("release/test_whole_job.py", "sdk/test_clients.py", "sdk/test_intake.py"),
    *("sdk/test_process.py", "sdk/test_slim.py", "signals/test_reader.py"),
    *("simulation/test_reference_agents.py", "simulation/test_stored.py"),
    *("store/test_abandonment.py", "store/test_lifecycle.py", "store/test_reports.py"),
)
"""`--quick` leaves out these folders and files, and every test that uses the `up` fixture."""


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and any(collection_path.match(f"tests/{each}") for each in SLOW):
        return True
    return None


def pytest_collection_modifyitems(items, config):
    if config.getoption("quick"):
        items[:] = [item for item in items if "up" not in item.fixturenames]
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


@pytest.fixture(scope="session", autouse=True)
def migrate_once(tmp_path_factory):
    from sidecar.settings import Settings
    from tests.support.store import open_migrated_copy

    template = Settings(data_dir=tmp_path_factory.mktemp("migrated"))
    with pytest.MonkeyPatch.context() as patch:
        opening = partial(open_migrated_copy, template)
        patch.setattr("governance.core.service.open_embedded", opening)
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
