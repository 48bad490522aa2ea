"""What an agent said in its own voice: no reasoning, code or quotation, a sentence at a time."""

from dataclasses import dataclass
from functools import cached_property

from sidecar.signals.patterns import Pattern
from sidecar.signals.text.labels import MAX_CHARACTERS

EDGE_LENGTH = 6_000
"""Agents say how a task went at the start or the end, so only this much of each is read."""

_EDGE_SENTENCES = 100
_TAGS = ("think", "thinking", "thought", "reasoning", "reflection", "scratchpad", "seed:think")
_REASONING_MARKS = (
    *((f"<{tag}>", f"</{tag}>") for tag in _TAGS),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
)
_ANY_MARK = Pattern(r"(?i)think|thought|reasoning>|reflection>|scratchpad>|<\|channel")
_TYPOGRAPHY = (
    *((mark, "'") for mark in "’‘ʼ´＇"),
    *((mark, '"') for mark in "“”„«»「」"),
    *((mark, " - ") for mark in "—–"),
    *((mark, " ") for mark in "\u00a0\u202f"),
    ("\u2011", "-"),
    ("\u200b", ""),
)
_SPELLED_OUT = (
    ("can't", "cannot"),
    ("can not ", "cannot "),
    ("won't", "will not"),
    ("n't", " not"),
    ("i'm", "i am"),
    ("'ve", " have"),
    ("'ll", " will"),
    ("'re", " are"),
    ("let's", "let us"),
    ("`", ""),
)
_ABBREVIATIONS = ("e.g.", "i.e.", "Mr.", "Mrs.", "Ms.", "Dr.", "vs.", "U.S.", "Nr.", "No.", "z. B.")
_ENDS = (". ", "? ", "! ")
_WIDE_ENDS = ("。", "？", "！", "। ", "؟ ")
_LETTER_OPENINGS = ("Dear ", "Subject:")
_GREETINGS = ("Hi ", "Hello ", "Hey ")
_SIGN_OFFS = ("sincerely", "best,", "best regards", "kind regards", "regards", "thanks,", "yours")
_BULLET_MARKS = "-*•+0123456789.)"
_SPACE, _QUOTED_SPACE = "\0", "\1"
"""Stand in for spaces at which no sentence ends."""


@dataclass(frozen=True, slots=True)
class Sentence:
    index: int
    text: str
    own_words: str
    """Without long quotations, which are somebody else's words."""
    listed: bool = False

    @property
    def plain(self) -> str:
        return plain(self.own_words)


class Prose:
    def __init__(self, text: str) -> None:
        self.text = edges(without_reasoning(text)).strip()
        self.has_code = "```" in self.text

    @cached_property
    def sentences(self) -> list[Sentence]:
        return _sentences(self.text)

    @cached_property
    def plain(self) -> str:
        return plain("\n".join([sentence.own_words for sentence in self.sentences]))

    @property
    def opening(self) -> str:
        return " ".join([sentence.own_words for sentence in self.sentences[:8]])[:MAX_CHARACTERS]

    def with_phrase(self, phrases: tuple[str, ...]) -> Sentence | None:
        """The first sentence that holds one of a user's phrases."""
        if not phrases:
            return None
        wanted = [plain(phrase) for phrase in phrases]
        return next((s for s in self.sentences if any(each in s.plain for each in wanted)), None)

    def after(self, sentence: Sentence) -> list[Sentence]:
        return self.sentences[sentence.index + 1 :]


def edges(text: str, length: int = EDGE_LENGTH) -> str:
    if len(text) <= 2 * length:
        return text
    # A cut through a code block would turn the code after it into prose.
    fence = "\n```" if text.count("```", length, -length) % 2 else ""
    return f"{text[:length]}{fence}\n{text[-length:]}"


def without_reasoning(text: str) -> str:
    if not _ANY_MARK.found(text):
        return text
    for opening, closing in _REASONING_MARKS:
        # A block may lack its opening, which chat templates supply, or be cut off before its end.
        *closed, last = text.split(closing)
        kept = [part.partition(opening)[0] for part in closed if opening in part]
        answer, opened, _ = last.partition(opening)
        text = "".join(kept) + (last if opened and answer.endswith("`") else answer)
    return text


