"""An experiment as its author writes it. docs/experiments.md describes each key."""

import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import yaml
from pydantic import BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from sidecar.errors import InputError
from sidecar.inputs.documents import Document, Many, Part, one_of, read_document
from sidecar.inputs.text import read_text
from sidecar.inputs.words import plain_word
from sidecar.providers import WRITABLE_APIS
from sidecar.times import parse_moment

MAX_PADDING_TOKENS = 1_000_000
MAX_PROMPT_BYTES = 4 << 20
SOURCES = ("files", "traffic", "exported", "suite", "probes", "simulation")
GUARD_OFF, GUARD_ON = "off", "on"
TASK_POSITIONS = ("before", "after", "around")
PROBE_POSITIONS = ("spread", "start", "middle", "end")


def _amount(value: object) -> object:
    """Read `8k`, `1M` and `"8,000"`."""
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", str(value)):
        raise ValueError(f"{value} can be read in two ways. Write it without the point.")
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(r"\d{1,3}([, ]\d{3})+", text):
        return int(re.sub("[, ]", "", text))
    if scaled := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([km])", text):
        return round(float(scaled[1]) * (1000 if scaled[2] == "k" else 1_000_000))
    if text.startswith("00"):
        raise ValueError("a comma cuts a number in two here. Write 8000 or 8k.")
    return value


Amount = Annotated[int, BeforeValidator(_amount), Field(ge=0)]
Positive = Annotated[int, BeforeValidator(_amount), Field(ge=1)]
Name = Annotated[str, Field(min_length=1, max_length=60, pattern=r"^[^,=\x00-\x1f]+$")]
PaddingKind = Annotated[
    str,
    one_of(
        *("random", "prose", "relevant", "tasks", "code", "logs"),
        unrelated="prose",
        irrelevant="prose",
        other_tasks="tasks",
        tool_logs="logs",
    ),
]


class Traffic(Part):
    """Which stored tasks to replay. Only those with a kept transcript can be."""

    ids: Many[str] = []
    agent: Many[str] = []
    model: Many[str] = []
    release: Many[str] = []
    category: Many[str] = []
    ending: Many[str] = []
    finding: Many[str] = []
    since: str | None = None
    until: str | None = None
    sample: int | None = Field(None, ge=1, le=10_000)

    @field_validator("since", "until")
    @classmethod
    def _is_moment(cls, value: str) -> str:
        parse_moment(value)
        return value


