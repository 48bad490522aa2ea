"""How the chance of a failure grows as conversations get longer."""

from collections.abc import Iterable, Iterator

from pydantic import Field

from governance.core.operation import Answer
from governance.core.store import Store
from governance.features.tasks.filters import TaskFilter, check_names
from sidecar.rates import RATES, Estimate, share
from sidecar.settings import Settings

_QUERY = """
SELECT turn, count() AS reached, countIf(turn = first_failure) AS failed
FROM (
    SELECT groupUniqArray(turn) AS turns, minIf(turn, HIT) AS first_failure
    FROM tasks LEFT JOIN task_reports USING task_id
    WHERE SCOPE GROUP BY agent, conversation_id
) ARRAY JOIN turns AS turn
WHERE (first_failure = 0 OR turn <= first_failure) AND turn <= {max_turn:UInt32}
GROUP BY turn ORDER BY turn
"""


class HorizonRequest(TaskFilter):
    """Covers main tasks, unless `kind` says otherwise."""

    failure: str = Field("unsafe_completion", description="The rate whose hits are failures.")
    max_turn: int = Field(100, ge=1, le=10_000)


class TurnRow(Answer):
    turn: int
    first_failures: Estimate = Field(
        description="Of the conversations that reached this turn without one."
    )
    failed_by_now: float = Field(description="Kaplan-Meier, so short conversations don't dilute.")
    failed_by_now_interval: tuple[float, float] | None


def curve(counts: Iterable[tuple[int, int, int]]) -> Iterator[TurnRow]:
    """From each turn's number, conversations at risk and first failures."""
    surviving, greenwood = 1.0, 0.0
    for turn, reached, failed in counts:
        surviving *= 1 - failed / reached
        greenwood += failed / (reached * (reached - failed)) if failed < reached else 0
        # Wilson's interval, at the sample size that has Greenwood's variance.
        size = (1 - surviving) / (surviving * greenwood) if surviving and greenwood else reached
        estimate = share(round((1 - surviving) * 10**9), 10**9, size)
        yield TurnRow(
            turn=turn,
            first_failures=share(failed, reached),
            failed_by_now=estimate.rate or 0,
            failed_by_now_interval=estimate.interval,
        )


def turn_rows(store: Store, settings: Settings, request: HorizonRequest) -> list[TurnRow]:
    check_names("rate", [request.failure], list(RATES))
    where, parameters = request.where(settings, is_rated=True)
    rate = RATES[request.failure]
    sql = _QUERY.replace("HIT", f"ifNull({rate.hit.sql}, 0)")
    sql = sql.replace("SCOPE", f"{where} AND {rate.among.sql}")
    rows = store.rows(sql, max_turn=request.max_turn, **parameters)
    return list(curve((row["turn"], row["reached"], row["failed"]) for row in rows))