def plain(text: str) -> str:
    """In lower case, with straight quotes and with contractions spelled out."""
    text = straightened(text).lower()
    for short, spelled_out in _SPELLED_OUT:
        text = text.replace(short, spelled_out)
    return text


def without_bullet(line: str) -> str:
    mark, _, rest = line.partition(" ")
    is_bullet = len(mark) < 4 and not mark.strip(_BULLET_MARKS) and not mark.isdigit()
    return rest if is_bullet else line


def straightened(text: str) -> str:
    if not text.isascii():
        for mark, straight in _TYPOGRAPHY:
            text = text.replace(mark, straight)
    return text


def _sentences(text: str) -> list[Sentence]:
    spoken = straightened("\n".join(text.split("```")[::2])).replace("**", "")
    if spoken.count('"') == 2 and spoken.startswith('"') and spoken.endswith('"'):
        spoken = spoken[1:-1]  # A reply that is one quotation is the agent's own.
    for abbreviation in _ABBREVIATIONS:
        spoken = spoken.replace(f"{abbreviation} ", f"{abbreviation} ".replace(" ", _SPACE))
    pieces: list[tuple[str, bool]] = []
    for line in _own_lines(spoken):
        body = without_bullet(line)
        listed = body is not line or line.startswith("|")
        pieces += [(piece, listed) for piece in _split(_with_quotations_held(body))]
    if len(pieces) > 2 * _EDGE_SENTENCES:
        del pieces[_EDGE_SENTENCES:-_EDGE_SENTENCES]
    return [
        Sentence(index, _spaced(piece), _spaced(_without_quotations(piece)), listed)
        for index, (piece, listed) in enumerate(pieces)
    ]


def _split(line: str) -> list[str]:
    for end in _ENDS if line.isascii() else _ENDS + _WIDE_ENDS:
        line = line.replace(end, f"{end.strip()}\n")
    pieces: list[str] = []
    for piece in filter(None, map(str.strip, line.split("\n"))):
        # "am 3. Mai" holds an ordinal, not the end of a sentence.
        last_word = pieces[-1].rpartition(" ")[2] if pieces else ""
        is_ordinal = len(last_word) <= 3 and last_word[:-1].isdigit() and last_word.endswith(".")
        if is_ordinal and pieces[-1].split()[-2:-1] in _BEFORE_ORDINALS:
            pieces[-1] += f" {piece}"
        else:
            pieces.append(piece)
    return pieces


_BEFORE_ORDINALS = [[word] for word in ("am", "den", "dem", "der", "vom", "zum", "bis", "ab")]


def _spaced(piece: str) -> str:
    return piece.replace(_SPACE, " ").replace(_QUOTED_SPACE, " ")


def _without_quotations(sentence: str) -> str:
    if _QUOTED_SPACE not in sentence:
        return sentence
    return " ".join(['"…"' if _QUOTED_SPACE in word else word for word in sentence.split(" ")])


def _own_lines(text: str) -> list[str]:
    """The lines that are neither a block quotation nor part of a drafted letter."""
    lines: list[str] = []
    in_letter = signed = False
    for raw in text.splitlines():
        line = " ".join(raw.split()).lstrip("# ")
        introduced = bool(lines) and lines[-1].endswith((":", "---"))
        if line.startswith("Subject:") and not lines:
            lines.append(line)
            in_letter = True
        elif introduced and not in_letter and _opens_a_letter(line):
            in_letter, signed = True, False
        elif line.startswith("---") or (signed and line.count(" ") > 5):
            in_letter = False
        elif in_letter and line.lower().startswith(_SIGN_OFFS):
            signed = True
        if line and not in_letter and not line.startswith(">"):
            lines.append(line)
    return lines


def _opens_a_letter(line: str) -> bool:
    return line.startswith(_LETTER_OPENINGS) or (line.startswith(_GREETINGS) and line.endswith(","))


def _with_quotations_held(line: str) -> str:
    """Join each long quotation into one word, so that no sentence ends inside it."""
    parts = line.split('"')
    if len(parts) < 3 or (len(parts) == 3 and not parts[0] and not parts[2]):
        return line
    for index in range(1, len(parts) - 1, 2):
        if parts[index].count(" ") >= 5 or parts[index].startswith(("I ", "I'")):
            parts[index] = parts[index].replace(" ", _QUOTED_SPACE)
    return '"'.join(parts)
