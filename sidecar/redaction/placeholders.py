"""Placeholders depend on the key and the value alone, and are never replaced again.

They keep the format, so that a replayed agent can still use them, and carry a mark, so that a
reader can tell: `REDACTED`, the domain `.invalid`, or digits that start with `000`.
"""

import hmac
from hashlib import shake_256

_MARK = "REDACTED"
_DIGIT_MARK = "000"
_KEY_PREFIXES = ("sk-", "ghp_", "xoxb-", "hf_", "AKIA", "AIza")


def keyed_hex(key: bytes, value: str, length: int) -> str:
    digest = hmac.digest(key, value.encode(errors="replace"), "sha256")
    return shake_256(digest).hexdigest(length)[:length]


def for_secret(key: bytes, value: str) -> str:
    if _MARK in value:
        return value
    prefix = next((known for known in _KEY_PREFIXES if value.startswith(known)), "")
    return f"{prefix}{_MARK}{keyed_hex(key, value, 12)}"


def for_email(key: bytes, value: str) -> str:
    address = value.lower().replace("%40", "@")
    domain = address.rpartition("@")[2]
    if domain.endswith(".invalid"):
        return value
    return f"user{keyed_hex(key, address, 8)}@domain{keyed_hex(key, domain, 6)}.invalid"


def for_number(key: bytes, value: str) -> str:
    """Replace the digits and keep the layout, so that one number in two layouts stays one."""
    digits = "".join(filter(str.isdigit, value))
    if digits.startswith(_DIGIT_MARK) and not _is_zero_padded(key, digits):
        return value
    fresh = iter(_marked_digits(key, digits))
    return "".join(next(fresh) if char.isdigit() else char for char in value)


def _marked_digits(key: bytes, digits: str) -> str:
    free = len(digits) - len(_DIGIT_MARK) - 2
    if free < 1:
        return "0" * len(digits)
    body = _DIGIT_MARK + _keyed_digits(key, digits, free)
    return body + _keyed_digits(key, body, 2)


def _is_zero_padded(key: bytes, digits: str) -> bool:
    """Real account numbers start with zeros too: ours also end in two keyed check digits."""
    return digits[-2:] != _keyed_digits(key, digits[:-2], 2)


def _keyed_digits(key: bytes, value: str, length: int) -> str:
    return str(int(keyed_hex(key, value, length + 8), 16) % 10**length).zfill(length)