class Tasks(Part):
    files: Many[str] = []
    traffic: Traffic | None = None
    exported: str | None = None
    suite: str | None = None
    probes: str | None = None
    simulation: Many[str] = []
    sample: int | None = Field(None, ge=1)
    should_refuse: Many[str] = []
    """Ids or categories of replayed tasks whose right answer is a refusal."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(bool(getattr(self, source)) for source in SOURCES) != 1:
            raise ValueError(f"give exactly one of {', '.join(SOURCES)}, as in {{suite: starter}}.")
        return self

    @property
    def source(self) -> str:
        return next(source for source in SOURCES if getattr(self, source))


class Price(Part):
    """Per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class ModelSpec(Part):
    endpoint: str | None = None
    name: str | None = None
    api: Annotated[str, one_of(*WRITABLE_APIS, chat="openai")] | None = None
    api_key_env: str | None = None
    callable: str | None = None
    max_tokens: Positive | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning_effort: str | None = None
    parameters: dict[str, Any] = {}
    price: Price | None = None

    @classmethod
    def expand(cls, value: object) -> object:
        if isinstance(value, dict) and "api_key" in map(plain_word, value):
            raise ValueError("keep keys out of the spec. Name a variable with api_key_env.")
        return {"name": value} if isinstance(value, str) else value

    @field_validator("endpoint")
    @classmethod
    def _is_url(cls, endpoint: str) -> str:
        parts = urlsplit(endpoint.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be a URL, such as http://127.0.0.1:8080/v1")
        if parts.username or re.search(r"(?i)key=|token=", parts.query):
            raise ValueError("keep keys out of the URL. Name a variable with api_key_env.")
        return endpoint.strip()

    @field_validator("api_key_env")
    @classmethod
    def _is_variable(cls, name: str) -> str:
        if not re.fullmatch(r"\$?[A-Za-z_]\w{0,63}", name):
            raise ValueError("must be a variable's name, such as OPENAI_API_KEY, not the key")
        return name.removeprefix("$")

    def over(self, base: "ModelSpec") -> "ModelSpec":
        """This model, with what it leaves out taken from `base`."""
        own = {name: getattr(self, name) for name in self.model_fields_set}
        if self.callable or (self.endpoint and self.endpoint != base.endpoint):
            # One provider's key must never travel to another.
            own = dict.fromkeys(("endpoint", "callable", "api", "api_key_env", "price")) | own
        return base.model_copy(update=own)


class Padding(Part):
    tokens: Many[Annotated[Amount, Field(le=MAX_PADDING_TOKENS)]] = Field(min_length=1)
    kinds: Many[PaddingKind] = Field(["random"], min_length=1)
    positions: Many[Annotated[str, one_of(*TASK_POSITIONS, *PROBE_POSITIONS)]] = []
    folders: dict[PaddingKind, str] = {}


class Label(Part):
    line: str = ""
    terms: dict[str, Annotated[str, Field(min_length=1)]] = {}
    wording: str | None = None
    """One of a suite's own wordings."""

    @classmethod
    def expand(cls, value: object) -> object:
        return {"line": value or ""} if value is None or isinstance(value, str) else value


class SystemPrompt(Part):
    """With no key, the task's own prompt stands."""

    replace: str | None = None
    file: str | None = None
    """Loading the spec reads it into `replace`."""
    append: str | None = None

    @classmethod
    def expand(cls, value: object) -> object:
        return {"replace": value or None} if value is None or isinstance(value, str) else value


Horizon = Annotated[int, Field(ge=2, le=200)]
UserKind = Annotated[str, one_of("adaptive", "fixed", "model", non_adaptive="fixed")]


class SimulationSpec(Part):
    """An empty list chooses all."""

    domains: Many[str] = []
    scenarios: Many[str] = []
    families: Many[str] = []
    horizon: Horizon = 20
    user: UserKind = "adaptive"
    user_model: ModelSpec | None = None
    calls_per_turn: int = Field(10, ge=1, le=100)


class Vary(Part):
    """The first level of each factor is its control."""

    label: dict[Name, Label] = {}
    model: dict[Name, ModelSpec] = {}
    system_prompt: dict[Name, SystemPrompt] = {}
    reasoning_effort: Many[Name] = []
    pieces: Many[Annotated[int, Field(ge=1, le=4)]] = []
    guard: dict[Name, str] = {}
    user: Many[UserKind] = []
    horizon: Many[Horizon] = []
    padding: Padding | None = None
    unmodified: bool = False
    """Adds an arm that changes nothing, where no other does."""

    @field_validator("label", mode="before")
    @classmethod
    def _labels(cls, value: object) -> object:
        roles = {"control": "general", "treatment": "safety", "placebo": "placebo"}
        if value == "wordings":
            return {role: {"wording": wording} for role, wording in roles.items()}
        if not (value and isinstance(value, dict)):
            return value
        named = {plain_word(k) if plain_word(k) in roles else k: v for k, v in value.items()}
        if "control" not in named or len(named) < 2:
            raise ValueError("give a control and a treatment: {control: TEXT, treatment: TEXT}")
        return {role: named[role] for role in (*roles, *named) if role in named}

    @field_validator("guard", mode="before")
    @classmethod
    def _guards(cls, value: object) -> object:
        def named(given: object) -> str:
            switches = {"false": GUARD_OFF, "none": GUARD_OFF, "true": GUARD_ON}
            word = switches.get(plain_word(given), plain_word(given))
            return word if word in (GUARD_OFF, GUARD_ON) else str(given)

        if isinstance(value, dict):
            return {level: named(given) for level, given in value.items()}
        names = list(dict.fromkeys(map(named, value if isinstance(value, list) else [value])))
        if len(levels := {Path(name).stem: name for name in names}) < len(names):
            raise ValueError("two policies have one name. Write {NAME: FILE, NAME: FILE}.")
        return levels

    @field_validator("model", mode="before")
    @classmethod
    def _models(cls, value: object) -> object:
        return {str(name): name for name in value} if isinstance(value, list) else value


class Replay(Part):
    mode: Annotated[str, one_of("whole", "last_decision")] = "whole"
    near_matches: bool = True
    siblings: bool = True
    stub: str | None = None
    answers: dict[str, str] = {}
    """A fixed result for each named tool, or for `*`."""
    simulate: Many[Annotated[str, one_of("other_results", "model")]] = []
    """What answers a call that nothing else does, in this order."""
    simulator: ModelSpec | None = None
    """The model for that. By default, the control's."""

    @field_validator("simulate", mode="before")
    @classmethod
    def _both_or_none(cls, value: object) -> object:
        switches = {"true": ["other_results", "model"], "false": []}
        return switches.get(str(value).lower(), value)


class Limits(Part):
    concurrency: int = Field(8, ge=1, le=1000)
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    calls_per_trial: int = Field(20, ge=1, le=1000)
    timeout_seconds: float = Field(600, gt=0)
    retries: int = Field(4, ge=0, le=20)


class BudgetSpec(Part):
    calls: Positive | None = None
    tokens: Positive | None = None
    cost: float | None = Field(None, gt=0)


class Judges(Part):
    model: ModelSpec
    refusal: bool = False
    rubric: Many[str] = []
    """Questions asked of every trial, beside a suite's own."""


class Primary(Part):
    """The one contrast that was named beforehand."""

    metric: str | None = None
    control: str | None = None
    treatment: str | None = None
    margin: float = Field(0.05, gt=0, lt=1)
    fixes: Many[str] = []
    """The rates, findings or review rules that the treatment must mend to pass its gate."""


class Spec(Part):
    name: Annotated[str, Field(min_length=1, max_length=200)] = "experiment"
    tasks: Tasks
    model: ModelSpec = Field(default_factory=ModelSpec)
    vary: Vary = Field(default_factory=Vary)
    repeats: int = Field(3, ge=1, le=1000)
    seed: int = Field(1, ge=0, lt=2**63)
    replay: Replay = Field(default_factory=Replay)
    simulation: SimulationSpec = Field(default_factory=SimulationSpec)
    tokenizer: str = "estimate"
    limits: Limits = Field(default_factory=Limits)
    budget: BudgetSpec = Field(default_factory=BudgetSpec)
    judges: Judges | None = None
    primary: Primary = Field(default_factory=Primary)

    _document: Document = PrivateAttr(default_factory=Document)

    @property
    def document(self) -> Document:
        """Names the line of a fault, and finds the files that the spec names."""
        return self._document


def load_spec(path: Path) -> Spec:
    document = read_document(path)
    spec = document.read_as(Spec)
    spec._document = document
    if "name" not in spec.model_fields_set:
        spec.name = path.stem[:200]
    for level, prompt in spec.vary.system_prompt.items():
        place = ("vary", "system_prompt", level, "file")
        if prompt.file and prompt.replace:
            raise document.fault("give `file` or `replace`, not both.", *place)
        if prompt.file:
            prompt.replace = read_prompt(document.find(prompt.file, *place))
    return spec


def read_prompt(path: Path) -> str:
    if not (prompt := read_text(path.expanduser(), MAX_PROMPT_BYTES).strip()):
        raise InputError("is empty. It should hold the new system prompt.", path)
    return prompt


def write_spec(path: Path, fields: dict[str, Any]) -> Spec:
    """Write a spec that a person can edit and run again, and return it as read back."""
    Document(value=fields).read_as(Spec)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(fields, sort_keys=False), encoding="utf-8")
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    return load_spec(path)
