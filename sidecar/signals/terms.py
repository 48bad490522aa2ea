"""What a text is about, as a set of word stems that can be compared with another text's."""

from functools import lru_cache
from string import punctuation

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
_SEPARATORS = str.maketrans(dict.fromkeys(punctuation + "’‘“”—–…", " "))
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
    return text.lower().translate(_SEPARATORS).split()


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
    if not word.isalpha():
        return word
    if word.endswith(("ies", "ied")) and len(word) > 4:
        word = word[:-3] + "y"
    elif word.endswith("s") and not word.endswith(("ss", "us")) and len(word) > 2:
        word = word[:-1]
    for suffix in ("ication", "ation", "ment", "ing", "ion", "ed"):
        if word.endswith(suffix) and len(word) - len(suffix) >= 3:
            word = word.removesuffix(suffix)
            break
    word = word.rstrip("ey") if len(word) > 3 else word
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


def share_in(part: Terms, whole: Terms) -> float:
    return len(part & whole) / len(part) if part else 0
