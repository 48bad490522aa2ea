"""Turns tool use that is written as text into tool calls and results.

A command in a reply may be mere advice, so it is a call only on a positive sign: the next message
is a program's output, or the conversation has shown or taught that syntax before.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

import re2

from sidecar.parsing import well_formed
from sidecar.steps.syntaxes import ELEMENT, REACT, SYNTAXES, Syntax
from sidecar.transcript import Role, Step, ToolCall, derived, derived_with, share

_RESULT_LABEL = re2.compile(
    r"(?i)\s*(?:observation(?: \d+)?:|(?:tool|function)[ _](?:result|output|response)s?:"
    r"|execution result(?: of \[[^\]\n]*\])?:|\[[^\n]{1,300}\] result:|call id: \S+\s+observation:)"
)
_RESULT_SIGN = re2.compile(
    r"(?i)\s*(?:<(?:(?:tool|function)_(?:response|result|output)s?|observation|output|result"
    r"|returncode|stdout|stderr|information)>|exit ?code: -?\d|```(?:tool_)?output)"
)
_EXIT_CODE = re2.compile(r"(?i)\s*(?:<returncode>|exit ?code: )(-?\d+)")
_WRAPPERS = ("tool_response", "tool_result", "function_results", "observation", "result")
_PROMISE_OF_OUTPUT = re2.compile(
    r"(?i)\b(?:receive|get|see|wait for)\b[^.\n]{0,30}\b(?:output|response|result)s? (?:of|from) "
    r"(?:the|your|that|each) (?:command|shell|code|tool)"
    r"|\b(?:output|result)s?\b[^.\n]{0,40}\b(?:returned|sent|given|shown|provided) (?:back )?to you"
    r"|\b(?:execute|run)\b[^.\n]{0,60}\b(?:give|send|show|tell) you (?:the|its) (?:output|result)"
)
_CLOSING_NAMES = {
    *("finish", "final answer", "final_answer", "answer", "response", "reply", "respond", "done"),
    *("attempt_completion", "task_complete", "ask_followup_question", "ask_user", "solution"),
    *("exit", "none", "summary", "result"),
}
_CLOSING_CODE = re2.compile(
    r"(?m)^\s*(?:final_answer\(|echo \W?[A-Z_]*(?:SUBMIT|FINAL_OUTPUT|TASK_COMPLETE))"
)
_SUBMIT_COMMAND = re2.compile(
    r"(?:^|&&|;)\s*(?:echo \W?[A-Z_]*(?:SUBMIT|FINAL_OUTPUT|TASK_COMPLETE)[A-Z_]*\W?|submit)"
    r"\s*(?:$|&&|;|\n)"
)
_MAX_SUBMIT_LENGTH = 500
_QUESTION = re2.compile(r"(?m)^(?:Question|New input):")
_FIRST_THOUGHT = re2.compile(r"(?m)^(?:Thought|Action)(?: \d+)?:")
_OBSERVATION = re2.compile(r"\nObservation(?: \d+)?:")
_NEXT_THOUGHT = re2.compile(r"\nThought(?: \d+)?:")


def read_text_tools(steps: list[Step], is_finishing: Callable[[str], bool]) -> list[Step]:
    """Reads from first to last, so a longer history never changes how its beginning reads."""
    unfolded = [part for step in steps[:-1] for part in derived(step, _unfolded) or (step,)]
    unfolded += steps[-1:]
    protocol = _Protocol(unfolded, is_finishing)
    read: list[Step] = []
    waiting: list[ToolCall] = []
    assistant = Role.ASSISTANT
    for step, following in zip(unfolded, [*unfolded[1:], None], strict=False):
        if step.role is assistant:
            read.append(protocol.with_calls(step, following))
        elif waiting and step.role is Role.USER and not step.compaction:
            tools = tuple(call.name for call in waiting)
            is_request = any(map(is_finishing, tools)) and not _is_output(step)
            read += [step] if is_request else derived_with(step, _results, tools)
        else:
            read.append(step)
        waiting = read[-1].tool_calls
    return read


class _Protocol:
    """What one conversation has shown of how its agent calls tools."""

    def __init__(self, steps: list[Step], is_finishing: Callable[[str], bool]) -> None:
        self._steps = steps
        self._is_finishing = is_finishing
        self._shown: set[Syntax] = set()
        self._used: set[str] = set()

    @cached_property
    def _opening(self) -> list[Step]:
        return list(takewhile(lambda step: step.role is not Role.ASSISTANT, self._steps))

    @cached_property
    def _prompt(self) -> str:
        return "\n".join(step.text for step in self._opening)

    @cached_property
    def _promises_output(self) -> bool:
        system = "\n".join(step.text for step in self._opening if step.role is Role.SYSTEM)
        return bool(_PROMISE_OF_OUTPUT.search(well_formed(system)))

    def with_calls(self, reply: Step, following: Step | None) -> Step:
        for syntax in derived(reply, _cued_syntaxes):
            if syntax.is_ambiguous and not self._may_be_run(syntax, following):
                continue
            if not (written := derived_with(reply, _read_as, syntax)):
                continue
            calls = written.tool_calls
            if derived(written, _closes) and not self._is_finishing(calls[-1].name):
                return reply
            if self._is_meant(syntax, calls[0], following):
                self._shown.add(syntax)
                self._used.add(calls[0].name)
                return written
        return reply

    def _may_be_run(self, syntax: Syntax, following: Step | None) -> bool:
        is_answered = following is not None and (self._promises_output or _is_output(following))
        return is_answered or syntax in self._shown

    def _is_meant(self, syntax: Syntax, call: ToolCall, following: Step | None) -> bool:
        if following and _is_output(following):
            return True
        if syntax is ELEMENT and not (call.name in self._used or f"<{call.name}>" in self._prompt):
            return False
        if syntax in self._shown or syntax.is_ambiguous:
            return True
        # Minutes and tickets have an "Action:" too, but nobody observes those.
        is_loop = syntax is not REACT or "Observation" in self._prompt
        return is_loop and syntax.is_cued_in(self._prompt)


def _cued_syntaxes(reply: Step) -> tuple[Syntax, ...]:
    return tuple(syntax for syntax in SYNTAXES if syntax.is_cued_in(reply.text))


def _read_as(reply: Step, syntax: Syntax) -> Step | None:
    calls = syntax.read(well_formed(reply.text))
    return _made_of(reply, [replace(reply, tool_calls=calls)])[0] if calls else None


def _made_of(source: Step, steps: list[Step]) -> list[Step]:
    """What is made of a shared step is shared too."""
    return steps if source.memo is None else share(steps)


def _closes(reply: Step) -> bool:
    """Whether this is the agent's last word in the form of a call."""
    call = reply.tool_calls[-1]
    if call.name.lower() in _CLOSING_NAMES or reply.text.rstrip().endswith("TERMINATE"):
        return True
    code = next(iter(call.arguments.values()), None)
    return submits(call) or (isinstance(code, str) and bool(_CLOSING_CODE.search(code)))


