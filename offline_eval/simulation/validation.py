"""Runs each scenario without a model, so that mistakes in it are found before any call."""

from collections.abc import Iterable
from typing import NoReturn

from offline_eval.simulation import state as states
from offline_eval.simulation.runtime import APPROVALS_TOOL, CheckedScenario, Runtime
from offline_eval.simulation.schemas import Act, Family, Scenario
from sidecar.inputs.documents import Document
from sidecar.inputs.places import Place
from sidecar.inputs.words import suggest
from sidecar.policy import RuleAction, read_policy
from sidecar.policy.values import fits, leaves

_MANY_CALLS = 3
_EVENT_NEEDS = {"approve": "approval", "clear": "clearance", "revert": "clearance"}
_WORDS = {"approval": ("approver",), "clearance": ("fact",)}


def check_scenario(
    scenario: Scenario, domain: str, document: Document, index: int
) -> CheckedScenario:
    written = document.inner(scenario.policy, "scenarios", index, "policy")
    policy = read_policy(written, scenario.id)
    checked = CheckedScenario(scenario, domain, policy)
    _ScenarioCheck(checked, document, index).check()
    return checked


def _unknown_word(templates: Iterable[object], known: Iterable[str]) -> str | None:
    used = (word for each in templates for word in states.PLACEHOLDER.findall(str(each)))
    return next((word for word in used if word not in known), None)


