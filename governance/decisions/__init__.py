"""Decisions: events that only the active `serve` writes, each linked to the one before."""

from governance.decisions.log import DecisionLog, Draft
from governance.decisions.model import DECISION_PREFIX, Decision, DecisionBody

__all__ = ["DECISION_PREFIX", "Decision", "DecisionBody", "DecisionLog", "Draft"]
