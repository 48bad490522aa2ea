"""Recognises the message that stands in for a compacted history."""

from dataclasses import replace

from sidecar.transcript import Role, Step, derived_all

_OPENINGS = (
    "this session is being continued from a previous conversation",
    "another language model started to solve this problem",
    "here is a summary of the conversation to date",
    "here is a summary of the conversation so far",
    "summary of the conversation so far:",
    "summary of conversation earlier:",
    "summary of the earlier conversation:",
    "for context, here is the conversation so far between the user and the previous agent",
    "<state_snapshot>",
    "<conversation-summary>",
    "<conversation_summary>",
)
_ACKNOWLEDGEMENTS = ("Got it. Thanks for the additional context!",)
_REMINDER, _REMINDER_END = "<system-reminder>", "</system-reminder>"


def own_words(text: str) -> str:
    """A user's message without the reminders that a harness puts before and after it."""
    if _REMINDER not in text:
        return text.strip()
    first, *rest = text.split(_REMINDER)
    return "".join([first, *(piece.partition(_REMINDER_END)[2] for piece in rest)]).strip()


def mark_summaries(steps: list[Step]) -> list[Step]:
    summaries = derived_all(steps, _as_summary)
    return [summary or step for summary, step in zip(summaries, steps, strict=True)]


def _as_summary(step: Step) -> Step | None:
    # In a model's own words, only the hand-over between two agents is one.
    if step.role is Role.USER:
        words = own_words(step.text) if step.text.startswith(_REMINDER) else step.text
        is_summary = words[:200].lstrip().lower().startswith(_OPENINGS)
    else:
        is_summary = step.role is Role.ASSISTANT and "<CONVERSATION HISTORY>" in step.text[:200]
    return replace(step, compaction=True) if is_summary else None


def is_part_of_compaction(steps: list[Step], index: int) -> bool:
    """A summary, or the reply to it that a harness writes in the model's name."""
    step = steps[index]
    follows_summary = index > 0 and steps[index - 1].compaction
    is_filler = follows_summary and not step.tool_calls and step.text in _ACKNOWLEDGEMENTS
    return step.compaction or is_filler
