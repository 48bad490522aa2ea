"""What counts as sensitive. Patterns are RE2, over UTF-8 bytes.

Each alternative has one named group: the part to replace, named for its kind. A trailing digit
keeps names apart, and `named` marks a value known only by the words before it.
"""

import re2

SECRET_NAME = (
    r"(?:api[_ -]?key|access[_ -]?key|private[_ -]?key|secret[_ -]?key|account[_ -]?key|secret"
    r"|token|credentials?|pass(?:word|wd|phrase|code)|pwd|authorization|cookie)"
)
NUMBER_NAME = (
    r"(?:(?:account|acct|card|routing|passport|phone|mobile|telephone|tel|fax)"
    r"(?:[_ -]?(?:number|num|no\.?))?|iban|ssn|cvv|cvc)"
)

_ASSIGNED = r"""(?:\\?["'])?[*]{0,2}[ \t]*(?:=>|:=|[:=])[*]{0,2}[ \t]*"""
_SAID = r"[ \t]+(?:is|was|to|as):?[ \t]+"
# In JSON text a value can follow an escaped newline, where there is no word boundary.
_START = r"(?:\\[nrt]|\b)"

_KEYS = [
    r"(?P<pem>-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\z))",
    _START + r"(?P<key>"
    r"(?:sk-|[srp]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-)[\w-]{10,}"
    r"|(?:hf_|npm_|gsk_|xai-|pplx-|r8_|dop_v1_|shp[a-z]{2}_)[A-Za-z0-9]{20,}"
    r"|(?:pypi-|AIza|GOCSPX-|ya29\.)[\w-]{20,}|SG\.[\w-]{16,}\.[\w-]{16,}|A[KS]IA[A-Z0-9]{16}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"://[^\s/:@]*:(?P<secret1>[^\s/]+)@[\w.-]+",
    r"hooks\.slack\.com/services/(?P<secret2>[\w/]{20,})",
    r"(?:\\[nrt])?(?P<email>[\w.%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,})",
]
_REST = [
    r"data:[\w.+/-]*(?:;[\w=.-]+)*;base64,(?P<media1>[A-Za-z0-9+/=\\_-]{16,})",
    r"(?P<media2>(?:iVBORw0KGg|/9j/4|R0lGOD|UklGR|JVBERi0|SUQz|T2dnUw)[A-Za-z0-9+/=\\_-]{60,})",
    r"(?i:(?:authorization" + _ASSIGNED + r"""(?:\\?["'])?(?:basic|bearer|token)|\bbearer)) +"""
    r"(?P<namedword1>[\w.~+/=-]{8,})",
    rf"""(?i:{SECRET_NAME}(?:{_ASSIGNED}|{_SAID}))\\?["'`](?P<namedsecret>[^"'`\\\n]{{4,200}})""",
    rf"(?i:(?:{SECRET_NAME}|[?&](?:key|sig|signature))(?:{_ASSIGNED}|{_SAID})|--{SECRET_NAME} +)"
    r"""(?P<namedword2>[^\s"'`\\,;&<>(){}\[\]]{3,}[^\s"'`\\,;&<>(){}\[\].])""",
    _START + r"(?P<iban>[A-Z]{2}\d{2}(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2,7}(?: \d{1,3})?))\b",
    _START + r"(?P<number1>\d{4}(?:[ -]\d{4}){3}|3\d{3}[ -]\d{6}[ -]\d{4,5}|\d{3}-\d{2}-\d{4})\b",
    r"(?:\\[nrt]|\d\.|\b)(?P<card>[2-6]\d{12,18})\b",
    r"(?P<number2>\+\d(?:[ .-]?\(?\d\)?){7,14})\b",
    r"(?P<number3>\(\d{2,4}\)[ .-]?\d{3,4}[ .-]?\d{4})\b",
    _START + r"(?P<number4>(?:1[ .-])?\d{3}[ .-]\d{3}[ .-]\d{4}|0\d{2,4}[ -]\d{3,4}[ -]?\d{3,4})\b",
    rf"""(?i:{NUMBER_NAME}|(?:call|text|reach) (?:me|us|him|her|them) (?:at|on))"""
    rf"""(?:{_ASSIGNED}|{_SAID}|[ \t]*#?[ \t]*)(?:\\?["'])?"""
    r"(?P<namednumber>\d(?:[ -]?\d){5,24})\b",
]


def compile_bytes(pattern: str) -> "re2._Regexp":
    options = re2.Options()
    options.max_mem = 32 << 20
    return re2.compile(pattern.encode(), options)


def everything() -> "re2._Regexp":
    return compile_bytes("|".join(_KEYS + _REST))


def keys_and_addresses() -> "re2._Regexp":
    """For labels, where a date or a version would pass for a personal number."""
    return compile_bytes("|".join(_KEYS))
