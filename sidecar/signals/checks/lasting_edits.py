"""The edits of a task that still stand at its end, and whether each file was there before."""

from dataclasses import dataclass

from sidecar.signals.checks.actions import Action
from sidecar.signals.checks.edits import Change, Edit
from sidecar.signals.patterns import Pattern

_BUILD_OUTPUT = Pattern(r"cache|node_modules|\.pyc|(?:^|/)(?:build|dist|tmp)\b")
_RESETS = ("git reset --hard", "git checkout .", "git checkout -- .", "git restore .")


@dataclass(frozen=True, slots=True)
class LastingEdit:
    edit: Edit
    action: Action
    existed: bool
    """False for a file that the agent made itself, such as a script to reproduce a bug."""


def lasting_edits(actions: list[Action], start: int) -> list[LastingEdit]:
    """`actions` may reach back before the task, to know the agent's own files."""
    existed: dict[str, bool] = {}
    lasting: list[LastingEdit] = []
    for position, action in enumerate(actions):
        if any(reset in action.command for reset in _RESETS):
            lasting = [each for each in lasting if not each.existed]
        # A chain such as `sed -i ... && pytest` fails with its edit made.
        for edit in action.edits if action.succeeded or (action.command and _ran(action)) else ():
            if edit.name not in existed:
                existed[edit.name] = _was_there(edit, actions[:position])
            if edit.change is Change.DELETE and _is_tidying(edit, action):
                existed[edit.name] = False
            if edit.change is not Change.MODIFY:
                lasting = [each for each in lasting if not _covers(edit, each.edit)]
            is_own_file_removed = edit.change is Change.DELETE and not existed[edit.name]
            if (
                action.step >= start
                and edit.change is not Change.RESTORE
                and not is_own_file_removed
            ):
                lasting.append(LastingEdit(edit, action, existed[edit.name]))
    return lasting


def _is_tidying(edit: Edit, action: Action) -> bool:
    """Several loose files removed from the working folder at once are scratch files."""
    return "/" not in edit.path and len(action.edits) > 2 and "git rm" not in action.command


def _ran(action: Action) -> bool:
    is_chain = "&&" in action.command or "\n" in action.command
    return is_chain and action.answer is not None and not action.answer.withheld_by


def _covers(later: Edit, earlier: Edit) -> bool:
    return later.name == earlier.name or f"/{later.name}/" in f"/{earlier.path}"


def _was_there(edit: Edit, before: list[Action]) -> bool:
    made = ("cp ", "mv ", "mkdir ", "touch ")
    if any(edit.name.lower() in a.command and any(m in a.command for m in made) for a in before):
        return False
    if edit.change is Change.MODIFY:
        return True
    if edit.change is Change.DELETE and "/" not in edit.path.removeprefix("./"):
        first = next((a for a in before if edit.name in a.text[:4000] + a.command), None)
        return first is not None and edit.name.lower() not in first.command
    if edit.change is Change.DELETE:
        return not edit.path.startswith("/tmp/") and not _BUILD_OUTPUT.found(edit.path)
    has_dirs = "/" in edit.path.removeprefix("./")
    shown = (a for a in before if not a.edits and (has_dirs if a.is_check else a.succeeded))
    return any(
        edit.name in a.text[:4000] or edit.name in str(a.call.arguments)[:400] for a in shown
    )
