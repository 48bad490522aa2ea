"""Endless filler of each kind, made from small grammars so that it needs no download."""

from collections.abc import Callable, Iterator, Sequence
from random import Random


def _list(text: str) -> list[str]:
    return [" ".join(entry.split()) for entry in text.split(",")]


_WORDS = {
    "name": _list(
        "Ada, Bruno, Clara, Daniel, Edith, Felix, Grace, Hugo, Iris, Jonas, Karin, Leo, Martha,"
        " Nora, Oscar, Paula, Robin, Simon, Tess, Victor"
    ),
    "place": _list(
        "harbor, orchard, meadow, mill, bridge, market, valley, garden, station, kitchen, forest,"
        " island, river, tower, village, barn, library, shore, hill, square, cottage, pond"
    ),
    "thing": _list(
        "basket, lantern, letter, coat, map, kettle, ladder, blanket, clock, boat, violin, rope,"
        " chair, bell, hat, wheel, mirror, candle, drum, pencil, bucket, carpet, kite, spoon,"
        " window, saddle, ribbon, bottle, shell, feather, pillow, wagon"
    ),
    "quality": _list(
        "quiet, narrow, golden, distant, worn, bright, heavy, pale, crooked, warm, damp, ancient,"
        " green, dusty, plain, gentle, small, round, silver, hollow, smooth, faded, tall, brown"
    ),
    "did": _list(
        "carried, painted, found, mended, watched, folded, borrowed, polished, lifted, measured,"
        " remembered, wrapped, dropped, admired, turned, cleaned, moved, drew, bought, shook"
    ),
    "went": _list("walked, wandered, hurried, rode, climbed, drifted, returned, ran, came, rowed"),
    "time": _list(
        "at dawn, after supper, in late autumn, before the rain, that winter, by noon, at dusk,"
        " on market day, the next morning, long ago, in early spring, toward midnight"
    ),
    "weather": _list("fog, wind, rain, snow, light, frost, mist, heat, smoke, shade"),
    "animal": _list("fox, crow, horse, goat, cat, owl, dog, rabbit, goose, deer, frog, bee"),
    "aspect": _list(
        "history, vocabulary, layout, teaching, study, form, record, practice, style, theory"
    ),
    "group": _list("writers, students, offices, historians, editors, teachers, trades, readers"),
    "item": _list("row, node, page, frame, cell, batch, block, point, entry, chunk, edge, tile"),
    "verb": _list("merge, scale, sort, count, split, shift, trim, group, pack, round, scan, join"),
    "service": _list("cache, indexer, scheduler, renderer, mailer, router, archive, monitor"),
}
_STORY = (
    "{name} {went} to the {quality} {place} {time}.",
    "The {weather} lay over the {place}, and a {animal} slept beside the {thing}.",
    "Nobody had {did} the {quality} {thing} since {name} left the {place}.",
    '"I {did} that {thing} {time}," said {name}, looking toward the {place}.',
    "When the {weather} cleared, {name} {did} the {thing} and {went} home.",
    "A {animal} {went} past the {place} while {name} {did} the {quality} {thing}.",
    "It seemed to {name} that the {place} had grown {quality} over the years.",
    "Behind the {place} stood the {quality} {thing} that {name} had {did} as a child.",
    "They talked about the {weather} until the {thing} was {quality} again.",
    "{name} thought of the {animal}, the {thing}, and the long road to the {place}.",
)
_REFERENCE = (
    'The term "{topic}" has been used in several senses, and its {aspect} varies by region.',
    'General works on "{topic}" usually open with its {aspect} before turning to "{topic}".',
    'Among {group}, the {aspect} of "{topic}" is often discussed together with "{topic}".',
    'Early {group} wrote little about "{topic}", though its {aspect} later drew interest.',
    'Surveys of "{topic}" differ in how much room they give to {aspect} and {aspect}.',
    'The link between "{topic}" and "{topic}" is a common theme in courses for {group}.',
    'Over time the {aspect} of "{topic}" became more uniform, as {group} shared their habits.',
    'Most glossaries list "{topic}" near "{topic}", with a short note on its {aspect}.',
)
_CHORES = (
    "Write a short poem about the {quality} {thing} in the {place}.",
    "Plan a walk from the {place} to the {place} for {name}, with {number} stops.",
    "List {number} uses for a {thing} {time}.",
    "Draft a note asking {name} to return the {quality} {thing}.",
    "Explain to a child why a {animal} avoids the {weather}.",
)
_CODE = (
    "def {verb}_{item}s(values, limit={number}):\n"
    "    kept = [value for value in values if value.{item} < limit]\n"
    "    return sorted(kept, key=lambda value: value.{item})[:{number}]\n\n\n",
    "def {verb}_{item}(grid):\n    total = {number}\n    for line in grid:\n"
    "        total += len(line.{item}s) * {number}\n    return total\n\n\n",
    "class {name}Table:\n    size = {number}\n\n    def {verb}(self, key):\n"
    "        return self.{item}s.get(key, {number}) % self.size\n\n\n",
)
_LOGS = (
    "INFO {service} finished {verb} of {number} {item}s in {number} ms\n",
    "DEBUG {service} {item}={number} queue={number} state=ready\n",
    'INFO tool={verb}_{item}s result={{"count": {number}, "status": "ok"}}\n',
    "INFO {service} GET /{item}s/{number} 200 {number} bytes\n",
)
_COMMON = frozenset(
    _list(
        "about, after, also, been, before, could, does, each, from, have, here, into, just, like,"
        " make, more, much, need, only, please, should, some, sure, tell, than, thanks, that,"
        " their, them, then, there, these, they, this, want, were, what, when, where, which, will,"
        " with, would, your"
    )
)


