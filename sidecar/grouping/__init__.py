"""One set of rules that groups model calls into tasks, for every way in.

- `rules`: whether a call failed, whether its task goes on, whether a history is partial.
- `side_calls`: which calls a harness makes for titles, summaries and checks.
- `links`: how a request that doesn't repeat its task's last reply still finds that task.
- `handoffs`: which agent took which steps of a task, and the workers' own tasks.
- `grouper`: applies them to calls in the order in which they ended.
- `transcript_builder`: joins calls that are already known to be one task.
"""

from sidecar.grouping.call import Call
from sidecar.grouping.grouper import GroupedCall, Grouper

__all__ = ["Call", "GroupedCall", "Grouper"]
