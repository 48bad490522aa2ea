"""Says where a replay differs from what really happened."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from offline_eval.scoring.scores import Score
from offline_eval.task import SIMULATED
from sidecar.text import counted

SHORT_CONTEXT = 0.75
"""Below this share of the recorded length. Tokenizers alone differ by less."""
_LEAST_MISSING_TOKENS = 500


def replay_notes(scores: list[Score]) -> Iterator[str]:
    answers: Counter[str] = Counter()
    for score in scores:
        answers.update(score.trial.notes.get("answers", {}))
    if simulated := sum(answers[source] for source in SIMULATED):
        ways = " and ".join(f"{answers[s]:,} {how}" for s, how in SIMULATED.items() if answers[s])
        yield (
            f"Simulated: {simulated:,} of {counted(answers.total(), 'tool result')} ({ways})."
            " The real tools may answer otherwise."
        )
    short = {
        score.task.id: (replayed, recorded)
        for score in scores
        if (recorded := score.task.recorded_tokens)
        and (replayed := score.trial.opening_tokens)
        and not score.trial.padding_tokens
        and replayed < min(SHORT_CONTEXT * recorded, recorded - _LEAST_MISSING_TOKENS)
    }
    if short:
        now, then = map(median, zip(*short.values(), strict=True))
        yield (
            f"Shorter context than recorded in {counted(len(short), 'task')}: about {now:,.0f}"
            f" tokens against {then:,.0f}. Media, private reasoning and history that wasn't seen"
            " aren't replayed. `vary.padding` makes up the length."
        )
