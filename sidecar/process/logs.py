"""The roles' logs, on standard error: as text, or as a JSON object a line."""

import json
import logging
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator

from sidecar.settings import Section
from sidecar.text import printable

_LOWER = BeforeValidator(lambda value: str(value).lower())
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class LogSettings(Section):
    table = "log"

    format: Annotated[Literal["text", "json"], _LOWER] = "text"
    level: Annotated[Literal["debug", "info", "warning", "error"], _LOWER] = "info"


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if not self._as_json:
            line = f"{entry['time']} {record.levelname} {printable(entry['message'])}"
            return f"{line}\n{trace}" if trace else line
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        return json.dumps(entry | extra | ({"exception": trace} if trace else {}), default=str)


def configure_logs() -> LogSettings:
    """The level applies to our own loggers. Libraries report only their warnings."""
    settings = LogSettings.load()
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.format == "json"))
    logging.basicConfig(handlers=[handler], force=True)
    for package in ("sidecar", "offline_eval", "governance"):
        logging.getLogger(package).setLevel(settings.level.upper())
    return settings
