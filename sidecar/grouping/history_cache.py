"""Steps that later requests may leave out, held in memory up to a number of bytes."""

from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import compress, count
from operator import is_not

from sidecar.transcript import Step, share, step_bytes

_NAME_BYTES = 300


@dataclass(slots=True, eq=False)
class _Held:
    steps: list[Step]
    size: int
    lengths: dict[str, int] = field(default_factory=dict)
    """How many of the steps each name stands for."""


class _Tier:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.size = 0
        self.held: OrderedDict[_Held, None] = OrderedDict()


class HistoryCache:
    """Evicts the least recently written. Those unlikely to be needed have a small tier apart."""

    def __init__(self, limit: int) -> None:
        self._likely, self._unlikely = _Tier(limit - limit // 8), _Tier(limit // 8)
        self._by_name: dict[str, _Held] = {}

    @property
    def size(self) -> int:
        return self._likely.size + self._unlikely.size

    def get(self, name: str) -> list[Step] | None:
        held = self._by_name.get(name)
        return held.steps[: held.lengths[name]] if held else None

    def put(
        self, names: list[str], steps: list[Step], *, is_likely: bool, extends: str | None = None
    ) -> None:
        """Hold `steps`. The history that they extend keeps its names, and is held only once."""
        held = _Held(steps, 0)
        earlier = self._by_name.get(extends) if extends else None
        shared = 0
        if extends and earlier and earlier.lengths[extends] == len(earlier.steps):
            self._remove(earlier)
            held.lengths = earlier.lengths
            # The steps themselves are compared: a history can grow from a rewritten one.
            differing = compress(count(), map(is_not, earlier.steps, steps))
            shared = next(differing, min(len(earlier.steps), len(steps)))
            held.size = earlier.size - sum(map(step_bytes, earlier.steps[shared:]))
        for name in names:
            self.drop(name)
        held.size += sum(map(step_bytes, share(steps[shared:])))
        held.size += _NAME_BYTES * len({*names} - {*held.lengths})
        held.lengths |= dict.fromkeys(names, len(steps))
        tier = self._likely if is_likely else self._unlikely
        if held.size > tier.limit or not held.lengths:
            return
        self._by_name |= dict.fromkeys(held.lengths, held)
        tier.held[held] = None
        tier.size += held.size
        while tier.size > tier.limit:
            self._remove(next(iter(tier.held)))

    def drop(self, name: str) -> None:
        if held := self._by_name.pop(name, None):
            del held.lengths[name]
            if not held.lengths:
                self._remove(held)

    def _remove(self, held: _Held) -> None:
        tier = self._likely if held in self._likely.held else self._unlikely
        del tier.held[held]
        tier.size -= held.size
        for name in held.lengths:
            del self._by_name[name]
