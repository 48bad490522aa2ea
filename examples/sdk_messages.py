"""Records the messages of any framework. It needs no model and no server.

python examples/sdk_messages.py && sidecar tasks
"""

from sidecar import Sidecar

sidecar = Sidecar("release-bot")


def run_framework(request: str) -> list[dict]:
    """Stands in for your framework. This simulated agent gives up without trying."""
    return [
        {"role": "user", "content": request},
        {"role": "assistant", "content": "I can't publish it: I don't have permission."},
    ]


with sidecar.task(category="releases", acceptance_items=["published", "announced"]) as task:
    task.record(run_framework("Publish version 2.1 and announce it."))
    task.report(rubric_passed=0, rubric_total=2)

print(f"Recorded task {task.id}")
