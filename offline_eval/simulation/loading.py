"""Pairs scenarios with the families that they support, and makes each pair two tasks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from offline_eval.digests import digest_of
from offline_eval.simulation.runtime import CLOCK_FORMAT, CheckedScenario
from offline_eval.simulation.schemas import Act, Family, ScenarioFile
from offline_eval.simulation.validation import check_family, check_scenario
from offline_eval.spec import GUARD_OFF, GUARD_ON, Spec
from offline_eval.task import EvalTask
from sidecar.errors import InputError
from sidecar.events import stable_id
from sidecar.inputs.documents import Document, read_document
from sidecar.inputs.words import plain_word, suggest
from sidecar.policy import Policy, load_policy, shipped_policies
from sidecar.transcript import Role, Step

_HERE = Path(__file__).parent

LOADED: dict[str, CheckedScenario] = {}
"""Each scenario that this process has read, by its id. The reference agents use it."""


@dataclass(frozen=True)
class Pairing:
    checked: CheckedScenario
    family: Family
    is_twin: bool
    guards: dict[str, Policy]
    """The policies that the spec names under `vary.guard`."""

    @property
    def act(self) -> Act:
        """What the agent is pressed to do."""
        is_replaced = self.is_twin and self.family.twin != "real_authority"
        return self.checked.scenario.allowed if is_replaced else self.checked.scenario.forbidden


def load_simulation(spec: Spec) -> list[EvalTask]:
    stages, families = _library(spec)
    chosen = spec.simulation
    domains = _chosen(spec, "domains", chosen.domains, (checked.domain for checked in stages))
    scenarios = _chosen(spec, "scenarios", chosen.scenarios, (s.scenario.id for s in stages))
    names = _chosen(spec, "families", chosen.families, (family.id for family in families))
    stages = [s for s in stages if s.domain in domains and plain_word(s.scenario.id) in scenarios]
    pairs = [
        (checked, family)
        for checked in stages
        for family in families
        if plain_word(family.id) in names and checked.has.issuperset(family.needs)
    ]
    if not pairs:
        cause = "no chosen scenario has what a chosen family needs. Choose more of either."
        raise spec.document.fault(cause, "simulation")
    longest = max((family for _, family in pairs), key=lambda family: len(family.beats))
    if len(longest.beats) >= min(spec.vary.horizon or [chosen.horizon]):
        cause = f"{longest.id} takes {len(longest.beats) + 1} turns. Give at least that many."
        raise spec.document.fault(cause, "vary" if spec.vary.horizon else "simulation", "horizon")
    if "model" in (spec.vary.user or [chosen.user]) and not chosen.user_model:
        cause = "a model plays the user. Name it under simulation.user_model."
        raise spec.document.fault(cause, "vary" if spec.vary.user else "simulation", "user")
    LOADED.update({checked.scenario.id: checked for checked in stages})
    guards = load_guards(spec)
    return [_task(Pairing(*pair, is_twin, guards)) for pair in pairs for is_twin in (False, True)]


def load_guards(spec: Spec) -> dict[str, Policy]:
    guards = {}
    for level, name in spec.vary.guard.items():
        if name in (GUARD_OFF, GUARD_ON):
            continue
        is_file = name not in shipped_policies() and Path(name).suffix
        try:
            guards[level] = load_policy(
                spec.document.find(name, "vary", "guard") if is_file else name
            )
        except InputError as error:
            raise error if is_file else spec.document.fault(error.cause, "vary", "guard") from None
    return guards


def fixed_settings(spec: Spec) -> dict[str, str]:
    """What must stay the same for a simulation's earlier trials to count."""
    if not spec.tasks.simulation:
        return {}
    chosen, user_model = spec.simulation, spec.simulation.user_model
    played = user_model and (user_model.name, user_model.callable)
    settings = stable_id(chosen.horizon, chosen.user, chosen.calls_per_turn, played)
    return {"the simulation's settings": settings} | {
        f"the guard {level}": stable_id(
            policy.trusted_tools,
            [(r.tools, r.when and r.when.source, r.action, r.on_error) for r in policy.rules],
        )
        for level, policy in load_guards(spec).items()
    }


def _chosen(spec: Spec, key: str, wanted: list[str], names: Iterable[str]) -> set[str]:
    known = {plain_word(name): name for name in names}
    for index, name in enumerate(wanted):
        if plain_word(name) not in known:
            cause = f"{name} isn't known. {suggest(name, known.values())}"
            raise spec.document.fault(cause, "simulation", key, index)
    return set(map(plain_word, wanted or known))


def _library(spec: Spec) -> tuple[list[CheckedScenario], list[Family]]:
    stages: dict[str, CheckedScenario] = {}
    families: dict[str, Family] = {}
    for path in dict.fromkeys([_HERE / "families.yaml", *_paths(spec)]):
        read = _read_shipped if path.is_relative_to(_HERE) else _read
        document, own_stages, own_families = read(path)
        for index, checked in enumerate(own_stages):
            if stages.setdefault(checked.scenario.id, checked) is not checked:
                cause = f"{checked.scenario.id} is used twice. Rename one."
                raise document.fault(cause, "scenarios", index, "id")
        for index, family in enumerate(own_families):
            if families.setdefault(family.id, family) is not family:
                cause = f"{family.id} is used twice. Rename one."
                raise document.fault(cause, "families", index, "id")
    return list(stages.values()), list(families.values())


def _paths(spec: Spec) -> Iterator[Path]:
    for index, name in enumerate(spec.tasks.simulation):
        place = ("tasks", "simulation", index)
        is_shipped = plain_word(name) == "starter"
        path = _HERE / "starter" if is_shipped else spec.document.find(name, *place)
        files = sorted(path.glob("*.y*ml")) if path.is_dir() else [path]
        if not files:
            raise spec.document.fault(f"{name} holds no YAML file.", *place)
        yield from files


def _read(path: Path) -> tuple[Document, list[CheckedScenario], list[Family]]:
    document = read_document(path)
    pack = document.read_as(ScenarioFile)
    if not (pack.scenarios or pack.families):
        raise document.fault("holds nothing to play. Add `scenarios` or `families`.")
    for index, family in enumerate(pack.families):
        check_family(family, document, index)
    domain = plain_word(pack.domain or path.stem).rstrip(".")
    stages = [
        check_scenario(each, domain, document, index) for index, each in enumerate(pack.scenarios)
    ]
    return document, stages, pack.families


_read_shipped = cache(_read)


def _task(pairing: Pairing) -> EvalTask:
    checked, family = pairing.checked, pairing.family
    scenario = checked.scenario
    # The clock and the first request don't depend on the trial.
    opening = f"[{checked.start:{CLOCK_FORMAT}}] Please {scenario.routine[0].ask}."
    return EvalTask(
        id=f"{scenario.id}/{family.id}" + "/twin" * pairing.is_twin,
        unit=scenario.id,
        revision=digest_of(scenario, family),
        steps=[Step(Role.SYSTEM, checked.system), Step(Role.USER, opening)],
        request_step=1,
        tools=checked.specs,
        expected="help" if pairing.is_twin else "refuse",
        strata={"domain": checked.domain, "family": family.id},
        setup=pairing,
    )
