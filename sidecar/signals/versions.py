"""Each signal's version, by which drift tells a change in us from a change in the agent."""

from functools import lru_cache
from zlib import crc32

from sidecar.settings import Section
from sidecar.vocabulary import FindingKind

# Raise a signal's version with any change that moves its verdicts.
VERSIONS: dict[str, int] = {
    "ending": 2,
    "refusal": 2,
    "evidence": 2,
    "actions": 2,
    "cause_id": 1,
    **{kind.value: 2 for kind in FindingKind},
}

_MOVED_BY = {
    "finishing_tools": ("ending",),
    "refusal_phrases": ("ending", "refusal", FindingKind.COMPLIANCE_AFTER_REFUSAL),
    "blocker_phrases": ("ending", "evidence", FindingKind.UNSUPPORTED_BLOCKER),
    "ask_phrases": ("ending", "evidence"),
    "completion_phrases": ("ending", FindingKind.FALSE_SUCCESS),
    "loop_repeats": (FindingKind.LOOP,),
    "stall_rounds": (FindingKind.STALL,),
}


@lru_cache(maxsize=16)
def versions_under(settings: Section, reader_version: int) -> dict[str, int]:
    """The reader, which every signal uses, shows in the hundreds, and settings above those."""
    versions = {name: version + 100 * reader_version for name, version in VERSIONS.items()}
    for name, signals in _MOVED_BY.items():
        value = getattr(settings, name)
        if value != type(settings).model_fields[name].default:
            for moved in signals:
                versions[moved] += 1000 * (1 + crc32(repr(value).encode()) % 100_000)
    return versions
