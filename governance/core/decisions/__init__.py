"""Decisions: events that only the active `serve` writes, each linked to the one before."""

from governance.core.decisions.log import DecisionLog, Draft
from governance.core.decisions.schemas import DECISION_PREFIX, Decision, DecisionBody

__all__ = ["DECISION_PREFIX", "Decision", "DecisionBody", "DecisionLog", "Draft"]
