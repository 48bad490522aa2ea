"""One task's evidence: the agent's words beside its tools', and what the signals made of them."""

import re
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from governance.features.cases.duplicates import TaskGroups
from governance.features.cases.evidence import ABSENCES, TaskEvidence, TimelineStep
from governance.features.cases.queries import SHORT_ID
from governance.features.cases.schemas import words
from governance.features.tasks.search import Match
from governance.interfaces.rendering.layout import beside, heading, panel_width
from governance.interfaces.rendering.output import plain, verdict
from sidecar.signals import Explanation, ResultSummary
from sidecar.signals.explanation import RETURNED
from sidecar.text import counted, one_line
from sidecar.transcript import Role
from sidecar.vocabulary import Ending, StopReason

_BARS = "▏▎▍▌▋▊▉█"
_LEAST_WIDE = 80
_COMMENTS = 3
# These only restate the evidence's sentence, or a line of the heading.
_RESTATED = ("unsupported_blocker", "ending", "progress", "uncertain")


def task_view(
    task: TaskEvidence, width: int, place: str = "", groups: TaskGroups | None = None
) -> Iterator[RenderableType]:
    """Each thing is said once, and what decides comes first."""
    yield _facts(task, place)
    if match := task.match:
        yield _match(match, width)
    reasons = reasons_of(task)
    if reasons:
        yield _flag(task, reasons[0], width)
    if task.content != "kept":
        yield plain(f"\n{ABSENCES[task.content]}", "yellow")
    else:
        yield from _request(task, width)
        # Where no one result decides, it matters what was never called.
        if len(task.called) > 1 and not any(each.decisive for each in task.results):
            names = (name + f" ×{count}" * (count > 1) for name, count in task.called.items())
            yield _labelled("Calls", plain(one_line(", ".join(names), 2 * width - 30), "cyan"))
        yield beside(
            width,
            ("The agent says", _reply(task, width)),
            ("The tools said", _results(task, width)),
        )
        yield from _unused_tools(task, width)
    if reasons[1:]:
        yield heading("Also found")
        yield from (_reason(task, each, width) for each in reasons[1:])
    if groups and groups.rows:
        yield from _groups(groups, task.task_id)
    if steps := _other_steps(task):
        yield heading("Other steps, and the tokens before each")
        yield _timeline(task, steps, width)


def comment_lines(comments: list[str], width: int) -> Iterator[Text]:
    for comment in comments[-_COMMENTS:]:
        said = plain(one_line(comment, 4 * width), "magenta")
        yield Text.assemble(("The user says: ", "bold"), said)


def _facts(task: TaskEvidence, place: str) -> Text:
    facts = [plain(place, "dim")]
    if record := task.record:
        failed = f", {record.tool_errors:,} failed" if record.tool_errors else ""
        facts += [
            verdict(record.ending),
            plain(counted(record.tool_calls, "call") + failed if record.tool_calls else "", "dim"),
            plain(one_line(record.model or "", 40), "dim"),
        ]
    facts.append(plain(task.task_id[:SHORT_ID], "dim"))
    facts.append(plain(f"{task.stopped_at:%m-%d %H:%M}" if task.stopped_at else "", "dim"))
    return Text(" · ", "dim", no_wrap=True, overflow="ellipsis").join(filter(None, facts))


def _labelled(label: str, *parts: Text) -> Text:
    return Text.assemble((f"{label + ':':<6} ", "bold"), *parts)


def _match(match: Match, width: int) -> Text:
    before, found, after = (
        plain(re.sub(r"\s+", " ", part)) for part in (match.before, match.text, match.after)
    )
    found.stylize("reverse")
    text = _labelled("Match", Text(f"step {match.step}: ", "dim"), before, found, after)
    text.truncate(2 * width - 16, overflow="ellipsis")
    return text


