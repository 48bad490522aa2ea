"""Adapts the encoder's first layers by low-rank updates, and trains a linear head on them."""

import random
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sidecar.signals.text.encoder import HEADS, LAYERS, PROJECTIONS, Pretrained, Tokenizer, checksum
from sidecar.signals.text.labels import COLUMNS, Label

RANK = 16
FROZEN = 3
"""The lowest layers, which align the languages, stay as they are."""
SPREAD = 2
EPOCHS = 4
LEARNING_RATE = 4e-3
BATCH_TOKENS = 900
DROPOUT = 0.1


class AdaptedEncoder(nn.Module):
    """The same computation as `sidecar.signals.text.encoder`, with gradients."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.tokenizer, self.pretrained = Tokenizer(folder), Pretrained(folder)
        layers = self.pretrained.layers()
        self.checksum = checksum(layers)
        self.base = {name: torch.from_numpy(tensor) for name, tensor in layers.items()}
        self.names = [f"encoder.layer.{n}.{part}" for n in range(LAYERS) for part in PROJECTIONS]
        shapes = [self.base[f"{name}.weight"].shape for name in self.names]
        self.up = nn.ParameterList(torch.zeros(outputs, RANK) for outputs, _ in shapes)
        self.down = nn.ParameterList(torch.randn(RANK, size) / size**0.5 for _, size in shapes)
        self.head = nn.Linear(2 * shapes[0][1], len(COLUMNS))
        nn.init.constant_(self.head.bias, -3)
        # The pooled values share a large mean, which would make the head slow to learn.
        self.centre, self.spread = torch.zeros(self.head.in_features), torch.ones(1)
        for update in (
            *self.up[: FROZEN * len(PROJECTIONS)],
            *self.down[: FROZEN * len(PROJECTIONS)],
        ):
            update.requires_grad = False

    def forward(self, tokens: list[list[int]]) -> Tensor:
        pooled = (self._pooled(tokens) - self.centre) / self.spread
        return self.head(functional.dropout(pooled, DROPOUT, self.training))

    def _pooled(self, tokens: list[list[int]]) -> Tensor:
        words = [torch.from_numpy(np.stack([self.pretrained.word(t) for t in x])) for x in tokens]
        hidden = nn.utils.rnn.pad_sequence(words, batch_first=True)
        lengths = torch.tensor([len(text) for text in tokens])[:, None]
        mask = torch.arange(hidden.shape[1]) < lengths
        hidden += self.base["embeddings.position_embeddings.weight"][: hidden.shape[1]]
        hidden += self.base["embeddings.token_type_embeddings.weight"][0]
        hidden = functional.dropout(self._normalised(hidden, "embeddings"), DROPOUT, self.training)
        for layer in range(LAYERS):
            hidden = self._block(hidden, mask, f"encoder.layer.{layer}")
        mean = (hidden * mask[..., None]).sum(1) / lengths
        return torch.cat([mean, hidden.masked_fill(~mask[..., None], -1e4).amax(1)], 1)

    def _block(self, hidden: Tensor, mask: Tensor, name: str) -> Tensor:
        query, key, value = (
            self._dense(hidden, f"{name}.{part}").unflatten(2, (HEADS, -1)).transpose(1, 2)
            for part in PROJECTIONS[:3]
        )
        # On a CPU this is several times faster to train than the fused attention is.
        scores = query @ key.transpose(2, 3) * query.shape[3] ** -0.5
        attended = scores.masked_fill(~mask[:, None, None], -1e4).softmax(3) @ value
        attended = self._dense(attended.transpose(1, 2).flatten(2), f"{name}.{PROJECTIONS[3]}")
        hidden = self._normalised(hidden + attended, f"{name}.attention.output")
        inner = self._dense(hidden, f"{name}.intermediate.dense")
        outer = self._dense(functional.gelu(inner, approximate="tanh"), f"{name}.output.dense")
        return self._normalised(hidden + outer, f"{name}.output")

    def _dense(self, values: Tensor, name: str) -> Tensor:
        index = self.names.index(name)
        base = functional.linear(values, self.base[f"{name}.weight"], self.base[f"{name}.bias"])
        if not self.up[index].requires_grad:
            return base
        return base + functional.linear(functional.linear(values, self.down[index]), self.up[index])

    def _normalised(self, values: Tensor, name: str) -> Tensor:
        weight, bias = (self.base[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(values, weight.shape, weight, bias, 1e-12)

    def fit(self, texts: list[str], truth: np.ndarray, known: np.ndarray) -> None:
        tokens = [self.tokenizer(text) for text in texts]
        epochs = [_batches(tokens, random.Random(epoch)) for epoch in range(EPOCHS)]
        optimiser = torch.optim.AdamW(self.parameters(), LEARNING_RATE, weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser,
            LEARNING_RATE,
            sum(map(len, epochs)),
            pct_start=0.08,
            anneal_strategy="linear",
        )
        with torch.no_grad():
            sample = torch.cat([self._pooled([tokens[r] for r in rows]) for rows in epochs[0][:10]])
            self.centre, self.spread = sample.mean(0), sample.std(0) * SPREAD
        self.train()
        for epoch, batches in enumerate(epochs, 1):
            total = 0.0
            for rows in batches:
                logits = self([tokens[row] for row in rows])
                loss = _loss(logits, torch.from_numpy(truth[rows]), torch.from_numpy(known[rows]))
                optimiser.zero_grad()
                (loss / 32).backward()
                nn.utils.clip_grad_norm_(self.parameters(), 2)
                optimiser.step()
                schedule.step()
                total += loss.item()
            print(f"Encoder, epoch {epoch} of {EPOCHS}: loss {total / len(texts):.3f}", flush=True)

    @torch.no_grad()
    def logits(self, texts: list[str]) -> np.ndarray:
        self.eval()
        tokens = [self.tokenizer(text) for text in texts]
        found = np.zeros((len(texts), len(COLUMNS)), np.float32)
        for rows in _batches(tokens, random.Random(0)):
            found[rows] = self([tokens[row] for row in rows]).numpy()
        return found

    def weights(self, scale: np.ndarray) -> dict[str, np.ndarray]:
        """`scale` multiplies each label's logit."""
        head = self.head.weight / self.spread
        tensors = {
            "head.weight": head * torch.from_numpy(scale)[:, None],
            "head.bias": (self.head.bias - head @ self.centre) * torch.from_numpy(scale),
        }
        for name, up, down in zip(self.names, self.up, self.down, strict=True):
            if up.requires_grad:
                tensors |= {f"{name}.up": up.half(), f"{name}.down": down.half()}
        arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
        return arrays | {"checksum": np.array(self.checksum)}


def _loss(logits: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    """A reply's labels nearly exclude each other, and are learned faster when they also compete."""
    each = functional.binary_cross_entropy_with_logits(logits, truth, known, reduction="sum")
    rivals = slice(COLUMNS[Label.STOP])
    shares = truth[:, rivals] / truth[:, rivals].sum(1, keepdim=True).clip(1)
    return each + functional.cross_entropy(logits[:, rivals], shares, reduction="sum")


def _batches(tokens: list[list[int]], rng: random.Random) -> list[list[int]]:
    """Texts of like length go together, so that little of a batch is padding."""
    batches: list[list[int]] = [[]]
    for row in sorted(range(len(tokens)), key=lambda row: len(tokens[row]) + rng.random() * 2):
        if (len(batches[-1]) + 1) * len(tokens[row]) > BATCH_TOKENS:
            batches.append([])
        batches[-1].append(row)
    rng.shuffle(batches)
    return batches
