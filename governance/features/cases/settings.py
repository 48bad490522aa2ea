"""How cases are sampled, monitored and reproduced."""

from pathlib import Path

from pydantic import Field

from sidecar.settings import Section


class CaseSettings(Section):
    table = "cases"

    audit_every_days: int = Field(1, ge=1, le=366)
    audit_sample: int = Field(3, ge=0, le=1000)
    """Tasks of each kind in a sample: unflagged, flagged, high risk and low completion."""
    monitor_days: float = Field(7, gt=0, le=366)
    endpoint: str | None = None
    """The model API that reproductions call."""
    api_key_env: str | None = None
    stub: str | None = None
    """`file.py:function`, which answers the tool calls that no recording holds."""
    runs_dir: Path = Path("runs")
