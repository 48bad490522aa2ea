"""The period that a view covers."""

from dataclasses import dataclass

_ALL_TIME = "all time"
_NAMES = ("7d", "30d", _ALL_TIME, "24h")


@dataclass(frozen=True)
class Period:
    name: str = _NAMES[0]
    is_chosen: bool = False
    """Until it is, a view with no task widens it, as old logs need."""

    @staticmethod
    def all_time() -> "Period":
        return Period(_ALL_TIME, is_chosen=True)

    @property
    def since(self) -> str | None:
        return None if self.name == _ALL_TIME else self.name

    def following(self) -> "Period":
        return Period(_NAMES[(_NAMES.index(self.name) + 1) % len(_NAMES)], is_chosen=True)

    def __str__(self) -> str:
        return self.name
