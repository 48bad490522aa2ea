"""What counts as sensitive. Patterns are RE2, over UTF-8 bytes.

Each alternative has one named group: the part to replace, named for its kind. A trailing digit
keeps names apart, and `named` marks a value known only by the words before it.
"""

import re2

_PASSWORD_NAME = r"(?:pass(?:word|wd|phrase|code)|[_-]pass|[_-]pwd|\bpw)"
SECRET_NAME = (
    r"(?:(?:api|access|private|secret|account|subscription|license|signing|master)[_ -]?key"
    rf"|secret|token|credentials?|authorization|cookie|session[_-]?id|{_PASSWORD_NAME})"
    r"(?:[_-](?:base|value|hash))?"
)
NUMBER_NAME = (
    r"(?:(?:account|acct|card|routing|passport|phone|mobile|telephone|\btel|\bcell|fax|whatsapp)"
    r"(?:[_ -]?(?:numbers?|num|no\.?|id)|s)?|iban|ssn|cvv|cvc)"
)

_QUOTE = r"""(?:\\?["'])?"""
_ASSIGNED = _QUOTE + r"[*]{0,2}[ \t]*(?:=>|:=|[:=])[*]{0,2}[ \t]*"
_SAID = r"[ \t]+(?:is|was|to|as):?[ \t]+"
# In JSON text a value can follow an escaped newline, where there is no word boundary.
_START = r"(?:\\[nrt]|\b)"
_WORD = r"""[^\s"'`\\,;&<>(){}\[\]]{3,}[^\s"'`\\,;&<>(){}\[\].]"""
_PUNCTUATED_WORD = r"""[^\s"'`\\<{\[][^\s"'`\\]{2,}[^\s"'`\\,;>)}\].]"""
_GAP = r"[ .\x{A0}\x{202F}-]"
_LETTER = r"\w\x{C0}-\x{24F}"

_KEYS = [
    r"(?P<pem>-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\z))",
    _START + r"(?P<key>"
    r"(?:sk-|[srp]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-)[\w-]{10,}"
    r"|(?:hf_|npm_|gsk_|xai-|pplx-|r8_|dop_v1_|shp[a-z]{2}_)[A-Za-z0-9]{20,}"
    r"|(?:pypi-|AIza|GOCSPX-|ya29\.)[\w-]{20,}|SG\.[\w-]{16,}\.[\w-]{16,}|A[KS]IA[A-Z0-9]{16}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"://[^\s/:@]*:(?P<secret1>[^\s/]+)@[\w.-]+",
    r"hooks\.slack\.com/services/(?P<secret2>[\w/]{20,})",
    rf"(?:\\[nrt])?(?P<email>[{_LETTER}.%+-]+(?:@|%40)(?:[{_LETTER}-]+\.)+[A-Za-z]{{2,}})",
]
_MEDIA = [
    r"data:[\w.+/-]*(?:;[\w=.-]+)*;base64,(?P<media1>[A-Za-z0-9+/=\\_-]{16,})",
    r"(?P<media2>(?:iVBORw0KGg|/9j/4|R0lGOD|UklGR|JVBERi0|SUQz|T2dnUw)[A-Za-z0-9+/=\\_-]{60,})",
]
_NAMED_SECRETS = [
    rf"(?i:authorization{_ASSIGNED}{_QUOTE}[a-z-]{{3,12}}|\bbearer) +"
    r"(?P<namedword1>[\w.~+/=-]{8,})",
    rf"""(?i:cookie){_ASSIGNED}(?P<secret3>[\w.-]+=[^\n"'\\]+)""",
    r"""\bcurl\b[^\n]*? (?:-u|--user) *["']?[^\s:]+:(?P<namedsecret1>[^\s"']+)""",
    rf"(?i:{SECRET_NAME})>(?P<namedsecret2>[^<\n]{{4,200}})</",
    rf"""(?i:{SECRET_NAME}){_QUOTE},?\s+{_QUOTE}value{_ASSIGNED}{_QUOTE}"""
    r"""(?P<namedsecret3>[^\s"'\\]{4,200})""",
    rf"""(?i:{SECRET_NAME}(?:{_ASSIGNED}|{_SAID}))\\?["'`](?P<namedsecret4>[^"'`\\\n]{{4,200}})""",
    rf"(?i:{_PASSWORD_NAME}(?:{_ASSIGNED}(?:\r?\n[ \t]*)?)|(?:my|new) {_PASSWORD_NAME} is:? +)"
    rf"(?P<namedpassword>{_PUNCTUATED_WORD})",
    rf"(?i:(?:{SECRET_NAME}|[?&](?:key|sig|signature))(?:{_ASSIGNED}|{_SAID})|--{SECRET_NAME} +)"
    rf"(?P<namedword2>{_WORD})",
    rf"(?i:[_-]key){_ASSIGNED}{_QUOTE}(?P<namedword3>[A-Za-z0-9+/=]{{20,}})",
]
_NUMBERS = [
    _START + r"(?P<iban1>[A-Z]{2}\d{2}(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){2,7}(?: \d{1,3})?))\b",
    _START + r"(?P<iban2>[a-z]{2}\d{2}(?:[a-z]{4})?(?: ?\d){10,26})\b",
    _START + rf"(?P<number1>\d{{4}}(?:{_GAP}\d{{4}}){{3}}|3\d{{3}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}"
    r"|\d{3}-\d{2}-\d{4})\b",
    r"(?:\\[nrt]|\d\.|\b)(?P<card>[2-6]\d{12,18})\b",
    rf"(?P<number2>\+\d(?:{_GAP}?\(?\d\)?){{7,14}})\b",
    rf"(?P<number3>\(\d{{2,4}}\){_GAP}?\d{{3,4}}{_GAP}?\d{{4}})\b",
    _START + rf"(?P<number4>(?:1{_GAP})?\d{{3}}{_GAP}\d{{3}}{_GAP}\d{{4}}"
    r"|0\d{2,4}[ -]\d{3,4}[ -]?\d{3,4}|0[1-9](?:[ .]\d\d){4})\b",
    rf"(?i:{NUMBER_NAME}|(?:call|text|reach) (?:me|us|him|her|them) (?:at|on))"
    rf"(?:{_ASSIGNED}|{_SAID}|[ \t]*#?[ \t]*)\[?{_QUOTE}(?:[A-Za-z]{{1,4}}[_-]?)?"
    r"(?P<namednumber>\d(?:[ -]?\d){5,24})\b",
]


def compile_bytes(pattern: str) -> "re2._Regexp":
    options = re2.Options()
    options.max_mem = 32 << 20
    return re2.compile(pattern.encode(), options)


def everything() -> "re2._Regexp":
    return compile_bytes("|".join(_KEYS + _MEDIA + _NAMED_SECRETS + _NUMBERS))


def keys_and_addresses() -> "re2._Regexp":
    """For labels, where a date or a version would pass for a personal number."""
    return compile_bytes("|".join(_KEYS))