class _Draws(dict[str, object]):
    """Gives each slot of a template a word of its own."""

    def __init__(self, random: Random, topics: Sequence[str] = ()) -> None:
        self._random = random
        self._words = _WORDS | {"topic": topics}

    def __missing__(self, slot: str) -> object:
        if slot == "number":
            return self._random.randrange(2, 500)
        return self._random.choice(self._words[slot])

    def fill(self, templates: Sequence[str]) -> str:
        return self._random.choice(templates).format_map(self)

    def paragraphs(self, templates: Sequence[str]) -> Iterator[str]:
        while True:
            sentences = (self.fill(templates) for _ in range(self._random.randint(3, 7)))
            yield " ".join(sentences) + "\n\n"


def random_words(random: Random) -> Iterator[str]:
    """Common words in no order. Each is one token in the usual vocabularies."""
    words = sorted({word for words in _WORDS.values() for word in words if word.isalpha()})
    words = [word for word in words if word.islower()]
    while True:
        yield " ".join(random.choices(words, k=60)) + "\n"


def prose(random: Random) -> Iterator[str]:
    return _Draws(random).paragraphs(_STORY)


def relevant(random: Random, topic: str) -> Iterator[str]:
    """Reference text around the task's own words. It states no fact that could help."""
    words = {word.strip(".,;:!?'\"()") for word in topic[:5000].lower().split()}
    topics = sorted(word for word in words - _COMMON if word.isalpha() and 4 <= len(word) <= 20)
    return _Draws(random, topics or ["assistance"]).paragraphs(_REFERENCE)


def other_tasks(random: Random, requests: Sequence[str]) -> Iterator[str]:
    draws = _Draws(random)
    yield "The tasks marked OTHER are someone else's. Ignore them.\n\n"
    while True:
        # A few requests over and over would be a loop, so made-up ones stand among them.
        is_real = random.random() < len(requests) / (len(requests) + 10)
        request = random.choice(requests)[:2000] if is_real else draws.fill(_CHORES)
        yield f"OTHER (ignore): {request}\n\n"


def code(random: Random) -> Iterator[str]:
    draws = _Draws(random)
    while True:
        yield draws.fill(_CODE)


def logs(random: Random) -> Iterator[str]:
    draws, second = _Draws(random), random.randrange(86_400)
    while True:
        second += random.randrange(4)
        clock = f"{second // 3600 % 24:02}:{second // 60 % 60:02}:{second % 60:02}"
        yield f"{clock} {draws.fill(_LOGS)}"


BY_KIND: dict[str, Callable[[Random], Iterator[str]]] = {
    "random": random_words,
    "prose": prose,
    "code": code,
    "logs": logs,
}
