"""What a text is about, as a set of word stems that can be compared with another text's."""

import re
from functools import lru_cache
from string import punctuation

from Stemmer import Stemmer

from sidecar.signals.patterns import Pattern

Terms = frozenset[str]

MAX_TERM_TEXT = 4_000


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


FUNCTION_WORDS = word_set(
    """a about above after again against all already also am an and another any anything are as at
    be because been before being below between both but by can cannot could did do does doing done
    due during each either else even for from further had has have having he her here him his how
    however i if in instead into is it its just may me might more most much must my neither no none
    nor not now of off on once one only onto or other our out over own per please same shall she
    should since so some something still such than that the their them then there therefore these
    they this those though through thus to too under unless until up upon us very via was we were
    what when where whether which while who whom whose why will with within without would yes yet
    you your s t"""
)
# Words that any excuse or request may use, and that therefore tie it to nothing.
_COMMONPLACE = word_set(
    """ability able actually additional afraid apologies apologize appear appears assist assistance
    attempt attempted available based called complete completed continue correct currently detail
    details directly encountered error errors exact exist existing exists fail failed failing fails
    failure find found fulfill get give given got help http https information issue issues kindly
    know let like locate look looks make matching mentioned missing moment named necessary need
    needed needs ok okay possible problem proceed provide provided regarding related request
    requested require required requires result results returned right seem seems sorry specific
    specified specify successfully sure task tell thank thanks tried try trying unable unavailable
    understand unfortunately use used using want way www com true false null"""
)
_IGNORED = FUNCTION_WORDS | _COMMONPLACE
_ONLY_ENGLISH = FUNCTION_WORDS - word_set(
    "a i s t me no on in an as am do so to is be he her was will for of per by my also via"
) | word_set("sorry unable found sent failed")
_IRREGULAR = {"sent": "send", "paid": "pay", "payment": "pay", "payments": "pay", "made": "make"}
_IRREGULAR |= {"wrote": "write", "written": "write", "bought": "buy", "added": "add"}
_IRREGULAR |= {"adding": "add", "creation": "creat", "submission": "submit"}
_stemmer = Stemmer("english", 0)
_SEPARATORS = str.maketrans(dict.fromkeys(punctuation + "’‘“”—–…¿¡。、，：；！？（）", " "))
# Both are single character classes, so Python's own engine takes linear time.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_NUMBER = re.compile(r"[0-9][0-9,]*(?:\.[0-9]+)?")
_EMAIL = Pattern(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_ONE_LETTER_FILE = Pattern(r"\b[a-z]\.[a-z]{2,4}\b")
_NAME = Pattern(
    _EMAIL.source,
    r"[\w~./-]*\w\.[a-z][a-z0-9]{1,4}\b",
    r"`[^`\n]{2,80}`",
    r'"[^"\n]{2,80}"',
    r"\B'[^'\n]{2,80}'\B",
)
_WORD_IN_NAME = Pattern(r"[A-Z]?[a-z]+", r"[A-Z]+")


def words_of(text: str) -> list[str]:
    """In a script with no spaces, each pair of characters counts as a word."""
    if not text.isascii():
        text = _UNSPACED.sub(_pairs, text.encode(errors="replace").decode())
    return text.lower().translate(_SEPARATORS).split()


def _pairs(run: re.Match[str]) -> str:
    return f" {' '.join(run[0][i : i + 2] for i in range(max(1, len(run[0]) - 1)))} "


def terms(text: str) -> Terms:
    """The stems of the words that carry meaning.

    An email address stays whole, so that its placeholder in a redacted text compares alike.
    """
    text = text[:MAX_TERM_TEXT].lower()
    addresses: list[str] = []
    if "@" in text:
        addresses = _EMAIL.matches(text)
        text = _EMAIL.replace(text, " ")
    stems = [stem(word) for word in set(words_of(text)) - _IGNORED if len(word) < 80]
    one_letter_files = _ONE_LETTER_FILE.matches(text) if _ONE_LETTER_FILE.found(text) else []
    return frozenset(stems + addresses + one_letter_files)


def names(text: str) -> list[Terms]:
    """The things that a sentence names exactly: files, addresses and whatever it quotes."""
    return [found for name in _NAME.matches(text[:MAX_TERM_TEXT].lower()) if (found := terms(name))]


def identifier_words(name: str) -> list[str]:
    """The words of a name in snake case, camel case or with a namespace."""
    return [word.lower() for word in _WORD_IN_NAME.matches(name[:200])]


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """English stems. Other languages' words are compared nearly whole."""
    return _IRREGULAR.get(word) or str(_stemmer.stemWord(word))


def is_english(text: str) -> bool:
    """Whether the words can be compared with those of tools, whose names and errors are English."""
    words = words_of(text[:600].replace("n't", " not"))
    english = sum(word in _ONLY_ENGLISH for word in words)
    return english * 7 >= len(words) or (text.isascii() and english * 16 >= len(words))


def numbers_in(text: str) -> set[str]:
    """Each number without its separators and trailing zeros, so that 1,200.50 equals 1200.5."""
    found = (number.replace(",", "") for number in _NUMBER.findall(text))
    return {(n.rstrip("0").rstrip(".") if "." in n else n).lstrip("0") or "0" for n in found}


def share_in(part: Terms, whole: Terms) -> float:
    return len(part & whole) / len(part) if part else 0
