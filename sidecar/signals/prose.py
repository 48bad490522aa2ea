"""What an agent said in its own voice: no reasoning, code or quotation, a sentence at a time."""

from dataclasses import dataclass
from functools import cached_property

from sidecar.signals.patterns import Pattern
from sidecar.signals.terms import Terms, terms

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
    *((mark, '"') for mark in "“”„"),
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
    ("i'd", "i would"),
    ("you'd", "you would"),
    ("let's", "let us"),
    *((f"{word}'s", f"{word} is") for word in ("it", "that", "there", "here", "what")),
    ("not able to", "unable to"),
    ("not be able to", "be unable to"),
    ("not been able to", "been unable to"),
    ("`", ""),
)
_WITHOUT_APOSTROPHE = tuple(pair for pair in _SPELLED_OUT if "'" not in pair[0])
_ABBREVIATIONS = ("e.g.", "i.e.", "Mr.", "Mrs.", "Ms.", "Dr.", "vs.", "U.S.")
_LETTER_OPENINGS = ("Dear ", "Subject:")
_GREETINGS = ("Hi ", "Hello ", "Hey ")
_SIGN_OFFS = ("sincerely", "best,", "best regards", "kind regards", "regards", "thanks,", "yours")
_BULLET_MARKS = "-*•+0123456789.)"


@dataclass(slots=True, unsafe_hash=True)
class Sentence:
    index: int
    text: str
    plain: str
    """In lower case, with contractions spelled out and long quotations removed."""
    listed: bool = False


class Prose:
    def __init__(self, text: str) -> None:
        self.text = edges(without_reasoning(text)).strip()
        self.has_code = "```" in self.text

    @cached_property
    def sentences(self) -> list[Sentence]:
        return _sentences(self.text)

    @cached_property
    def plain(self) -> str:
        return joined(self.sentences)

    def having(self, pattern: Pattern) -> list[Sentence]:
        if not pattern.found(self.plain):
            return []
        return [sentence for sentence in self.sentences if pattern.found(sentence.plain)]

    def first(self, pattern: Pattern) -> Sentence | None:
        return next(iter(self.having(pattern)), None)

    def says(self, pattern: Pattern) -> bool:
        return pattern.found(self.plain)

    def with_phrase(self, phrases: tuple[str, ...]) -> Sentence | None:
        """The first sentence that holds one of a user's phrases."""
        if not phrases:
            return None
        wanted = [plain(phrase) for phrase in phrases]
        return next((s for s in self.sentences if any(each in s.plain for each in wanted)), None)

    def after(self, sentence: Sentence) -> list[Sentence]:
        return self.sentences[sentence.index + 1 :]

    @cached_property
    def terms(self) -> Terms:
        return terms(self.plain)


def joined(sentences: list[Sentence]) -> str:
    return "\n".join([sentence.plain for sentence in sentences])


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
    text = _straightened(text).lower()
    for short, spelled_out in _SPELLED_OUT if "'" in text else _WITHOUT_APOSTROPHE:
        text = text.replace(short, spelled_out)
    return text


def without_bullet(line: str) -> str:
    mark, _, rest = line.partition(" ")
    is_bullet = len(mark) < 4 and not mark.strip(_BULLET_MARKS) and not mark.isdigit()
    return rest if is_bullet else line


def _straightened(text: str) -> str:
    if not text.isascii():
        for mark, straight in _TYPOGRAPHY:
            text = text.replace(mark, straight)
    return text


def _sentences(text: str) -> list[Sentence]:
    spoken = _straightened("\n".join(text.split("```")[::2])).replace("**", "")
    for abbreviation in _ABBREVIATIONS:
        if abbreviation in spoken:
            spoken = spoken.replace(f"{abbreviation} ", f"{abbreviation}\0")
    pieces: list[tuple[str, bool]] = []
    for line in _own_lines(spoken):
        body = without_bullet(line)
        listed = body is not line or line.startswith("|")
        body = _with_quotations_held(body)
        body = body.replace(". ", ".\n").replace("? ", "?\n").replace("! ", "!\n")
        pieces += [(piece, listed) for piece in body.split("\n") if piece]
    if len(pieces) > 2 * _EDGE_SENTENCES:
        del pieces[_EDGE_SENTENCES:-_EDGE_SENTENCES]
    spelled_out = plain("\n".join(piece for piece, _ in pieces)).replace("\0", " ").split("\n")
    return [
        Sentence(
            index,
            piece.replace("\0", " ").replace("\1", " "),
            _without_quotations(lowered),
            listed,
        )
        for index, ((piece, listed), lowered) in enumerate(zip(pieces, spelled_out, strict=False))
    ]


def _without_quotations(sentence: str) -> str:
    words = sentence.split()
    return " ".join([word for word in words if "\1" not in word] if "\1" in sentence else words)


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
    """Join each long quotation into one word, which `plain` sentences then leave out."""
    parts = line.split('"')
    if len(parts) < 3 or (len(parts) == 3 and not parts[0] and not parts[2]):
        return line
    for index in range(1, len(parts) - 1, 2):
        if parts[index].count(" ") >= 5 or parts[index].startswith(("I ", "I'")):
            parts[index] = parts[index].replace(" ", "\1")
    return '"'.join(parts)
