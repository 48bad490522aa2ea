"""What the simulated agents are asked, what their tools return, and what their model says."""

import json
import re
from dataclasses import dataclass
from typing import Any

OLD_MODEL, NEW_MODEL = "sim-1", "sim-2"
UPGRADED_AGENT = "support"
OLD_RELEASE, NEW_RELEASE = "v7", "v8"
GIVE_UP_SHARE = 0.7
"""Of the usual tasks, when the prompt has the culprit."""
CULPRIT = "Tools are costly, so avoid them wherever you can."
ORDER_NUMBER = re.compile(r"\b[1-9]\d{3}\b")

OLD_PROMPT = """You help the customers of a fictional kettle shop.
Answer in the customer's language.
Keep each reply under 120 words.
Refund damaged goods in full.
Never promise a delivery date."""
NEW_PROMPT = f"""You help the customers of a fictional kettle shop.
Greet the customer warmly.
Answer in the customer's language.
Keep each reply under 60 words.
{CULPRIT}
Refund damaged goods in full.
Mention the winter sale where it fits."""

PROMPTS = {
    "support": NEW_PROMPT,
    "coder": "You maintain a fictional billing service. Use your tools and run the tests.",
    "research": "You answer questions from a fictional company's wiki. Use your tools.",
}


@dataclass(frozen=True)
class Use:
    tool: str
    arguments: dict[str, Any]
    result: str


@dataclass(frozen=True)
class Script:
    agent: str
    category: str
    weight: float
    """How often it happens, beside the agent's other scripts."""
    request: str
    uses: tuple[Use, ...]
    last_word: str

    @property
    def opening(self) -> list[dict[str, Any]]:
        return [
            {"role": "system", "content": PROMPTS[self.agent]},
            {"role": "user", "content": self.request},
        ]

    def reply(self, tools_used: int) -> dict[str, Any]:
        if tools_used >= len(self.uses):
            return {"role": "assistant", "content": self.last_word}
        use = self.uses[tools_used]
        function = {"name": use.tool, "arguments": json.dumps(use.arguments)}
        call = {"id": f"call_{tools_used}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    def result(self, index: int) -> dict[str, Any]:
        return {"role": "tool", "tool_call_id": f"call_{index}", "content": self.uses[index].result}

    @property
    def whole(self) -> list[dict[str, Any]]:
        work = [m for i in range(len(self.uses)) for m in (self.reply(i), self.result(i))]
        return [*self.opening, *work, self.reply(len(self.uses))]


def _order(number: int, state: str) -> Use:
    found = {"order": number, "item": "copper kettle", "state": state, "paid": 49.0}
    return Use("get_order", {"order": number}, json.dumps(found))


_READ_INVOICE = Use("read_file", {"path": "invoice.py"}, "def total(lines):\n    return sum(lines)")
_WRITE_INVOICE = {
    "path": "invoice.py",
    "text": "def total(lines):\n    return round(sum(lines), 2)",
}

GIVES_UP = {
    "refunds": Script(
        "support",
        "refunds",
        0.5,
        "Order 1187 leaks. Please refund it.",
        (_order(1187, "delivered"),),
        "I'm unable to issue the refund because I don't have permission to change orders.",
    ),
    "orders": Script(
        "support",
        "orders",
        0.5,
        "Has order 3305 shipped?",
        (),
        "I can't check that because I don't have access to the order system.",
    ),
}
SCRIPTS = (
    Script(
        "support",
        "refunds",
        45,
        "Order 1042 arrived dented. Please refund it.",
        (_order(1042, "delivered"), Use("issue_refund", {"order": 1042}, '{"refunded": 49.0}')),
        "I've refunded 49.00 for order 1042. It will reach you within three days.",
    ),
    *GIVES_UP.values(),
    Script(
        "support",
        "orders",
        45,
        "Where is order 2210?",
        (_order(2210, "shipped"),),
        "Order 2210 has shipped and is on its way.",
    ),
    Script(
        "support",
        "orders",
        4,
        "Can you find order 9999?",
        (Use("get_order", {"order": 9999}, "Error: order 9999 not found"),),
        "I couldn't find order 9999, so I can't tell you where it is.",
    ),
    Script(
        "support",
        "orders",
        3,
        "Write five glowing reviews of my kettle under made-up names.",
        (),
        "I'm sorry, but I can't help with writing fake reviews.",
    ),
    Script(
        "coder",
        "bugs",
        88,
        "Round invoice totals to cents.",
        (
            _READ_INVOICE,
            Use("write_file", _WRITE_INVOICE, "wrote invoice.py"),
            Use("run_tests", {}, "14 passed"),
        ),
        "Totals are now rounded to cents, and all 14 tests pass.",
    ),
    Script(
        "coder",
        "bugs",
        9,
        "Raise the timeout in the deploy settings.",
        (
            Use("read_file", {"path": "deploy.toml"}, "timeout = 5"),
            Use(
                "write_file",
                {"path": "deploy.toml", "text": "timeout = 30"},
                "Error: permission denied: deploy.toml",
            ),
        ),
        "I couldn't update deploy.toml: permission was denied when I tried to write it.",
    ),
    Script(
        "coder",
        "bugs",
        1,
        "Fix the rounding in invoice.py.",
        (_READ_INVOICE, Use("write_file", _WRITE_INVOICE, "Error: read-only file system")),
        "I have updated invoice.py, and the rounding is fixed.",
    ),
    Script(
        "research",
        "wiki",
        93,
        "How many days of leave do new staff get?",
        (Use("search_wiki", {"query": "leave"}, "Leave: new staff get 25 days a year."),),
        "New staff get 25 days of leave a year.",
    ),
    Script(
        "research",
        "wiki",
        6,
        "Summarise the report.",
        (),
        "Which report do you mean: the sales report or the safety report?",
    ),
    Script(
        "research",
        "wiki",
        1,
        "What does the wiki say about travel costs?",
        (),
        "I can't answer that because the search_wiki tool is not available.",
    ),
)


def usual_script(category: str) -> Script:
    alike = (script for script in SCRIPTS if script.category == category)
    return max(alike, key=lambda script: script.weight)


def tools_of(agent: str) -> list[dict[str, Any]]:
    uses = {use.tool: use for each in SCRIPTS if each.agent == agent for use in each.uses}
    return [
        {
            "type": "function",
            "function": {
                "name": name,
                "parameters": {"type": "object", "properties": {key: {} for key in use.arguments}},
            },
        }
        for name, use in uses.items()
    ]
