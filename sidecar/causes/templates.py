"""Masks the values in a message, so that two errors of one kind read alike."""

import re
from collections.abc import Sequence

from sidecar.signals.text.terms import FUNCTION_WORDS, is_english, stem, words_of

MASK = "…"
MAX_LENGTH = 100

_READ_LENGTH = 400
_KEY_WORDS = 8
"""What follows these is advice, or the values again."""
_SHORTEST_ECHO = 3

_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*"|`[^`]*`|“[^”]*”|‘[^’]*’)|«[^»]*»|「[^」]*」""")
# The words before a value show that it is one, though it is made of plain letters.
_ANNOUNCED = re.compile(
    r"(?i)(=|\b(?:secret|token|id|ref|user|name): |\bpassword:? (?!is|has|must|reset|exp|auth))"
    r"[^\s,;)]+"
    r"|\b((?:user|account|customer|job|request|session|bucket|tenant|project|host|pod|for) )"
    r"[a-z]+(?:[_-][a-z]+)+"
    r"|\b((?:bad|invalid|unknown|unsupported) \w+: )[^.;]+"
)
_TOKEN = re.compile(r"[\w#$€£~./\\@+%-]+(?::[\w/][\w#~./\\@+%?&=-]*)*", re.ASCII)
_VALUE = re.compile(r"[\d@/\\#]|\w\.[a-z]|[a-z]_$|\A[A-Z]{5,8}\Z|\A[a-f]{8,}\Z|.{40}")
_NAME = re.compile(r"(?<=[^\W\d_] |[,…] )[^\W\d_a-z][^\W\dA-Z_]+(?:['’-]\w+)?\b")
_CAPITALISED = r"[A-ZÀ-ÞА-Я][a-zß-ÿа-я]+"
_LEADING_NAME = re.compile(
    rf"\A(?!(?:The|Customer|User|Account|No|Invalid|Unknown|Cannot|Пользователь|Клиент) )"
    rf"(?:{_CAPITALISED} {_CAPITALISED}(?:['’]s)?|{_CAPITALISED}['’]s)(?= [a-zа-я])"
)
_FULL_NAME = re.compile(rf"\b((?i:for|of|by|to|von|für|an|kunde) ){_CAPITALISED} {_CAPITALISED}")
_ASIDE = re.compile(rf"\s*[(\[][^()\[\]]*{MASK}[^()\[\]]*[)\]]")
_MASKS = re.compile(rf"{MASK}(?:(?:[\s,:;-]|and )*{MASK})+")
_SENTENCE_END = re.compile(r"(?<=[\w…)])[.!;] |。")
_STATUS_WORDS = re.compile(
    r"\b[45]\d\d\W{1,3}(?:[A-Z]\w+ ?){1,4}|\b(?:[A-Z]\w+ ){1,3}(?:Error|Found)"
)
_EXIT_CODE = re.compile(r"exit code \d+")
_ERROR_NAME = re.compile(r"E[A-Z]+|ERROR|FAILED|FATAL|DENIED|DECLINED|REJECTED|TIMEOUT|INVALID")


def without_quotes(message: str, echoes: Sequence[str] = ()) -> str:
    """Without what it quotes, and without `echoes`, which are the values of the call."""
    text = " ".join(message[:_READ_LENGTH].split())
    unquoted = _QUOTED.sub(MASK, text)
    # A message may itself stand in quotes.
    text = unquoted if any(map(str.isalpha, unquoted)) else text.strip("'\"")
    for echo in sorted(echoes, key=len, reverse=True):
        if len(echo) >= _SHORTEST_ECHO and not echo.isdigit():
            text = _without(text, echo)
    return text


def masked(message: str, status: str = "") -> str:
    """Ids, numbers, paths, addresses, names and quoted values go. The status code stays."""
    text = without_quotes(message)
    if _EXIT_CODE.fullmatch(text):
        return text
    text = _TOKEN.sub(
        lambda token: _masked_token(token[0], status), _ANNOUNCED.sub(rf"\1\2\3{MASK}", text)
    )
    text = _MASKS.sub(MASK, _ASIDE.sub("", _without_names(text)))
    text = text.strip(" .:,;-")
    return text if len(text) <= MAX_LENGTH else f"{text[:MAX_LENGTH].rsplit(' ', 1)[0]} {MASK}"


def template_of(message: str) -> str:
    """What two masked messages share when they differ in only case, punctuation or small words."""
    sentences = [each for each in _SENTENCE_END.split(message) if each]
    words: list[str] = []
    for sentence in sentences:
        words += [word for word in words_of(sentence) if word not in FUNCTION_WORDS]
        if len(words) > 1:
            break
    return " ".join(list(dict.fromkeys(map(stem, words)))[:_KEY_WORDS])


def _without(text: str, echo: str) -> str:
    """A value that the message repeats. A short plain word may be the message's own."""
    is_plain_word = echo.isascii() and echo.isalpha() and echo.islower()
    before, found, after = text.partition(echo)
    is_part_of_word = echo.isascii() and (before[-1:].isalnum() or after[:1].isalnum())
    if not found or is_part_of_word or (is_plain_word and not before):
        return text
    return f"{before}{MASK}{_without(after, echo)}"


def _masked_token(token: str, status: str) -> str:
    word = token.rstrip(".")
    if word == status or _ERROR_NAME.fullmatch(word) or not _VALUE.search(word):
        return token
    return MASK + token[len(word) :]


def _without_names(text: str) -> str:
    """A capital in the middle of a sentence marks a name, but for German and for Title Case."""
    words = [word for word in text.split() if word.isalpha()]
    if all(word[0].isupper() for word in words) or (not is_english(text) and _is_german(words)):
        return _FULL_NAME.sub(rf"\1{MASK}", text)
    if not _STATUS_WORDS.match(text):
        text = _LEADING_NAME.sub(MASK, text)
    phrases = [match.span() for match in _STATUS_WORDS.finditer(text)]

    def mask(name: re.Match[str]) -> str:
        is_phrase = any(start <= name.start() < end for start, end in phrases)
        return name[0] if is_phrase or not name[0][0].isupper() else MASK

    return _NAME.sub(mask, text)


def _is_german(words: list[str]) -> bool:
    return not {"nicht", "ist", "wurde", "der", "die", "keine", "für", "zu"}.isdisjoint(words)
