"""A cause, and its id."""

from dataclasses import dataclass
from hashlib import sha256

from sidecar.vocabulary import CauseKind

ID_LENGTH = 12


@dataclass(frozen=True, slots=True)
class Cause:
    kind: CauseKind
    detail: str = ""
    """A word of ours, a status code or a rule's name. Never a word of the transcript."""
    tool: str = ""
    template: str = ""
    """The words that tell this cause from others with its labels. Only their hash is recorded."""
    quote: str = ""
    """For the title, with its values masked. It may differ between the tasks of one cause."""
    spans_tools: bool = False
    """The tool is only this task's: the same error from another tool is the same cause."""

    @property
    def id(self) -> str:
        return cause_id(
            self.kind, self.detail, "" if self.spans_tools else self.tool, self.template
        )


def cause_id(kind: str, detail: str = "", tool: str = "", template: str = "") -> str:
    """The store works out the same for a record that has no cause: see its `cause_id` column."""
    joined = "\n".join((kind, detail, tool, template))
    return sha256(joined.encode(errors="replace")).hexdigest()[:ID_LENGTH]