def reasons_of(task: TaskEvidence) -> list[Explanation]:
    """What the signals saw in this very task, the reason for its review first."""
    rules = task.record.review_rules if task.record else []
    leading = [rule for rule in rules if not rule.endswith("_blocker")]
    leading += ["evidence"] * (len(leading) < len(rules))
    topics = {each.topic for each in task.explanations}
    reasons: dict[str, Explanation] = {}
    for each in task.explanations:
        # A rule's general wording is needed only where nothing more exact was found.
        is_general = each.topic == "review" and not topics.isdisjoint(leading)
        is_quoted_below = each.topic == "evidence" and each.sentence.startswith(RETURNED)
        if not (each.topic in _RESTATED or is_general or is_quoted_below):
            reasons.setdefault(each.sentence, each)
    order = {topic: place for place, topic in enumerate([*leading, "judge", "review"])}
    is_completed = task.record and task.record.ending is Ending.COMPLETED
    ending = [each for each in task.explanations if each.topic == "ending" and not is_completed]
    return sorted(reasons.values(), key=lambda each: order.get(each.topic, len(order))) or ending


def _flag(task: TaskEvidence, reason: Explanation, width: int) -> Text:
    is_flag = reason.topic == "judge" or bool(task.record and task.record.review_triggered)
    text = _reason(task, reason, width, "yellow" if is_flag else "")
    return _labelled("Flag" if is_flag else "Why", text)


def _reason(task: TaskEvidence, reason: Explanation, width: int, style: str = "") -> Text:
    """With its quotation, unless that is on screen anyway."""
    sentence = reason.sentence
    if reason.topic == "review":  # Without the rule's name, which says the same.
        sentence = sentence.partition(": ")[2].capitalize()
    text = plain(one_line(sentence, 3 * width), style)
    if style and task.record and task.record.uncertain:
        text.append(" (unsure)", "dim")
    quote = one_line(reason.quote or "", 400)
    for result in task.results:
        quote = quote.partition(f"{result.tool}(")[0].strip()
    is_result = any(reason.step == each.step for each in task.results)
    is_shown = is_result or quote.rstrip("… ")[:80] in one_line(task.reply, 1200)
    if not is_shown:
        where = "" if reason.step is None else f" (step {reason.step})"
        text.append_text(plain(f"\n“{one_line(quote, 2 * width - 20)}”{where}", "italic"))
    return text


def _request(task: TaskEvidence, width: int) -> Iterator[Text]:
    request = one_line(task.request, (4 if width >= _LEAST_WIDE else 2) * width - 20)
    if task.before and len(request) < width:  # A short answer means little without its question.
        before = one_line(task.before, 1200)
        cut = before if len(before) < width - 7 else "…" + before[9 - width :]
        yield _labelled("After", plain(cut, "dim"))
    yield _labelled("Asked", plain(request))


def _unused_tools(task: TaskEvidence, width: int) -> Iterator[Text]:
    """For an agent that says that it has no tool for the job."""
    unused = [name for name in task.tools or task.usual_tools if name not in task.called]
    lacks_tool = task.record and task.record.stop_reason is StopReason.UNAVAILABLE_TOOL
    if unused and task.results and lacks_tool:
        label = "Not called" if task.tools else "Its other tasks also call"
        yield _labelled(label, plain(one_line(", ".join(unused), 3 * width), "dim"))


