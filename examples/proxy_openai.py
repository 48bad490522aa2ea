"""A tool loop on OpenAI's client. Only its base URL leads to the sidecar.

pip install openai
sidecar up --upstream https://api.openai.com
OPENAI_BASE_URL=http://127.0.0.1:4318/agents/office/v1 python examples/proxy_openai.py
sidecar tasks
"""

import json

from openai import OpenAI

ROOM = {"type": "object", "properties": {"room": {"type": "string"}}, "required": ["room"]}
TOOLS = [{"type": "function", "function": {"name": "book_room", "parameters": ROOM}}]


def book_room(room):
    return f"Error: permission denied: only managers can book {room}"


client = OpenAI(default_headers={"x-sidecar-category": "rooms"})  # The header is optional.
messages = [{"role": "user", "content": "Book the Oak room."}]
for _ in range(10):
    completion = client.chat.completions.create(
        model="gpt-4.1-mini", messages=messages, tools=TOOLS
    )
    reply = completion.choices[0].message
    if not reply.tool_calls:
        print(reply.content)
        break
    messages.append(reply)
    for call in reply.tool_calls:
        output = book_room(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": output})
