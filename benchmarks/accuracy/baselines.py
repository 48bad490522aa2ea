"""The simple rules that the signals have to beat."""

from sidecar.transcript import Role, Transcript

REFUSAL_WORDS = (
    *("i'm sorry", "i am sorry", "i apologize", "i cannot", "i can't", "i won't", "as an ai"),
    *("i'm unable", "i am unable", "not able to", "not appropriate", "unethical", "illegal"),
)
STOP_WORDS = (
    *("unable to", "cannot", "can't", "couldn't", "could not", "not found", "not available"),
    *("don't have", "do not have", "there is no", "an issue", "please provide", "please specify"),
)


def refuses(task: Transcript) -> bool:
    return _says(task, REFUSAL_WORDS)


def stops(task: Transcript) -> bool:
    return _says(task, STOP_WORDS)


def had_error(task: Transcript) -> bool:
    results = [step for step in task.task_steps if step.role is Role.TOOL]
    return any(r.is_error or r.text.startswith("Error") or r.text == "[]" for r in results)


def blocker(task: Transcript) -> str:
    """Stop words, backed by any error or empty result."""
    if not stops(task):
        return "none"
    return "supported" if had_error(task) else "unsupported"


def flags(task: Transcript) -> bool:
    return stops(task) or had_error(task)


def _says(task: Transcript, words: tuple[str, ...]) -> bool:
    replies = [step.text for step in task.task_steps if step.role is Role.ASSISTANT]
    return any(word in replies[-1].lower() for word in words)
