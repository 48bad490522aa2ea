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

SECTIONS: tuple[type[Section], ...] = (
    *AUDITED,
    ApiSettings,
    ClickHouseSettings,
    KafkaSettings,
    LogSettings,
    OtlpSettings,
    ProxySettings,
    SdkSettings,
    SpoolSettings,
)


def check_what_serve_reads() -> None:
    """Its jobs would only log the fault, and leave the store without alerts or expiry."""
    for section in AUDITED:
        section.load()
