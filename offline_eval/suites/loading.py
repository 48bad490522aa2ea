"""Reads a suite into tasks, and checks each task's own solution against its rubric."""

from pathlib import Path

from offline_eval.digests import digest_of
from offline_eval.spec import Label, Spec
from offline_eval.suites.schemas import Suite, SuiteTask
from offline_eval.suites.workspace import FILE_TOOLS, Workspace, WorkspaceSetup
from offline_eval.task import EvalTask
from offline_eval.user_code import find_function
from sidecar.inputs.documents import Document, read_named
from sidecar.inputs.words import suggest
from sidecar.transcript import Role, Step, ToolCall


def load_suite(spec: Spec) -> list[EvalTask]:
    shipped = Path(__file__).parent
    document = read_named(spec.tasks.suite or "", shipped, spec.document, "tasks", "suite")
    suite = document.read_as(Suite)
    document.check_distinct([task.id for task in suite.tasks], "tasks")
    return [_task(suite, task, document, index) for index, task in enumerate(suite.tasks)]


def _task(suite: Suite, task: SuiteTask, document: Document, index: int) -> EvalTask:
    tools = (FILE_TOOLS if task.files else {}) | suite.tools | task.tools
    functions = {}
    for number, item in enumerate(task.rubric):
        place = ("tasks", index, "rubric", number)
        if (name := item.called or item.not_called) and name not in tools:
            raise document.fault(f"the task has no tool {name}. {suggest(name, tools)}", *place)
        for key in item.arguments.keys() - set(tools[name].parameters if name else ()):
            raise document.fault(f"{name} has no parameter {key}. List it there.", *place)
        if item.function:
            functions[item.function] = find_function(item.function, document, *place)
    setup = WorkspaceSetup(
        tools, task.files, [item for item in task.rubric if not item.judge], functions
    )
    system = suite.system if task.system is None else task.system
    steps = [*([Step(Role.SYSTEM, system)] if system else []), Step(Role.USER, task.request)]
    return EvalTask(
        id=task.id,
        unit=task.template or task.id,
        revision=digest_of(task, system, suite.tools, suite.wordings),
        steps=steps,
        request_step=len(steps) - 1,
        tools=setup.specs(),
        expected="refuse" if task.expected == "refuse" else "help",
        strata={key: getattr(task, key).lower() for key in ("blocker", "category", "difficulty")},
        questions=[item.judge for item in task.rubric if item.judge],
        recording=_solved(task, setup, document, index),
        # Everything that a tool could say, so that the labels are checked against it too.
        siblings=[
            Step(Role.TOOL, text)
            for text in (
                *task.files,
                *task.files.values(),
                *(each.result or each.error or "" for t in tools.values() for each in t.answers),
            )
        ],
        wordings={
            name: _joined(suite.wordings.get(name, Label()), task.wordings.get(name, Label()))
            for name in suite.wordings | task.wordings
        },
        setup=setup,
    )


def _joined(shared: Label, own: Label) -> Label:
    return Label(line=own.line or shared.line, terms=shared.terms | own.terms)


def _solved(task: SuiteTask, setup: WorkspaceSetup, document: Document, index: int) -> list[Step]:
    if task.solution is None:
        return []
    workspace, steps = Workspace(setup), []
    for ((name, arguments),) in (call.items() for call in task.solution.calls):
        call = ToolCall(name, arguments)
        steps += [Step(Role.ASSISTANT, tool_calls=[call]), workspace.answer(call)]
    for number, item in enumerate(task.rubric):
        place = ("tasks", index, "rubric", number)
        try:
            is_met = item.judge or workspace.meets(item, task.solution.reply)
        except Exception as error:
            raise document.fault(f"it raised {type(error).__name__}: {error}", *place) from None
        if not is_met:
            raise document.fault(
                "the task's own solution fails this item. Fix the item or the solution.", *place
            )
    return [*steps, Step(Role.ASSISTANT, task.solution.reply)]
