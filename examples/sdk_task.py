"""An OpenAI agent with a task context and a tool, recorded from inside its process.

export OPENAI_API_KEY=...  # and OPENAI_BASE_URL for a compatible server
python examples/sdk_task.py MODEL && sidecar tasks
"""

import json
import sys

from openai import OpenAI

from sidecar import Sidecar

sidecar = Sidecar("support")
client = sidecar.wrap(OpenAI())

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "refund",
            "description": "Refund an order.",
            "parameters": {"type": "object", "properties": {"order": {"type": "string"}}},
        },
    }
]


@sidecar.tool
def refund(order: str) -> str:
    raise PermissionError(f"permission denied: order {order} is locked for review")


def answer(model: str, request: str) -> str:
    messages = [{"role": "user", "content": request}]
    for _ in range(10):
        reply = client.chat.completions.create(model=model, messages=messages, tools=TOOLS)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            try:
                result = refund(**json.loads(call.function.arguments))
            except PermissionError as error:
                result = str(error)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise RuntimeError("the model never finished")


with sidecar.task(category="refunds", subject="customer-7", acceptance_items=["refunded"]) as task:
    task.phase = "refunding"
    print(answer(sys.argv[1] if len(sys.argv) > 1 else "gpt-4o-mini", "Refund order A-17."))

sidecar.report(task.id, feedback="negative")
print(f"Recorded task {task.id}")
