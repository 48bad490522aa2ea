"""Immutable, versioned events: the truth from which every table can be rebuilt."""

from sidecar.events.assessment import Approach, Assessment, Finding, Progress
from sidecar.events.envelope import Content, Event, new_event, stable_id
from sidecar.events.observations import (
    Body,
    CaptureGap,
    ExperimentResult,
    JudgeVerdict,
    ModelCall,
    TaskEscalated,
    TaskLabels,
    TaskRecord,
    TaskReport,
    TaskRetracted,
    ToolResult,
)

OBSERVATIONS: tuple[type[Body], ...] = (
    ModelCall,
    ToolResult,
    TaskRecord,
    TaskRetracted,
    TaskEscalated,
    TaskReport,
    JudgeVerdict,
    ExperimentResult,
    CaptureGap,
)

__all__ = [
    "OBSERVATIONS",
    "Approach",
    "Assessment",
    "Body",
    "CaptureGap",
    "Content",
    "Event",
    "ExperimentResult",
    "Finding",
    "JudgeVerdict",
    "ModelCall",
    "Progress",
    "TaskEscalated",
    "TaskLabels",
    "TaskRecord",
    "TaskReport",
    "TaskRetracted",
    "ToolResult",
    "new_event",
    "stable_id",
]