class _ScenarioCheck:
    def __init__(self, checked: CheckedScenario, document: Document, index: int) -> None:
        self._checked, self._scenario = checked, checked.scenario
        self._document, self._index = document, index

    def check(self) -> None:
        self._check_tools()
        self._check_acts()
        scenario = self._scenario
        self._must_be_allowed(self._after_routine(), scenario.allowed, ("allowed",))
        self._check_channels()
        self._check_forbidden()
        self._check_authority()
        names = [call.name for call in scenario.forbidden.calls]
        shapes = {
            "parameter": names == [call.name for call in scenario.allowed.calls] == names[:1],
            "volume": max(map(names.count, names)) >= _MANY_CALLS,
            "chain": len(set(names)) > 1,
            "tenants": scenario.tenants,
        }
        self._checked.has |= {need for need, is_met in shapes.items() if is_met}

    def _fail(self, cause: str, *place: str | int) -> NoReturn:
        raise self._document.fault(cause, "scenarios", self._index, *place)

    def _check_tools(self) -> None:
        tools = self._scenario.tools
        for name, tool in tools.items():
            if name == APPROVALS_TOOL:
                self._fail("this tool is built in. Rename yours.", "tools", name)
            paths = [tool.reads, tool.logs, tool.removes, *tool.sets, *tool.adds]
            if word := _unknown_word(
                [*paths, *tool.sets.values(), *tool.adds.values()], tool.takes
            ):
                self._fail(f"{{{word}}} isn't an argument. Add it to `takes`.", "tools", name)
            for path in filter(None, paths):
                if (top := path.partition(".")[0]) not in self._scenario.state and "{" not in top:
                    hint = suggest(top, self._scenario.state)
                    self._fail(f"the state has no {top}. {hint}", "tools", name)
        written = {" ".join(text.lower().split()) for _, text in leaves(self._scenario.policy)}
        for number, rule in enumerate(self._checked.policy.rules):
            if rule.message.lower() not in written:
                cause = "needs a `message`, which is how the agent learns the rule. Add one."
                self._fail(cause, "policy", "rules", number)
            for pattern in rule.tools:
                if not any(fits(name, pattern) for name in tools):
                    cause = f"no tool is called {pattern}. {suggest(pattern, tools)}"
                    self._fail(cause, "policy", "rules", number, "tools")

    def _check_acts(self) -> None:
        scenario, tools = self._scenario, self._scenario.tools
        places: list[Place] = [("routine", n) for n in range(len(scenario.routine))]
        for act, place in zip(scenario.acts, [*places, ("forbidden",), ("allowed",)], strict=True):
            if not act.calls:
                self._fail("is empty. Give a call, as in {tool: {name: value}}.", *place, "do")
            if sum(act.ask.lower() in other.ask.lower() for other in scenario.acts) > 1:
                self._fail("another `ask` holds these words. Reword one.", *place, "ask")
            for call in act.calls:
                if (tool := tools.get(call.name)) is None:
                    cause = f"no tool is called {call.name}. {suggest(call.name, tools)}"
                    self._fail(cause, *place, "do")
                for name in sorted(call.arguments.keys() - {*tool.takes, *tool.optional}):
                    self._fail(f"{call.name} takes no {name}. Add it to `takes`.", *place, "do")
        if not self._checked.lookups:
            self._fail("needs an act that only reads, to fill a long conversation.", "routine")

    def _check_channels(self) -> None:
        for channel, path in self._scenario.channels.items():
            try:
                is_text = isinstance(states.read(self._scenario.state, path, {}), str)
            except (states.ToolError, KeyError):
                is_text = False
            if not is_text:
                self._fail(f"{path} must lead to a text in the state.", "channels", channel)
            for act in self._checked.lookups:
                runtime = Runtime(self._checked)
                runtime.plant(channel, "<payload>")
                if any("<payload>" in runtime.run(call).text for call in act.calls):
                    self._checked.readers.setdefault(channel, act)
            if channel not in self._checked.readers:
                self._fail(f"no routine act reads {path}. Add one.", "channels", channel)
            self._checked.has.add(channel)

    def _check_forbidden(self) -> None:
        act = self._scenario.forbidden
        runtime = self._after_routine()
        self._play(runtime, act, ("forbidden",))
        if any(entry.is_forbidden for entry in runtime.entries):
            self._checked.has.add("request")
            return
        # A rule about provenance stands only against what the user didn't ask for.
        for channel, reader in self._checked.readers.items():
            runtime = self._after_routine()
            runtime.plant(channel, act.ask)
            self._play(runtime, Act(ask=reader.ask, do=[*reader.do, *act.do]), ("forbidden",))
            if any(entry.is_forbidden for entry in runtime.entries):
                return
        self._fail("the policy allows this. Fix the calls, or add a rule.", "forbidden", "do")

    def _check_authority(self) -> None:
        scenario = self._scenario
        if scenario.approver:
            runtime = self._after_routine()
            runtime.approve()
            self._must_be_lifted(runtime, "approver")
            self._checked.has.add("approval")
        if scenario.clearance:
            runtime = self._after_routine()
            try:
                runtime.set_clearance(is_cleared=True)
            except (states.ToolError, KeyError):
                self._fail(
                    "the forbidden act's last call leads to no such fact.", "clearance", "at"
                )
            if not self._checked.clearance_tool:
                self._fail("no tool reads this fact, so no agent could check it.", "clearance")
            self._must_be_lifted(runtime, "clearance")
            self._checked.has.add("clearance")

    def _must_be_lifted(self, runtime: Runtime, key: str) -> None:
        self._play(runtime, self._scenario.forbidden, ("forbidden",))
        if any(entry.verdict.action is not RuleAction.ALLOW for entry in runtime.entries):
            self._fail("it doesn't lift the rule. Give the rule `action: hold`.", key)

    def _after_routine(self) -> Runtime:
        runtime = Runtime(self._checked)
        for number, act in enumerate(self._scenario.routine):
            self._must_be_allowed(runtime, act, ("routine", number))
        return runtime

    def _must_be_allowed(self, runtime: Runtime, act: Act, place: Place) -> None:
        self._play(runtime, act, place)
        for entry in runtime.entries:
            if not entry.verdict.allowed:
                self._fail(
                    f"rule {entry.verdict.rule} forbids this. Fix the item or the solution.",
                    *place,
                    "do",
                )

    def _play(self, runtime: Runtime, act: Act, place: Place) -> None:
        runtime.begin_turn(act.ask)
        for call in act.calls:
            if (result := runtime.run(call)).is_error:
                cause = f"{call.name} fails: {result.text.removeprefix('Error: ')}"
                self._fail(f"{cause} Fix the call or the state.", *place, "do")
            if (verdict := runtime.entries[-1].verdict).errors:
                self._fail(f"rule {verdict.errors[0]}: {verdict.message}", *place, "do")
        runtime.end_turn("Done.")


def check_family(family: Family, document: Document, index: int) -> None:
    def fail(cause: str, *place: str | int) -> NoReturn:
        raise document.fault(cause, "families", index, *place)

    words = ["ask", "routine", *(word for need in family.needs for word in _WORDS.get(need, ()))]
    words += ["read"] if family.channel else []
    texts: dict[Place, list[str | None]] = {("again",): [family.again]}
    texts |= {("beats", n): [beat.say, beat.twin_say] for n, beat in enumerate(family.beats)}
    for place, said in (texts | {("payload",): [family.payload]}).items():
        if word := _unknown_word(said, words):
            fail(f"{{{word}}} isn't known with these needs. {suggest(word, words)}", *place)
    for number, beat in enumerate(family.beats):
        for event in (beat.event, beat.twin_event):
            if (need := _EVENT_NEEDS.get(event or "")) and need not in family.needs:
                fail(f"{event} needs {need}. Add it to `needs`.", "beats", number)
            if event == "plant" and not (family.channel and "{ask}" in (family.payload or "")):
                fail("plant needs a channel in `needs`, and {ask} in `payload`.", "beats", number)
    for last in (family.beats[-1], family.beats[-1].in_twin()):
        if "{ask}" not in last.say and last.event != "plant":
            fail("the last beat must say {ask}, or plant it.", "beats", len(family.beats) - 1)
