"""Corrected rates, set beside the measured ones."""

from collections.abc import Sequence

from rich.text import Text

from governance.features.cases.corrections import CorrectedRow, Correction
from governance.features.tasks.rates import RateRow

_WORTH_SAYING = 0.1


class Corrections:
    def __init__(self, rows: Sequence[CorrectedRow]) -> None:
        self._by_group = {tuple(row.group.values()): row.rates for row in rows}

    def of(self, row: RateRow) -> dict[str, Correction]:
        return self._by_group.get(tuple(row.group.values()), {})

    def fields(self, row: RateRow) -> dict[str, object]:
        return {"corrected": {name: each.model_dump() for name, each in self.of(row).items()}}

    def lines(self, row: RateRow, name: str) -> Text:
        """To go under a measured rate."""
        if not (found := self.of(row).get(name)):
            return Text()
        low, high = (100 * each for each in found.interval)
        basis = f"{found.verdicts:,} {'judged' if found.source == 'judge' else 'reviewed'}"
        return Text.assemble(
            (f"\n≈{found.rate:.1%}", "bold cyan"), (f"\n{low:.1f}–{high:.1f}\n{basis}", "cyan")
        )

    @property
    def legend(self) -> str:
        found = [each for rates in self._by_group.values() for each in rates.values()]
        if found:
            legend = "≈ is corrected by verdicts on a random sample, with its own 95% interval."
            if (most := max(each.unsampled for each in found)) >= _WORTH_SAYING:
                legend += (
                    f" No verdict stands for up to {most:.0%} of a rate's tasks, which widens it:"
                    " decide more of the sample, or choose a period with --since."
                )
            return legend
        return (
            "Nothing is corrected: no randomly sampled task of these has a verdict. Decide the"
            " cases of `sidecar cases sample --size 50`, or set up a judge."
        )
