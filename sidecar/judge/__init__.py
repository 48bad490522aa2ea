"""An optional second opinion on uncertain tasks, from a model of the user's choosing."""

from sidecar.judge.judge import Judge
from sidecar.judge.settings import JudgeSettings

__all__ = ["Judge", "JudgeSettings"]
