"""An optional second opinion on suspicious and random tasks, from a model of the user's choice."""

from sidecar.judge.judge import Judge
from sidecar.judge.settings import JudgeSettings

__all__ = ["Judge", "JudgeSettings"]
