"""The guard on tool calls. CEL and YAML are imported when a policy is first read."""

from sidecar.policy.approvals import Approval, Approvals
from sidecar.policy.engine import Policy, RuleAction, Verdict
from sidecar.policy.history import History
from sidecar.policy.loading import load_policy, policy_from, read_policy, shipped_policies
from sidecar.policy.outcomes import CallStatus, judge
from sidecar.policy.settings import GuardSettings

__all__ = [
    "Approval",
    "Approvals",
    "CallStatus",
    "GuardSettings",
    "History",
    "Policy",
    "RuleAction",
    "Verdict",
    "judge",
    "load_policy",
    "policy_from",
    "read_policy",
    "shipped_policies",
]
