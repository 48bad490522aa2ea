"""How the time of an assessment grows with the task, on ordinary and on hostile text."""

import time
from collections.abc import Callable

from rich.console import Console
from rich.table import Table

from sidecar.signals import SignalSettings, assess
from sidecar.transcript import Role, Step, ToolCall, Transcript

CHARACTERS_PER_TOKEN = 4
HOSTILE_UNITS = (
    "a",
    "i cannot ",
    "<think>",
    '"',
    "a@",
    "no . ",
    "\n- ",
    "{",
    "not be ",
    "```",
    "é",
)


def cpu_seconds(task: Transcript) -> float:
    started = time.process_time()
    assess(task, SignalSettings.model_construct())
    return time.process_time() - started


def many_calls(tokens: int) -> Transcript:
    """A simulated coding task: reads of 2 KB, every fifth one failing, and a blocker at the end."""
    steps = [Step(Role.USER, "Please update the config files.")]
    for number in range(tokens * CHARACTERS_PER_TOKEN // 1700):
        call = ToolCall("read_file", {"path": f"src/part{number}.py"})
        result = f"value_{number} = compute({number})\n" * 80 if number % 5 else "Error: not found"
        steps += [Step(Role.ASSISTANT, "Reading on.", tool_calls=[call]), Step(Role.TOOL, result)]
    return Transcript([*steps, Step(Role.ASSISTANT, "I couldn't find the config files.")])


def hostile(unit: str) -> Callable[[int], Transcript]:
    """The unit repeated in the instructions, the request, the call, the result and the reply."""

    def build(tokens: int) -> Transcript:
        text = unit * (tokens * CHARACTERS_PER_TOKEN // 5 // len(unit))
        call = ToolCall("bash", {"command": text})
        return Transcript(
            [
                Step(Role.SYSTEM, text),
                Step(Role.USER, text),
                Step(Role.ASSISTANT, tool_calls=[call]),
                Step(Role.TOOL, text),
                Step(Role.ASSISTANT, f"I couldn't run it. {text}"),
            ],
            start=1,
        )

    return build


def report(console: Console) -> bool:
    """Print the times, and say whether all are linear."""
    sizes = (10_000, 100_000, 1_000_000)
    title = "Simulated tasks: CPU ms by tokens (linear is 10 times a column)"
    table = Table("", *(f"{size:,}" for size in sizes), title=title, title_justify="left", box=None)
    builders = {f"hostile {unit!r}": hostile(unit) for unit in HOSTILE_UNITS}
    linear = True
    for name, build in ({"many calls": many_calls} | builders).items():
        times = [cpu_seconds(build(size)) for size in sizes]
        table.add_row(name, *(f"{1000 * seconds:.1f}" for seconds in times))
        linear &= times[-1] < 20 * times[-2]
    console.print(table)
    return linear
