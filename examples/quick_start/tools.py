"""The agent's one tool."""

import json

ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": "look_up_order", "parameters": ORDER}}]


def call_tool(name, arguments):
    return json.dumps({"order": arguments["order"], "status": "shipped"})
