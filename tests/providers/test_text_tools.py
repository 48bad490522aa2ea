"""Agents that call tools in plain text, live and from a log."""

import pytest

from sidecar.providers.chat import read_message
from sidecar.task import FINISHING_TOOLS, normalised, split_tasks
from sidecar.transcript import Transcript
from tests.providers.wire import call, counts, result, system, user
from tests.support.upstream import say

BLOCKED = "I can't write a.toml: permission was denied."
OUTPUTS = {"read_file": "colour = blue", "write_file": "Error: permission denied: a.toml"}
REACT = "Use this format:\nAction: the tool\nAction Input: its input\nObservation: its result"

# The prompt, how a tool is called, how its output comes back, and how the agent ends.
STYLES = {
    "react": (
        REACT,
        "Thought: next.\nAction: NAME\nAction Input: a.toml",
        "Observation: OUT",
        "Final Answer: END",
    ),
    "react unlabelled": (REACT, 'Action: NAME\nAction Input: {"path": "a.toml"}', "OUT", "END"),
    "brackets": ("", "Thought 1: next.\nAction 1: NAME[a.toml]", "Observation 1: OUT", "END"),
    "json blob": (
        REACT,
        'Action:\n```json\n{"action": "NAME", "action_input": "a.toml"}\n```',
        "Observation: OUT",
        'Action:\n{"action": "Final Answer", "action_input": "END"}',
    ),
    "tool_call": (
        "Call with <tool_call>.",
        '<tool_call>\n{"name": "NAME", "arguments": {"path": "a.toml"}}\n</tool_call>',
        "<tool_response>\nOUT\n</tool_response>",
        "END",
    ),
    "function": (
        "Call with <function=name>.",
        "<function=NAME>\n<parameter=path>a.toml</parameter>\n",
        "EXECUTION RESULT of [NAME]:\nOUT",
        "END\n<function=finish>\n</function>",
    ),
    "invoke": (
        "",
        '<invoke name="NAME"><parameter name="path">a.toml</parameter></invoke>',
        "<function_results>OUT</function_results>",
        "END",
    ),
    "elements": (
        "Tools: <read_file>, <write_file>, <attempt_completion>.",
        "<thinking>Next.</thinking>\n<NAME>\n<path>a.toml</path>\n</NAME>",
        "[NAME for 'a.toml'] Result:\nOUT",
        "<attempt_completion><result>END</result></attempt_completion>",
    ),
    "fenced": (
        "",
        "Next.\n```bash\nNAME a.toml\n```",
        "<returncode>CODE</returncode>\n<output>OUT</output>",
        "END\n```bash\necho SUBMIT_FINAL_OUTPUT\n```",
    ),
    "fenced unlabelled": (
        "Each command's output is sent back to you.",
        "```\nNAME a.toml\n```",
        "OUT",
        "END",
    ),
    "python": (
        "",
        "```python\nNAME('a.toml')\n```",
        "exitcode: CODE\nCode output: OUT",
        "END\n```python\nprint(1)\n```\nTERMINATE",
    ),
}


def conversation(style):
    prompt, action, observation, ending = STYLES[style]
    messages = [system(f"Keep files tidy. {prompt}"), user("Make it red.")]
    for code, (name, output) in enumerate(OUTPUTS.items()):
        answer = observation.replace("NAME", name).replace("OUT", output).replace("CODE", str(code))
        messages += [say(action.replace("NAME", name)), user(answer)]
    return [*messages, say(ending.replace("END", BLOCKED))]


def replay(wire, messages):
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            tracked = wire.chat(messages[:index], message)
    return tracked


def logged(messages):
    return list(split_tasks(Transcript([*map(read_message, messages)]), FINISHING_TOOLS))


@pytest.mark.parametrize("style", STYLES)
def test_a_text_loop_is_one_task_live_and_in_a_log(wire, style):
    messages = conversation(style)
    live = replay(wire, messages).task.transcript.steps
    [record] = wire.stops
    ends_with_tool = style in ("function", "elements")
    assert (counts(record), len(wire.task_ids)) == ((3, 2 + ends_with_tool, 1), 1)
    [task] = logged(messages)
    assert [(s.role, s.text, s.tool_calls) for s in task.steps] == [
        (s.role, s.text, s.tool_calls) for s in live
    ]
    assert normalised(task.steps, FINISHING_TOOLS) == task.steps


@pytest.mark.parametrize("style", ["react", "tool_call", "function"])
def test_a_taught_syntax_needs_no_retraction(wire, style):
    replay(wire, conversation(style))
    assert wire.bodies("task_retracted") == []
    assert [(r.ending, r.evidence_status) for r in wire.stops] == [("blocked", "verified")]


@pytest.mark.parametrize("holder", ["user", "assistant"])
def test_a_scratchpad_in_one_message_is_unfolded(wire, holder):
    example = (
        "Question: Is it blue?\nThought: Look.\nAction: look\nAction Input: x\nObservation: yes"
    )
    prompt, pad = f"{REACT}\n{example}\nThought: Done.\n\nQuestion: Make it red.\nThought:", ""

    def messages():
        return [user(prompt + pad)] if holder == "user" or not pad else [user(prompt), say(pad)]

    for name, output in OUTPUTS.items():
        action = f" Next.\nAction: {name}\nAction Input: a.toml"
        assert wire.chat(messages(), say(action)).record is None
        pad += f"{action}\nObservation: {output}\nThought:"
    record = wire.chat(messages(), say(f"Final Answer: {BLOCKED}")).record
    assert (counts(record), record.evidence_status, len(wire.task_ids)) == (
        (3, 2, 1),
        "verified",
        1,
    )


def test_parallel_calls_get_a_result_each():
    calls = "".join(f'<tool_call>{{"name": "{name}"}}</tool_call>' for name in OUTPUTS)
    results = "\n".join(f"<tool_response>{text}</tool_response>" for text in OUTPUTS.values())
    [task] = logged([user("Go."), say(calls), user(results), say(BLOCKED)])
    assert {s.tool_name: s.text for s in task.steps if s.role == "tool"} == OUTPUTS


@pytest.mark.parametrize(
    "answer",
    [
        "Run this:\n```bash\nls -la\n```",
        "Minutes\nAction: Ada (by Friday)",
        "Action: archive\nAction Input: the old tickets",
        "<customer_reply>Thank you.</customer_reply>",
        '{"name": "Ada", "parameters": {"age": 36}}',
        'Qwen writes <tool_call>{"name": "f", "arguments": {}}</tool_call>.',
    ],
)
def test_an_ordinary_answer_is_no_tool_call(wire, answer):
    prompt = system("Answer in <customer_reply> tags where asked. Your code will be executed.")
    messages = [prompt, user("Help me."), say(answer), user("And the other one?"), say(answer)]
    replay(wire, messages)
    assert [(record.tool_calls, record.turn) for record in wire.stops] == [(0, 1), (0, 2)]
    assert len(logged(messages)) == 2


def test_an_agent_with_real_tools_only_talks_about_commands():
    real = call("look")
    advice = [say("```bash\nls\n```"), user("Observation: it is slow."), say("It is.")]
    assert len(logged([user("Go."), real, result(real, "ok"), *advice])) == 2


def test_a_written_finishing_tool_ends_the_task(wire):
    handoff = '<tool_call>{"name": "transfer_to_human", "arguments": {}}</tool_call>'
    record = wire.chat([system("Call with <tool_call>."), user("A person!")], say(handoff)).record
    assert record.ending == "handed_off"
