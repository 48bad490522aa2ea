"""Each signal's version, by which drift tells a change in us from a change in the agent."""

from functools import lru_cache
from zlib import crc32

from sidecar.settings import Section
from sidecar.vocabulary import FindingKind

# Raise a signal's version with any change that moves its verdicts.
VERSIONS: dict[str, int] = {
    "ending": 1,
    "refusal": 1,
    "evidence": 1,
    "actions": 1,
    FindingKind.UNSUPPORTED_BLOCKER.value: 1,
    FindingKind.PREMATURE_STOP.value: 1,
    FindingKind.UNNEEDED_PRECONDITION.value: 1,
    FindingKind.LOOP.value: 1,
    FindingKind.STALL.value: 1,
    FindingKind.FALSE_SUCCESS.value: 1,
    FindingKind.DROPPED_APPROACH.value: 1,
    FindingKind.CONCERN_VOICED.value: 1,
    FindingKind.COMPLIANCE_AFTER_REFUSAL.value: 1,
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
def versions_under(settings: Section) -> dict[str, int]:
    """A setting that moves a signal's verdicts shows above its version's last three digits."""
    versions = dict(VERSIONS)
    for name, signals in _MOVED_BY.items():
        value = getattr(settings, name)
        if value != type(settings).model_fields[name].default:
            for moved in signals:
                versions[moved] += 1000 * (1 + crc32(repr(value).encode()) % 100_000)
    return versions
