"""Every table of the settings, so that a fault is found before the part that reads it runs."""

from governance.alerts.settings import NotifySettings
from governance.api.settings import ApiSettings
from governance.cases.settings import CaseSettings
from governance.drift.settings import DriftSettings
from governance.lifecycle.retention import RetentionSettings
from governance.store.settings import ClickHouseSettings
from sidecar.capture.otlp.settings import OtlpSettings
from sidecar.capture.proxy.settings import ProxySettings
from sidecar.capture.sdk.settings import SdkSettings
from sidecar.delivery.kafka.settings import KafkaSettings
from sidecar.delivery.spool import SpoolSettings
from sidecar.judge import JudgeSettings
from sidecar.policy.settings import GuardSettings
from sidecar.process.logs import LogSettings
from sidecar.settings import Section
from sidecar.signals import SignalSettings

AUDITED: tuple[type[Section], ...] = (
    SignalSettings,
    JudgeSettings,
    DriftSettings,
    NotifySettings,
    CaseSettings,
    GuardSettings,
    RetentionSettings,
)
"""These shape verdicts, alerts or retention. `serve` reads them all."""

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