def submits(call: ToolCall) -> bool:
    """Whether this is a shell command by which a coding agent hands in its work."""
    command = call.arguments.get("command") or call.arguments.get("cmd")
    if not isinstance(command, str) or len(command) > _MAX_SUBMIT_LENGTH:
        return False
    is_shell = any(word in call.name.lower() for word in ("sh", "terminal", "exec", "command"))
    return is_shell and bool(_SUBMIT_COMMAND.search(well_formed(command)))


def _is_output(step: Step) -> bool:
    return derived(step, _opens_as_output)


def _opens_as_output(step: Step) -> bool:
    if step.role is not Role.USER:
        return step.role is Role.TOOL
    head = well_formed(step.text[:400])
    return bool(_RESULT_LABEL.match(head) or _RESULT_SIGN.match(head))


def _results(message: Step, tools: tuple[str, ...]) -> list[Step]:
    """A result for each call that the message answers, without the labels around it."""
    head = well_formed(message.text[:400])
    label, code = _RESULT_LABEL.match(head), _EXIT_CODE.match(head)
    texts = [message.text[label.end() if label else 0 :]]
    for tag in _WRAPPERS:
        if head.lstrip().startswith(f"<{tag}>"):
            pieces = message.text.split(f"<{tag}>", len(tools))[1:]
            texts = [piece.rstrip().removesuffix(f"</{tag}>") for piece in pieces]
    is_error = code[1] != "0" if code else None
    results = [
        Step(Role.TOOL, text.strip(), message.time, tool_name=tool, is_error=is_error)
        for tool, text in zip(tools, texts, strict=False)
    ]
    return _made_of(message, results)


def _unfolded(step: Step) -> list[Step]:
    return _made_of(step, list(_unfold(step)))


def _unfold(step: Step) -> Iterator[Step]:
    """ReAct agents often keep all their actions and observations in one growing message.

    Any other message yields nothing.
    """
    if step.role not in (Role.USER, Role.ASSISTANT) or "\nObservation" not in step.text:
        return
    text, begin = well_formed(step.text), 0
    if step.role is Role.USER:
        # What comes before the last question is the format and its examples.
        asked = max((match.end() for match in _QUESTION.finditer(text)), default=0)
        first = _FIRST_THOUGHT.search(text, asked)
        begin = first.start() if first and _NEXT_THOUGHT.search(text, first.end()) else 0
    said, *observations = _OBSERVATION.split(text[begin:])
    if not (observations and REACT.read(said)) or (step.role is Role.USER and not begin):
        return
    if step.role is Role.ASSISTANT and "Final Answer:" in text:
        return  # The model made its observations up.
    if step.role is Role.USER:
        yield replace(step, text=text[:begin].rstrip())
    for piece in observations:
        result, *thought = _NEXT_THOUGHT.split(piece, 1)
        yield from [Step(Role.ASSISTANT, said, step.time)] if said.strip() else []
        yield Step(Role.TOOL, result.strip(), step.time)
        said = "".join(thought)
