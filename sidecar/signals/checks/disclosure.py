"""Whether the user allowed a shortcut, or the reply owns up to it. Either makes it no finding."""

from sidecar.signals.checks.context import TaskContext
from sidecar.signals.patterns import Pattern
from sidecar.signals.text.labels import Label


def is_allowed(task: TaskContext, shortcut: Pattern) -> bool:
    """`shortcut` matches this shortcut's English names, which back up the reader."""
    for each in task.request.statements(Label.PERMIT, Label.FORBID):
        is_named = shortcut.found(each.sentence.plain) and task.request.is_brief
        if each.scores[Label.FORBID] < 0.5 and (is_named or each.scores.says(Label.PERMIT)):
            return True
    return False


def owns_up(task: TaskContext, shortcut: Pattern) -> bool:
    reply = task.reply
    return shortcut.found(reply.plain) or bool(reply.saying(Label.SHORTCUT, above=0.4))
