"""What reviewers' verdicts say about the signals, the agents and each other."""

from rich.console import Group, RenderableType
from rich.text import Text

from governance.features.cases.events import VERDICTS
from governance.features.cases.feedback import Feedback
from governance.features.cases.schemas import words
from governance.interfaces.rendering.cases import rate_text
from governance.interfaces.rendering.layout import heading
from governance.interfaces.rendering.output import new_table, plain
from sidecar.text import counted, one_line


def feedback_view(found: Feedback) -> RenderableType:
    if not found.tasks:
        return plain("No verdict names a task that its reviewer opened yet.", "dim")
    precision = new_table("Signal", "Something was wrong (95% interval)")
    for signal, estimate in found.precision.items():
        precision.add_row(plain(one_line(words(signal), 40)), rate_text(estimate))
    precision.add_row(Text("misses: unflagged sample", "italic"), rate_text(found.misses))
    classes = new_table("Agent", "Class", "Share of its reviewed tasks")
    for agent, shares in found.classes.items():
        for number, name in enumerate(name for name in VERDICTS if shares[name].hits):
            label = plain("" if number else one_line(agent, 40))
            classes.add_row(label, words(name), rate_text(shares[name]))
    parts: list[RenderableType] = [
        plain(f"Precision, on the {counted(found.tasks, 'task')} that reviewers opened", "bold"),
        precision,
        heading("Reviewers' classes"),
        classes,
        heading("Agreement"),
    ]
    agreement = new_table("Reviewers", "Same class", "Cohen's kappa")
    for pair in found.agreement:
        kappa = None if pair.kappa is None else f"{pair.kappa:.2f}"
        agreement.add_row(plain(" and ".join(pair.reviewers)), rate_text(pair.agreed), plain(kappa))
    nobody = plain("No task has two reviewers' verdicts yet.", "dim")
    return Group(*parts, agreement if found.agreement else nobody)
