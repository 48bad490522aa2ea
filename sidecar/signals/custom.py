"""Users' own signals: functions that point at steps, named in the settings."""

import logging
import runpy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import islice

from sidecar.events import Assessment, Finding
from sidecar.signals.patterns import Pattern
from sidecar.signals.versions import VERSIONS
from sidecar.transcript import Transcript

MAX_FINDINGS = 20
"""For one signal and one task."""

Detector = Callable[[Transcript, Assessment], Iterable[int] | None]

_NAME = Pattern(r"\A[a-z][a-z0-9_]{0,63}\z")
_log = logging.getLogger(__name__)
_reported_faults: set[str] = set()


@dataclass(frozen=True, slots=True)
class Signal:
    name: str
    detect: Detector
    version: int = 1
    review: bool = False

    def __call__(self, transcript: Transcript, assessment: Assessment) -> list[int]:
        return list(islice(self.detect(transcript, assessment) or (), MAX_FINDINGS))


def signal(*, version: int = 1, review: bool = False) -> Callable[[Detector], Signal]:
    """Make a signal of a function that gives the steps at which it finds something.

    The function's name is the finding's kind. Raise `version` whenever its logic changes.
    """
    return lambda detect: Signal(detect.__name__, detect, version, review)


@cache
def load_signals(references: tuple[str, ...]) -> tuple[Signal, ...]:
    """Import each signal, or raise ValueError."""
    signals = tuple(map(_load, references))
    taken = set(VERSIONS)
    for loaded in signals:
        if loaded.name in taken:
            raise ValueError(f"there is already a signal called {loaded.name}")
        if not _NAME.found(loaded.name):
            raise ValueError(f"{loaded.name} must be named in lower case, digits and underscores")
        if type(loaded.version) is not int or not 0 <= loaded.version < 2**32:
            raise ValueError(f"the version of {loaded.name} must be a whole number")
        taken.add(loaded.name)
    return signals


def with_custom_findings(
    assessment: Assessment, transcript: Transcript, references: tuple[str, ...]
) -> Assessment:
    """Run users' signals. One that fails adds nothing, not even its version."""
    findings = list(assessment.findings)
    rules = list(assessment.review_rules)
    versions = dict(assessment.signal_versions)
    for custom in load_signals(references):
        try:
            found = [Finding(kind=custom.name, step=i) for i in custom(transcript, assessment)]
            if any(finding.step >= len(transcript.steps) for finding in found):
                raise IndexError
        except Exception as error:
            _report_once(custom.name, error)
            continue
        findings += found
        versions[custom.name] = custom.version
        if found and custom.review:
            rules.append(custom.name)
    added = {"findings": findings, "review_rules": rules, "signal_versions": versions}
    return assessment.model_copy(update=added | {"review_triggered": bool(rules)})


def _load(reference: str) -> Signal:
    place, _, name = reference.rpartition(":")
    if not place:
        raise ValueError(f"write {reference} as module:function or path/to/file.py:function")
    try:
        members = runpy.run_path(place) if place.endswith(".py") else vars(import_module(place))
    except Exception as error:
        raise ValueError(f"can't load {place}: {error}") from None
    found = members.get(name)
    if not callable(found):
        raise ValueError(f"{place} has no function called {name}")
    return found if isinstance(found, Signal) else Signal(name, found)


def _report_once(name: str, error: Exception) -> None:
    if name not in _reported_faults:
        _reported_faults.add(name)
        # The error's message may quote the transcript, which is not yet redacted.
        _log.warning("The signal %s raised %s and was skipped.", name, type(error).__name__)
