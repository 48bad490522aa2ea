"""A support agent on OpenAI's client. It answers 40 customers, with the prompt that it is given."""

import argparse
import json
import random
from pathlib import Path

from openai import OpenAI
from tools import TOOLS, call_tool


def answer(client, prompt, request):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": request}]
    for _ in range(10):
        completion = client.chat.completions.create(
            model="simulated", messages=messages, tools=TOOLS
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            output = call_tool(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": output})
    return "(It was still working after ten calls.)"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt", type=Path, help="a file with the system prompt")
prompt = parser.parse_args().prompt
client = OpenAI(default_headers={"x-sidecar-release": prompt.stem})  # The header is optional.
first = random.Random(prompt.stem).randrange(1000, 9000)
for order in range(first, first + 40):
    print(answer(client, prompt.read_text(), f"Where is order {order}?"))
