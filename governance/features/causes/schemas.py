"""What `GET /causes` takes and gives."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from governance.core.operation import Answer, Page, PagedRequest
from governance.features.tasks.filters import TaskFilter

Trend = Literal["new", "rising", "falling", "steady"]


class CausesRequest(TaskFilter, PagedRequest):
    """Covers the tasks that rates cover. `cause` chooses rows, and changes no share or trend."""


class CauseRow(Answer):
    cause_id: str
    title: str = Field(description="A viewer's is made of labels, and quotes nothing.")
    kind: str
    detail: str | None = None
    tool: str | None = None
    tasks: int
    share: float = Field(description="Of the matching tasks that didn't end well.")
    rate: float = Field(description="Of all matching tasks.")
    trend: Trend | None = Field(None, description="Null where no task is dated.")
    counts: list[int] = Field([], description="Dated tasks in each period, oldest first.")
    first_seen: datetime | None = Field(None, description="Also before `since`.")
    last_seen: datetime | None = None
    agents: list[str] = Field([], description="Up to five, the most frequent first.")
    tools: list[str] = Field([], description="Several where each missed the same thing.")
    releases: list[str] = []
    models: list[str] = []
    example_task_id: str


class Causes(Page[CauseRow]):
    tasks: int = Field(description="All that match.")
    failing_tasks: int = Field(description="Those that didn't end well.")
    causes: int = Field(description="Approximate beyond 65,000.")
    periods: list[datetime] = Field([], description="When each period of `counts` starts.")
    period_tasks: list[int] = Field([], description="All matching tasks in each period.")
