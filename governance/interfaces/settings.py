"""Every table of the settings, so that a fault is found before the part that reads it runs."""

from governance.core.api_settings import ApiSettings
from governance.core.store.settings import ClickHouseSettings
from governance.features.audit.settings_changes import AUDITED
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.capture.sdk.settings import SdkSettings
from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.delivery.spool import SpoolSettings
from sidecar.process.logs import LogSettings
from sidecar.settings import Section
from sidecar.signals import ReaderSettings

SECTIONS: tuple[type[Section], ...] = (
    *AUDITED,
    ApiSettings,
    ClickHouseSettings,
    KafkaSettings,
    LogSettings,
    OtlpSettings,
    ProxySettings,
    ReaderSettings,
    SdkSettings,
    SpoolSettings,
)


def check_serve_settings() -> None:
    """Fail at the start: a job would only log the error, and alerts or retention would stop."""
    for section in AUDITED:
        section.load()
