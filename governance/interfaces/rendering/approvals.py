"""How commands and the console show an approval."""

import json

from governance.features.approvals.operations import ApprovalRow


def call_or_scope(row: ApprovalRow, indent: int | None = None) -> str:
    if row.kind == "held_call":
        shown = "" if row.arguments is None else json.dumps(row.arguments, indent=indent)
        return f"{row.tool} {shown}".strip()
    bounds = [f"a given {name}" for name in row.fixed_arguments]
    bounds += [f"{name} up to {most:g}" for name, most in row.limits.items()]
    tool = "any tool" if row.tool == "*" else row.tool
    return ", ".join([tool, *bounds, f"uses left: {row.uses_left:,}"])
