"""Puts each change to a setting that shapes verdicts, alerts or retention in the audit chain."""

import hmac
from typing import ClassVar

from pydantic import Field

from governance.core.decisions import DecisionBody, Draft
from governance.core.service import Service
from governance.features.alerts.settings import NotifySettings
from governance.features.cases.settings import CaseSettings
from governance.features.drift.settings import DriftSettings
from governance.features.lifecycle.retention import RetentionSettings
from sidecar.judge import JudgeSettings
from sidecar.policy.settings import GuardSettings
from sidecar.settings import Section, Settings
from sidecar.signals import SignalSettings

ENTITY = "settings"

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

_UNAUDITED = ("data_dir", "hash_key")

Value = bool | int | float | str | None


class SettingsChanged(DecisionBody):
    type: ClassVar[str] = "decision.settings_changed"

    changed: list[str]
    values: dict[str, Value] = Field(
        description="Every setting that differs from its default. Text is a keyed digest."
    )


def record_settings(service: Service) -> None:
    """Settings are read at the start, so that is when a change takes effect."""
    sections: list[Section] = [service.settings, *(section.load() for section in AUDITED)]
    values = {
        f"{section.table}.{name}".lstrip("."): _without_text(service, getattr(section, name))
        for section in sections
        for name, field in type(section).model_fields.items()
        if not (isinstance(section, Settings) and name in _UNAUDITED)
        and getattr(section, name) != field.get_default(call_default_factory=True)
    }
    history = service.decisions.about(ENTITY)
    before = history[-1].read(SettingsChanged).values if history else {}
    if changed := sorted({name for name, _ in before.items() ^ values.items()}):
        body = SettingsChanged(changed=changed, values=values)
        service.decisions.append([Draft(body, ENTITY, len(history))], "serve")


def _without_text(service: Service, value: object) -> Value:
    if value is None or isinstance(value, bool | int | float):
        return value
    text = getattr(value, "get_secret_value", lambda: repr(value))()
    return hmac.digest(service.decisions.key, str(text).encode(), "sha256").hex()[:16]
