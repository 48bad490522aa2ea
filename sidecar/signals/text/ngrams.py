"""The built-in model: a linear classifier over hashed byte n-grams. It needs no download."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

BUCKET_BITS = 17
SEEN_BITS = 22
"""The size of the bit set of the longest n-grams that training saw."""

_LENGTHS = (3, 4, 6, 8)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([[2 ** (8 * length) - 1] for length in _LENGTHS], np.uint64)
_DIGITS = bytes.maketrans(b"23456789", b"11111111")
_BITS = np.array([128 >> bit for bit in range(8)], np.uint8)
_FAMILIAR_ROW = _LENGTHS.index(6)


def hashes(text: str) -> NDArray[np.uint64]:
    """A row for each n-gram length, and a column for each byte of the text."""
    data = f"^ {text.lower()} $".encode(errors="replace").translate(_DIGITS)
    windows = np.ndarray(len(data) - 2, "<u8", data + bytes(5), strides=(1,))
    hashed: NDArray[np.uint64] = (windows & _MASKS) * _MULTIPLIER
    return hashed


def buckets(hashed: NDArray[np.uint64]) -> NDArray[np.intp]:
    return (hashed.ravel() >> np.uint64(64 - BUCKET_BITS)).astype(np.intp)


def seen_bits(hashed: NDArray[np.uint64]) -> NDArray[np.intp]:
    return np.asarray(hashed[_FAMILIAR_ROW] >> np.uint64(64 - SEEN_BITS), np.intp)


class NgramModel:
    def __init__(self, weights: Mapping[str, NDArray[np.generic]]) -> None:
        self._table = weights["table"]
        self._scale = weights["scale"].astype(np.float32)
        self._bias = weights["bias"].astype(np.float32)
        self._seen = weights["seen"].astype(np.uint8)
        self._by_chance = float(np.bitwise_count(self._seen).mean()) / 8

    def logits(self, text: str) -> Floats:
        found = buckets(hashes(text))
        rows = self._table.take(found, axis=0).astype(np.float32)
        total = np.einsum("ij->j", rows)  # Twice as fast as `sum`, for rows this short.
        logits: Floats = total * len(found) ** -0.5 * self._scale + self._bias
        return logits

    def familiarity(self, text: str) -> float:
        """The share of the text's six-byte n-grams that occur in the training text."""
        bits = seen_bits(hashes(text))
        share = np.count_nonzero(self._seen.take(bits >> 3) & _BITS.take(bits & 7)) / len(bits)
        return (share - self._by_chance) / (1 - self._by_chance)
