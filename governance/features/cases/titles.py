"""What a case is called."""

from collections.abc import Sequence

from governance.core.operation import Access, Caller
from governance.core.store import Store
from governance.features.cases.events import CaseSnapshot
from governance.features.causes.titles import kept_titles
from sidecar.causes import label_title


def quoted_titles(store: Store, caller: Caller, cases: Sequence[CaseSnapshot]) -> dict[str, str]:
    """By cause. They quote an agent or its tools, so a viewer gets none."""
    if not caller.access.allows(Access.REVIEWER):
        return {}
    return kept_titles(store, {case.cause.id for case in cases if case.cause})


def title_of(case: CaseSnapshot, quoted: dict[str, str] | None = None) -> str:
    """With nothing quoted it is made of labels, which may go into the audit's export."""
    title = _of_source(case)
    if cause := case.cause:
        title = (quoted or {}).get(cause.id) or label_title(cause.kind, cause.detail, cause.tool)
        title = f"complaint: {title}" if case.source == "complaint" else title
    return f"{title} (split off)" if case.split_from else title


def _of_source(case: CaseSnapshot) -> str:
    rule, detail = case.rule.replace("_", " "), (case.detail or "").replace("_", " ")
    match case.source:
        case "incident" if case.rule == "cause":
            return f"alert: {case.detail}"
        case "incident":
            return f"alert: {rule} rate {detail}" if detail else f"alert: {rule}"
        case "experiment":
            title = f"experiment: {rule} differs"
            if case.rule == "left_for_review":
                title = "simulation: trials left for review"
            return f"{title} ({case.detail})" if case.detail else title
        case "complaint":
            return f"complaint: {detail}"
        case "audit":
            return f"audit: {rule}"
    return f"{rule}: {detail}" if detail else rule
