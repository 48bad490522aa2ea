"""The pretrained multilingual encoder's first layers, adapted by our weights and run in NumPy."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor
from threadpoolctl import ThreadpoolController

from sidecar.signals.text.encoder_files import TOKENIZER_FILE, WEIGHTS_FILE

Floats = NDArray[np.float32]

LAYERS = 8
HEADS = 12
MAX_TOKENS = 64
WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
PROJECTIONS = (
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "intermediate.dense",
    "output.dense",
)
"""The dense layers of one block. Training adds a low-rank update to each."""

_GELU_ROWS = 32
_CACHED_WORDS = 2048
_START, _END, _UNKNOWN = 0, 2, 3


class Tokenizer:
    """SentencePiece itself, since the `tokenizers` library needs 250 MB for this vocabulary."""

    def __init__(self, folder: Path) -> None:
        self._pieces = SentencePieceProcessor(model_file=str(folder / TOKENIZER_FILE))

    def __call__(self, text: str) -> list[int]:
        pieces = self._pieces.encode(text.encode(errors="replace"))[: MAX_TOKENS - 2]
        # The encoder's vocabulary has one more special token than SentencePiece's.
        return [_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces), _END]


class Pretrained:
    """The tensors in a safetensors file.

    Most of it is word embeddings. The library would map or read all 384 MB of them, so single rows
    are read here instead.
    """

    def __init__(self, folder: Path) -> None:
        self._path = str(folder / WEIGHTS_FILE)
        with (folder / WEIGHTS_FILE).open("rb") as file:
            length = min(int.from_bytes(file.read(8), "little"), 1 << 20)
            self._header = json.loads(file.read(length))
        self._start = 8 + length

    def layers(self) -> dict[str, Floats]:
        """Everything that the first `LAYERS` layers need, but for the word embeddings."""
        used = ("embeddings.", *(f"encoder.layer.{layer}." for layer in range(LAYERS)))
        return {
            name: self._read(name, 0, entry["shape"])
            for name, entry in sorted(self._header.items())
            if name.startswith(used) and name != WORD_EMBEDDINGS and entry["dtype"] == "F32"
        }

    def word(self, token: int) -> Floats:
        width = self._header[WORD_EMBEDDINGS]["shape"][1]
        return self._read(WORD_EMBEDDINGS, token * width, [width])

    def _read(self, name: str, skipped: int, shape: list[int]) -> Floats:
        offset = self._start + self._header[name]["data_offsets"][0] + 4 * skipped
        return np.fromfile(self._path, np.float32, math.prod(shape), offset=offset).reshape(shape)


def checksum(tensors: Mapping[str, Floats]) -> int:
    return crc32(str([crc32(tensor.data) for tensor in tensors.values()]).encode())


class Encoder:
    def __init__(self, folder: Path, ours: Mapping[str, NDArray[np.generic]]) -> None:
        self._tokenizer = Tokenizer(folder)
        self._threads = ThreadpoolController()
        self._pretrained = Pretrained(folder)
        self._word = lru_cache(_CACHED_WORDS)(self._pretrained.word)
        self._weights = self._pretrained.layers()
        if checksum(self._weights) != ours["checksum"]:
            raise ValueError(f"{WEIGHTS_FILE} holds another model's weights")
        own = {name: ours[name].astype(np.float32) for name in ours}
        self._weights |= {"head.weight": own["head.weight"], "head.bias": own["head.bias"]}
        with self._threads.limit(limits=1):
            for name in (name.removesuffix(".up") for name in own if name.endswith(".up")):
                self._weights[f"{name}.weight"] += own[f"{name}.up"] @ own[f"{name}.down"]
        # BLAS multiplies a few rows by a matrix fastest when the matrix is stored this way.
        for name, tensor in self._weights.items():
            if tensor.ndim == 2 and not name.startswith("embeddings."):
                self._weights[name] = np.ascontiguousarray(tensor.T)

    def logits(self, texts: Sequence[str]) -> Floats:
        """The texts' tokens go through the dense layers as one matrix, with no padding."""
        tokens = [self._tokenizer(text) for text in texts]
        spans = [slice(*span) for span in pairwise(accumulate(map(len, tokens), initial=0))]
        # More threads would only spin on matrices this small, and take the agent's cores.
        with self._threads.limit(limits=1):
            hidden = self._embedded(tokens)
            for layer in range(LAYERS):
                hidden = self._block(hidden, spans, f"encoder.layer.{layer}")
            pooled = [np.concatenate([hidden[s].mean(0), hidden[s].max(0)]) for s in spans]
            return self._dense(np.stack(pooled), "head")

    def _embedded(self, tokens: list[list[int]]) -> Floats:
        hidden = np.stack([self._word(token) for text in tokens for token in text])
        positions = [position for text in tokens for position in range(len(text))]
        hidden += self._weights["embeddings.position_embeddings.weight"][positions]
        hidden += self._weights["embeddings.token_type_embeddings.weight"][0]
        return self._normalised(hidden, "embeddings.LayerNorm")

    def _block(self, hidden: Floats, spans: list[slice], name: str) -> Floats:
        query, key, value = (self._dense(hidden, f"{name}.{part}") for part in PROJECTIONS[:3])
        attended = np.concatenate([_attention(query[s], key[s], value[s]) for s in spans])
        hidden += self._dense(attended, f"{name}.attention.output.dense")
        hidden = self._normalised(hidden, f"{name}.attention.output.LayerNorm")
        inner = _gelu(self._dense(hidden, f"{name}.intermediate.dense"))
        hidden += self._dense(inner, f"{name}.output.dense")
        return self._normalised(hidden, f"{name}.output.LayerNorm")

    def _dense(self, values: Floats, name: str) -> Floats:
        product: Floats = values @ self._weights[f"{name}.weight"]
        product += self._weights[f"{name}.bias"]
        return product

    def _normalised(self, values: Floats, name: str) -> Floats:
        values -= values.mean(1, keepdims=True)
        values /= np.sqrt(np.square(values).mean(1, keepdims=True) + 1e-12)
        values *= self._weights[f"{name}.weight"]
        values += self._weights[f"{name}.bias"]
        return values


def _attention(query: Floats, key: Floats, value: Floats) -> Floats:
    length = len(query)
    query, key, value = (
        np.ascontiguousarray(part.reshape(length, HEADS, -1).swapaxes(0, 1))
        for part in (query, key, value)
    )
    scores = query @ key.swapaxes(1, 2) * query.shape[2] ** -0.5
    shares = np.exp(scores - scores.max(2, keepdims=True))
    shares /= shares.sum(2, keepdims=True)
    attended: Floats = (shares @ value).swapaxes(0, 1).reshape(length, -1)
    return attended


def _gelu(values: Floats) -> Floats:
    """The tanh approximation, which training uses too: NumPy has no error function."""
    # In place, and in pieces that stay in the processor's cache.
    for start in range(0, len(values), _GELU_ROWS):
        piece = values[start : start + _GELU_ROWS]
        curve = piece * piece
        curve *= 0.0356774081
        curve += 0.7978845608
        curve *= piece
        np.tanh(curve, out=curve)
        curve += 1
        curve *= 0.5
        piece *= curve
    return values