def _reply(task: TaskEvidence, width: int) -> Text:
    reply, claim = one_line(task.reply, 1200), one_line(task.claim, 400).rstrip("… ")
    room, start = (6 if width >= _LEAST_WIDE else 3) * width, reply.find(claim)
    if claim and start < 0:
        return plain(one_line(task.claim, room), "bold")
    if start > width and start + len(claim) > room * 2 // 3:
        reply = "…" + reply[reply.find(" ", start - width // 2) + 1 :]
    text = plain(one_line(reply, room) or "(nothing)")
    if claim and len(claim) < len(reply):
        text.highlight_words([claim], "bold")
    return text


def _results(task: TaskEvidence, width: int) -> RenderableType:
    if not task.results:
        tools = one_line(", ".join(task.tools or task.usual_tools), 3 * width)
        known = "On offer" if task.tools else "Its other tasks call"
        nothing = "No result bears on it." if task.called else "No tool was called."
        return Text.assemble((nothing, "yellow"), (f"\n{known}: {tools}" * bool(tools), "dim"))
    ranked = sorted(
        task.results, key=lambda each: (each.decisive, each.is_named, each.is_error, each.step)
    )[::-1]
    # In lines: the call, and its result. A narrow screen is also low.
    lines = (3, 6) if width >= _LEAST_WIDE else (2, 4) if len(ranked) == 1 else (1, 3)
    column = panel_width(width)
    return Group(
        _result(ranked[0], column, *lines, ""),
        *(_result(each, column, 1, 3 if each.is_error else 2, "dim") for each in ranked[1:]),
    )


def _result(result: ResultSummary, width: int, call_lines: int, lines: int, style: str) -> Text:
    call = Text.assemble(
        ("▶ " if result.decisive else "", "bold yellow"),
        (f"{result.step} ", "dim"),
        (f"×{len(result.repeats) + 1} " if result.repeats else "", "bold yellow"),
        plain(one_line(f"{result.tool}({result.arguments})", 400), "cyan"),
    )
    call.truncate(width * (1 if result.change else call_lines), overflow="ellipsis")
    # A call has few spaces to wrap at, so it is cut at the edge.
    parts = list(call.divide(range(width, len(call), width)))
    for line in filter(None, result.change.split("\n")):
        parts.append(
            plain(one_line(line, lines * width - 10), "green" if line[0] == "+" else "red")
        )
    style = "red" if result.is_error else style
    # That a call was repeated says more than what it returned.
    lines = 2 if result.change or (result.repeats and not result.is_error) else lines
    parts.append(plain(one_line(result.text, lines * (width - 6)) or "(empty)", style))
    return Text("\n").join(parts)


def _groups(groups: TaskGroups, shown_id: str) -> Iterator[Text]:
    total = groups.others + sum(row.tasks for row in groups.rows)
    yield heading(f"The case's {total:,} tasks, with duplicates folded")
    for row in groups.rows:
        said = plain(row.reply or f"(nothing, after {row.tool or 'no call'})")
        yield Text.assemble(
            (f"{row.tasks:>4,} ", "bold"),
            ("covered " * row.is_covered, "green"),
            ("as above", "italic dim") if shown_id in row.task_ids else said,
            no_wrap=True,
            overflow="ellipsis",
        )
    if groups.others:
        yield Text(f"{groups.others:>4,} more", "dim")


def _other_steps(task: TaskEvidence) -> list[TimelineStep]:
    """Without the request, the last words, and the calls and results that are quoted above."""
    quoted = {step for each in task.results for step in (each.step, *each.repeats)}
    others: list[TimelineStep] = []
    answers: list[TimelineStep] = []
    for step in reversed(task.timeline):
        if step.role is Role.TOOL:
            answers.append(step)
            is_quoted = step.step in quoted
        else:
            is_quoted = bool(answers) and all(each.step in quoted for each in answers)
            said = task.request if step.role is Role.USER else task.reply
            is_quoted |= bool(step.text) and " ".join(said.split()).startswith(step.text)
            answers = []
        if not is_quoted:
            others.append(step)
    return others[::-1]


def tokens(count: int) -> str:
    if count >= 1_000_000:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1000:.0f}k" if count >= 10_000 else f"{count:,}"


def _timeline(task: TaskEvidence, steps: list[TimelineStep], width: int) -> Text:
    top = max(step.context_tokens for step in task.timeline) or 1
    lines = []
    if earlier := task.steps - len(task.timeline):
        lines.append(plain(f"{earlier:,} earlier steps are in the transcript.", "dim"))
    for step in steps:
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
