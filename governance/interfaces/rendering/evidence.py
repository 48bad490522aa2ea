"""One task's evidence: the agent's words beside its tools', and what the signals made of them."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from governance.features.cases.evidence import ABSENCES, TaskEvidence
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.schemas import words
from governance.interfaces.rendering.layout import beside, grid, heading
from governance.interfaces.rendering.output import plain, verdict
from sidecar.signals import ResultSummary
from sidecar.text import one_line
from sidecar.transcript import Role

_BARS = "▏▎▍▌▋▊▉█"


def task_view(task: TaskEvidence, width: int, place: str) -> Iterator[RenderableType]:
    facts = [plain(place, "dim")]
    if record := task.record:
        facts += [verdict(record.ending), plain(one_line(record.model or "no model", 40), "dim")]
    facts.append(plain(task.task_id[:SHORT_ID], "dim"))
    if task.stopped_at:
        facts.append(plain(f"{task.stopped_at:%m-%d %H:%M}", "dim"))
    yield Text(" · ", "dim").join(facts)
    if reason := _leading_reason(task):
        yield Text.assemble(("Flag:  ", "bold"), plain(one_line(reason, 2 * width - 20), "yellow"))
    if task.content != "kept":
        yield plain(f"\n{ABSENCES[task.content]}", "yellow")
    else:
        yield Text.assemble(
            ("Asked: ", "bold"), plain(one_line(task.request, max(2 * width - 20, 4 * width - 240)))
        )
        yield beside(
            width,
            ("The agent says", _reply(task, width)),
            ("The tools said", _results(task, width)),
        )
    if task.explanations:
        yield heading("What the signals found")
        yield grid(_reasons(task))
    if task.timeline:
        yield heading("Steps and context")
        yield _timeline(task, width)


def _leading_reason(task: TaskEvidence) -> str | None:
    """What the signals saw in this very task, rather than the rule's general wording."""
    rules = task.record.review_rules if task.record else []
    topics = ["evidence"] if any(rule.endswith("_blocker") for rule in rules) else []
    topics = [
        *(rule for rule in rules if not rule.endswith("_blocker")),
        *topics,
        "judge",
        "review",
    ]
    return next(
        (e.sentence for topic in topics for e in task.explanations if e.topic == topic), None
    )


def _reply(task: TaskEvidence, width: int) -> Text:
    reply, claim = one_line(task.reply, 1200), one_line(task.claim, 400).removesuffix("…")
    room, start = 4 * width, reply.find(claim)
    if claim and start < 0:
        return plain(one_line(task.claim, room), "bold")
    if start > width // 2 or start + len(claim) > room > start > 0:
        reply = "…" + reply[start:]
    text = plain(one_line(reply, room) or "(nothing)")
    if claim and len(claim) < len(reply):
        text.highlight_words([claim], "bold")
    return text


def _results(task: TaskEvidence, width: int) -> RenderableType:
    if not task.results:
        offered = f"\nOn offer: {one_line(', '.join(task.tools), 2 * width)}" if task.tools else ""
        return Text.assemble(("No tool was called.", "yellow"), (offered, "dim"))
    # The decisive one leads, and then the latest.
    ranked = sorted(task.results, key=lambda result: (result.decisive, result.step), reverse=True)
    lengths = (2 * width if result.decisive or result.is_error else width - 12 for result in ranked)
    return Group(*map(_result, ranked, lengths))


def _result(result: ResultSummary, length: int) -> Group:
    mark = "▶ " if result.decisive else ""
    call = plain(
        f"{mark}{result.step} {one_line(f'{result.tool}({result.arguments})', 120)}", "cyan"
    )
    call.no_wrap, call.overflow = not result.decisive, "ellipsis"
    style = "red" if result.is_error else "" if result.decisive else "dim"
    return Group(call, plain(one_line(result.text, length) or "(empty)", style))


def _reasons(task: TaskEvidence) -> Iterator[tuple[str, Text]]:
    ordered = sorted(task.explanations, key=lambda each: each.topic != "review")
    for each in ordered:
        text = plain(each.sentence, "yellow" if each.topic == "review" else "")
        if each.step is not None:
            text.append(f" (step {each.step})", "dim")
        if (
            each.quote
            and each.topic == "evidence"
            and each.step not in [r.step for r in task.results]
        ):
            text += plain(f"\n“{one_line(each.quote, 240)}”", "italic dim")
        yield one_line(words(each.topic), 20), text


def tokens(count: int) -> str:
    if count >= 1_000_000:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1000:.0f}k" if count >= 10_000 else f"{count:,}"


def _timeline(task: TaskEvidence, width: int) -> Text:
    top = max(step.context_tokens for step in task.timeline) or 1
    lines = []
    if earlier := task.steps - len(task.timeline):
        lines.append(plain(f"{earlier:,} earlier steps are in the transcript.", "dim"))
    for step in task.timeline:
        whole, part = divmod(round(47 * step.context_tokens / top), 8)
        bar = f"{'█' * whole + _BARS[part]:<6} "
        line = Text(f"{step.step:>3} {tokens(step.context_tokens):>5} ", "dim")
        line = Text.assemble(line, (bar, "blue"), (f"{role_name(step.role):<6}", "dim"))
        if step.marks:
            line += plain(one_line(f"◀ {words(', '.join(step.marks))}", 60) + " ", "bold yellow")
        style = "red" if step.is_error else "dim" if step.role is Role.TOOL else ""
        line += plain(one_line(step.text, 160), style)
        line.truncate(width, overflow="ellipsis")
        lines.append(line)
    return Text("\n").join(lines)


def role_name(role: Role) -> str:
    return "agent" if role is Role.ASSISTANT else role.value
