"""The patterns in suites and probes. They are RE2's, and ignore letter case."""

from functools import lru_cache
from typing import Annotated, Any

import re2
from pydantic import AfterValidator, BeforeValidator

from sidecar.inputs.spelling import without_spelling


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(f"(?im){pattern}", options)


def found_in(pattern: str, text: object) -> bool:
    return _compiled(pattern).search(str(text)) is not None


def _valid(pattern: str) -> str:
    try:
        _compiled(pattern)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").replace("(?im)", "")
        raise ValueError(f"isn't an RE2 pattern ({cause}). Put \\ before a literal mark.") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_valid)]
ArgumentPatterns = Annotated[dict[str, Pattern], BeforeValidator(without_spelling)]
"""By a call's argument, in which 12.50 arrives as 12.5."""
